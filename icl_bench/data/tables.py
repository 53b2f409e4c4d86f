"""A file as a table: finding its header, and the wanted columns in it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from icl_bench.data.formats.base import Layouts, ReadOptions, Rows, as_text
from icl_bench.data.formats.delimited import BadQuotes, delimited_layouts
from icl_bench.data.formats.fasttext import fasttext_layouts, is_fasttext
from icl_bench.data.formats.json_rows import json_layouts
from icl_bench.data.formats.parquet import class_names, parquet_layouts
from icl_bench.data.formats.workbook import workbook_layouts
from icl_bench.data.label_columns import tick_columns
from icl_bench.data.spelling import normalise_text
from icl_bench.errors import InputError

READERS: dict[str, Callable[[Path, ReadOptions], Layouts]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), delimited_layouts),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), json_layouts),
    ".parquet": parquet_layouts,
    **dict.fromkeys((".train", ".valid", ".test"), fasttext_layouts),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbook_layouts),
}
MEGABYTES = {ending: 50 if reader is workbook_layouts else 1000 for ending, reader in READERS.items()}
MAX_ROWS, MAX_CHARACTERS = 2_000_000, 1_000_000
HEADER_ROWS = 20
"""How far down a header is looked for."""

Place = tuple[int, tuple[str, ...]]
"""A column's number, and the keys that lead from its cell to a nested value."""


@dataclass
class Table:
    """A header, the places in it of the wanted columns, and the rows below it."""

    path: Path
    header: list[str]
    header_line: int
    places: list[int]
    source: Callable[[], Rows]
    delimiter: str = ","
    is_delimited: bool = False
    sheet: str | None = None  # of a workbook
    class_names: dict[str, list[str]] = field(default_factory=dict)  # by column, where Parquet metadata has them
    keys: dict[int, tuple[str, ...]] = field(default_factory=dict)  # by wanted column, where it is nested
    headless: bool = False
    streamed: bool = False  # its rows are never all in memory, so it may have any number

    def rows(self) -> Rows:
        """Rows as wide as the header, blank ones too."""
        width = len(self.header)
        for line, cells in self.source():
            if line <= self.header_line:
                continue
            if line > MAX_ROWS + self.header_line and not self.streamed:
                raise InputError(f"{self.path.name} has more than {MAX_ROWS:,} rows, the limit. Use a sample of it.")
            if any(map(as_text, cells[width:])):
                raise InputError(
                    f"{self.path.name}, line {line}: {len(cells)} cells under a header of {width}. Name every column, "
                    "and put quotes around a text that holds the delimiter. For another quote character, pass "
                    "dataset.quote."
                )
            yield line, cells[:width] + [None] * (width - len(cells))

    def picked(self) -> Rows:
        """Only the wanted columns, in the order asked for."""
        return ((line, self.pick(line, cells)) for line, cells in self.rows())

    def pick(self, line: int, cells: list[Any], but: int | None = None) -> list[Any]:
        """The wanted column `but` is left as it stands, and may hold several values."""
        values = [cells[place] for place in self.places]
        for at, value in enumerate(values):
            if at == but:
                continue
            if at in self.keys or isinstance(value, list | dict):
                value = values[at] = descend(value, self.keys.get(at, ()))
                if isinstance(value, list | dict):
                    raise self.not_one_value(line, at, value)
            if isinstance(value, str) and len(value) > MAX_CHARACTERS:
                raise InputError(
                    f"{self.path.name}, row {line} has a text of {len(value):,} characters, and the limit is "
                    f"{MAX_CHARACTERS:,}. Shorten it."
                )
        return values

    def columns(self) -> list[str]:
        """With nested values by their dotted names, as far as the first rows show them."""
        cells = (pair for _, row in islice(self.source(), HEADER_ROWS) for pair in zip(self.header, row, strict=False))
        found = dict.fromkeys(leaf for name, cell in cells for leaf in _leaves(name, cell))
        return [name[:60] for name in found if name and not any(other.startswith(f"{name}.") for other in found)]

    def not_one_value(self, line: int, at: int, value: Any) -> InputError:
        name = ".".join([self.header[self.places[at]], *self.keys.get(at, ())])
        if (inner := list(dict.fromkeys(_leaves(name, value)))) != [name]:
            return InputError(f"{self.path.name}, row {line}: {name} is an object. Name one of: {', '.join(inner)}.")
        return InputError(
            f"{self.path.name}, row {line}: {name} has several values, {str(value)[:80]}. This column takes one: keep "
            "it, or remove the row."
        )


