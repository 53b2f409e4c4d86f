"""Which new rows need review, judged by a model's answers for held-out rows. docs/review.md gives the rules.

The constants were chosen on BANKING77, TREC, CR and MR, and on CLINC150's rows in scope.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from icl_bench.errors import InputError
from icl_bench.promises import RISK, effective_rows, fewest_rows, last_passed, lowest_rate, shift
from icl_bench.terminal import count

MARKED = 0.08
"""The share of the held-out rows that count as unfamiliar, and so the rate of false marks."""
SHIFT_RISK = 0.02
"""Of a false alarm, in the test of new rows."""
SMALL_SHIFT = 0.05
"""Up to this share of rows of another kind, they are counted as errors, and the promise is not withheld."""
BOUND_RISK = RISK / 2
"""The rest is for what the bound does not know: folds teach each other, and the saved model is trained once more."""
SURE = f"with {1 - RISK:.0%} probability"


class Signs(NamedTuple):
    """What is known of some texts' answers without their labels. Each is [text]."""

    confidence: np.ndarray  # minus infinity where there is no answer, and 1 where the model gives no probabilities
    nearness: np.ndarray | None = None  # to the training texts, if the model knows that

    def at(self, rows: np.ndarray) -> "Signs":
        return Signs(self.confidence[rows], None if self.nearness is None else self.nearness[rows])


class Clearance(NamedTuple):
    """A promise of accuracy for the familiar rows from a confidence on, or why there is none."""

    threshold: float = math.inf
    cause: str = ""
    withheld: bool = False  # whether that is because the new rows are unlike the held-out ones


@dataclass(frozen=True, eq=False)
class Tested:
    """A model's answers for rows that it had not learnt from."""

    signs: Signs
    right: np.ndarray | None  # [row]; None where the model gives no confidence
    units: np.ndarray  # [row]: near-duplicates, and the rows of a group, have the same number
    doubt_weight: float = 0.0  # how much a low confidence says that a text is of no class
    guesses: bool = False  # whether the model is not shown to be better than guessing

    @classmethod
    def of(cls, about: Mapping[str, Any]) -> "Tested | None":
        """From the entries of classifier.json."""
        kept = about.get("held_out", {})
        own = {key: np.array(kept[key]) for key in ("confidence", "right", "units", "nearness") if key in kept}
        if not (rows := len(own.get("right", own.get("nearness", ())))):
            return None
        weight = 0.0 if about.get("several") else 1 - 2 / len(about["classes"])  # of two, it is just between them
        signs = Signs(own.get("confidence", np.ones(rows)), own.get("nearness"))
        return cls(signs, own.get("right"), own.get("units", np.arange(rows)), weight, bool(about.get("guesses")))

    def familiarity(self, new: Signs) -> np.ndarray:
        """[text]: Fisher's sum of the logarithms of its two ranks among the held-out rows."""
        assert self.signs.nearness is not None and new.nearness is not None
        near, sure = (
            np.log1p(np.searchsorted(np.sort(own), theirs, "right"))
            for own, theirs in ((self.signs.nearness, new.nearness), (self.signs.confidence, new.confidence))
        )
        return near + self.doubt_weight * sure

    def unfamiliar(self, new: Signs) -> np.ndarray:
        """[text]: whether it is unlike all that the model learnt from. One with no answer is not."""
        if self.signs.nearness is None or new.nearness is None:
            return np.zeros(len(new.confidence), dtype=bool)
        return (self.familiarity(new) < self._least_familiarity) & (new.confidence >= 0)

    def shift(self, new: Signs) -> float:
        """The least share of these different texts that are of another kind, or 0 if chance explains all.

        Confidence alone is a last resort: with a rare class, its scale changes when a model is trained again.
        """
        sides = [own.at(own.confidence >= 0) for own in (self.signs, new)]
        near = all(own.nearness is not None for own in sides)
        tested, found = (self.familiarity(own) if near else own.confidence for own in sides)
        return shift(tested, found, True, SHIFT_RISK, effective_rows(self.units)[-1] / len(self.units))

    def unlike(self, new: Signs) -> bool:
        """Whether no promise that rests on the held-out rows covers these different texts."""
        return self.shift(new) > SMALL_SHIFT

    def clearance(self, target: float, new: Signs, sample: "Tested | None" = None) -> Clearance:
        """For these different texts. A `sample` stands in for the held-out rows, except in what is unfamiliar."""
        tested = sample or self
        if (other := tested.shift(new)) > SMALL_SHIFT:
            cause = (
                f"These rows are not like the {len(tested.units):,} on which the model was tested: about "
                f"{other:.0%} of them, or more, seem to be of another kind."
            )
            return Clearance(cause=cause, withheld=True)
        if self.guesses:
            return Clearance(cause="The model has not learnt the task, and may be right only on the commonest class.")
        assert tested.right is not None
        if (needed := target / (1 - other)) >= 1:
            cause = f"About {other:.1%} of these rows are of another kind than the held-out ones, which is too many."
            return Clearance(cause=cause, withheld=True)
        kept = ~self.needs_review(tested.signs)
        confidence, right, units = (own[kept] for own in (tested.signs.confidence, tested.right, tested.units))
        return promised_threshold(confidence, right, units, needed, len(kept))

    def needs_review(self, new: Signs, clearance: Clearance | None = None) -> np.ndarray:
        """[text]"""
        return self.unfamiliar(new) | (new.confidence < (clearance.threshold if clearance else 0))

    @cached_property
    def _least_familiarity(self) -> float:
        return float(np.quantile(self.familiarity(self.signs), MARKED, method="lower"))


