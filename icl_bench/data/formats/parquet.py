"""Parquet."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from icl_bench.data.formats.base import Layouts, ReadOptions, Rows
from icl_bench.data.spelling import normalise_text
from icl_bench.errors import InputError

BATCH_ROWS = 8192


def parquet_layouts(path: Path, reading: ReadOptions) -> Layouts:
    return {"": partial(_rows, path)}


def open_parquet(path: Path) -> Any:
    """Read through a small buffer, as one row group may be the whole file."""
    import pyarrow.parquet as pq

    return pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)


def _rows(path: Path) -> Rows:
    import pyarrow as pa

    try:
        with open_parquet(path) as file:
            yield 0, file.schema_arrow.names
            batches = ([column.to_pylist() for column in batch.columns] for batch in file.iter_batches(BATCH_ROWS))
            yield from enumerate((list(cells) for batch in batches for cells in zip(*batch, strict=True)), start=1)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} can't be read as Parquet: {error}") from error


def class_names(path: Path) -> dict[str, list[str]]:
    """By column, where the datasets library has stored them. Those of a list's items are under `COLUMN[]`."""
    import pyarrow.parquet as pq

    about = json.loads((pq.read_schema(path).metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    lists = {name: own[0] if isinstance(own, list) else own.get("feature", {}) for name, own in features.items()}
    features |= {f"{name}[]": own for name, own in lists.items()}
    return {normalise_text(name): feature["names"] for name, feature in features.items() if "names" in feature}
