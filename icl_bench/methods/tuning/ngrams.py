"""Character n-grams as a regression's inputs. `Ngrams` applies the result, and is what a saved folder holds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, special

from icl_bench.engine.windows import Ngrams, ngram_keys, words_of
from icl_bench.methods.label_heads import UNSEEN
from icl_bench.methods.trust import class_weights
from icl_bench.methods.tuning.discriminant import fit_slope

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_NGRAMS, FEWEST_ROWS, RIDGE = 50_000, 8, 2.0
FACTORS, EXPECTED_FACTOR = np.array([0, 1, 2, 4, 8, 16, 32], dtype=np.float32), 2.0
"""On the n-grams' logits: those that are weighed, and the mean of their prior."""
LEAST_FACTOR = 2.0
"""In standard deviations of the other classifier's logits."""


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


def fit_ngrams(texts: Sequence[str], labels: np.ndarray, logits: np.ndarray) -> Ngrams | None:
    """A ridge regression on what another classifier gets wrong. `logits` is its answer to each row as a new one.

    Its factor grows with that classifier's logits, and further as far as rows that are left out bear that out.
    """
    if len(labels) < FEWEST_ROWS:
        return None
    table, features = ngram_features(texts)
    errors = (np.eye(logits.shape[1])[labels] - special.softmax(logits, axis=1)).astype(np.float32)
    penalties = np.diag(RIDGE / class_weights(labels)).astype(np.float32)
    inverse = linalg.inv(products(features) + penalties)
    duals = inverse @ errors
    left_out = errors - duals / inverse.diagonal()[:, None]
    losses = np.array([fit_slope(logits + factor * left_out, labels)[1] for factor in FACTORS])
    shown = special.softmax(-len(labels) * losses - FACTORS / EXPECTED_FACTOR) @ FACTORS
    spread = logits[:, logits[0] > UNSEEN / 2].std(axis=1).mean()
    return with_weights(table, max(shown, LEAST_FACTOR * spread) * (features.T @ duals))


def products(features: "csr_array") -> np.ndarray:
    """[text, text]. The columns that many texts share are multiplied as a dense matrix, which is far quicker."""
    common = np.bincount(features.indices, minlength=features.shape[1]) > features.shape[0] / 25
    dense, sparse = features[:, common].toarray(), features[:, ~common]
    return dense @ dense.T + (sparse @ sparse.T).toarray()


def with_weights(table: Ngrams, weights: np.ndarray) -> Ngrams:
    """`weights` is [n-gram, class]."""
    return replace(table, weights=np.ascontiguousarray(weights, dtype=np.float32))


def _counted(columns: np.ndarray, counts: Sequence[int] | np.ndarray, width: int) -> "csr_array":
    """Each row has the next `counts` of `columns`."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(columns), np.float32), columns, np.cumsum([0, *counts])), (len(counts), width))
