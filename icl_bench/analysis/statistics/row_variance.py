"""The error that more seeds can't average away, because they test on the same rows."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csgraph

from icl_bench.metrics import Scale, class_counts, f1_micro, f1_weights, is_right, mcc, weighted_kappa
from icl_bench.tracking.runs import RowResults

SeedRows = tuple[np.ndarray, np.ndarray]
"""One seed's row ids, and each row's contribution to a score or to a difference of scores."""


def contributions(rows: RowResults, metric: str) -> np.ndarray:
    """[row]: to first order, the score moves by the mean of these when rows are drawn again.

    For accuracy that is whether the row is right, and for the others their influence function.
    """
    return np.mean([INFLUENCES[metric](rows.labels, said, rows.scale) for said in rows.predicted], axis=0)


def _f1_macro(labels: np.ndarray, predicted: np.ndarray, scale: Scale) -> np.ndarray:
    hits, true, said = class_counts(labels, predicted)
    both, (times, classes) = (true + said).clip(1), f1_weights(true, said, scale.untested)
    weights = len(labels) * times / classes / both
    costs = weights * 2 * hits / both
    if labels.ndim == 2:
        return 2 * (labels * predicted) @ weights[:-1] - (labels + predicted) @ costs[:-1]
    return 2 * (labels == predicted) * weights[labels] - costs[labels] - costs[predicted]


def _f1_micro(labels: np.ndarray, predicted: np.ndarray, scale: Scale) -> np.ndarray:
    """Only runs with several labels a row have it."""
    hits, both = (labels * predicted).sum(axis=1), (labels + predicted).sum(axis=1)
    return len(labels) * (2 * hits - f1_micro(labels, predicted) * both) / max(both.sum(), 1)


def _mcc(labels: np.ndarray, predicted: np.ndarray, scale: Scale) -> np.ndarray:
    if labels.ndim == 2:
        return _mcc(labels.ravel(), predicted.ravel(), scale).reshape(labels.shape).mean(axis=1)
    _, true, said = class_counts(labels, predicted) / len(labels)
    if not (across := 1 - true @ true) * (down := 1 - said @ said):
        return np.zeros(len(labels))
    agreement = ((labels == predicted) - said[labels] - true[predicted]) / np.sqrt(across * down)
    return agreement + mcc(labels, predicted) * (true[labels] / across + said[predicted] / down)


def _kappa(labels: np.ndarray, predicted: np.ndarray, scale: Scale) -> np.ndarray:
    true, said = scale.placed(labels, predicted)
    by_chance = (true - said.mean()) ** 2 + said.var() + (said - true.mean()) ** 2 + true.var()  # the mean counts twice
    if not by_chance.any():
        return np.zeros(len(labels))
    return ((1 - weighted_kappa(true, said)) * by_chance - (true - said) ** 2) / (by_chance.mean() / 2)


def _mae(labels: np.ndarray, predicted: np.ndarray, scale: Scale) -> np.ndarray:
    return np.abs(np.subtract(*scale.placed(labels, predicted)))


INFLUENCES: dict[str, Callable[[np.ndarray, np.ndarray, Scale], np.ndarray]] = {
    "accuracy": lambda labels, predicted, scale: is_right(labels, predicted),
    "f1_macro": _f1_macro,
    "f1_micro": _f1_micro,
    "mcc": _mcc,
    "kappa": _kappa,
    "mae": _mae,
    "mae_score": lambda labels, predicted, scale: -_mae(labels, predicted, scale) / np.ptp(scale.values),
}


def units_of(seeds: Iterable[Sequence[RowResults]]) -> list[np.ndarray]:
    """For each seed, from its runs on the same rows: row ids that are equal within a family, which errs together.

    A run numbers only its own families, and may test a part of one, so they are joined by the rows that seeds share.
    """
    rows = [next((own for own in runs if own.families is not None), runs[0]) for runs in seeds]
    if all(own.families is None for own in rows):
        return [own.ids for own in rows]
    distinct, codes = np.unique(np.concatenate([own.ids for own in rows]), return_inverse=True)
    by_seed, links = np.split(codes, np.cumsum([len(own.ids) for own in rows[:-1]], dtype=int)), []
    for own, coded in zip(rows, by_seed, strict=True):
        if own.families is not None:
            _, firsts, family = np.unique(own.families, return_index=True, return_inverse=True)
            links.append(np.array([coded, coded[firsts[family]]]))
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(distinct),) * 2)
    numbers = csgraph.connected_components(graph, directed=False)[1]
    named = distinct[np.unique(numbers, return_index=True)[1][numbers]]
    return [named[coded] for coded in by_seed]


def shared_variance(seeds: Sequence[SeedRows]) -> float:
    """The covariance of two seeds' scores that their common rows cause. It adds to the variance of their mean, s²/S.

    Each row's contributions under different seeds are multiplied, and never one with itself, which s² already counts.
    Rows of one id count as one row: see `units_of`.
    """
    if len(seeds) < 2:
        return 0.0
    codes, distinct = pd.factorize(np.concatenate([ids for ids, _ in seeds]))
    summed, within, start = np.zeros(len(distinct)), 0.0, 0
    for ids, values in seeds:
        own = codes[start : (start := start + len(ids))]
        shares = np.bincount(own, (values - np.mean(values)) / len(ids), len(distinct))
        summed, within = summed + shares, within + float(shares @ shares)
    return max(0.0, float(summed @ summed - within)) / (len(seeds) * (len(seeds) - 1))
