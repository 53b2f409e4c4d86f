"""Paired differences between two methods, and their correction for many comparisons."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

ALPHA = 0.05


class Difference(NamedTuple):
    mean: float
    low: float  # of a 95% interval; NaN with one seed
    high: float
    seeds: int


class Tested(NamedTuple):
    difference: Difference
    p: float  # two-sided; NaN with one seed


def squared_margins(seed_variance: ArrayLike, seeds: ArrayLike, alpha: float = ALPHA) -> tuple[np.ndarray, float]:
    """The seeds' part of a squared margin, from the variance of their mean, and the factor for any other variance."""
    t = special.stdtrit(np.asarray(seeds) - 1, 1 - alpha / 2)
    return t**2 * np.asarray(seed_variance), special.ndtri(1 - alpha / 2) ** 2


def paired_test(gaps: ArrayLike, shared: float = 0.0) -> Tested:
    """Of each seed's gap, where `shared` is the variance that the seeds' common test rows add.

    The margin is the root of t² s² / S + z² `shared`.
    """
    gaps, seeds = np.asarray(gaps), np.size(gaps)
    if seeds == 1:
        return Tested(Difference(gaps[0], math.nan, math.nan, 1), math.nan)
    mean, variance = float(gaps.mean().round(12)), gaps.var(ddof=1) / seeds

    def margin(alpha: float) -> float:
        own, factor = squared_margins(variance, seeds, alpha)
        return math.sqrt(own + factor * shared)

    least = 1e-12
    p = 1.0 if mean == 0 else least
    if mean != 0 and margin(least) > abs(mean):
        p = math.exp(optimize.brentq(lambda log: margin(math.exp(log)) - abs(mean), math.log(least), 0, xtol=1e-6))
    return Tested(Difference(mean, mean - margin(ALPHA), mean + margin(ALPHA), seeds), p)


def pooled_difference(estimate: float, contributions: np.ndarray, units: np.ndarray, folds: np.ndarray) -> Difference:
    """Of a score that is pooled over folds. The units are the pairs, as folds are too few to estimate an error from.

    Each array has an entry for each row of each fold. A unit is a row, or rows that are right or wrong together, and
    counts once however many folds test it. A fold's rows share its trained model, so whatever variance the folds show
    beyond that of the units is added as shared.
    """
    by_unit, by_fold = _totals(contributions, units), _means(contributions, folds)
    shared = max(0.0, _variance(by_fold) - _variance(by_unit))
    return paired_test(by_unit + estimate, shared).difference._replace(seeds=len(by_fold))


def rows_test(gap: float, test_sets: Sequence[tuple[np.ndarray, np.ndarray, float]]) -> Tested:
    """Of one seed's gap, against the draw of its test rows alone.

    Each test set gives its rows' contributions to the gap, their units, and how far one unit could move the gap.
    Where few rows differ, their variance is too often too small. So it is raised as if each side had won one more
    unit, as in the adjusted Wald interval for paired proportions.
    """
    totals = [_totals(values, units) for values, units, _ in test_sets]
    steps = (max(step, np.abs(own).max() / len(own)) for own, (*_, step) in zip(totals, test_sets, strict=True))
    units, added = sum(map(len, totals)), 2 * sum(step**2 for step in steps)
    difference, p = paired_test(np.concatenate([own * units / len(own) for own in totals]) + gap, added)
    return Tested(difference._replace(seeds=1), p)


def design_effect(contributions: np.ndarray, rows: np.ndarray, units: np.ndarray) -> float:
    """How many rows are worth one independent row (Kish 1965). Where they show no variance, all those of a unit."""
    if (alone := _variance(_totals(contributions, rows))) > 1e-12:
        return max(1.0, _variance(_totals(contributions, units)) / alone)
    sizes = np.unique(units[np.unique(rows, return_index=True)[1]], return_counts=True)[1]
    return float(sizes @ sizes / sizes.sum())


def _totals(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """[unit]: the sum of its deviations, over the mean size of a unit."""
    sums = np.bincount(np.unique(units, return_inverse=True)[1], values - values.mean())
    return sums * len(sums) / len(values)


def _means(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    codes = np.unique(units, return_inverse=True)[1]
    return np.bincount(codes, values) / np.bincount(codes)


def _variance(means: np.ndarray) -> float:
    """Of their mean."""
    return float(means.var(ddof=1) / len(means)) if len(means) > 1 else 0.0


def holm(p: Sequence[float]) -> np.ndarray:
    """p-values adjusted so that the chance of any false finding among them is at most the level (Holm 1979)."""
    values = np.array(p, dtype=float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return values
