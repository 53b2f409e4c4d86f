"""CSV in which a spreadsheet runs nothing."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def inert(cell: Any) -> Any:
    """A text that would pass for a formula gets the apostrophe with which spreadsheets mark text."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def without_apostrophe(text: str) -> str:
    """Undoes `inert`."""
    return text[1:] if text.startswith("'") and inert(text[1:]) == text else text


def write_csv(file: TextIO, rows: Iterable[Sequence[Any]], delimiter: str = ",", apostrophes: bool = True) -> None:
    csv.writer(file, delimiter=delimiter).writerows(map(inert, row) if apostrophes else row for row in rows)


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    write_csv(text := io.StringIO(), rows)
    return text.getvalue()
