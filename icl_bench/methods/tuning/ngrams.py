"""Character n-grams as a regression's inputs. `Ngrams` applies the result, and is what a saved folder holds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from icl_bench.engine.windows import Ngrams, ngram_keys, words_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_NGRAMS = 50_000


def ngram_features(texts: Sequence[str], learnt: int | None = None) -> "tuple[Ngrams, csr_array]":
    """A table of the commonest n-grams in the first `learnt` texts, with no weights yet, and [text, n-gram].

    `with_weights(table, weights).logits(texts)` is that matrix times `weights`.
    """
    words, places, counts = words_of(texts)
    keys = list(map(ngram_keys, words))
    found, columns = np.unique(np.fromiter(chain.from_iterable(keys), np.int64), return_inverse=True)
    in_text, in_word = _counted(places, counts, len(words)), _counted(columns, list(map(len, keys)), len(found))
    matrix, rows = in_text @ in_word, len(texts) if learnt is None else learnt
    holding = np.bincount(matrix[:rows].indices, minlength=len(found))
    kept = np.sort(np.argsort(-holding, kind="stable")[: min(MOST_NGRAMS, np.count_nonzero(holding))])
    idf = np.full(len(found), unknown := np.log(rows + 2), dtype=np.float32)
    idf[kept] = np.log((rows + 2) / (holding[kept] + 1))
    norms = np.sqrt(in_text @ (in_word @ idf**2)).clip(1e-6)
    table = Ngrams(found[kept], np.append(idf[kept], np.float32(unknown)), np.zeros((len(kept), 0), np.float32))
    return table, (matrix[:, kept] * idf[kept] / norms[:, None]).tocsr()


def with_weights(table: Ngrams, weights: np.ndarray) -> Ngrams:
    """`weights` is [n-gram, class]."""
    return replace(table, weights=np.ascontiguousarray(weights, dtype=np.float32))


def _counted(columns: np.ndarray, counts: Sequence[int] | np.ndarray, width: int) -> "csr_array":
    """Each row has the next `counts` of `columns`."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(columns), np.float32), columns, np.cumsum([0, *counts])), (len(counts), width))
