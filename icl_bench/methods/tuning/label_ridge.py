"""The arithmetic of `strong_probe` with several labels a row. docs/several-labels.md describes it.

Its constants were chosen on NLU++'s banking rows and on Emotion.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from icl_bench.data.corpus import numbered
from icl_bench.methods.prompting.calibration import Array

NGRAM_WEIGHT, RIDGE = 2.0, 1.0
MOST_ROWS = 4000
"""Of one regression, whose time grows with their cube. Those of more rows' parts are averaged."""
PRIOR = np.array([0.7, 0, 0.2, 0.2, 1, 0])
"""The weights before any label: of the ridge score, that times rarity, the name's two similarities, the label's
log-odds, and a constant."""
LEAST_THRESHOLD = 0.1
"""A label that can't be learnt would get its best F1 by going to every text."""


def fit_label_ridge(vectors: Array, ngrams: Any, labels: np.ndarray, families: np.ndarray) -> tuple[Array, Array]:
    """The heads for embeddings, with the biases last, and for n-grams. A label applies where their sum is above 0.

    `vectors` and the sparse `ngrams` have a row for each labelled text, and then for each label's name, or zeros.
    """
    rows, mean = len(labels), vectors[: len(labels)].mean(axis=0)
    scale = max(float(np.sqrt(((vectors[:rows] - mean) ** 2).sum(axis=1).mean())), 1e-3)
    dense = np.column_stack([(vectors[:rows] - mean) / scale, np.ones(rows)])
    dual, held_out = _ridge(dense, ngrams[:rows], labels, families)
    names, name_ngrams = np.pad(vectors[rows:].T, ((0, 1), (0, 0))), ngrams[rows:].T.toarray()
    weights, offsets = _stacked(held_out, [dense @ names, ngrams[:rows] @ name_ngrams], labels)
    head = weights[0] * (dense.T @ dual) + weights[1] * names
    head[:-1] /= scale
    head[-1] += offsets - mean @ head[:-1]
    return head.astype(np.float32), weights[0] * NGRAM_WEIGHT * (ngrams[:rows].T @ dual) + weights[2] * name_ngrams


def _ridge(dense: Array, ngrams: Any, labels: np.ndarray, families: np.ndarray) -> tuple[Array, Array]:
    """[row, class] each: the dual weights, and the scores that each row gets if its family is left out."""
    families, parts = numbered(families.tolist()), -(-len(labels) // MOST_ROWS)
    order = np.lexsort((families, families % parts))
    dual, held_out = np.zeros(labels.shape), np.zeros(labels.shape)
    for rows in np.array_split(order, parts):
        kernel = dense[rows] @ dense[rows].T + NGRAM_WEIGHT * (ngrams[rows] @ ngrams[rows].T).toarray()
        inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(rows)))
        dual[rows] = own = inverse @ labels[rows]
        for family in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(families[rows])) + 1):
            held_out[rows[family]] = labels[rows[family]] - np.linalg.solve(
                inverse[np.ix_(family, family)], own[family]
            )
    return dual / parts, held_out


def _stacked(held_out: Array, near: Sequence[Array], labels: np.ndarray) -> tuple[Array, Array]:
    """[3, class]: the weights of the ridge score and of the two similarities; and [class]: the offsets.

    One logistic regression serves all labels, so a rare one learns from the others what a score is worth.
    """
    from scipy.optimize import minimize

    odds = logit((labels.sum(axis=0) + 0.5) / (len(labels) + 1))
    rarity, signs = (odds.mean() - odds) / max(np.ptp(odds), 1), 2 * labels - 1
    scores = np.stack([held_out, *near])
    means = scores.mean(axis=1, keepdims=True)
    spreads = (scores - means).std(axis=(1, 2), keepdims=True).clip(0.02)
    ridge, *similar = (scores - means) / spreads
    terms = np.stack(np.broadcast_arrays(ridge, ridge * rarity, *similar, odds, 1.0), axis=-1)

    def loss(weights: Array) -> tuple[float, Array]:
        margins, pull = signs * (terms @ weights), weights - PRIOR
        return 2 * pull @ pull - log_expit(margins).sum(), 4 * pull - np.tensordot(signs * expit(-margins), terms)

    bounds = [(0.1, None), (None, None), (0, None), (0, None), (0, None), (None, None)]
    found = minimize(loss, PRIOR, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = np.stack(np.broadcast_arrays(found[0] + found[1] * rarity, *found[2:4])) / spreads[:, 0]
    offsets = found[4] * odds + found[5] - (weights * means[:, 0]).sum(axis=0)
    return weights, offsets - logit(best_thresholds(expit(terms @ found)).clip(LEAST_THRESHOLD))


def best_thresholds(probs: Array) -> Array:
    """[class]: half of the highest F1 that `probs`, [row, class], lead one to expect (Lipton et al. 2014)."""
    hits = (-np.sort(-probs, axis=0)).cumsum(axis=0)
    return (hits / (np.arange(1, len(hits) + 1)[:, None] + hits[-1])).max(axis=0)
