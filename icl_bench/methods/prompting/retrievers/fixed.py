"""One random set for all queries: the examples that `random_order` and PDO get from the same labelled rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from icl_bench.methods.prompting.retrievers.base import Pool, Retriever


@dataclass(frozen=True, kw_only=True)
class Fixed(Retriever):
    id_name = "fixed"

    def scores(self, queries: Sequence[str], pool: Pool) -> Iterable[np.ndarray]:
        return repeat(-np.argsort(pool.random().permutation(len(pool))), len(queries))

    def reach(self, size: int, number: int) -> int:
        return min(size, number)
