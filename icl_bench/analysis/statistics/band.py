"""The gap between two sides at every size, with its 95% margins. docs/intervals.md has the equations."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import special

from icl_bench.analysis.statistics.choice import Side
from icl_bench.analysis.statistics.differences import ALPHA
from icl_bench.analysis.statistics.score_table import ScoreTable

POINTS = 16
"""At which a bracket's margin is computed."""
FEW_SEEDS, NEIGHBOURS = 5, 2
"""With fewer seeds, their variance is pooled over so many sizes on either side."""
CAUTION = 0.85
"""On Satterthwaite's degrees of freedom, which are too many when they are estimated from so few seeds."""
DOUBT = 1.5
"""A side's score may be too low by so many times what its leader's mean lies above it."""
LOOKS = 1.25
"""On the seeds' part, where seeds were added after a look at the results. It is about Pocock's bound for two looks."""
Z = special.ndtri(1 - ALPHA / 2)
_INVERSE = np.linspace(0, 1, 721)
_LOG_T = np.log(np.append(Z, special.stdtrit(1 / _INVERSE[1:], 1 - ALPHA / 2)))


def t_squared(freedom: np.ndarray) -> np.ndarray:
    """From a table, as scipy's quantile would take most of a simulation's time."""
    return np.exp(2 * np.interp(1 / freedom, _INVERSE, _LOG_T))


def places_of(sizes: np.ndarray) -> np.ndarray:
    """The sizes, and POINTS even steps in log size from each to the next."""
    steps = (sizes[1:] / sizes[:-1])[:, None] ** (np.arange(POINTS) / POINTS)
    return np.append(sizes[:-1, None] * steps, sizes[-1])


@dataclass(frozen=True, eq=False)
class Band:
    table: ScoreTable
    places: np.ndarray
    ours: Side
    theirs: Side

    @property
    def sizes(self) -> np.ndarray:
        return self.places[::POINTS]

    @cached_property
    def gap(self) -> np.ndarray:
        """Between the two blends. The margins are around this, and the plain means give the estimate."""
        return self.ours.score - self.theirs.score

    @cached_property
    def contrasts(self) -> np.ndarray:
        """[(up, down), place, cell]. A side is at least as good as its blend, and may be as good as its leader."""
        return np.array([self.ours.leader - self.theirs.weights, self.ours.weights - self.theirs.leader])

    @cached_property
    def parts(self) -> np.ndarray:
        """[source, (up, down), place]: of the squared margins, from seeds, rows, interpolation and collapses."""
        table, ours, theirs = self.table, self.ours, self.theirs
        seeds = _seed_margins(table, self.contrasts) * (LOOKS if table.refined else 1)
        rows = Z**2 * table.shared_in(self.contrasts)
        doubt = DOUBT * np.array([side.curves.max(axis=1) - side.score for side in (ours, theirs)]).clip(0)
        widening = 1 + doubt**2 / (seeds + rows + 1e-20)  # what blurs the scores also blurs the choice
        between = (ours.slack**2 + theirs.slack[:, ::-1] ** 2).T
        falls = np.array([side.weights @ (table.falls / table.seeds) for side in (theirs, ours)])
        collapses = (Z * falls) ** 2 + np.array([ours.hidden, theirs.hidden]) ** 2
        return np.array([widening * seeds, widening * rows, between, collapses])

    @cached_property
    def bounds(self) -> np.ndarray:
        """[(upper, lower), place]"""
        return self.gap + np.sqrt(self.parts.sum(axis=0)) * [[1], [-1]]


def freedom_of(table: ScoreTable, contrasts: np.ndarray) -> np.ndarray:
    """The cells' degrees of freedom, in a harmonic mean that is weighted by their parts in the variance."""
    squares, variance = contrasts**2, table.variance + 1e-20
    return (squares @ variance) / (squares @ (variance / (table.seeds - 1).clip(1)))


def _seed_margins(table: ScoreTable, contrasts: np.ndarray) -> np.ndarray:
    """t² s² / S, with s² pooled over neighbouring sizes, apart from those with collapsed runs.

    What a seed adds at all those sizes alike, as a prompt's luck, gains no degrees of freedom from the pooling.
    """
    freedom = freedom_of(table, contrasts).round(6)
    deviations = (contrasts @ table.influence) * np.sqrt(freedom + 1)[..., None]
    local, calm = (deviations**2).sum(axis=-1) + 1e-30, abs(contrasts) @ table.collapsed < 0.25
    summed, total, count = deviations.copy(), local.copy(), np.ones_like(local)
    for shift in range(POINTS, min(NEIGHBOURS * POINTS + 1, local.shape[1]), POINTS):
        for here, there in permutations([np.s_[:, :-shift], np.s_[:, shift:]]):
            used = calm[here] & calm[there] & (2 * freedom[there] > freedom[here])
            summed[here] += used[..., None] * deviations[there]
            total[here] += used * local[there]
            count[here] += used
    pooled = total / count
    common = (summed**2).sum(axis=-1) / count**2 / pooled
    gain = (CAUTION / (common**2 + (1 - common) ** 2 / (count - 1).clip(1))).clip(1, count)
    few = np.maximum(t_squared(gain * freedom) * pooled, t_squared(count.clip(max=2) * freedom) * local)
    many = np.maximum(Z**2 * pooled, t_squared(freedom) * local)
    return np.where(freedom + 1 < FEW_SEEDS, few, many) / (freedom + 1)
