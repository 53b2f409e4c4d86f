"""What the readers share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icl_bench.errors import InputError

Rows = Iterator[tuple[int, list[Any]]]
"""Each row's line number and cells. A format that has its own column names gives them as line 0."""
Layouts = dict[str, Callable[[], Rows]]
"""The ways to read a file: by delimiter, by sheet, or just one."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options that settle how a file is read."""

    encoding: str = "utf-8-sig"
    delimiter: str | None = None
    sheet: str | None = None  # of a workbook, or the key of a JSON file's list of rows
    header: bool | None = None  # false: the columns are named 1, 2, ...
    quote: str | None = None  # a character, or "none"


@dataclass(frozen=True)
class NoValue:
    """A workbook's error, such as #N/A, or a formula that was never computed. It is no text, but a copy keeps it."""

    code: str

    def __str__(self) -> str:
        return self.code


class JsonRow(list[Any]):
    """A row's cells, with the JSON object that they come from, which may lack some columns."""

    def __init__(self, cells: list[Any], record: dict[str, Any]) -> None:
        super().__init__(cells)
        self.record = record


def as_text(cell: Any) -> str:
    """A cell as a spreadsheet shows it, with plain line breaks and no spaces around it."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\r", "\n").strip()
    if cell is None or cell != cell or isinstance(cell, NoValue):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield from file
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path.name} can't be read as {encoding.removesuffix('-sig')}: {error}. "
            "Save it as UTF-8, or name its encoding, as in dataset.encoding=cp1252 or utf-16."
        ) from error
