"""Tables and figures as floats of a two-column paper. Text keeps its size: cells wrap, and a large table is parted."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from icl_bench.analysis.report.blocks import COLUMN_WIDTH, TEXT_WIDTH, Figure, Table, numbered
from icl_bench.analysis.report.formats import DIGIT_SPACE, Cell, Layout, file_stem, layout
from icl_bench.analysis.report.text_widths import ROMAN, pieces, text_width, wrapped

MARKS = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {mark: f"{{{mark}}}" for mark in "[]*"}
MARKS |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"}
MARKS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "≤": r"$\leq$"}
MARKS |= {mark: mark for mark in "ßæÆœŒøØłŁı–—‘’“”…"}  # noqa: RUF001
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
SIZE = r"\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{3.5pt}"
POINTS, BOLD, GAP = 8.7, 1.15, 7 / 72
"""The size at which ROMAN is no narrower than that text, the factor for bold, and the inches between two columns."""
NARROWEST, SQUEEZE = 0.95, 1.25
"""The inches to which a column of text may be wrapped, and by how much a table is squeezed to fit one column."""
PAGE_ROWS, PENDING_FLOATS = 40, 15
SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
SHORTEN = r"\resizebox*{!}{\ifdim\totalheight>0.8\textheight0.8\textheight\else\totalheight\fi}{%"
"""For a page that is smaller than a two-column paper's, and for a single row that is taller than any."""
AS_WIDE = str.maketrans('_"<>{}~', "00WW000")  # ROMAN has other signs in their places

Row = str | list[Cell]


class Column(NamedTuple):
    """Widths in inches."""

    least: float
    body: float  # with which only the heading wraps
    whole: float


def latex_text(text: str) -> str:
    """pdfLaTeX knows accented Latin letters and small Greek ones. Any other is given by its code point."""
    return re.sub("-(?=-)", "-{}", "".join(map(_escaped, _printable(text))))  # an option's hyphens are no dash


def latex_figure(figure: Figure) -> str:
    """It looks for the picture from the report's folder."""
    picture = [SHORTEN, SHRINK, rf"\includegraphics{{figures/{figure.name}.pdf}}" + "}}"]
    caption = [rf"\caption{{{latex_text(figure.caption)}}}", rf"\label{{fig:{figure.name}}}"]
    return "% Needs \\usepackage{graphicx}\n" + _float("figure", figure.width, [*picture, *caption])


def latex_table(table: Table) -> str:
    """In one column if it fits there. It has a float for each page of rows, and for each page's width of columns."""
    shown = layout(table)
    columns = [_column(shown, at) for at in range(len(shown.header))]
    least, body, _ = np.sum(columns, axis=0) + GAP * (len(columns) - 1)
    room = COLUMN_WIDTH if least <= COLUMN_WIDTH and body <= SQUEEZE * COLUMN_WIDTH else TEXT_WIDTH
    floats: list[str] = []
    for part in _parts(shown, columns):
        widths = _widths([columns[at] for at in part], room)
        rows = [row if isinstance(row, str) else [row[at] for at in part] for row in shown.rows]
        own = Layout([shown.header[at] for at in part], [shown.numeric[at] for at in part], rows)
        for page in _pages(rows, widths):
            caption = latex_text(table.caption) + " Continued." * bool(floats)
            label = numbered(file_stem(table.name), len(floats) + 1)
            lines = [rf"\caption{{{caption}}}", rf"\label{{tab:{label}}}\medskip", SIZE, SHORTEN, SHRINK]
            lines += _tabular(own._replace(rows=page), widths, room)
            flush = "\\clearpage\n" * (len(floats) % PENDING_FLOATS == PENDING_FLOATS - 1)
            floats.append(flush + _float("table", room, [*lines[:-1], lines[-1] + "}}"]))
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "".join(floats)


def _float(kind: str, width: float, lines: Sequence[str]) -> str:
    kind += "*" * (width > COLUMN_WIDTH)
    return "\n".join([rf"\begin{{{kind}}}[tp]", r"\centering", *lines, rf"\end{{{kind}}}", ""])


