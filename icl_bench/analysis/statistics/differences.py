"""Paired differences between two methods, and their correction for many comparisons."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from icl_bench.analysis.statistics.row_variance import shared_by
from icl_bench.tracking.runs import Run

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


def paired_test(
    ours: Mapping[int, float], theirs: Mapping[int, float], overlap: float = 0.0, shared: float = 0.0
) -> Tested | None:
    """Over the seeds that both have, or None if there are none. The margin is the root of t² s² / S + z² `shared`.

    `shared` is the variance that the seeds' common test rows add. Where the rows are not known, `overlap`, test rows
    over training rows, stands in for it on a dataset that each seed splits again (Nadeau and Bengio 2003).
    """
    gaps = np.array([ours[seed] - theirs[seed] for seed in sorted(ours.keys() & theirs.keys())])
    if len(gaps) < 2:
        return Tested(Difference(gaps[0], math.nan, math.nan, 1), math.nan) if len(gaps) else None
    mean, variance = float(gaps.mean().round(12)), gaps.var(ddof=1) * (1 / len(gaps) + overlap)

    def margin(alpha: float) -> float:
        own, factor = squared_margins(variance, len(gaps), alpha)
        return math.sqrt(own + factor * shared)

    least = 1e-12
    p = 1.0 if mean == 0 else least
    if mean != 0 and margin(least) > abs(mean):
        p = math.exp(optimize.brentq(lambda log: margin(math.exp(log)) - abs(mean), math.log(least), 0, xtol=1e-6))
    return Tested(Difference(mean, mean - margin(ALPHA), mean + margin(ALPHA), len(gaps)), p)


def paired_difference(
    ours: Mapping[int, float], theirs: Mapping[int, float], overlap: float = 0.0, shared: float = 0.0
) -> Difference | None:
    """The difference of `paired_test`."""
    tested = paired_test(ours, theirs, overlap, shared)
    return tested.difference if tested else None


def compare_runs(ours: Mapping[int, Run], theirs: Mapping[int, Run], metric: str) -> Tested | None:
    """`paired_test` of runs by seed, with the variance of their test rows."""
    scores = ({seed: run.metrics[metric] for seed, run in side.items()} for side in (ours, theirs))
    return paired_test(next(scores), next(scores), shared=shared_by(ours, theirs, metric)) if theirs else None


def holm(p: Sequence[float]) -> np.ndarray:
    """p-values adjusted so that the chance of any false finding among them is at most the level (Holm 1979)."""
    values = np.array(p, dtype=float)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return values
