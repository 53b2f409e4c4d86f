"""ConE (Peng et al. 2024): the examples after each of which, alone, the query's text is likeliest."""

from dataclasses import dataclass

import numpy as np

from icl_bench.methods.prompting.candidates import best
from icl_bench.methods.prompting.orders.base import Candidates, Judge, Judged, Order, require_counts


@dataclass(frozen=True, kw_only=True)
class Cone(Order):
    """The best stands first, as in the authors' code."""

    window: int = 30

    id_name = "cone"
    sources = ()

    def __post_init__(self) -> None:
        require_counts(self, "window")

    def retrieves(self, shots: int) -> int:
        return max(self.window, shots)

    def propose(self, retrieved: np.ndarray, shots: int, random: np.random.RandomState) -> np.ndarray:
        return retrieved[:, None]

    def choose(self, candidates: Candidates, shots: int, judge: Judge) -> list[np.ndarray]:
        logprobs = judge.query_logprobs(candidates)
        return [own[best(-logprob, shots)].ravel() for own, logprob in zip(candidates, logprobs, strict=True)]

    def work(self, shots: int, retrieved: int) -> Judged:
        return Judged(query_logprobs=retrieved)
