"""Parquet."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any, BinaryIO

from icl_bench.data.formats.parquet import BATCH_ROWS, open_parquet
from icl_bench.data.writers.base import Added, KeyedWriter, More, cell_text

SAMPLES: dict[frozenset[str], Any] = {
    frozenset(kinds.split()): sample
    for sample, mixes in (
        (False, ["bool"]),
        (0, ["int", "long", "int long"]),
        (0.0, ["float", "int float"]),
        (date.min, ["date"]),
        (datetime.min, ["datetime", "date datetime"]),
        (time.min, ["time"]),
        (timedelta(), ["timedelta"]),
    )
    for kinds in mixes
}
"""A value of the type that holds a column exactly, by the kinds of its cells. Any other column is text."""


class ParquetWriter(KeyedWriter):
    def check(self) -> None:
        if not self.from_parquet:
            super().check()

    def write(self, file: BinaryIO, added: Added, more: More) -> None:
        """A Parquet table keeps its own types."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        schema, batches = self._own() if self.from_parquet else self._converted()
        for name, kind in added.items():
            schema = schema.append(pa.field(name, pa.scalar([""] if kind is list else kind()).type))
        with pq.ParquetWriter(file, schema) as writer:
            for columns in batches:
                new = zip(*islice(more, len(columns[0])), strict=True)
                writer.write(pa.record_batch([*columns, *new], schema=schema))

    def _own(self) -> tuple[Any, Any]:
        def batches() -> Any:
            with open_parquet(self.table.path) as source:
                yield from (batch.columns for batch in source.iter_batches(BATCH_ROWS))

        with open_parquet(self.table.path) as source:
            return source.schema_arrow, batches()

    def _converted(self) -> tuple[Any, Any]:
        import pyarrow as pa

        kinds: dict[int, set[str]] = {place: set() for place in self.places}
        for _, cells in () if self.table.is_delimited else self.rows():  # whose cells are all text
            for place, own in kinds.items():
                own.add(_kind(cells[place]))
        samples = {place: SAMPLES.get(frozenset(own - {"NoneType"}), "") for place, own in kinds.items()}
        converters = {place: CONVERTERS.get(type(sample), lambda cell: cell) for place, sample in samples.items()}

        def batches() -> Any:
            rows = self.rows()
            while batch := list(islice(rows, BATCH_ROWS)):
                yield [[convert(cells[place]) for _, cells in batch] for place, convert in converters.items()]

        return pa.schema([(self.names[place], pa.scalar(own).type) for place, own in samples.items()]), batches()


def _kind(cell: Any) -> str:
    """A float can't hold every digit of a `long`, nor 64 bits those of a `huge`."""
    if type(cell) is int and abs(cell) > 2**53:
        return "long" if -(2**63) <= cell < 2**63 else "huge"
    return type(cell).__name__


CONVERTERS: dict[type, Callable[[Any], Any]] = {
    str: cell_text,
    datetime: lambda cell: datetime.combine(cell, time.min) if type(cell) is date else cell,
}
