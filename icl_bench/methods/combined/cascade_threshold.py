"""The arithmetic of `cascade`: how sure its student must be to answer a row. docs/cascade.md gives the rule.

The constants were chosen on AG News, Emotion and BANKING77.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from icl_bench.methods.prompting.calibration import Array, fit_temperature, tempered
from icl_bench.promises import fewest_rows, highest_rate, last_passed, no_worse, unlike

Kind = Literal["accuracy", "agreement"]
"""What a test shows. Agreement on all but a share of the rows implies an accuracy within that share."""

SENT_SHARES = np.linspace(0.95, 0, 39)
"""Of the student's own training rows. They give the thresholds, in the order in which those are tested."""
FEWEST_LABELS = 50
"""Held-out labels, below which the test of accuracy is not worth its part of the risk."""
ACCURACY_RISK = 0.8
"""That part, where both tests are made."""
FIRST_DISAGREEMENTS = 20
"""The test of accuracy starts where so many are expected: without a row to win, few labels can show nothing."""
KEPT_CONFIDENCES = 1000


class Answers(NamedTuple):
    """What both models make of some rows."""

    probs: Array  # [row, class]: the student's
    said: np.ndarray  # [row]: the large model's class, or -1
    labels: np.ndarray  # [row]: the true class; for a test of agreement, the large model's

    @property
    def differ(self) -> np.ndarray:
        return self.probs.argmax(axis=1) != self.said

    def at(self, rows: np.ndarray) -> "Answers":
        return Answers(*(own[rows] for own in self))

    def gains(self, thresholds: Array) -> np.ndarray:
        """[threshold, row]: 1 where only the cascade is right, and -1 where only the large model is."""
        gain = (self.probs.argmax(axis=1) == self.labels).astype(np.int8) - (self.said == self.labels)
        return gain * (margins(self.probs) >= thresholds[:, None])


class Candidate(NamedTuple):
    """A student's test."""

    kind: Kind
    risk: float
    thresholds: Array
    held: Answers  # on rows that had no part in the student or in the thresholds
    labelled: np.ndarray  # [held row]: whether it is one of the user's labelled sample


class Promise(NamedTuple):
    """With no `kind`, nothing could be promised, and every row is sent."""

    kind: Kind | None
    tolerance: float
    risk: float
    labelled: bool  # whether there were any true labels
    threshold: float = math.inf  # the least margin at which the student answers
    share: float = 0.0  # of the held-out rows, those that it answered
    rows: int = 0  # that were held out
    temperature: float = 1.0  # of its probabilities
    trust: float = 1.0  # the probability that the large model is right on a row that is sent
    confidences: Sequence[float] = ()  # of held-out rows, with -1 where they were sent
    labels_unlike: bool = False  # whether the labelled rows were found to be no random sample

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value != math.inf}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    @property
    def terms(self) -> str:
        points, sure = 100 * self.tolerance, f"with {100 - 100 * self.risk:g}% probability"
        if not self.labelled:
            return f"agree with your model on {100 - points:g}% of all rows, {sure}"
        return f"stay within {points:g} point{'s' * (points != 1)} of your model, {sure}"

    def sentence(self) -> str:
        if self.kind is None:
            return f"Nothing can be saved: no small model could be shown to answer any of your rows and {self.terms}."
        return f"A small model can answer {math.floor(100 * self.share + 1e-9)}% of your rows and {self.terms}."


def margins(probs: Array) -> Array:
    """[row]: by how much the likeliest class leads the second."""
    second, first = np.partition(probs, -2, axis=1)[:, -2:].T
    return first - second


def risks(labelled: int, answered: int, tolerance: float, risk: float) -> dict[Kind, float]:
    """The tests that so many held-out rows can pass, each with its part of `risk`."""
    rest = risk * (1 - ACCURACY_RISK)
    if labelled < FEWEST_LABELS:
        return {"agreement": risk} if answered >= fewest_rows(tolerance, risk) else {}
    return (
        {"accuracy": risk - rest, "agreement": rest} if answered >= fewest_rows(tolerance, rest) else {"accuracy": risk}
    )


def sequence(kind: Kind, trained: Answers, rows: int) -> Array:
    """Falling thresholds for a test on `rows` held-out rows, from the rows that the student was `trained` on."""
    own = margins(trained.probs)
    thresholds = np.unique(np.append(np.quantile(own, SENT_SHARES[:-1]), 0))[::-1]
    if kind == "agreement":
        return thresholds
    expected = rows * (trained.differ & (own >= thresholds[:, None])).mean(axis=1)
    return thresholds[expected >= min(FIRST_DISAGREEMENTS, expected[-1] / 2)]


def proven(kind: Kind, held: Answers, thresholds: Array, tolerance: float, risk: float) -> float:
    """The last of `thresholds` at which the `held`-out rows bear out the promise, or infinity."""
    gains, rows = held.gains(thresholds), len(held.said)
    wins, losses = (gains > 0).sum(axis=1), (gains < 0).sum(axis=1)
    if kind == "agreement":
        last = last_passed(highest_rate(losses, rows, risk) <= tolerance)
    else:
        last = last_passed(no_worse(wins, losses, rows, tolerance, risk))
    return np.inf if last is None else float(thresholds[last])


def best_promise(
    candidates: Sequence[Candidate], tolerance: float, risk: float, labelled: bool
) -> tuple[Promise, int | None]:
    """That of the candidate which may answer the most rows, and its place. Their risks add up to `risk`.

    Labels show nothing about the other rows if a student that has seen neither kind finds the two unlike.
    """
    biased = any(_labels_unlike(own) for own in candidates if own.kind == "agreement")
    best, place = Promise(None, tolerance, risk, labelled, labels_unlike=biased), None
    for at, (kind, part, thresholds, held, _) in enumerate(candidates):
        threshold = math.inf if biased and kind == "accuracy" else proven(kind, held, thresholds, tolerance, part)
        if (kept := margins(held.probs) >= threshold).mean() > best.share:
            temperature, right = fit_temperature(held.probs, held.labels), (held.said == held.labels)[~kept]
            sure = np.where(kept, tempered(held.probs, temperature).max(axis=1), -1)[:KEPT_CONFIDENCES].round(4)
            found = (threshold, float(kept.mean()), len(kept), temperature, float(right.sum() + 1) / (len(right) + 2))
            best, place = Promise(kind, tolerance, risk, labelled, *found, sure.tolist(), biased), at
    return best, place


def _labels_unlike(candidate: Candidate) -> bool:
    signed = np.where(candidate.held.differ, -1, 1) * margins(candidate.held.probs)
    return unlike(signed[~candidate.labelled], signed[candidate.labelled])
