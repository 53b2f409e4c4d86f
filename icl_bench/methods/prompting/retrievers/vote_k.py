"""Fast vote-k (Su et al. 2023): choose from the texts alone which rows to label, and retrieve among those.

The paper's full vote-k goes on to use the model's confidence, which this leaves out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from icl_bench.errors import InputError, require_at_least
from icl_bench.methods.prompting.candidates import best
from icl_bench.methods.prompting.retrievers.base import Pool, Retriever
from icl_bench.methods.prompting.retrievers.embeddings import cosines

DISCOUNT = 10.0
"""A text's vote is divided by this for each of its neighbours that has been chosen."""


def vote(vectors: np.ndarray, number: int, neighbours: int) -> np.ndarray:
    """The indices of `number` unit vectors, in the order in which they are chosen."""
    if number >= len(vectors):
        return np.arange(len(vectors))
    ranked = (np.argsort(-row, kind="stable")[: neighbours + 1] for row in cosines(vectors, vectors))
    votes = np.array([row[row != voter][: len(row) - 1] for voter, row in enumerate(ranked)])
    chosen: list[int] = []
    covered = np.zeros(len(vectors))  # [voter]: its chosen neighbours
    while len(chosen) < number:
        weights = DISCOUNT ** (covered.min() - covered)
        totals = np.bincount(votes.ravel(), weights.repeat(votes.shape[1]), len(vectors))
        totals[chosen] = -np.inf
        chosen.append(int(best(-totals / (totals.max() or 1), 1)[0]))
        covered += (votes == chosen[-1]).any(axis=1)
        covered[chosen[-1]] = np.inf  # it votes no more
    return np.array(chosen)


@dataclass(frozen=True, kw_only=True)
class VoteK(Retriever):
    labels: int = 100
    texts: int = 3000
    neighbours: int = 150

    id_name = "vote_k"
    embeds = True

    def __post_init__(self) -> None:
        require_at_least(self, "method.retriever.", labels=1, neighbours=1)
        if self.texts < self.labels:
            raise InputError(f"vote_k can't choose labels={self.labels} out of texts={self.texts}. Raise texts.")

    def scores(self, queries: Sequence[str], pool: Pool) -> Iterator[np.ndarray]:
        voters = np.sort(pool.random().permutation(len(pool))[: self.texts])
        vectors = pool.embed([pool.texts[place] for place in voters])
        chosen = vote(vectors, self.labels, self.neighbours)
        pool.labels(voters[chosen])
        for row in cosines(pool.embed(queries), vectors[chosen]):
            scores = np.full(len(pool), -np.inf)
            scores[voters[chosen]] = row
            yield scores

    def reach(self, size: int, number: int) -> int:
        return min(size, self.labels)

    def embedded(self, size: int) -> int:
        return min(size, self.texts)
