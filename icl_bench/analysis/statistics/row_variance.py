"""The error that more seeds can't average away, because they test on the same rows."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from icl_bench.tracking.runs import RowResults, Run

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


def row_gaps(ours: Run, theirs: Run | None, metric: str) -> SeedRows | None:
    """Of one run's score, or of its difference from another's on the same rows. None if the rows are not known."""
    if ours.rows is None or (theirs and (theirs.rows is None or not np.array_equal(ours.rows.ids, theirs.rows.ids))):
        return None
    return ours.rows.ids, _remembered(ours, metric) - (_remembered(theirs, metric) if theirs else 0)


def _remembered(run: Run, metric: str) -> np.ndarray:
    """A run is compared with many others."""
    assert run.rows is not None
    if metric not in run.derived:
        run.derived[metric] = contributions(run.rows, metric).astype(np.float32)
    return run.derived[metric]


def shared_by(ours: Mapping[int, Run], theirs: Mapping[int, Run] | None, metric: str) -> float:
    """`shared_variance` of runs by seed."""
    seeds: Iterable[int] = sorted(ours.keys() & (theirs or ours).keys())
    return shared_variance(
        list(filter(None, (row_gaps(ours[seed], theirs[seed] if theirs else None, metric) for seed in seeds)))
    )
