"""A model's held-out answers as a column of yes or no for each class, and the classes that it has not learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.classifiers.recall import ranking
from icl_bench.data.spelling import some
from icl_bench.methods.prompting.calibration import tempered
from icl_bench.promises import RISK
from icl_bench.sweep.planning.class_checks import RARE
from icl_bench.terminal import count

GUESSING = (
    "This model is not shown to have learnt the task: on {rows} that it had not seen, it was not clearly better than "
    "guessing. Don't rely on its labels."
)


@dataclass(frozen=True)
class ClassResults:
    """Each row that was tested counts once. `true`, `said` and `probs` are [row, class]."""

    names: Sequence[str]
    rows: np.ndarray  # of the corpus
    units: np.ndarray
    true: np.ndarray
    said: np.ndarray
    probs: np.ndarray | None  # as the saved model gives them
    several: bool

    @classmethod
    def of(cls, result: HeldOut, names: Sequence[str], temperature: float = 1.0) -> "ClassResults":
        first, several = np.unique(result.rows, return_index=True)[1], result.labels.ndim == 2
        true, said = (
            own[first] == 1 if several else own[first, None] == np.arange(len(names))
            for own in (result.labels, result.predicted)
        )
        probs = None if result.probs is None else tempered(result.probs[first], temperature, several)
        return cls(names, result.rows[first], result.units[first], true, said, probs, several)

    @property
    def counts(self) -> np.ndarray:
        """[3, class]: each class's hits, its rows, and the answers that name it."""
        return np.array([own.sum(axis=0) for own in (self.true & self.said, self.true, self.said)])

    @property
    def right(self) -> np.ndarray:
        """[row]"""
        return (self.true == self.said).all(axis=1)

    def unlearnt(self) -> np.ndarray:
        """The classes, largest first, of which it finds no more rows than blind answers might, by Fisher's test."""
        from scipy.stats import hypergeom

        hits, true, said = self.counts
        by_chance = hypergeom.sf(hits - 1, len(self.rows), true, said)
        found = np.flatnonzero((true > 0) & (by_chance > RISK) & (2 * hits < true))
        return found[np.argsort(-true[found], kind="stable")]

    def caveats(self, beats_guessing: bool) -> list[str]:
        """What anyone who uses the model must know first."""
        lines = [] if beats_guessing else [GUESSING.format(rows=count(len(self.rows), "row"))]
        (hits, true, _), unlearnt = self.counts, self.unlearnt()
        if len(unlearnt):
            named = some([repr(self.names[at]) for at in unlearnt])
            lines.append(
                f"{'It' if lines else 'This model'} is not shown to have learnt the class"
                f"{'es' * (len(unlearnt) > 1)} {named}: it found {hits[unlearnt].sum() or 'none'} of "
                f"{count(true[unlearnt].sum(), 'tested row')}, so expect it to miss most new ones."
            )
        return lines

    def grave(self) -> bool:
        """Whether a class is unlearnt that had rows enough to learn it from."""
        return bool((self.counts[1, self.unlearnt()] >= RARE).any())

    def rankings(self) -> list[dict[str, Any]]:
        """For each class, what a promise of its recall rests on."""
        assert self.probs is not None
        return [ranking(*own, self.units) for own in zip(self.true.T, self.probs.T, strict=True)]
