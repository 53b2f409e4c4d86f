"""Judging a way of reading texts on held-out labelled rows, with one small matrix inverse."""

import numpy as np

MOST_ROWS = 1000
RIDGE, LEAD = 2.0, 2.0
"""The regression's penalty, and the standard errors by which one set of errors must lie below another."""


def held_out_errors(products: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[row]: the squared error of a ridge regression that is fitted to all other rows, on inputs of variance 1.

    `products` is [row, row], the inner products of the rows' inputs.
    """
    rows, means = len(labels), products.mean(axis=0, dtype=float)
    centred = products - means - means[:, None] + means.mean()
    scaled = centred / max(centred.trace() / rows, 1e-6)
    leaving = np.linalg.inv(scaled + RIDGE * np.eye(rows)) - 1 / (RIDGE * rows)  # the intercept has no penalty
    targets = labels if labels.ndim == 2 else np.eye(labels.max() + 1)[labels]
    return ((leaving @ targets / leaving.diagonal()[:, None]) ** 2).sum(axis=1)


def clearly_lower(errors: np.ndarray, others: np.ndarray) -> bool:
    gains = others - errors
    return bool(gains.mean() > 1e-9 + LEAD * gains.std(ddof=1) / np.sqrt(len(gains)))
