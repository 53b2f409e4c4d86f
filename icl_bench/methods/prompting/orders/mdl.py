"""Minimum description length (Wu et al. 2023): the candidate after which the model is surest of the query's label."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from icl_bench.methods.prompting.candidates import best, sample_candidates
from icl_bench.methods.prompting.orders.base import Candidates, Judge, Judged, Order, require_counts


@dataclass(frozen=True, kw_only=True)
class Mdl(Order):
    window: int = 30
    candidates: int = 10

    id_name = "mdl"

    def __post_init__(self) -> None:
        require_counts(self, "window", "candidates")

    def retrieves(self, shots: int) -> int:
        return max(self.window, shots)

    def propose(self, retrieved: np.ndarray, shots: int, random: np.random.RandomState) -> np.ndarray:
        """The nearest examples, and then random arrangements of the window's."""
        drawn, top = sample_candidates(retrieved, shots, self.candidates, random), retrieved[:shots]
        return np.vstack([top, drawn[(drawn != top).any(axis=1)]])[: self.candidates]

    def choose(self, candidates: Candidates, shots: int, judge: Judge) -> list[np.ndarray]:
        entropies = (entr(probs).sum(axis=-1) for probs in judge.label_probs(candidates))
        return [own[best(entropy, 1)[0]] for own, entropy in zip(candidates, entropies, strict=True)]

    def work(self, shots: int, retrieved: int) -> Judged:
        return Judged(label_probs=min(self.candidates, math.perm(retrieved, shots)))
