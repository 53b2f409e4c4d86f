"""What the writers share."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

from icl_bench.data.formats.base import Rows
from icl_bench.data.formats.workbook import workbook_layouts
from icl_bench.data.tables import READERS, Table
from icl_bench.errors import InputError

Added = Mapping[str, type]
"""The further columns, with the types that only Parquet needs."""
More = Iterator[list[Any]]
"""Their cells, for each row that is no blank line."""


class CannotHold(InputError):
    """The format that was asked for would lose a part of the table."""


@dataclass
class Writer:
    """Copies `table` to `out`, with further columns. It holds only a few rows at a time."""

    table: Table
    out: Path

    def check(self) -> None:
        """Read the table for what this format can't hold."""
        for line, cells in self.rows() if self.from_parquet else ():
            for place, cell in enumerate(cells):
                if _has_bytes(cell):
                    raise self.refusal(line, place, "binary data")

    def write(self, file: BinaryIO, added: Added, more: More) -> None:
        raise NotImplementedError

    def notes(self) -> list[str]:
        """What the user should know of the copy, once it is written."""
        return []

    @property
    def from_parquet(self) -> bool:
        return self.table.path.suffix.lower() == ".parquet"

    @cached_property
    def from_workbook(self) -> bool:
        return READERS[self.table.path.suffix.lower()] is workbook_layouts

    @cached_property
    def head(self) -> list[tuple[int, list[Any]]]:
        """The header as it is spelt, after any title above it. A file without a header has none."""
        return list(takewhile(lambda row: row[0] <= self.table.header_line, self.table.source()))

    @cached_property
    def names(self) -> list[str]:
        return [cell_text(cell) or "" for cell in self.head[-1][1]] if self.head else self.table.header

    def is_blank(self, cells: list[Any]) -> bool:
        """Whether they are those of a blank line, which is no row."""
        return not cells or (self.from_workbook and cells.count(None) == len(cells))

    def lines(self) -> Rows:
        """All below the header: rows that are as wide as it, and no cells for a blank line."""
        width = len(self.names)
        for line, cells in self.table.source():
            if line > self.table.header_line:
                fitted = cells if len(cells) == width else cells[:width] + [None] * (width - len(cells))
                yield line, [] if self.is_blank(cells) else fitted

    def rows(self) -> Rows:
        return (row for row in self.lines() if row[1])

    def grid(self, added: Added, more: More) -> Iterator[list[Any]]:
        """The copy's lines, each where the table has it."""
        yield from (cells for _, cells in self.head[:-1])
        yield from ([*cells, *added] for _, cells in self.head[-1:])
        yield from (cells and [*cells, *next(more)] for _, cells in self.lines())

    def refusal(self, line: int, place: int, what: str) -> CannotHold:
        return self.cannot_hold(f"{self.table.path.name}, row {line}: the column {self.names[place][:60]!r} has {what}")

    def cannot_hold(self, finding: str) -> CannotHold:
        holder = ".parquet" if self.from_parquet else ".csv"
        return CannotHold(f"{finding}, which a {self.out.suffix} file can't hold. End --out in {holder}, which can.")


class KeyedWriter(Writer):
    """Of a format that finds a cell by its column's name, and has no place for a title or a blank line."""

    @cached_property
    def places(self) -> list[int]:
        """Of the columns to write. A spreadsheet leaves spare ones, with neither a name nor a value."""
        spare = {place for place, name in enumerate(self.names) if not name} if self.names.count("") > 1 else set()
        for _, cells in self.rows() if spare else ():
            spare = {place for place in spare if cells[place] in (None, "")}
        return [place for place in range(len(self.names)) if place not in spare]

    def check(self) -> None:
        [(name, most)] = Counter(self.names[place] for place in self.places).most_common(1)
        if most > 1:
            columns = f"{most} columns named {name[:60]!r}" if name else f"{most} columns with no name"
            raise self.cannot_hold(f"{self.table.path.name}, row {max(self.table.header_line, 1)} has {columns}")
        super().check()

    def notes(self) -> list[str]:
        titled = any(cell not in (None, "") for _, cells in self.head[:-1] for cell in cells)
        return [f"The lines above the header are not copied: a {self.out.suffix} file has only rows."] * titled


def cell_text(cell: Any) -> str | None:
    """All of a value as text: a list or an object as JSON, a date as in ISO 8601, and a number with every digit."""
    if cell is None or isinstance(cell, str):
        return cell
    return as_json(cell) if isinstance(cell, list | dict | tuple) else str(cell)


def as_json(value: Any, allow_nan: bool = True) -> str:
    try:
        return _encoder(allow_nan).encode(value)
    except TypeError:  # the library can write a Decimal only as a text, or through a float
        if isinstance(value, dict):
            return "{" + ", ".join(f"{as_json(key)}: {as_json(own, allow_nan)}" for key, own in value.items()) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(as_json(own, allow_nan) for own in value) + "]"
        return str(value)


@cache
def _encoder(allow_nan: bool) -> json.JSONEncoder:
    return json.JSONEncoder(ensure_ascii=False, allow_nan=allow_nan, default=_no_decimal)


def _no_decimal(value: Any) -> str:
    if isinstance(value, Decimal):
        raise TypeError
    return str(value)


def _has_bytes(cell: Any) -> bool:
    if isinstance(cell, list | dict | tuple):
        return any(map(_has_bytes, cell.values() if isinstance(cell, dict) else cell))
    return isinstance(cell, bytes)
