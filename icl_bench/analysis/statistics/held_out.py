"""The paired interval for a score that is pooled over the folds of a cross-validation."""

import numpy as np

from icl_bench.analysis.statistics.differences import Difference, paired_test


def pooled_difference(estimate: float, contributions: np.ndarray, rows: np.ndarray, folds: np.ndarray) -> Difference:
    """`paired_test` with the rows as pairs, as a few folds are too few to estimate an error from.

    Each array has an entry for each row of each fold, and a row that several folds test counts once. A fold's rows
    share its trained model, so whatever variance the folds show beyond that of the rows is added as shared.
    """
    by_row, by_fold = _means(contributions, rows), _means(contributions, folds)
    shared = max(0.0, _variance(by_fold) - _variance(by_row))
    return paired_test(by_row - by_row.mean() + estimate, shared).difference._replace(seeds=len(by_fold))


def _means(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    codes = np.unique(units, return_inverse=True)[1]
    return np.bincount(codes, values) / np.bincount(codes)


def _variance(means: np.ndarray) -> float:
    """Of their mean."""
    return float(means.var(ddof=1) / len(means)) if len(means) > 1 else 0.0