def open_table(
    path: Path, wanted: Mapping[str, Sequence[str]], reading: ReadOptions | None = None, streamed: bool = False
) -> Table:
    """Find the header that holds the columns in `wanted`, which lists them by the option that named them.

    That header also settles the delimiter and the sheet, and lets a title stand above it.
    """
    _check_file(path, streamed)
    reading, reader = reading or ReadOptions(), READERS[path.suffix.lower()]
    if reader is delimited_layouts and is_fasttext(path, reading):
        reader = fasttext_layouts
    names, found, nearest = [name for group in wanted.values() for name in group], {}, []
    for layout, source in reader(path, reading).items():
        for line, header in _headers(source, reading):
            places = [_place(path, name, header, by_number=reading.header is not None) for name in names]
            table = Table(path, header, line, [place[0] for place in places if place], source)
            if all(places):
                table.keys = {at: place[1] for at, place in enumerate(places) if place and place[1]}
                found[layout] = table
                break
            nearest.append(((len(table.places), len(header) if line <= 1 else min(len(header), 2)), table))
    if not found:
        raise _missing_column(path, wanted, max(nearest, key=lambda entry: entry[0])[1] if nearest else None, reading)
    if len(found) > 1 and reader is not delimited_layouts:
        raise InputError(
            f"{path.name} has these columns in several places: {', '.join(found)}. Choose one with dataset.sheet."
        )
    layout = _delimiter(path, found, by_number=reading.header is not None) if len(found) > 1 else next(iter(found))
    table = found[layout]
    table.headless, table.streamed = reading.header is False, streamed
    table.class_names = class_names(path) if reader is parquet_layouts else {}
    table.is_delimited, table.sheet = reader is delimited_layouts, layout if reader is workbook_layouts else None
    table.delimiter = layout if table.is_delimited else ","
    return table


def _check_file(path: Path, streamed: bool) -> None:
    if path.is_dir():
        inside = sorted(file.name for file in path.iterdir() if file.suffix.lower() in READERS)
        raise InputError(f"{path} is a folder. Name one file" + (f", such as {inside[0]} in it." if inside else "."))
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if (limit := MEGABYTES.get(path.suffix.lower())) is None:
        raise InputError(f"{path.name} is not of a kind that can be read. Save it as one of: {', '.join(MEGABYTES)}.")
    if not path.stat().st_size:
        raise InputError(f"{path.name} is empty.")
    held = not streamed or READERS[path.suffix.lower()] is workbook_layouts
    if (size := path.stat().st_size / 1e6) > limit and held:
        raise InputError(f"{path.name} has {size:,.0f} MB, and the limit is {limit:,} MB. Use a sample of it.")


def _headers(source: Callable[[], Rows], reading: ReadOptions) -> Iterator[tuple[int, list[str]]]:
    """The rows that may be the header. A file without one gets numbers, as many as its first row has cells."""
    with suppress(BadQuotes):
        for line, cells in islice(source(), HEADER_ROWS):
            if line and reading.header is False:
                if any(map(as_text, cells)):
                    yield 0, [str(number + 1) for number in range(len(cells))]
                    return
                continue
            yield line, [as_text(cell) for cell in cells]
            if not line:
                return


def _place(path: Path, name: str, header: Sequence[str], by_number: bool) -> Place | None:
    known = [normalise_text(column) if len(column) <= MAX_CHARACTERS else None for column in header]
    parts = normalise_text(name).split(".")
    for depth in range(len(parts), 0, -1):
        if (column := ".".join(parts[:depth])) in known:
            if known.count(column) > 1:
                raise InputError(f"{path.name} has two columns named {column!r}. Rename one.")
            if depth == len(parts) or READERS[path.suffix.lower()] in (json_layouts, parquet_layouts):
                return known.index(column), tuple(parts[depth:])
    return (int(name) - 1, ()) if by_number and name.isdecimal() and 0 < int(name) <= len(header) else None


