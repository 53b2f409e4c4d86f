"""A DataFrame as a file, so that it is read like any other, and workers and later commands can read it too."""

import csv
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from icl_bench.data.spelling import normalise_text
from icl_bench.errors import InputError
from icl_bench.files import OWNER_ONLY, digest, hiding, write_atomically


def frame_as_file(frame: pd.DataFrame, used: Sequence[str], folder: Path) -> Path:
    """A CSV file under `folder` with every cell quoted. `used` are the columns that will be read.

    Only its owner can read it, as nothing says who else may see the frame.
    """
    for column in used:
        for cells in _named(frame, column)[:1]:
            if not (scalar := cells.map(pd.api.types.is_scalar).astype(bool)).all():
                raise InputError(
                    f"Row {cells.index[scalar.argmin()]!r} of the DataFrame has several values in {column!r}. "
                    "A row takes one text and one label."
                )
    content = frame.to_csv(index=False, quoting=csv.QUOTE_ALL, lineterminator="\n")
    if not (path := folder / digest(content) / "dataframe.csv").exists():
        with hiding(OWNER_ONLY):
            write_atomically(path, content.encode(errors="replace"))
    return path


def holds_text(frame: pd.DataFrame, column: str) -> bool:
    return any(isinstance(cell, str) for cells in _named(frame, column) for cell in cells.dropna().head(1))


def _named(frame: pd.DataFrame, column: str) -> list[pd.Series]:
    return [cells for name, cells in frame.items() if normalise_text(str(name)) == normalise_text(column)]
