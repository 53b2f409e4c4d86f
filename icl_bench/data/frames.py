"""A DataFrame as a file, so that it is read like any other, and workers and later commands can read it too."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icl_bench.data.formats.base import as_text
from icl_bench.data.spelling import normalise_text
from icl_bench.errors import InputError
from icl_bench.files import OWNER_ONLY, digest, hiding, write_atomically


def frame_as_file(frame: pd.DataFrame, used: Sequence[str], folder: Path, labels: Sequence[str] = ()) -> Path:
    """A CSV file under `folder` with every cell quoted. `used` are its text columns, and `labels` may hold lists.

    Only its owner can read it, as nothing says who else may see the frame.
    """
    for column in used:
        for cells in _named(frame, column)[:1]:
            if not (scalar := cells.map(pd.api.types.is_scalar).astype(bool)).all():
                raise InputError(
                    f"Row {cells.index[scalar.argmin()]!r} of the DataFrame has several values in {column!r}. "
                    "A row takes one text."
                )
    frame = frame.copy()
    for at, name in enumerate(frame.columns):
        if normalise_text(str(name)) in map(normalise_text, labels) and frame.dtypes.iloc[at] == np.object_:
            frame.isetitem(at, frame.iloc[:, at].map(_printed))
    content = frame.to_csv(index=False, quoting=csv.QUOTE_ALL, lineterminator="\n")
    if not (path := folder / digest(content) / "dataframe.csv").exists():
        with hiding(OWNER_ONLY):
            write_atomically(path, content.encode(errors="replace"))
    return path


def holds_text(frame: pd.DataFrame, column: str) -> bool:
    """In its cells, or in their lists."""
    return any(isinstance(cell, str) for own in _named(frame, column) for cell in own.explode().dropna().head(1))


def _printed(cell: Any) -> Any:
    """NumPy would leave out the middle of a long list."""
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        items = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
        return json.dumps(
            [as_text(item) if pd.api.types.is_scalar(item) else item for item in items], ensure_ascii=False, default=str
        )
    return cell


def _named(frame: pd.DataFrame, column: str) -> list[pd.Series]:
    return [cells for name, cells in frame.items() if normalise_text(str(name)) == normalise_text(column)]
