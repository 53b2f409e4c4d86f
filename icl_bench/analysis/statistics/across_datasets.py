"""Summing up several datasets: the median crossing, mean ranks, and the chance that one method beats another."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.analysis.statistics.differences import ALPHA


class MedianCrossing(NamedTuple):
    """Each pair is a lower and an upper bound, of which 0 and math.inf are open."""

    bounds: tuple[float, float]  # equal, unless the median depends on where an open crossing lies
    interval: tuple[float, float]  # 95%, of the median over datasets like these; open with fewer than 6
    datasets: int
    at_most: int  # of them, those that are ahead from their smallest size
    not_reached: int


class Standing(NamedTuple):
    """Of the methods that ran on every dataset with no more than a number of labels."""

    scores: dict[str, float]  # the mean over datasets
    ranks: dict[str, float]  # likewise; 1 is the best, and ties share their places
    chances: dict[tuple[str, str], float]  # that the first beats the second; NaN if a dataset has no seed of both


def median_crossing(results: Sequence[BreakEven]) -> MedianCrossing:
    """An open crossing counts as anywhere below its smallest size, or anywhere above its largest.

    So the median lies between that of the crossings' lower bounds and that of their upper bounds, whatever sizes each
    dataset has. The interval is the sign test's, from the same bounds.
    """
    lows = sorted(0.0 if result.at_most else min(result.on_average, result.sizes[-1]) for result in results)
    highs, number = sorted(result.on_average for result in results), len(results)
    low, high = (math.sqrt(ends[(number - 1) // 2] * ends[number // 2]) for ends in (lows, highs))
    outside = int((special.bdtr(np.arange(number), number, 0.5) <= ALPHA / 2).sum())
    interval = (lows[outside - 1], highs[-outside]) if outside else (0.0, math.inf)
    return MedianCrossing((low, high), interval, number, lows.count(0), highs.count(math.inf))


def standing(scores: Mapping[str, Sequence[Mapping[int, float]]]) -> Standing:
    """From scores by method, dataset and seed.

    The chance is the share of a dataset's seeds under which one method scores higher, with ties as halves, averaged
    over the datasets: the probability of improvement of Agarwal et al. 2021, paired by seed.
    """
    ranks, chances, means = [], [], []
    for methods in zip(*scores.values(), strict=True):
        seeds = sorted({seed for own in methods for seed in own})
        table = np.array([[own.get(seed, np.nan) for seed in seeds] for own in methods])  # [method, seed]
        means.append(mean := np.nanmean(table, axis=1))
        ranks.append(0.5 + _wins(mean).sum(axis=0))
        wins = _wins(table)
        shared = np.isfinite(wins).sum(axis=-1)
        chances.append(np.nansum(wins, axis=-1) / np.where(shared, shared, np.nan))
    pairs = [(ours, theirs) for ours in scores for theirs in scores]
    return Standing(
        dict(zip(scores, np.mean(means, axis=0).tolist(), strict=True)),
        dict(zip(scores, np.mean(ranks, axis=0).tolist(), strict=True)),
        dict(zip(pairs, np.mean(chances, axis=0).ravel().tolist(), strict=True)),
    )


def _wins(scores: np.ndarray) -> np.ndarray:
    """[method, method, ...]: 1 where the first scores higher, a half for a tie, and NaN where either is missing."""
    return (1 + np.sign((scores[:, None] - scores[None]).round(12))) / 2
