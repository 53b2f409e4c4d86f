"""Where a learning curve overtakes another. Pecher et al. 2024 read this off their plots; here it has an interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from icl_bench.analysis.statistics.band import POINTS, Band, places_of
from icl_bench.analysis.statistics.choice import best_of
from icl_bench.analysis.statistics.differences import Difference
from icl_bench.analysis.statistics.score_table import JUMP, ScoreTable
from icl_bench.errors import InputError

ENOUGH_SEEDS = 3
"""The fewest with which the interval's coverage has been measured."""
ABRUPT = 0.3
"""A rise of the score for each unit of log size that learning alone seldom gives."""
RELAPSE = 0.25
"""After a first lead, being behind again counts only by so much more margin: of many sizes, one may dip by chance."""
SOURCES = ("seeds", "test rows", "interpolation", "collapsed runs")

Rows = tuple[Sequence[ArrayLike], Sequence[ArrayLike]]
"""For each seed, its test rows' ids, [row], and their contributions to its gaps, [size, row]."""


@dataclass(frozen=True)
class BreakEven:
    """Training sizes. math.inf is "not reached", and NaN is "can't be known from one seed".

    A crossing at the smallest size means "at most that": nothing is extrapolated.
    """

    on_average: float
    beyond_deviation: float
    interval: tuple[float, float]
    sizes: tuple[float, ...]
    seeds: int  # the fewest at any size
    crossings: int  # how often the means change places
    sources: dict[str, float] = field(default_factory=dict)  # their mean shares of the squared margin in the interval
    last_gap: Difference | None = None  # the lead at the largest size
    methods: tuple[str, str] | None = field(default=None, compare=False)  # of stored runs: the two that cross there

    @property
    def at_least(self) -> float | None:
        """The labels that it takes at least, if the interval rules out the smallest size."""
        return min(self.interval[0], self.sizes[-1]) if self.interval[0] > self.sizes[0] else None

    @property
    def closed(self) -> bool:
        """Whether both ends of the interval lie within the measured sizes."""
        return self.at_least is not None and math.isfinite(self.interval[1])

    @property
    def dominant(self) -> str | None:
        """The one of SOURCES that widens the interval most."""
        return max(self.sources, key=self.sources.__getitem__, default=None)

    @property
    def at_most(self) -> bool:
        return self.on_average == self.sizes[0]

    @property
    def too_few_seeds(self) -> bool:
        return self.seeds < ENOUGH_SEEDS

    @property
    def zones(self) -> dict[str, tuple[float, float]]:
        """Those of the paper's three zones that lie within the measured sizes: worse, on_average and always."""
        first, last = self.sizes[0], self.sizes[-1]
        beyond = math.inf if math.isnan(self.beyond_deviation) else self.beyond_deviation
        spans = {
            "worse": (first, self.on_average),
            "on_average": (self.on_average, beyond),
            "always": (beyond, math.inf),
        }
        return {name: (low, min(high, last)) for name, (low, high) in spans.items() if low < high}


