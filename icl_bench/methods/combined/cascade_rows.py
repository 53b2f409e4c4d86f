"""Which rows teach a cascade's students, and which test them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icl_bench.data.corpus import Corpus
from icl_bench.data.sampling import Split
from icl_bench.methods.combined.cascade_threshold import FEWEST_LABELS
from icl_bench.methods.pool import pool_of, with_unlabelled
from icl_bench.methods.task import GivenRows, Task


@dataclass(frozen=True)
class Rows:
    """Of `corpus`. No label and no answer has a say in which are held out."""

    task: Task
    pool_size: int
    stored: bool  # whether the large model's answers are stored ones, which some rows may lack

    @property
    def corpus(self) -> Corpus:
        return with_unlabelled(self.task.corpus)

    @cached_property
    def answered(self) -> np.ndarray:
        """Those that the large model answers, in random order."""
        rows = np.union1d(self.task.labelled, pool_of(self.task, self.pool_size, answered=self.stored))
        rows = self.task.random("validation").permutation(rows)
        return rows[self.corpus.answered[rows]] if self.stored else rows

    @cached_property
    def tested(self) -> np.ndarray:
        """Those whose true labels test the accuracy."""
        rows = self.half(self.answered[self.in_sample(self.answered)])
        return rows if len(rows) >= FEWEST_LABELS else rows[:0]

    @cached_property
    def stage(self) -> GivenRows:
        """What the large model, and the probe that corrects it, may learn from."""
        parts = (self.task.in_labelling_order, self.task.split.train, self.answered)
        known, train, pool = (self.apart(rows, self.tested) for rows in parts)
        return GivenRows(self.corpus, self.task.context, known, pool, Split(train, pool))

    def in_sample(self, rows: np.ndarray) -> np.ndarray:
        """[row]: whether it is labelled, and was not chosen for that by a model."""
        return np.isin(rows, self.task.labelled) & (self.corpus.parts[rows] != "chosen")

    def half(self, rows: np.ndarray) -> np.ndarray:
        """One row from each of the first half of their families, as rows of one family are not independent."""
        firsts = np.sort(np.unique(self.corpus.near_families[rows], return_index=True)[1])
        return rows[firsts[: len(firsts) // 2]]

    def apart(self, rows: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Those of `rows` that are in no family of a `held` row."""
        families = self.corpus.near_families
        return rows[~np.isin(families[rows], families[held])]
