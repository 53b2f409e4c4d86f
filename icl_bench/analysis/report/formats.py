"""Tables as they are printed, and as CSV and Markdown."""

import re
from typing import NamedTuple

from icl_bench.analysis.report.blocks import Table
from icl_bench.safe_csv import csv_text

NUMBER = re.compile(r"[-+<>≤]?\d[\d,.]*(\s|%|$)|at most |at least |more than |not reached|unknown|missing")
DIGIT_SPACE = "\u2007"


class Cell(NamedTuple):
    text: str
    bold: bool = False
    tied: bool = False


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
        places = ((column[number], (number, at)) for at, column in enumerate(columns, start))
        rows.append([Cell(text, place in table.bold, place in table.tied) for text, place in places])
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

    def marked(cell: Cell) -> str:
        return ("**{}**" if cell.bold else "<ins>{}</ins>" if cell.tied else "{}").format(escaped(cell.text))

    shown = layout(table)
    rows = [list(map(escaped, shown.header)), ["---:" if numeric else "---" for numeric in shown.numeric]]
    for row in shown.rows:
        if isinstance(row, str):
            rows.append([f"*{escaped(row)}*", *[""] * (len(shown.header) - 1)])
        else:
            rows.append(list(map(marked, row)))
    return "".join([escaped(table.caption), "\n\n", *(f"| {' | '.join(row)} |\n" for row in rows)])


def file_stem(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:100]
