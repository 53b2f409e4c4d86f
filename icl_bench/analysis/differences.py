"""Paired differences between two methods."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special


class Difference(NamedTuple):
    mean: float
    low: float  # of a 95% interval; NaN with one seed
    high: float
    seeds: int


def paired_difference(
    ours: Mapping[int, float], theirs: Mapping[int, float], overlap: float = 0.0
) -> Difference | None:
    """A t interval over the seeds that both have, or None if there are none.

    Seeds that resplit one dataset are not independent. `overlap`, test rows over training rows, widens the interval
    for that (Nadeau and Bengio 2003).
    """
    gaps = np.array([ours[seed] - theirs[seed] for seed in sorted(ours.keys() & theirs.keys())])
    if not len(gaps):
        return None
    margin = math.nan
    if len(gaps) > 1:
        margin = special.stdtrit(len(gaps) - 1, 0.975) * gaps.std(ddof=1) * math.sqrt(1 / len(gaps) + overlap)
    return Difference(gaps.mean(), gaps.mean() - margin, gaps.mean() + margin, len(gaps))
