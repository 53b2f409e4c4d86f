"""A method's answers for rows that it was not trained on, pooled over the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icl_bench.analysis.statistics.differences import Difference, design_effect, pooled_difference
from icl_bench.analysis.statistics.row_variance import contributions
from icl_bench.data.corpus import classes_in
from icl_bench.metrics import NOMINAL, Scale, class_counts, f1_macro, label_scores
from icl_bench.tracking.record_scores import scale_of
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.runs import RowResults

Z = 1.96


@dataclass(frozen=True)
class HeldOut:
    """An entry for each row of each fold. A row recurs where folds are repeated, or there is a test file."""

    folds: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray
    probs: np.ndarray | None  # [entry, class]
    families: np.ndarray | None = None  # [row of the corpus]: near-duplicates, and the rows of a group, err together
    scale: Scale = NOMINAL
    crossed: bool = False  # whether each fold's answers were learned from the other folds' rows
    offsets: np.ndarray | None = None  # [class]: what `with_offsets` has added to the logits, as the saved model must
    catch_all: int | None = None  # the class that `with_offsets` does not weigh like the others

    @classmethod
    def of(cls, records: Sequence[Record], row_of: dict[str, int], families: np.ndarray | None = None) -> "HeldOut":
        details, scale = [record["details"] for record in records], scale_of(records[0])
        labels = np.concatenate([own["labels"] for own in details])
        classes = (scale.untested or 0) + len(classes_in(np.array(details[0]["labels"])))
        return cls(
            np.repeat([record["settings"]["seed"] for record in records], [len(own["test"]) for own in details]),
            np.array([row_of[name] for own in details for name in own["test"]]),
            labels,
            np.concatenate([own["predicted"][0] for own in details]),
            np.concatenate([own["probs"][0] for own in details if own["probs"]]) if details[0]["probs"] else None,
            families,
            replace(scale, untested=max(0, classes - len(classes_in(labels)))),
            records[0]["settings"]["split"] == "folds" and records[0]["about"]["role"] in ("specialised", "combined"),
        )

    @property
    def score(self) -> float:
        return f1_macro(self.labels, self.predicted, self.scale.untested)

    @property
    def scores(self) -> dict[str, float]:
        return label_scores(self.labels, self.predicted, self.scale)

    @property
    def chance(self) -> float:
        """The macro-F1 of guessing each class as often as it occurs or, of several labels, of giving them all."""
        if self.labels.ndim == 2:
            return f1_macro(self.labels, np.ones_like(self.labels))
        return 1 / len(classes_in(self.labels))

    @property
    def tested(self) -> int:
        return len(np.unique(self.rows))

    @property
    def units(self) -> np.ndarray:
        """[entry]: its family. Entries of different families are independent."""
        return self.rows if self.families is None else self.families[self.rows]

    @property
    def margin(self) -> float:
        """Of a 95% interval. Rows that are all right, or a class's few rows, show no variance, so it has a floor."""
        margin = max(pooled_difference(0, self._contributions(), self.units, self.folds).high, self._class_margin())
        return margin * self._widening()

    def without(self, classes: Sequence[int]) -> "HeldOut":
        """As if those classes, and any that no row has, did not exist. To answer one of them is still wrong."""
        if self.labels.ndim == 2:  # where the other labels of their rows stay
            kept, whole = ~np.isin(range(self.labels.shape[1]), classes), self._at(np.arange(len(self.rows)))
            return replace(whole, labels=self.labels * kept, predicted=self.predicted * kept)
        return self._at(np.flatnonzero(~np.isin(self.labels, classes)))

    def lead_over(self, other: "HeldOut", floor: bool = True) -> Difference:
        """In macro-F1, on the rows that both have, with a 95% interval. Each side widens half of its variance.

        Two methods may agree on a small class's few rows by chance, and so show no variance there. The `floor` adds
        that of one row of the smallest class on which they differ. A choice that must be made anyway leaves it out.
        """
        _, here, there = np.intersect1d(*(side.folds << 32 | side.rows for side in (self, other)), return_indices=True)
        ours, theirs = self._at(here), other._at(there)
        gaps = ours._contributions() - theirs._contributions()
        lead = pooled_difference(ours.score - theirs.score, gaps, ours.units, ours.folds)
        margin = (lead.high - lead.mean) * float(np.hypot(ours._widening(), theirs._widening()) / np.sqrt(2))
        if floor and other is not self:
            margin = float(np.hypot(margin, Z * max(ours._row_worth(), theirs._row_worth())))
        return lead._replace(low=lead.mean - margin, high=lead.mean + margin)

    def _row_worth(self) -> float:
        """The most that one more row can move macro-F1. A hit adds 2 to a class's F1, above the line and below."""
        _, true, said = class_counts(self.labels, self.predicted) * self.tested / len(self.rows)
        return float(2 / (true + said + 2)[true > 0].min(initial=np.inf) / max(np.count_nonzero(true), 1))

    def _widening(self) -> float:
        """Two rows that teach each other's folds are right or wrong together (Bates, Hastie and Tibshirani 2023).

        That doubles the variance of a learner at chance, and adds none to that of a perfect one.
        """
        return float(np.sqrt(1 + self.crossed * min(1, (1 - self.score) / max(0.5, 1 - self.chance))))

    def _class_margin(self) -> float:
        """Each class's own margin, combined as if they were independent. A class with no row may have any F1.

        F1 is 2J / (1 + J), where J is the share of hits among a class's hits and errors, which has Wilson's interval.
        """
        independent = self.tested / design_effect(self._contributions(), self.rows, self.units)
        hits, true, said = class_counts(self.labels, self.predicted) * independent / len(self.rows)
        hits, cases = hits[true > 0], (true + said - hits)[true > 0]
        half = Z * np.sqrt(hits * (cases - hits) / cases + Z**2 / 4)
        shares = np.array([hits / cases, *((hits + Z**2 / 2 + side * half) / (cases + Z**2) for side in (-1, 1))])
        f1, *bounds = 2 * shares / (1 + shares)
        missing = 0 if self.probs is None else self.probs.shape[1] - len(f1)
        below, above = (((f1 - bound) ** 2).sum() for bound in bounds)
        squares = max(below + missing * self.score**2, above + missing * (1 - self.score) ** 2)
        return float(np.sqrt(squares) / (len(f1) + missing))

    def _at(self, entries: np.ndarray) -> "HeldOut":
        folds, rows, labels, predicted = (own[entries] for own in (self.folds, self.rows, self.labels, self.predicted))
        return HeldOut(folds, rows, labels, predicted, None, self.families, crossed=self.crossed)

    def _contributions(self) -> np.ndarray:
        return contributions(RowResults(self.rows, self.labels, self.predicted[None], self.scale), "f1_macro")
