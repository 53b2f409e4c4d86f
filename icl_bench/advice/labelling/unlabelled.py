"""The rows of a user's file that have no label."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.advice.data_check import LONG
from icl_bench.data.cleaning import Cleaning
from icl_bench.data.corpus import Text, text_key
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.label_lists import names_in
from icl_bench.data.label_sets import Splitting
from icl_bench.data.spelling import label_key
from icl_bench.data.tables import Table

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
    splitting: Splitting | None = None  # for typed cells with several labels; each label in `known` is then a set

    @classmethod
    def read(cls, dataset: FileDataset, label_column: bool = True) -> "Unlabelled":
        file = dataset.rows(Path(str(dataset.path)), label_column, whole=True)
        given: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for row in file.rows:
            if row.votes:
                given[text_key(row.text).hex()] += [(row.line, label) for label in row.votes]
        known = {key: _most_given(votes) for key, votes in given.items()}
        left = [row for row in file.rows if not row.votes and text_key(row.text).hex() not in known]
        lines, cells, texts = [row.line for row in left], [row.cells or [] for row in left], [row.text for row in left]
        cleaning = Cleaning.of((row.text for row in file.rows), len(dataset.columns), dataset.clean)
        splitting = file.typed() if file.several else None
        return cls(file.table, lines, cells, texts, len(known), label_column, known, cleaning, splitting)

    @property
    def names(self) -> list[str]:
        """The spellings of the classes that rows have, in order."""
        labels = {label for _, label in self.known.values()}
        return sorted({name for label in labels for name in names_in(label)} if self.splitting else labels)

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


def _most_given(votes: Sequence[tuple[int, str]]) -> tuple[int, str]:
    """The first line and spelling of the label that has the most votes."""
    if len(votes) == 1:
        return votes[0]
    tally = Counter(label_key(label) for _, label in votes)
    return max(votes, key=lambda vote: tally[label_key(vote[1])])