def _tabular(shown: Layout, widths: Sequence[float], room: float) -> list[str]:
    def line(row: Row, anchor: str = "t") -> str:
        if isinstance(row, str):
            heading = _boxed(Cell(row), room / BOLD, False, anchor)
            return rf"\midrule\multicolumn{{{len(widths)}}}{{@{{}}l@{{}}}}{{\itshape {heading}}} \\"
        return " & ".join(_boxed(*own, anchor) for own in zip(row, widths, shown.numeric, strict=True)) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in shown.numeric)
    lines = [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", line([*map(Cell, shown.header)], "b")]
    lines += [] if isinstance(shown.rows[0], str) else [r"\midrule"]
    return [*lines, *map(line, shown.rows), r"\bottomrule", r"\end{tabular}"]


def _boxed(cell: Cell, width: float, numeric: bool, anchor: str) -> str:
    """As a paragraph, if it is wider than its column."""

    def breakable(word: str) -> str:
        parts = pieces(word, width / 2, POINTS, ROMAN) if _wraps(cell._replace(text=word), width) else [word]
        return r"\allowbreak{}".join(map(latex_text, parts))

    wraps = _wraps(cell, width)
    text = " ".join(map(breakable, _printable(cell.text).split(" "))) if wraps else latex_text(cell.text)
    if numeric:
        padding = r"\phantom{0}" * cell.text.count(DIGIT_SPACE)
        text = re.sub(r"(?<![\w])-(?=\d)", "$-$", text).replace(r"$\pm$ ", rf"$\pm$ {padding}")
    text = rf"\textbf{{{text}}}" if cell.bold else rf"\underline{{\smash{{{text}}}}}" if cell.tied else text
    side = "left" if numeric else "right"
    return rf"\parbox[{anchor}]{{{width:.3f}in}}{{\ragged{side}\strut {text}\strut}}" if wraps else text


def _wraps(cell: Cell, width: float) -> bool:
    return _width(cell) > width + 1e-6


@lru_cache(maxsize=4096)
def _width(cell: Cell) -> float:
    measured = _printable(cell.text).translate(AS_WIDE) + "0" * (
        cell.text.count(DIGIT_SPACE) + cell.text.startswith("-")
    )
    return text_width(measured, POINTS * (BOLD if cell.bold else 1), ROMAN)


def _column(shown: Layout, at: int) -> Column:
    cells, heading = max(_width(row[at]) for row in shown.rows if not isinstance(row, str)), shown.header[at]
    body = max(cells, *(min(NARROWEST, _width(Cell(word))) for word in heading.split(" ")))
    return Column(min(body, NARROWEST), body, max(body, _width(Cell(heading))))


def _parts(shown: Layout, columns: Sequence[Column]) -> Iterator[list[int]]:
    """The columns of each part of a table that is too wide. Each begins with those that tell the rows apart."""

    def names(number: int) -> set[tuple[int, tuple[Cell, ...]]]:
        groups = np.cumsum([isinstance(row, str) for row in shown.rows])
        return {(at, tuple(row[:number])) for at, row in zip(groups, shown.rows, strict=True) if isinstance(row, list)}

    def fits(part: Sequence[int]) -> bool:
        return sum(columns[at].least + GAP for at in part) - GAP <= TEXT_WIDTH

    if fits(every := list(range(len(columns)))):
        yield every
        return
    keys = next((number for number in (1, 2) if len(names(number)) == len(names(len(columns)))), 3)
    for number in range(2, len(columns)):
        parts = [[*every[:keys], *own.tolist()] for own in np.array_split(every[keys:], number)]
        if all(map(fits, parts)):
            yield from parts
            return


def _widths(columns: Sequence[Column], room: float) -> list[float]:
    """Room to spare goes first to the cells, and then to the headings: to the narrowest, so that few of them wrap."""
    widths, *targets = np.array(columns).T
    for target in targets:
        levels = np.clip(np.linspace(0, min(room, target.max()), 200)[:, None], widths, target)
        widths = levels[max(0, np.sum(levels.sum(axis=1) + GAP * (len(columns) - 1) <= room) - 1)]
    return widths.tolist()


def _pages(rows: Sequence[Row], widths: Sequence[float]) -> list[list[Row]]:
    """Each has about PAGE_ROWS lines. One that begins in the middle of a heading's rows repeats the heading."""

    def height(cell: Cell, width: float) -> int:
        return 1 + (wrapped(_printable(cell.text), width, POINTS, ROMAN).count("\n") if _wraps(cell, width) else 0)

    pages: list[list[Row]] = [[]]
    heading: list[str] = []
    used = 0.0
    for row in rows:
        lines = (
            math.ceil(_width(Cell(row)) / COLUMN_WIDTH) + 0.5 if isinstance(row, str) else max(map(height, row, widths))
        )
        room = PAGE_ROWS - used - (4 if isinstance(row, str) else 0)
        if lines > room and pages[-1] and not isinstance(pages[-1][-1], str):
            pages.append([] if isinstance(row, str) else [*heading])
            used = len(pages[-1])
        used += lines
        heading = [row] if isinstance(row, str) else heading
        pages[-1].append(row)
    return pages


def _printable(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return (
        text
        if text.isascii() and text.isprintable()
        else "".join(mark if _escaped(mark) else f"U+{ord(mark):04X}" for mark in text)
    )


@cache
def _escaped(mark: str) -> str:
    """Empty for what pdfLaTeX can't print."""
    if mark in MARKS or " " <= mark <= "~":
        return MARKS.get(mark, mark)
    letter, *accents = list(unicodedata.normalize("NFD", mark))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in ACCENTS:
        return mark if mark < "\u0100" else rf"\{ACCENTS[accents[0]]}{{{letter}}}"
    if "\u03b1" <= mark <= "\u03c9" and mark not in "\u03bf\u03c2":  # LaTeX has no omicron, nor that final sigma
        return f"$\\{unicodedata.name(mark).split()[-1].lower().replace('lamda', 'lambda')}$"
    return ""
