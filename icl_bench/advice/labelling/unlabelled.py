"""The rows of a user's file that have no label."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.advice.data_check import LONG
from icl_bench.data.cleaning import Cleaning
from icl_bench.data.corpus import Text, normalise_text, text_key
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.formats.base import as_text
from icl_bench.data.tables import Table, open_table

POOL_CHARACTERS = 150_000
"""Of text that is embedded to choose from, unless a batch needs more."""


@dataclass(frozen=True)
class Unlabelled:
    """Rows with a text that has no label anywhere in the file. A text's key is its `text_key`, in hexadecimal."""

    table: Table
    lines: list[int]
    cells: list[list[Any]]
    texts: list[Text]
    labelled: int  # distinct texts that have a label
    has_label_column: bool
    known: dict[str, tuple[int, str]] = field(default_factory=dict)  # the line and the label of each, by its key
    cleaning: Cleaning | None = None

    @classmethod
    def read(cls, dataset: FileDataset, label_column: bool = True) -> "Unlabelled":
        wanted = {"dataset.text": dataset.columns, "dataset.label": [dataset.label] * label_column}
        table = open_table(Path(str(dataset.path)), wanted | {"dataset.where": list(dataset.where or ())}, dataset)
        names = {str(at): name for at, name in enumerate(table.class_names.get(normalise_text(dataset.label), []))}
        width, found, every = len(dataset.columns), [], []
        known: dict[str, tuple[int, str]] = {}
        for line, cells in table.rows():
            picked = table.pick(line, cells)
            if any(text := tuple(map(as_text, picked[:width]))) and dataset.selects(picked[width + label_column :]):
                every += [text] * dataset.clean
                if label_column and (label := as_text(picked[width])):
                    known.setdefault(text_key(text).hex(), (line, names.get(label, label)))
                else:
                    found.append((line, cells, text))
        found = [row for row in found if text_key(row[2]).hex() not in known]
        lines, rows, texts = ([row[part] for row in found] for part in range(3))
        cleaning = Cleaning.of(every, width) if dataset.clean else None
        return cls(table, lines, rows, texts, len(known), label_column, known, cleaning)  # type: ignore[arg-type]

    @cached_property
    def keys(self) -> list[str]:
        return [text_key(text).hex() for text in self.texts]

    @cached_property
    def firsts(self) -> dict[str, int]:
        """Each distinct text's first row, in the order of the keys: a random one that no edit of the file changes."""
        return dict(sorted({key: row for row, key in reversed(list(enumerate(self.keys)))}.items()))

    def with_labels(self, labels: Mapping[str, str]) -> "Unlabelled":
        """What is left once these texts, by their keys, have a label."""
        if not labels:
            return self
        known = self.known | {key: (self.lines[self.firsts[key]], label) for key, label in labels.items()}
        left = [row for row, key in enumerate(self.keys) if key not in labels]
        lines, cells, texts = ([own[row] for row in left] for own in (self.lines, self.cells, self.texts))
        return replace(self, lines=lines, cells=cells, texts=texts, labelled=len(known), known=known)  # type: ignore[arg-type]

    def as_read(self, rows: Sequence[int] | np.ndarray) -> list[Text]:
        """Their texts as the models get them."""
        return [self.cleaning(self.texts[row]) if self.cleaning else self.texts[row] for row in rows]

    def pool(self, batch: int, without: Container[str] = ()) -> np.ndarray:
        """A random sample of the distinct texts, in an order of which any start is one too."""
        rows = np.array([row for key, row in self.firsts.items() if key not in without], dtype=np.int64)
        sizes = np.cumsum([min(LONG, sum(map(len, self.texts[row]))) for row in rows[:POOL_CHARACTERS]])
        return rows[: max(4 * batch, int(np.searchsorted(sizes, POOL_CHARACTERS)))]