def _delimiter(path: Path, found: dict[str, Table], by_number: bool) -> str:
    """Of several under which the first row has the wanted columns. Numbers fit under any, so the rows below choose."""
    ending = path.suffix.lower()
    lines = "\t" if ending != ".csv" and "\t" in found else next(iter(found))  # for a file of one column
    if not (wide := [mark for mark, table in found.items() if len(table.header) > 1]):
        return lines
    if not by_number:
        return max(wide, key=lambda mark: len(found[mark].header))
    even = {mark: rows for mark in wide if (rows := _even_rows(found[mark]))}
    if "\t" in (wide if ending == ".tsv" else even):
        return "\t"
    if len(even) == 1 and (ending == ".csv" or len(wide) == len(found) or min(even.values()) >= HEADER_ROWS):
        return min(even)
    if not even and ending != ".csv" and len(found[lines].header) == 1:
        return lines
    whole = " If each line is one text, pass dataset.delimiter='\\t'." * (len(wide) < len(found))
    raise InputError(f"{path.name} may be split at any of {wide}. Choose one with dataset.delimiter.{whole}")


def _even_rows(table: Table) -> int:
    """How many first rows were compared, if they all have one width."""
    with suppress(BadQuotes):
        widths = [len(cells) for _, cells in islice(table.source(), 50 * HEADER_ROWS) if cells]
        return len(widths) * (len(set(widths)) == 1)
    return 0


def _missing_column(
    path: Path, wanted: Mapping[str, Sequence[str]], nearest: Table | None, reading: ReadOptions
) -> InputError:
    if nearest is None or not any(nearest.header):
        return InputError(f"{path.name} is empty.")
    by_number = reading.header is not None
    option, name = next(
        (key, name) for key in wanted for name in wanted[key] if not _place(path, name, nearest.header, by_number)
    )
    names = nearest.columns() if nearest.header_line == 0 else [column[:40] for column in nearest.header if column]
    columns = {normalise_text(column): column for column in names}
    close = [key for key in columns if key.endswith(f".{normalise_text(name)}")] or get_close_matches(
        normalise_text(name), columns, n=1
    )
    advice = f"Pass {option}={columns[close[0]]}." if close else f"Name one of them with {option}."
    if name.isdecimal() and not by_number:
        advice = "To name columns by number, say whether that row is a header: pass dataset.header=true or false."
    elif option == "dataset.label" and len(wanted[option]) == 1 and not close and (ticks := _ticks(nearest)):
        advice += f" If each of these is a label that a row may have, pass {ticks}."
    elif nearest.header_line and not close:
        advice += " If that row is data, pass dataset.header=false, and name the columns by number, from 1."
    return InputError(f"{path.name} has no column {name!r}. Its columns are: {', '.join(names)}. {advice}")


def _ticks(table: Table) -> str:
    """The option that names a column of yes and no for each label, if the table has several such."""
    with suppress(InputError):
        rows = [cells for _, cells in islice(table.rows(), 500 * HEADER_ROWS)]
        if len(names := tick_columns(table.header, rows, table.places)) > 1:
            return f'"dataset.label=[{",".join(name if name.isidentifier() else repr(name) for name in names)}]"'
    return ""


def descend(cell: Any, keys: Sequence[str]) -> Any:
    """Follow normalised keys into objects, and through lists. A list of one value, or of equal ones, is that value."""
    if isinstance(cell, list):
        values = [value for item in cell if (value := descend(item, keys)) is not None]
        return values if any(value != values[0] for value in values) else next(iter(values), None)
    if not keys:
        return cell
    found = (value for key, value in cell.items() if normalise_text(key) == keys[0]) if isinstance(cell, dict) else ()
    return descend(next(iter(found), None), keys[1:])


def _leaves(name: str, cell: Any) -> Iterator[str]:
    """The dotted names of all the values in a cell."""
    if isinstance(cell, dict) and cell:
        yield from (leaf for key, value in cell.items() for leaf in _leaves(f"{name}.{key}", value))
    elif isinstance(cell, list) and cell:
        yield from (leaf for item in cell for leaf in _leaves(name, item))
    else:
        yield name
