"""A side's best score at each size, without the flattery of picking the luckiest of its contenders."""

from typing import NamedTuple

import numpy as np
from scipy import special

from icl_bench.analysis.statistics.score_table import JUMP, ScoreTable, interpolation

TOLERANCE = 2.5
"""A contender's weight falls to zero at so many standard errors behind, those of the first two's difference."""
CURVATURE = 0.5
"""How far a learning curve may bow away from a straight line in log size, by the bracket's width and rise."""


class Side(NamedTuple):
    """At each of some training sizes, the places."""

    score: np.ndarray  # [place]
    weights: np.ndarray  # [place, cell]: each cell's part in the score
    leader: np.ndarray  # [place, cell]: likewise for the one contender with the highest mean
    bow: np.ndarray  # [place]: how far the curve may bow between measured sizes, with the sign of its rise
    bend: np.ndarray  # [place]: how far it seems to, from the slopes on either side
    jump: np.ndarray  # [place, (up, down)]: how far it may be off where it jumps between them
    hidden: np.ndarray  # [place]: how far above the score a contender may be whose collapsed runs keep it from leading

    def at(self, places: np.ndarray) -> "Side":
        return Side(*(part[places] for part in self))


def best_of(table: ScoreTable, cells: np.ndarray, places: np.ndarray) -> Side:
    """Of the contenders that `cells`, a mask, holds. Each is interpolated first, as the best of them has kinks."""
    last, way = (part * cells for part in table.bracketed(places))
    parts, hidden = interpolation(last, way), np.zeros(len(places))
    if np.ptp(table.contender[cells]) == 0:
        score, shares, leader = parts @ table.mean, np.ones_like(parts), parts
    else:
        votes, scores, counts, leader = choose(table, cells, parts)
        held = (votes * counts).sum(axis=(2, 3))
        score, shares = (votes * scores).sum(axis=(0, 2, 3)) / held.sum(axis=0), np.zeros_like(parts)
        shares[:, cells] = (held / held.sum(axis=0)).T[:, np.unique(table.contender[cells], return_inverse=True)[1]]
        hidden = (_reach(table, parts - leader) - score).clip(0)
    jumps = np.where(abs(table.step) > JUMP, table.step, 0)
    bows = CURVATURE * np.where(np.isfinite(table.span), table.span, 0) * (table.step - jumps)
    rises, drops, ahead, behind = jumps.clip(0), (-jumps).clip(0), shares * (way > 0) * (1 - way), shares * way
    jump = np.stack([ahead @ rises + behind @ drops, behind @ rises + ahead @ drops], axis=1)
    bow, bend = ((ahead * way) @ own for own in (bows, table.bend.clip(-abs(bows), abs(bows))))
    return Side(score, shares * parts, leader, bow, bend, jump, hidden)


def _reach(table: ScoreTable, parts: np.ndarray) -> np.ndarray:
    """[place]: the highest upper bound among the contenders in `parts` that have collapsed runs there, or 0."""
    members = table.contender[:, None] == np.unique(table.contender)
    upper = table.mean + special.ndtri(0.975) * np.sqrt(table.variance)
    return ((parts * upper) @ members * ((parts * table.collapsed) @ members > 0)).max(axis=1)


def choose(table: ScoreTable, cells: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each run's half of the test rows gets a vote from the other half under the other seeds.

    `parts`, [place, cell], interpolates each contender. Returns the votes, and the scores and counts that they weigh,
    all [contender, place, seed, half], and `Side.leader`.
    """
    present = np.repeat(table.present[..., None], 2, axis=-1)
    halves = np.where(present, table.scores[..., None] + table.tilt[..., None] * [1, -1], 0)
    seeds = table.seeds[:, None, None]
    own = present & (seeds > 1)  # with one seed, only the rows can differ
    others = ((halves.sum(axis=1, keepdims=True) - own * halves) / (seeds - own))[..., ::-1]
    values = np.array([others, halves / seeds, present / seeds]).reshape(3, len(halves), -1)
    members = table.contender == np.unique(table.contender[cells])[:, None]
    evidence, scores, counts = np.stack([parts[:, own] @ values[:, own] for own in members], axis=1)
    absent = np.where(members @ parts.T > 0, 0, -np.inf)  # it reads more labels than that
    ranked = np.argsort(-(members * table.mean) @ parts.T - absent, axis=0, kind="stable")
    leader, second = parts * members[ranked[0]], parts * members[ranked[min(1, len(ranked) - 1)]]
    at_most = 2 * np.maximum(table.variance_of(leader), leader @ (table.row_noise / table.seeds))
    variance = np.minimum(table.variance_of(leader - second), at_most)  # an erratic second gains nothing by it
    evidence += absent[..., None]
    behind = (evidence.max(axis=0) - evidence) / (TOLERANCE * np.sqrt(variance + 1e-12))[:, None]
    votes = (1 - behind).clip(1e-6) ** 2 * (absent == 0)[..., None]  # never none at all for the runs that there are
    votes /= votes.sum(axis=0)
    return *(part.reshape(*part.shape[:2], -1, 2) for part in (votes, scores, counts)), leader
