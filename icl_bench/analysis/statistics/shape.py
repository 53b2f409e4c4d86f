"""A learning curve between the sizes that were run: its likeliest course, and how far from that it may lie."""

from typing import NamedTuple

import numpy as np

from icl_bench.analysis.statistics.score_table import JUMP, ScoreTable, interpolation

STEEPEST = 4.0
"""The log of a curve's slope changes by at most this for each unit of log size, unless the curve jumps."""
SLACK = 0.5
"""Within a bracket, that rate may lie so far outside those that are seen at its two ends."""
LEVEL, SUDDEN = 1 / 3, 50.0
"""A JUMP may be a step, at the rate SUDDEN, toward an end beyond which the slope is under LEVEL times its own."""


class Shapes(NamedTuple):
    """Of each contender, at each of some training sizes, the places."""

    members: np.ndarray  # [contender, cell]: whether the cell is its own
    parts: np.ndarray  # [place, cell]: each cell's part in a straight line, in log size, between its contender's means
    score: np.ndarray  # [place, contender]; -inf where it reads more labels than that
    bend: np.ndarray  # [place, contender]: how far `score` lies above the straight line
    slack: np.ndarray  # [(up, down), place, contender]: how far from `score` the curve may be, if its means are right


def shapes_of(table: ScoreTable, cells: np.ndarray, places: np.ndarray) -> Shapes:
    """Of the contenders that `cells`, a mask, holds.

    The score follows the monotone cubic of Fritsch and Butland (1984) in log size. The slack reaches to the curves
    whose slope dies away, or grows, exponentially at the highest and the lowest rate that the bracket may have. A
    logistic or a power law lies between those two.
    """
    last, way = (part * cells for part in table.bracketed(places))
    members = table.contender == np.unique(table.contender[cells])[:, None]
    u, cell = way @ members.T, ((last * np.arange(len(cells))) @ members.T.astype(float)).astype(int)
    tangents, rates = (own[:, cell] for own in _ends(table))
    step = table.step[cell]
    bend = step * u * (1 - u) * ((tangents[0] - 1) * (1 - u) - (tangents[1] - 1) * u)
    off = step * (np.expm1(-rates * u) / np.expm1(-rates) - u) - bend
    score = np.where(last @ members.T, table.mean[cell] + step * u + bend, -np.inf)
    return Shapes(members, interpolation(last, way), score, bend, np.array([off.max(0), -off.min(0)]).clip(0))


def _ends(table: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    """[2, cell], of the bracket that begins at the cell: the cubic's slope at its start and at its end, over the
    straight line's; and the least and the most by which the log of the slope may fall across it."""
    known = np.isfinite(table.span)
    span, slope = np.where(known, table.span, 1), table.step / table.span
    beside = (np.arange(len(span)) + np.array([[-1], [1]])) % len(span)
    there, width = known[beside], span[beside]
    ratio = slope[beside] / np.where(slope == 0, 1, slope)
    rising = ratio.clip(1e-9)
    inner = 3 * (span + width) * rising / ((span + 2 * width) * rising + 2 * span + width)
    outer = np.where(there, 1 + span * (1 - ratio) / (span + width), 1).clip(0, 3)[::-1]
    way = np.array([[-1], [1]])
    seen = np.where(there, -way * np.log(rising) * 2 / (span + width), way * STEEPEST)
    rates = span * (np.sort(seen, axis=0) + way * SLACK).clip(-STEEPEST, STEEPEST)
    gradual = table.collapsed | np.roll(table.collapsed, -1)  # a size has caught its seeds on their way up
    rates = np.where((abs(table.step) > JUMP) & ~gradual & (there * ratio < LEVEL), way * SUDDEN, rates)
    return np.where(there, inner, outer), np.where(rates == 0, 1e-9, rates)
