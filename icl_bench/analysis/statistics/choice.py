"""A side's best score at each size, without the flattery of picking the luckiest of its contenders."""

from typing import NamedTuple

import numpy as np
from scipy import special

from icl_bench.analysis.statistics.score_table import ScoreTable
from icl_bench.analysis.statistics.shape import Shapes, shapes_of

TOLERANCE = 2.5
"""A contender's weight falls to zero at so many standard errors behind, those of the first two's difference."""


class Side(NamedTuple):
    """At each of some training sizes, the places."""

    members: np.ndarray  # [contender, cell]
    curves: np.ndarray  # [place, contender]: each one's plain mean; -inf where it reads more labels than that
    parts: np.ndarray  # [place, cell]: each cell's part in its contender's mean
    score: np.ndarray  # [place]: of a blend of the contenders, which their luck does not flatter
    weights: np.ndarray  # [place, cell]: each cell's part in that
    leader: np.ndarray  # [place, cell]: likewise for the one contender with the highest mean
    slack: np.ndarray  # [place, (up, down)]: how far off the best may be between the sizes that were run
    hidden: np.ndarray  # [place]: how far above the score a contender may be whose collapsed runs keep it from leading

    def at(self, places: np.ndarray) -> "Side":
        return Side(self.members, *(part[places] for part in self[1:]))


def best_of(table: ScoreTable, cells: np.ndarray, places: np.ndarray) -> Side:
    """Of the contenders that `cells`, a mask, holds. Each is interpolated first, as the best of them has kinks."""
    members, parts, curves, bend, (up, down) = shapes = shapes_of(table, cells, places)
    best = curves.max(axis=1)
    slack = np.stack([(curves + up).max(axis=1) - best, best - (curves - down).max(axis=1)], axis=1)
    if len(members) == 1:
        return Side(members, curves, parts, best, parts, parts, slack, np.zeros(len(places)))
    leader, second = parts * members[np.argsort(-curves, axis=1, kind="stable")[:, :2].T]
    score, shares = _blend(table, shapes, leader, second)
    score += (shares * bend).sum(axis=1)
    upper = table.mean + special.ndtri(0.975) * np.sqrt(table.variance)
    reach = (parts * upper) @ members.T * ((parts * table.collapsed * (leader == 0)) @ members.T > 0)
    hidden = (reach.max(axis=1) - score).clip(0)
    return Side(members, curves, parts, score, shares @ members * parts, leader, slack, hidden)


def _blend(table: ScoreTable, shapes: Shapes, leader: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run's half of the test rows gets a vote from the other half under the other seeds.

    Returns the mean that the votes weigh, [place], on straight lines, and the shares in it, [place, contender].
    """
    present = np.repeat(table.present[..., None], 2, axis=-1)
    halves = np.where(present, table.scores[..., None] + table.tilt[..., None] * [1, -1], 0)
    seeds = table.seeds[:, None, None]
    own = present & (seeds > 1)  # with one seed, only the rows can differ
    others = ((halves.sum(axis=1, keepdims=True) - own * halves) / (seeds - own))[..., ::-1]
    values = np.array([others, halves / seeds, present / seeds]).reshape(3, len(halves), -1)
    # each is [contender, place, seed and half]
    evidence, scores, counts = np.stack([shapes.parts[:, own] @ values[:, own] for own in shapes.members], axis=1)
    at_most = 2 * np.maximum(table.variance_of(leader), leader @ (table.row_noise / table.seeds))
    variance = np.minimum(table.variance_of(leader - second), at_most)  # an erratic second gains nothing by it
    there = np.isfinite(shapes.score.T)[..., None]
    evidence += np.where(there, shapes.bend.T[..., None], -np.inf)
    behind = (evidence.max(axis=0) - evidence) / (TOLERANCE * np.sqrt(variance + 1e-12))[:, None]
    votes = (1 - behind).clip(1e-6) ** 2 * there  # never none at all for the runs that there are
    votes /= votes.sum(axis=0)
    held = (votes * counts).sum(axis=2)
    return (votes * scores).sum(axis=(0, 2)) / held.sum(axis=0), (held / held.sum(axis=0)).T