def advice_note(folder: Path) -> Path:
    """The arguments of the command that saved a model. They name the user's files, so they stay out of its folder."""
    return folder.parent.parent / "data" / "advised" / f"{folder.name}.json"


def check_target(target: float, tested: Tested | None, name: str) -> None:
    if not 0 < target < 1:
        raise InputError(f"{name} is a share above 0 and below 1, as 0.95. No number of rows can show {target:g}.")
    if tested is None or tested.right is None:
        raise InputError(f"{name} needs confidences on held-out labelled rows, and this model has none.")


def promised_threshold(
    confidence: np.ndarray, right: np.ndarray, units: np.ndarray, target: float, tested: int
) -> Clearance:
    """The lowest confidence from which on these rows, which are some of `tested`, prove an accuracy of `target`.

    Thresholds are tested downwards, from the one that would give the best bound if the confidences were true.
    """
    order, fewest = np.argsort(-confidence, kind="stable"), fewest_rows(1 - target, BOUND_RISK)
    ranked, taken = confidence[order], np.arange(1, len(order) + 1)
    ends = np.flatnonzero(np.diff(ranked, append=-np.inf))  # equal confidences are cleared together
    rows = effective_rows(units[order])[ends]
    if rows.max(initial=0) < fewest:
        return Clearance(
            cause=f"It was tested on {count(tested, 'row')}, which cannot show that. It takes {fewest:,} independent "
            "ones if all are right, and more for each error."
        )
    expected, accuracy = ((np.cumsum(own) / taken)[ends] for own in (ranked, right[order]))
    start = int(np.argmax(_proven(expected, rows)))
    proven = _proven(accuracy, rows)
    if (last := last_passed(proven[start:] >= target)) is not None:
        return Clearance(float(ranked[ends[start + last]]))
    cause = (
        f"Of {count(tested, 'held-out row')}, the surest {ends[start] + 1:,} are {accuracy[start]:.1%} right, which "
        f"proves {math.floor(100 * proven[start])}%."
    )
    times = np.geomspace(1, 1000, 200)
    if (enough := times[_proven(accuracy[start], rows[start] * times) >= target]).size:
        cause += f" At that rate, about {10 * math.ceil(enough[0] * tested / 10):,} labelled rows would do."
    return Clearance(cause=cause)


def _proven(accuracy: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return lowest_rate(accuracy * rows, rows, BOUND_RISK)
