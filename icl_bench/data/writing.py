"""Writing a table back with further columns. A spreadsheet runs none of its cells."""

import codecs
import io
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import chain, islice
from operator import is_not
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from icl_bench.data.corpus import normalise_text
from icl_bench.data.formats.parquet import BATCH_ROWS, open_parquet
from icl_bench.data.tables import Table
from icl_bench.errors import InputError
from icl_bench.files import digest, replacing
from icl_bench.safe_csv import inert, write_csv

WRITTEN = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
WORKBOOK_ROWS = 1_048_575
"""Below the header."""


def check_destination(out: Path, source: Path) -> None:
    if out.suffix.lower() not in WRITTEN:
        raise InputError(f"{out.name} is not of a kind that can be written. End it in one of: {', '.join(WRITTEN)}.")
    if out.exists() and (out.is_dir() or out.samefile(source)):
        raise InputError(f"{out} is the input file or a folder. Name a new file with --out.")


def write_rows(
    out: Path, table: Table, rows: Iterable[list[Any]], added: Mapping[str, type], apostrophes: bool = True
) -> int:
    """The rows of `table`, few at a time, in the format that `out` names. Returns how many cells got an apostrophe.

    They end in the cells of the columns `added`, whose types only Parquet needs.
    """
    header, rows = [*table.header, *added], iter(rows)
    with replacing(out, digest(out.name)) as file:  # what a kill leaves of a draft, the next attempt writes over
        match out.suffix.lower():
            case ".parquet":
                _parquet(file, table, rows, added)
            case ".xlsx":
                _workbook(file, chain([header], rows))
            case ".jsonl" | ".ndjson":
                file.writelines(f"{_object(header, cells)}\n".encode() for cells in rows)
            case ".json":
                file.write(b"[")
                for number, cells in enumerate(rows):
                    file.write(b"," * bool(number) + f"\n{_object(header, cells, 1)}".replace("\n", "\n ").encode())
                file.write(b"\n]")
            case ending:
                own = table.delimiter if ending == table.path.suffix.lower() else {".tsv": "\t"}.get(ending, ",")
                return _delimited(file, out.parent, rows if table.headless else chain([header], rows), own, apostrophes)
    return 0


def new_columns(table: Table, names: list[str], prefix: str) -> list[str]:
    """`names`, with `prefix` before them all for as long as the table has one of them."""
    while set(map(normalise_text, table.header)) & set(names):
        names = [prefix + name for name in names]
    return names


def _batches(rows: Iterator[list[Any]]) -> Iterator[list[list[Any]]]:
    return iter(lambda: list(islice(rows, BATCH_ROWS)), [])


def _object(header: list[str], cells: list[Any], indent: int | None = None) -> str:
    return json.dumps(dict(zip(header, cells, strict=True)), ensure_ascii=False, default=str, indent=indent)


def _delimited(file: BinaryIO, scratch: Path, rows: Iterator[list[Any]], delimiter: str, apostrophes: bool) -> int:
    marked, is_ascii = 0, True
    with TemporaryFile(dir=scratch) as body:
        for batch in _batches(rows):
            safe = [list(map(inert, cells)) for cells in batch] if apostrophes else batch
            marked += sum(map(is_not, chain(*safe), chain(*batch)))
            write_csv(text := io.StringIO(), safe, delimiter, apostrophes=False)
            is_ascii &= text.getvalue().isascii()
            body.write(text.getvalue().encode())
        file.write(b"" if is_ascii else codecs.BOM_UTF8)  # without it, Excel misreads all but ASCII
        body.seek(0)
        shutil.copyfileobj(body, file)
    return marked


def _parquet(file: BinaryIO, table: Table, rows: Iterator[list[Any]], added: Mapping[str, type]) -> None:
    """A Parquet source keeps its own types, and other sources' cells are text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    width, typed = len(table.header), table.path.suffix.lower() == ".parquet"
    with open_parquet(table.path) if typed else nullcontext() as source:
        schema = source.schema_arrow if source else pa.schema([(name, pa.string()) for name in table.header])
        for name, kind in added.items():
            schema = schema.append(pa.field(name, pa.array([kind()]).type))
        with pq.ParquetWriter(file, schema) as writer:
            for part in source.iter_batches(BATCH_ROWS) if source else ():
                more = zip(*(cells[width:] for cells in islice(rows, len(part))), strict=True)
                writer.write(pa.record_batch([*part.columns, *more], schema=schema))
            for batch in _batches(rows):
                columns = list(zip(*batch, strict=True))
                texts = ([None if cell is None else str(cell) for cell in column] for column in columns[:width])
                writer.write(pa.record_batch([*texts, *columns[width:]], schema=schema))


def _workbook(file: BinaryIO, rows: Iterable[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, KNOWN_TYPES

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if isinstance(value, KNOWN_TYPES) and not isinstance(value, str | bytes) and not getattr(value, "tzinfo", None):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"  # openpyxl would store a text that begins with = as a formula
        return text

    for cells in rows:
        sheet.append(list(map(cell, cells)))
    book.save(file)
