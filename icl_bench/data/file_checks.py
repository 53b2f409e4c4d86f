"""Rows that read without an error, and are not what they seem: further headers, and rows that quotes have joined."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from icl_bench.data.formats.base import as_text, text_lines
from icl_bench.data.spelling import label_key, normalise_text
from icl_bench.data.tables import Table
from icl_bench.errors import InputError

MOST_HEADERS, COMPARED_ROWS = 3, 10
"""How many further header rows are looked for, and how many rows show what the data looks like."""
SURVEY_HEADING = re.compile(r'\{"ImportId":.*|(Open-Ended )?Response|[-:]{3,}')
"""Qualtrics' third row, SurveyMonkey's second, and a rule."""
NUMERIC = re.compile(r"[-+]?\d[-+\d.,:/ TZ]*")
"""A number or a date."""
WORDS = re.compile(r"(?i)(?!-?inf(inity)?$)(?=\D*[^\W\d]{3})(\D*|.*\w \w+ \w.*)")
"""A heading, and no number with a word beside it."""


def heading_key(cell: Any) -> str:
    """Where exports are joined, each one's first heading has a byte order mark, which keeps its quotes in the cell."""
    return normalise_text(as_text(cell).removeprefix("\ufeff").strip('"'))


def further_headers(table: Table, label_place: int) -> list[int]:
    """The lines below the header that look like more of it, as a survey's row of questions does."""
    filled = ((line, list(map(as_text, cells))) for line, cells in table.rows() if any(map(as_text, cells)))
    first = list(islice(filled, MOST_HEADERS + COMPARED_ROWS))
    below = list(zip(*(cells for _, cells in first[MOST_HEADERS:]), strict=True))
    enough = len(first) == MOST_HEADERS + COMPARED_ROWS
    numeric = [at for at, column in enumerate(below) if enough and all(map(NUMERIC.fullmatch, column))]
    asks = not enough or any(cell.endswith(("?", ":")) for cell in below[label_place])

    def is_header(cells: Sequence[str]) -> bool:
        return (
            any(map(SURVEY_HEADING.fullmatch, cells))
            or any(cell and label_key(cell) == label_key(name) for cell, name in zip(cells, table.header, strict=True))
            or any(WORDS.fullmatch(cells[at]) for at in numeric)
            or (not asks and " " in cells[label_place] and cells[label_place].endswith(("?", ":")))
        )

    last = max((at for at, (_, cells) in enumerate(first[:MOST_HEADERS]) if is_header(cells)), default=-1)
    return [line for line, _ in first[: last + 1]]


def refuse_reordered_header(table: Table, line: int, cells: Sequence[Any]) -> None:
    """The rows below it would be read from the wrong columns."""
    again, first = list(map(heading_key, cells)), list(map(heading_key, table.header))
    if all(first[place] in again for place in table.places) and any(again[at] != first[at] for at in table.places):
        raise InputError(
            f"{table.path.name}, line {line} repeats the header with its columns in another order. Give all the parts "
            "of the file the same order."
        )


def is_bare(table: Table, encoding: str, mark: str, label: str, rows: int) -> bool:
    """Whether `mark` never has quotes, while `label` has them in all its `rows`. So R tells NA from the text "NA"."""
    if table.delimiter in label or '"' in label:
        return False
    for text in text_lines(table.path, encoding):
        if f'"{mark}"' in text:
            return False
        rows -= f'"{label}"' in text
    return rows <= 0


def refuse_joined_rows(table: Table, rows: dict[int, list[str]], label_place: int, labels: set[str]) -> None:
    """Two stray quotation marks make one cell of all the rows between them. `rows` are those with a line break.

    Read without quotes, most lines of such a row are whole rows with a known label.
    """
    for line, cells in rows.items():
        unquoted = [inner.split(table.delimiter) for inner in table.delimiter.join(cells).split("\n")]
        whole = sum(len(inner) == len(cells) and inner[label_place].strip() in labels for inner in unquoted)
        if whole > max(1, len(unquoted) / 2):
            raise InputError(
                f"{table.path.name}, line {line}: a quoted cell goes on over lines that look like rows. If the file "
                "quotes no cells, pass dataset.quote=none; if that is one text, pass dataset.quote='\"'."
            )
