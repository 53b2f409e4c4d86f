"""The nearest examples by the cosine of sentence embeddings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icl_bench.methods.prompting.retrievers.base import Pool, Retriever

QUERIES_AT_ONCE = 256


def cosines(queries: np.ndarray, examples: np.ndarray) -> Iterator[np.ndarray]:
    """[example] for each query, from unit vectors."""
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        yield from queries[start : start + QUERIES_AT_ONCE] @ examples.T


@dataclass(frozen=True, kw_only=True)
class Embeddings(Retriever):
    id_name = "embeddings"
    sources = ()
    embeds = True

    def scores(self, queries: Sequence[str], pool: Pool) -> Iterator[np.ndarray]:
        return cosines(pool.embed(queries), pool.vectors)
