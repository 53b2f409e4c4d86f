"""JSON Lines, and a JSON array of objects."""

from collections.abc import Iterator
from typing import BinaryIO

from icl_bench.data.formats.base import JsonRow
from icl_bench.data.writers.base import Added, KeyedWriter, More, as_json


class JsonLinesWriter(KeyedWriter):
    def check(self) -> None:
        super().check()
        for line, cells in self.rows() if self.from_parquet else ():
            for place, cell in enumerate(cells):
                try:
                    if isinstance(cell, float | list | dict):
                        as_json(cell, allow_nan=False)
                except ValueError:
                    raise self.refusal(line, place, "NaN or an infinity") from None

    def write(self, file: BinaryIO, added: Added, more: More) -> None:
        file.writelines(own + b"\n" for own in self._objects(added, more))

    def _objects(self, added: Added, more: More) -> Iterator[bytes]:
        """One that came from JSON keeps its own keys, in their order."""
        for (_, cells), new in zip(self.rows(), more, strict=True):
            own = cells.record if isinstance(cells, JsonRow) else {self.names[at]: cells[at] for at in self.places}
            yield as_json(own | dict(zip(added, new, strict=True))).encode()


class JsonWriter(JsonLinesWriter):
    def write(self, file: BinaryIO, added: Added, more: More) -> None:
        file.write(b"[")
        file.writelines((b",\n " if at else b"\n ") + own for at, own in enumerate(self._objects(added, more)))
        file.write(b"\n]\n")
