"""Tables as they are printed, in CSV, Markdown and LaTeX."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import NamedTuple

from icl_bench.analysis.report.blocks import Table, numbered
from icl_bench.safe_csv import csv_text

LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}", "ß": r"\ss{}"}
LATEX |= {"≤": r"$\leq$", "…": r"\ldots{}"}
PAGE_ROWS, LONG_TEXT = 40, 70
SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
LETTERS_PER_LINE = 45
"""Of a column that wraps."""
SHORTEN = r"\resizebox*{!}{\ifdim\totalheight>0.8\textheight0.8\textheight\else\totalheight\fi}{%"
NUMBER = re.compile(r"[-+<>≤]?\d[\d,.]*(\s|%|$)|at most |at least |more than |not reached|unknown|missing")
DIGIT_SPACE = "\u2007"


class Cell(NamedTuple):
    text: str
    bold: bool = False


class Layout(NamedTuple):
    header: list[str]
    numeric: list[bool]  # by column
    rows: list[str | list[Cell]]  # a text is a heading


def layout(table: Table) -> Layout:
    """With headings over their rows, numbers aligned, and best values marked."""
    start = table.headings
    columns = [_aligned([row[at] for row in table.rows]) for at in range(start, len(table.header))]
    numeric = [any(column) and all(NUMBER.match(text) for text in column if text) for column in columns]
    rows: list[str | list[Cell]] = []
    for number, row in enumerate(table.rows):
        if start and (not number or row[:start] != table.rows[number - 1][:start]):
            rows.append(", ".join(filter(None, row[:start])))
        rows.append([Cell(column[number], (number, start + at) in table.bold) for at, column in enumerate(columns)])
    return Layout(list(table.header[start:]), numeric, rows)


def _aligned(column: list[str]) -> list[str]:
    """Deviations are padded to one width, so that the means line up too."""
    parts = [re.fullmatch(r"(-?[\d.]+ ± )([\d.]+)(.*)", text) for text in column]
    width = max((len(part[2]) for part in parts if part), default=0)
    return [
        f"{part[1]}{part[2].rjust(width, DIGIT_SPACE)}{part[3]}" if part else text
        for text, part in zip(column, parts, strict=True)
    ]


def csv_table(table: Table) -> str:
    return csv_text([table.header, *table.rows])


def markdown_table(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

    shown = layout(table)
    rows = [list(map(escaped, shown.header)), ["---:" if numeric else "---" for numeric in shown.numeric]]
    for row in shown.rows:
        if isinstance(row, str):
            rows.append([f"*{escaped(row)}*", *[""] * (len(shown.header) - 1)])
        else:
            rows.append([f"**{escaped(cell.text)}**" if cell.bold else escaped(cell.text) for cell in row])
    return "".join([escaped(table.caption), "\n\n", *(f"| {' | '.join(row)} |\n" for row in rows)])


def latex_text(text: str) -> str:
    """pdfLaTeX knows accented Latin letters. Any other character is given by its code point."""
    return "".join(map(_latex_mark, " ".join(text.split())))


def latex_table(table: Table) -> str:
    """A float for each page of rows, shrunk if it is wider than the text or taller than the page."""
    shown = layout(table)
    body = [row for row in shown.rows if not isinstance(row, str)]
    long = [max(len(row[at].text) for row in body) > LONG_TEXT for at in range(len(shown.header))]
    columns = "".join(
        "r" if numeric else "p{8cm}" if wide else "l" for numeric, wide in zip(shown.numeric, long, strict=True)
    )

    def line(row: str | list[Cell]) -> str:
        if isinstance(row, str):
            return rf"\midrule\multicolumn{{{len(shown.header)}}}{{l}}{{\textit{{{latex_text(row)}}}}} \\"
        return " & ".join(map(_latex_cell, row, shown.numeric)) + r" \\"

    floats = []
    for at, rows in enumerate(_pages(shown.rows, long), start=1):
        caption, label = latex_text(table.caption) + " Continued." * (at > 1), numbered(file_stem(table.name), at)
        lines = [r"\begin{table}[tp]", r"\centering\small", rf"\caption{{{caption}}}"]
        lines += [rf"\label{{tab:{label}}}\medskip", SHORTEN, SHRINK]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", " & ".join(map(latex_text, shown.header)) + r" \\"]
        lines += [] if isinstance(rows[0], str) else [r"\midrule"]
        floats.append("\n".join([*lines, *map(line, rows), r"\bottomrule", r"\end{tabular}}}", r"\end{table}", ""]))
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\\clearpage\n".join(floats)


def file_stem(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:100]


@cache
def _latex_mark(mark: str) -> str:
    latin = mark < "\u0100" and mark.isalpha() and unicodedata.normalize("NFD", mark)[0].isascii()
    return LATEX.get(mark) or (mark if latin or " " <= mark <= "~" else f"U+{ord(mark):04X}")


def _latex_cell(cell: Cell, numeric: bool) -> str:
    text = latex_text(cell.text)
    if numeric:
        padding = r"\phantom{0}" * cell.text.count(DIGIT_SPACE)
        text = re.sub(r"(?<![\w])-(?=\d)", "$-$", text).replace(r"$\pm$ ", rf"$\pm$ {padding}")
    return rf"\textbf{{{text}}}" if cell.bold else text


def _pages(rows: Sequence[str | list[Cell]], long: Sequence[bool]) -> list[list[str | list[Cell]]]:
    """Each has about PAGE_ROWS lines, where the `long` columns wrap.

    A page that begins in the middle of a heading's rows repeats the heading.
    """
    pages: list[list[str | list[Cell]]] = [[]]
    heading: list[str] = []
    used = 0
    for row in rows:
        wrapped = [] if isinstance(row, str) else [cell.text for cell in compress(row, long)]
        lines = max([1, *(len(textwrap.wrap(text, LETTERS_PER_LINE)) for text in wrapped)])
        room = PAGE_ROWS - used - (8 if isinstance(row, str) else 0)
        if lines > room and pages[-1] and not isinstance(pages[-1][-1], str):
            pages.append([] if isinstance(row, str) else [*heading])
            used = len(pages[-1])
        used += lines
        heading = [row] if isinstance(row, str) else heading
        pages[-1].append(row)
    return pages


FORMATS = {"csv": csv_table, "md": markdown_table, "tex": latex_table}
