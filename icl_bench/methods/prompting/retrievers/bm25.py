"""The nearest examples by BM25, as bm25s computes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from icl_bench.errors import InputError
from icl_bench.methods.baselines import UNSPACED
from icl_bench.methods.prompting.retrievers.base import Pool, Retriever

WORD = rf"[{UNSPACED}]|[^\W{UNSPACED}]{{2,}}"
"""The words of bm25s, and each character of a script without spaces."""


@dataclass(frozen=True, kw_only=True)
class Bm25(Retriever):
    k1: float = 1.5
    b: float = 0.75

    id_name = "bm25"
    sources = ()

    def __post_init__(self) -> None:
        if self.k1 < 0 or not 0 <= self.b <= 1:
            raise InputError(f"BM25 needs a k1 of at least 0 and a b from 0 to 1, not k1={self.k1} and b={self.b}.")

    def scores(self, queries: Sequence[str], pool: Pool) -> Iterator[np.ndarray]:
        import bm25s

        words = partial(bm25s.tokenize, token_pattern=WORD, return_ids=False, show_progress=False)
        if not any(examples := words(pool.texts)):
            raise InputError("BM25 finds no word in the labelled texts. Pass method.retriever=embeddings.")
        index = bm25s.BM25(k1=self.k1, b=self.b)
        index.index(examples, show_progress=False)
        return (index.get_scores_from_ids(index.get_tokens_ids(query)) for query in words(list(queries)))
