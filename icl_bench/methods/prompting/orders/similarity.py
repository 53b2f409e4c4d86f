"""The retriever's own ranking, in either direction."""

from dataclasses import dataclass

import numpy as np

from icl_bench.methods.prompting.orders.base import Order


@dataclass(frozen=True, kw_only=True)
class NearestLast(Order):
    """The nearest example stands next to the query."""

    id_name = "nearest_last"
    sources = ()

    def propose(self, retrieved: np.ndarray, shots: int, random: np.random.RandomState) -> np.ndarray:
        return retrieved[None, ::-1]


@dataclass(frozen=True, kw_only=True)
class NearestFirst(Order):
    id_name = "nearest_first"
    sources = ()

    def propose(self, retrieved: np.ndarray, shots: int, random: np.random.RandomState) -> np.ndarray:
        return retrieved[None]
