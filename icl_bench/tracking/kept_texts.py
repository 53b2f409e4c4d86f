"""The texts of runs' test rows, which records leave out. Runs with the same test rows share one file."""

import gzip
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from icl_bench.files import digest, write_atomically
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records

DRAWN_BY = ("dataset.digest", "split", "split.id_version", "duplicates", "test_size")
"""With the split's seed, these settings fix the test rows and their order."""
Texts = Sequence[Sequence[str]]
"""[test row, text column]"""


def texts_key(settings: Mapping[str, Any]) -> str:
    return digest([settings.get("seeds.split", settings["seed"]), *map(settings.get, DRAWN_BY)])


class KeptTexts:
    def __init__(self, output_dir: Path) -> None:
        self._folder = output_dir / "texts"

    def path(self, key: str) -> Path:
        return self._folder / f"{key}.json.gz"

    def has(self, key: str) -> bool:
        return os.access(self.path(key), os.R_OK)

    def write(self, key: str, texts: Texts, labels: list[Any]) -> None:
        """The labels' digest lets a reader check that these are its rows."""
        write_atomically(self.path(key), gzip.compress(json.dumps([digest(labels), texts]).encode(), 6, mtime=0))

    def of(self, record: Record) -> Texts | None:
        """Of a record with its details. None if they were not kept, or can't be read."""
        try:
            labels, texts = json.loads(gzip.decompress(self.path(texts_key(record["settings"])).read_bytes()))
        except (OSError, EOFError, ValueError, zlib.error):
            return None
        return texts if labels == digest(record["details"].get("labels")) else None


def sources_of(records: Iterable[Record], output_dir: Path) -> Iterator[Path]:
    """The files whose readers alone may read what is made of these runs' rows."""
    for record in records:
        yield Records(output_dir).path(record["id"], record["status"])
        if record["status"] == "finished":
            yield KeptTexts(output_dir).path(texts_key(record["settings"]))
