"""DEmO (Guo et al. 2024): of the orderings that favour no label, the one on which the query has the most influence."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.prompting.candidates import best, sample_candidates
from icl_bench.methods.prompting.orders.base import Candidates, Judge, Judged, Order, require_counts


def influence(probs: Array, content_free: Array) -> Array:
    """[candidate]: how much the query raises the predicted label's probability. Both are [candidate, label]."""
    return (probs - content_free)[np.arange(len(probs)), probs.argmax(axis=-1)]


@dataclass(frozen=True, kw_only=True)
class Demo(Order):
    orderings: int = 100
    top: int = 4

    id_name = "demo"

    def __post_init__(self) -> None:
        require_counts(self, "orderings", "top")

    def propose(self, retrieved: np.ndarray, shots: int, random: np.random.RandomState) -> np.ndarray:
        return sample_candidates(retrieved, shots, self.orderings, random)

    def choose(self, candidates: Candidates, shots: int, judge: Judge) -> list[np.ndarray]:
        kept, biases = [], []
        for own, free in zip(candidates, judge.content_free_probs(candidates), strict=True):
            fairest = best(-entr(free).sum(axis=-1), self.top)
            kept.append(own[fairest])
            biases.append(free[fairest])
        influences = map(influence, judge.label_probs(kept), biases)
        return [own[best(-found, 1)[0]] for own, found in zip(kept, influences, strict=True)]

    def work(self, shots: int, retrieved: int) -> Judged:
        orderings = min(self.orderings, math.factorial(shots))
        return Judged(content_free_probs=orderings, label_probs=min(self.top, orderings))
