"""The promise that the rows above a threshold hold a given share of a class: its recall.

Thresholds are tested from the lowest up, each with Clopper and Pearson's bound on the class's held-out rows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from icl_bench.classifiers.review import BOUND_RISK
from icl_bench.data.spelling import label_key, some
from icl_bench.errors import InputError
from icl_bench.promises import RISK, effective_rows, fewest_rows, highest_rate, last_passed, lowest_rate
from icl_bench.terminal import count

RECALL = 0.9
"""Where a class is named, and no recall."""
SPARE = 1.3
"""A random sample must be so much larger than the least, to be likely to hold the examples that are needed."""


def class_number(name: Any, classes: Sequence[str]) -> int:
    """Of the class that `--find` names, in any spelling."""
    for key in (str, lambda own: label_key(str(own))):
        if key(name) in (keys := list(map(key, classes))):
            return keys.index(key(name))
    raise InputError(f"--find names {name!r}, which is none of the classes: {some(classes, 20)}.")


def check_recall(name: Any, recall: float | None) -> None:
    if recall is not None and name is None:
        raise InputError("--recall is the share of one class to find. Name that class with --find.")
    if recall is not None and not 0 < recall < 1:
        raise InputError(f"--recall is a share above 0 and below 1, as 0.9, and not {recall:g}.")


def examples_needed(recall: float) -> int:
    """The fewest independent held-out rows of a class that can carry the promise."""
    return fewest_rows(1 - recall, BOUND_RISK)


def ranking(members: np.ndarray, probs: np.ndarray, units: np.ndarray) -> dict[str, Any]:
    """What a model's folder keeps of one class, from which any recall can be promised.

    Each array has an entry for each held-out row: whether it is of the class, its probability of that, and its family.
    A family's rows are taken to be found or missed together, so they count as Kish's effective number.
    """
    probs = probs.astype(np.float32)
    own = np.sort(probs[members])
    examples = float(effective_rows(units[members])[-1]) if len(own) else 0
    above = len(probs) - np.searchsorted(np.sort(probs), own)
    return {"probabilities": own.tolist(), "rows_above": above.tolist(), "rows": len(probs), "examples": examples}


@dataclass(frozen=True)
class RecallPromise:
    """With 95% probability, rows from `threshold` on hold `recall` of the class, among rows like the held-out ones.

    Where too few rows of the class were held out, `threshold` is None, and all rows are to be read.
    """

    name: str
    recall: float
    threshold: float | None  # of the class's probability
    found: int  # of the held-out rows of the class, those that reach the threshold
    read: int  # and of all held-out rows
    members: int
    rows: int
    examples: float  # the independent rows that `members` are worth

    @classmethod
    def of(cls, name: str, recall: float, kept: Mapping[str, Any]) -> "RecallPromise":
        """`kept` is from `ranking`."""
        own, examples, rows = np.array(kept["probabilities"]), kept["examples"], kept["rows"]
        missed = np.searchsorted(own, own)
        at = last_passed(highest_rate(missed * examples / max(len(own), 1), examples, BOUND_RISK) <= 1 - recall)
        if at is None:
            return cls(name, recall, None, len(own), rows, len(own), rows, examples)
        found, read = len(own) - int(missed[at]), kept["rows_above"][at]
        return cls(name, recall, own[at].item(), found, read, len(own), rows, examples)

    @classmethod
    def of_model(cls, about: Mapping[str, Any], name: Any, recall: float | None) -> "RecallPromise | None":
        """From the entries of classifier.json. Either may be None, for the one that `advise` was given, if any."""
        saved, saved_recall = about.get("find") or (None, RECALL)
        check_recall(name := saved if name is None else name, recall)
        if name is None:
            return None
        at = class_number(name, about["classes"])
        if "rankings" not in about.get("held_out", {}):
            raise InputError(
                "To find a class, a model needs its probabilities for held-out rows, and this one has none. Take "
                "one that advise saves after a test on labels, or repeat advise if an earlier version saved it."
            )
        return cls.of(about["classes"][at], recall or saved_recall, about["held_out"]["rankings"][at])

    @property
    def precision(self) -> float:
        """The share of the held-out rows to read that are of the class."""
        return self.found / self.read

    @property
    def share(self) -> float:
        """That of all held-out rows which are to be read."""
        return self.read / self.rows

    @property
    def needed(self) -> int:
        return examples_needed(self.recall)

    @property
    def goal(self) -> str:
        return f"{100 * self.recall:g}% of the rows of {self.name!r}"

    def reached(self, probs: np.ndarray) -> np.ndarray:
        """Nothing speaks against a text that has no probability."""
        return ~(probs.astype(np.float32) < (self.threshold or 0))

    def sentence(self) -> str:
        if self.threshold is None:
            return self._refusal()
        low, high = (float(bound(self.found, self.read, RISK / 2)) for bound in (lowest_rate, highest_rate))
        return (
            f"To find {self.goal}, read about {self.share:.0%} of all rows: those whose probability of it is "
            f"{self.threshold:.3g} or more. About {self.precision:.0%} of them ({low:.0%} to {high:.0%}) will be "
            f"{self.name!r}, against {self.members / self.rows:.0%} of all rows. That finds {100 * self.recall:g}% or "
            "more with 95% probability, in rows like the labelled ones."
        )

    def _refusal(self) -> str:
        line = f"Finding {self.goal} can't be promised yet: that takes {self.needed:,} tested examples of it, and "
        line += f"there {'is' if self.members == 1 else 'are'} {self.members:,}"
        line += f", worth {int(self.examples):,} as some are near-duplicates or share a group" * (
            self.examples < self.members
        )
        if not self.members:
            return f"{line}. Label rows that are drawn at random."
        more = math.ceil(float(f"{self.rows * SPARE * (self.needed / self.examples - 1):.2g}"))
        line += f". About {count(more, 'more row')}, drawn at random and labelled, should give them."
        if most := math.floor(100 * BOUND_RISK ** (1 / self.examples)):
            line += f" Today's can promise {most}%: pass --recall {most / 100:g}."
        return line


@dataclass(frozen=True)
class Finding:
    """A promise, applied to new texts. Each array is [text]."""

    promise: RecallPromise
    probs: np.ndarray  # of the class; NaN where there is none
    repeats: np.ndarray  # the rows that have the text
    withheld: bool  # as the texts are unlike the held-out rows

    @cached_property
    def ranks(self) -> np.ndarray:
        """One more than the number of rows that are likelier, or 0 without a probability."""
        order = np.argsort(-self.probs, kind="stable")
        likelier = (np.cumsum(self.repeats[order]) - self.repeats[order])[
            np.searchsorted(-self.probs[order], -self.probs)
        ]
        return np.where(np.isnan(self.probs), 0, 1 + likelier)

    @cached_property
    def to_read(self) -> np.ndarray:
        """No smaller a share than of the held-out rows, as the saved model's scale is not quite that of its folds."""
        first = self.ranks - 1 < self.promise.share * self.repeats.sum()
        return self.promise.reached(self.probs) | first | self.withheld

    def account(self) -> str:
        promise, anyway = self.promise, "So every row is marked to_read. The column rank puts the likeliest first."
        if promise.threshold is None:
            return f"{promise.sentence()} {anyway}"
        if self.withheld:
            rows = 100 * math.ceil(SPARE * promise.needed * promise.rows / promise.examples / 100)
            return (
                f"The promise to find {promise.goal} is withheld, as these rows are not like the {promise.rows:,} on "
                f"which the model was tested. {anyway} To have the promise, label about {rows:,} random ones of them "
                f"(predict --draw {rows}), and give that sheet to advise as --sample."
            )
        marked = int(self.repeats @ self.to_read)
        return (
            f"To find {promise.goal}, with 95% probability, read the {count(marked, 'row')} marked to_read "
            f"({marked / max(self.repeats.sum(), 1):.0%}), in the order of the column rank. Of held-out rows that "
            f"were so marked, {promise.precision:.0%} were {promise.name!r}."
        )
