"""The seven methods of the ordering paper (Xu et al. 2024). PDO is Probability Distribution Ordering."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from icl_bench.data.spelling import some
from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.base import Inputs
from icl_bench.methods.ordering import criteria
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.selection import Evidence, Selection
from icl_bench.methods.task import Setup, Task


@dataclass(frozen=True, kw_only=True)
class RandomOrder(Selection):
    """No selection: the mean over all candidates."""

    id_name = "random_order"
    reads_dev = False
    ignores = ("prior", "top")

    def loss(self, evidence: Evidence) -> Array:
        return np.full(len(evidence.null), np.nan)

    def choose(self, candidates: np.ndarray, losses: Array) -> np.ndarray:
        return candidates


@dataclass(frozen=True, kw_only=True)
class LocalE(Selection):
    id_name = "local_e"

    def loss(self, evidence: Evidence) -> Array:
        return criteria.local_entropy(evidence.probs)


@dataclass(frozen=True, kw_only=True)
class GlobalE(Selection):
    id_name = "global_e"

    def loss(self, evidence: Evidence) -> Array:
        return criteria.global_entropy(evidence.probs)


@dataclass(frozen=True, kw_only=True)
class PdoFewShot(Selection):
    """Reads the direct null distribution under every rule, as the null input's PMI is always uniform."""

    id_name = "pdo_fewshot"
    role = "general"
    reads_dev = False

    def resolve_defaults(self, setup: Setup) -> Setup:
        if setup.scoring == "channel":
            raise Incompatible("pdo_fewshot judges by the empty input, in which scoring=channel has no text to score.")
        return super().resolve_defaults(setup)

    def loss(self, evidence: Evidence) -> Array:
        return criteria.divergence(evidence.null)  # Eq. 3


@dataclass(frozen=True, kw_only=True)
class PdoU(Selection):
    id_name = "pdo_u"
    role = "general"

    def loss(self, evidence: Evidence) -> Array:
        return criteria.prior_divergence(evidence.probs)


@dataclass(frozen=True, kw_only=True)
class PdoUP(Selection):
    id_name = "pdo_up"
    role = "general"
    ignores = ()

    @property
    def reads_labels(self) -> bool:  # type: ignore[override]
        return self.prior is None

    def bind(self, given: Inputs) -> Self:
        return replace(self, prior=self.prior and given.dataset.in_class_order(self.prior, given.corpus.classes))

    def check(self, task: Task) -> None:
        super().check(task)
        classes = task.corpus.classes
        if self.prior is not None and not (
            len(self.prior) == len(classes) and min(self.prior) >= 0 and 0 < sum(self.prior) < np.inf
        ):
            raise InputError(f"method.prior needs a proportion, not negative, for each of: {some(classes, 20)}.")

    def loss(self, evidence: Evidence) -> Array:
        # A race's first rows may lack a class, which must not count as impossible.
        prior = self.prior or np.bincount(evidence.labels, minlength=evidence.probs.shape[-1]) + self.races / 2
        return criteria.prior_divergence(evidence.probs, np.array(prior, dtype=float))


@dataclass(frozen=True, kw_only=True)
class Oracle(Selection):
    """The most accurate candidates on the dev set."""

    id_name = "oracle"
    reads_labels = True

    def loss(self, evidence: Evidence) -> Array:
        return criteria.error_rate(evidence.probs, evidence.labels)
