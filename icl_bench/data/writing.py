"""Writing a table back with further columns, in the format that a file's name asks for."""

from collections.abc import Iterable
from pathlib import Path

from icl_bench.data.spelling import normalise_text
from icl_bench.data.tables import Table
from icl_bench.data.writers.base import Writer
from icl_bench.data.writers.delimited import DelimitedWriter
from icl_bench.data.writers.json_rows import JsonLinesWriter, JsonWriter
from icl_bench.data.writers.parquet import ParquetWriter
from icl_bench.data.writers.workbook import WorkbookWriter
from icl_bench.errors import InputError

WRITERS: dict[str, type[Writer]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), DelimitedWriter),
    **dict.fromkeys((".jsonl", ".ndjson"), JsonLinesWriter),
    ".json": JsonWriter,
    ".parquet": ParquetWriter,
    ".xlsx": WorkbookWriter,
}


def writer_for(table: Table, out: Path, apostrophes: bool = True) -> Writer:
    if (kind := WRITERS.get(out.suffix.lower())) is None:
        raise InputError(f"{out.name} is not of a kind that can be written. End it in one of: {', '.join(WRITERS)}.")
    return DelimitedWriter(table, out, apostrophes) if kind is DelimitedWriter else kind(table, out)


def new_columns(header: Iterable[str], names: list[str], prefix: str) -> list[str]:
    """`names`, with `prefix` before them all for as long as the header has one of them."""
    taken = set(map(normalise_text, header))
    while taken.intersection(map(normalise_text, names)):
        names = [prefix + name for name in names]
    return names
