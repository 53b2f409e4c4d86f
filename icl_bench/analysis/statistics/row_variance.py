"""The error that more seeds can't average away, because they test on the same rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icl_bench.tracking.runs import RowResults

SeedRows = tuple[np.ndarray, np.ndarray]
"""One seed's row ids, and each row's contribution to a score or to a difference of scores."""


def contributions(rows: RowResults, metric: str) -> np.ndarray:
    """[row]: to first order, the score moves by the mean of these when rows are drawn again.

    For accuracy that is whether the row is right, and for macro-F1 its influence function.
    """
    right = rows.predicted == rows.labels
    if metric == "accuracy":
        return right.mean(axis=0)
    classes, total = int(rows.labels.max()) + 1, np.zeros(len(rows.labels))
    true = np.bincount(rows.labels, minlength=classes)
    for said, hit in zip(rows.predicted, right, strict=True):
        both = (true + np.bincount(said[said >= 0], minlength=classes)).clip(1)
        f1 = np.where(true > 0, 2 * np.bincount(rows.labels[hit], minlength=classes) / both, 0)
        share = np.append(f1 / both, 0)  # the last is for -1
        total += 2 * hit / both[rows.labels] - share[rows.labels] - share[said]
    return total * len(total) / (len(right) * np.count_nonzero(true))


def shared_variance(seeds: Sequence[SeedRows]) -> float:
    """The covariance of two seeds' scores that their common rows cause. It adds to the variance of their mean, s²/S.

    Each row's contributions under different seeds are multiplied, and never one with itself, which s² already counts.
    """
    if len(seeds) < 2:
        return 0.0
    codes = pd.factorize(np.concatenate([ids for ids, _ in seeds]))[0]
    shares = np.concatenate([(values - np.mean(values)) / len(values) for _, values in seeds])
    products = (np.bincount(codes, shares) ** 2).sum() - (shares**2).sum()
    return max(0.0, float(products)) / (len(seeds) * (len(seeds) - 1))
