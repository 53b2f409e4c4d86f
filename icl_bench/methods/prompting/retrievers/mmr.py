"""Maximal marginal relevance: examples that are near the query, and far from one another."""

from dataclasses import dataclass

import numpy as np

from icl_bench.errors import InputError
from icl_bench.methods.prompting.retrievers.base import Pool
from icl_bench.methods.prompting.retrievers.embeddings import Embeddings


@dataclass(frozen=True, kw_only=True)
class Mmr(Embeddings):
    diversity: float = 0.5

    id_name = "mmr"

    def __post_init__(self) -> None:
        if not 0 <= self.diversity <= 1:
            raise InputError(f"method.retriever.diversity must be from 0 to 1, not {self.diversity}.")

    def pick(self, ranked: np.ndarray, scores: np.ndarray, pool: Pool, number: int) -> np.ndarray:
        picked, redundancy = [0], np.full(len(ranked), -np.inf)
        while len(picked) < number:
            redundancy = np.maximum(redundancy, (pool.vectors @ pool.vectors[ranked[picked[-1]]])[ranked])
            relevance = (1 - self.diversity) * scores - self.diversity * redundancy
            relevance[picked] = -np.inf
            picked.append(int(relevance.argmax()))
        return np.array(picked)
