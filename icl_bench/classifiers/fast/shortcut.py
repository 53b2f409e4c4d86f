"""A student in front of a model, for the rows on which a random sample has shown that the two agree.

The student answers where its best class leads the second by enough. The fewer rows it answers, the fewer labels can
differ, so each lead can be tested at the whole risk. docs/speed.md gives the rules.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from icl_bench.classifiers.fast.student import Student
from icl_bench.classifiers.nearness import note_nearness
from icl_bench.classifiers.review import Signs, Tested
from icl_bench.data.corpus import Text
from icl_bench.methods.combined.cascade_threshold import margins
from icl_bench.methods.fitted import Predictions
from icl_bench.promises import few_among_the_rest, highest_rate

TOLERANCE, SHORT_TOLERANCE = 0.01, 0.015
"""The share of all labels that may differ from the model's in float32; and in a short file, whose test is smaller."""
LEAST_SHARE = 0.25
"""Of the texts. A student that can answer fewer saves too little time to be worth any changed label."""
LEAST_LEAD = 1e-3
"""A tie is always left to the model."""
RARE = 0.2
"""A class with less than this part of an even share may lose one row more than the sample shows."""
LEEWAY = 2
"""Times the tolerance: the share of a class's rows that is lost on average, and of all rows that lose a review mark."""
LEVELS = np.linspace(0, 1, 201)
Answer = tuple[int, float, float]
"""A label, its confidence, and the text's nearness."""


class Outputs(NamedTuple):
    """What a model makes of some texts."""

    logits: np.ndarray  # [text, class]: they have a mean of 0 in each row
    nearness: np.ndarray  # [text]: 0 if it knows none

    @classmethod
    def of(cls, columns: np.ndarray) -> "Outputs":
        """From [text, class + 1], as `np.column_stack` joins them."""
        return cls(columns[:, :-1], columns[:, -1])

    @property
    def labels(self) -> np.ndarray:
        return self.logits.argmax(axis=1)

    @property
    def signs(self) -> Signs:
        return Signs(special.softmax(self.logits, axis=1).max(axis=1), self.nearness)

    def at(self, rows: np.ndarray) -> "Outputs":
        return Outputs(self.logits[rows], self.nearness[rows])

    def by_text(self, texts: Sequence[Text], signs: Signs | None = None) -> dict[Text, Answer]:
        """With `signs` in place of its own."""
        columns = (np.asarray(own).tolist() for own in (self.labels, *(signs or self.signs)))
        return dict(zip(texts, zip(*columns, strict=True), strict=True))


class Proof(NamedTuple):
    """What the test on a random sample of the rows has shown."""

    lead: float  # the least at which the student answers
    tolerance: float
    rows: int
    share: float  # of them, those that it answered
    differing: int  # labels, the student's or those of a lower precision behind it
    moved: list[float]  # [class]: the most by which its share of the rows differs
    scales: list[list[float]]  # quantiles on its rows: its lead, the model's confidence, its nearness, the model's

    def signs(self, own: Outputs) -> Signs:
        """On the model's scale, so that the student's rows are as sure and as near as the model finds such rows."""
        leads, confidences, guessed, nearness = self.scales
        return Signs(np.interp(margins(own.logits), leads, confidences), np.interp(own.nearness, guessed, nearness))


def prove(
    own: Outputs,
    exact: Outputs,
    behind: np.ndarray,
    free: np.ndarray,
    tolerance: float,
    population: int,
    tested: Tested | None,
) -> Proof | None:
    """The lowest lead that passes, from the student's and the model's outputs for rows drawn from `population`.

    `behind` has the label that a row gets if the student leaves it, and `free` whether the student may answer it,
    which it may not if it has learnt from that text. The drawn rows keep the label `behind`, so the others get the rest
    of the tolerance.
    """
    leads, rows, classes = np.where(free, margins(own.logits), -np.inf), *exact.logits.shape
    truth, labels, signs = exact.labels, own.labels, exact.signs
    rare = (sizes := np.bincount(truth, minlength=classes)) < RARE * rows / classes
    most = int(tolerance * population) - int((behind != truth).sum())
    if not free.any():
        return None
    for lead in np.quantile(leads[free], LEVELS[LEVELS <= 1 - LEAST_SHARE], method="lower").clip(min=LEAST_LEAD):
        differ = (behind != truth) | ((kept := leads >= lead) & (labels != truth))
        if kept[free].mean() < LEAST_SHARE:
            return None
        lost = np.bincount(truth[differ], minlength=classes)
        harmed = np.mean((lost + rare) / (sizes + rare)) > LEEWAY * tolerance
        if harmed or not few_among_the_rest(int(differ.sum()), rows, population, most):
            continue
        scales = [np.quantile(one[kept], LEVELS).tolist() for one in (leads, signs[0], own.nearness, exact.nearness)]
        gained = np.bincount(np.where(kept, labels, behind)[differ], minlength=classes)
        moved = highest_rate(np.maximum(lost, gained), rows).tolist()
        proof = Proof(float(lead), tolerance, rows, float(kept[free].mean()), int(differ.sum()), moved, scales)
        unmarked = kept & tested.unfamiliar(signs) & ~tested.unfamiliar(proof.signs(own)) if tested else 0
        if np.mean(unmarked) <= LEEWAY * tolerance:
            return proof
    return None


@dataclass(frozen=True)
class Shortcut:
    student: Student
    proof: Proof

    def answers(self, texts: Sequence[Text]) -> dict[Text, Answer]:
        """For those that it may answer."""
        own = Outputs.of(self.student(texts))
        own = own.at(kept := np.flatnonzero(margins(own.logits) >= self.proof.lead))
        return own.by_text([texts[at] for at in kept.tolist()], self.proof.signs(own))


def completed(
    texts: Sequence[Text], known: Mapping[Text, Answer], apply: Callable[[Sequence[Text]], Predictions], classes: int
) -> Predictions:
    """`apply` answers the texts that are not `known`. Of a known one, only its own label has a probability."""
    labels, probs = np.zeros(len(texts), dtype=np.int64), np.zeros((len(texts), classes))
    given = np.array([text in known for text in texts])
    if own := [text for text in texts if text in known]:
        labels[given], sure, nearness = zip(*map(known.__getitem__, own), strict=True)
        probs[given, labels[given]] = sure
        note_nearness(own, nearness)
    if not given.all():
        found = apply([text for text in texts if text not in known])
        labels[~given], probs[~given] = found.labels, found.probs
    return Predictions(labels, probs)
