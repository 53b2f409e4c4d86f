"""The nearest examples of each class in turn. It reads every label of the pool."""

from dataclasses import dataclass

import numpy as np

from icl_bench.data.sampling import rarest
from icl_bench.methods.prompting.retrievers.base import Pool
from icl_bench.methods.prompting.retrievers.embeddings import Embeddings


@dataclass(frozen=True, kw_only=True)
class Balanced(Embeddings):
    """Within a turn the nearer go first. A class that is missing, or has run out, is passed over."""

    id_name = "balanced"

    def pick(self, ranked: np.ndarray, scores: np.ndarray, pool: Pool, number: int) -> np.ndarray:
        labels = rarest(pool.labels(ranked))
        by_class = np.argsort(labels, kind="stable")
        turns = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
        return by_class[np.lexsort((by_class, turns))[:number]]