def lasting_crossing(sizes: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The size from which gaps, [..., size], stay above zero, interpolated in log size."""
    gaps = gaps.round(12)
    last = np.where(gaps <= 0, np.arange(len(sizes)), -1).max(axis=-1)  # the last size at which it is not ahead
    low, high = last.clip(0), (last + 1).clip(max=len(sizes) - 1)
    below, above = (np.take_along_axis(gaps, place[..., None], -1)[..., 0] for place in (low, high))
    share = below / np.where(low == high, 1, below - above)
    return np.where(last == len(sizes) - 1, np.inf, sizes[low] * (sizes[high] / sizes[low]) ** share)


def break_even(sizes: ArrayLike, specialised: ArrayLike, general: ArrayLike, rows: Rows | None = None) -> BreakEven:
    """Where `specialised` overtakes `general` for good: `icl_bench.break_even` of arrays, which describes them.

    A missing run's partner is left out too.

    Example:
        >>> round(icl_bench.break_even([10, 100], [[0.5, 0.7], [0.5, 0.7]], [[0.6, 0.6], [0.6, 0.6]]).on_average)
        32
    """
    given = np.asarray(specialised, dtype=float)
    sizes, ours, theirs, kept = _paired(sizes, given, general)
    scores, sides = np.concatenate([ours.T, theirs.T]), np.repeat([0, 1], len(sizes))
    shared = np.zeros((len(scores),) * 2)
    if rows is not None:
        shared[: len(sizes), : len(sizes)] = _shared(rows, given.shape, kept, sizes, ours.T)
    table = replace(ScoreTable.of(sides, np.tile(sizes, 2), scores, None), shared=shared)
    return crossing_of(band_between(table, sides == 0, sides == 1, sizes))


def band_between(table: ScoreTable, ours: np.ndarray, theirs: np.ndarray, sizes: np.ndarray) -> Band:
    """The best of the cells `ours` against the best of `theirs`, two masks, from the first of `sizes` to the last."""
    places = places_of(np.asarray(sizes, dtype=float))
    return Band(table, places, best_of(table, ours, places), best_of(table, theirs, places))


def winners_of(band: Band) -> tuple[int, int]:
    """Of our contenders, the first to be ahead of all theirs for good; and of theirs, the last that it overtakes.

    Both are places among their side's members. Of several, those with the highest mean at that size.
    """
    ours, theirs = band.ours.curves.T, band.theirs.curves.T
    crossings = lasting_crossing(band.places, _gaps(ours[:, None], theirs))  # [ours, theirs]
    first = crossings.max(axis=1).min()
    place = min(int(np.searchsorted(band.places, first)), len(band.places) - 1)
    winner = int(np.lexsort([-ours[:, place], crossings.max(axis=1)])[0])
    return winner, int(np.lexsort([-theirs[:, place], -crossings[winner]])[0])


def _gaps(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Where a contender reads more labels than there are, ours is far behind and theirs is no obstacle."""
    return ours.clip(-1e9) - theirs.clip(-1e6)


def crossing_of(band: Band) -> BreakEven:
    """The estimate is where the winners' plain means cross. The interval is about each side's best, whichever that is:
    its ends are where the band's bounds cross zero for good."""
    table, places, leaders = band.table, band.places, band.ours.leader + band.theirs.leader
    sizes, seeds = tuple(band.sizes.tolist()), int(table.seeds[leaders[::POINTS].any(axis=0)].min())
    ours, theirs = winners_of(band)
    gap = _gaps(band.ours.curves[:, ours], band.theirs.curves[:, theirs])
    on_average, crossings = float(lasting_crossing(places, gap)), int(np.diff(gap[::POINTS].round(12) > 0).sum())
    lead = float(band.ours.curves[-1].max() - band.theirs.curves[-1].max())
    if seeds < 2:
        last = Difference(lead, math.nan, math.nan, seeds)
        return BreakEven(on_average, math.nan, (math.nan, math.nan), sizes, seeds, crossings, last_gap=last)
    parts = band.ours.parts * band.ours.members[ours] + band.theirs.parts * band.theirs.members[theirs]
    deviations = parts @ np.sqrt(table.variance * table.seeds)
    upper, lower = band.bounds
    strict = upper + RELAPSE * (upper - band.gap) * np.maximum.accumulate(band.gap > 0)
    low, high, beyond = lasting_crossing(places, np.array([strict, lower, gap - deviations])).tolist()
    last = Difference(lead, float(lower[-1]), float(upper[-1]), int(table.seeds[leaders[-1] > 0].min()))
    interval = min(low, on_average), max(high, on_average)
    return BreakEven(on_average, beyond, interval, sizes, seeds, crossings, _sources(band, interval), last)


def _sources(band: Band, interval: tuple[float, float]) -> dict[str, float]:
    """Of the margin toward zero, as that is what keeps a size within the interval.

    A jump that is as gentle as learning, with no spread among its seeds, calls for sizes and not for seeds.
    """
    table, (first, last) = band.table, np.searchsorted(band.places, interval).clip(max=len(band.places) - 1)
    places = np.arange(first, max(first + 1, last))
    toward = (band.gap[places] > 0).astype(int), places
    parts, abrupt = band.parts[:, toward[0], places], abs(table.step) > np.maximum(JUMP, ABRUPT * table.span)
    seen = abrupt | np.roll(abrupt, 1) | table.collapsed | np.roll(table.collapsed, 1)
    gentle = parts[3] * ~((abs(band.contrasts[toward]) > 0.125) @ seen)
    parts[2:] += [gentle, -gentle]
    total = parts.sum(axis=0)
    shares = (parts / np.where(total > 1e-15, total, np.inf)).sum(axis=1)
    return dict(zip(SOURCES, (shares / shares.sum()).tolist(), strict=True)) if shares.any() else {}


def _shared(
    rows: Rows, shape: tuple[int, ...], kept: tuple[np.ndarray, ...], sizes: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """[size, size]"""
    ids, values = [np.asarray(own) for own in rows[0]], [np.asarray(own, dtype=np.float32) for own in rows[1]]
    if len(ids) != shape[0] or [own.shape for own in values] != [(shape[1], len(own)) for own in ids]:
        raise InputError("rows takes, for each seed, its row ids, [row], and their contributions, [size, row].")
    seeds, places = (part.ravel() for part in kept)
    by_seed = [(ids[seed], values[seed][places]) for seed in seeds]
    for (_, own), missing in zip(by_seed, np.isnan(scores).T, strict=True):
        own[missing] = 0
        if not np.isfinite(own).all():
            raise InputError("A row's contribution is not finite, in a run that is not missing.")
    return ScoreTable.of(np.zeros(len(sizes)), sizes, scores, by_seed).shared


def _paired(
    sizes: ArrayLike, specialised: ArrayLike, general: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
    """By increasing size, with only the seeds and sizes that both sides have, and the places of those."""
    sizes, ours, theirs = (np.asarray(values, dtype=float) for values in (sizes, specialised, general))
    if sizes.ndim != 1 or ours.ndim != 2 or ours.shape != theirs.shape or ours.shape[1] != len(sizes):
        raise InputError(
            f"break_even takes sizes and two arrays [seed, size], not {sizes.shape}, {ours.shape}, {theirs.shape}."
        )
    if not (np.isfinite(sizes) & (sizes > 0)).all() or len(set(sizes)) < len(sizes):
        raise InputError(f"The sizes must be positive and distinct, not {sizes.tolist()}.")
    if np.isinf(ours).any() or np.isinf(theirs).any():
        raise InputError("A score is infinite. Mark a missing run with NaN.")
    both = ~np.isnan(ours + theirs)
    if not both.any():
        raise InputError("No seed has a score on both sides at any size.")
    kept = np.ix_(both.any(axis=1), [place for place in np.argsort(sizes) if both[:, place].any()])
    return sizes[kept[1][0]], np.where(both, ours, np.nan)[kept], np.where(both, theirs, np.nan)[kept], kept
