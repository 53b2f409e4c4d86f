"""Promises about rows not yet seen, such as "within 1 point, with 95% probability", as functions of arrays.

The counts must come from independent rows that had no part in making the model or its thresholds. Thresholds are tested
in an order that is fixed beforehand, up to the first that fails, so that each can be tested at the whole risk
(Learn then Test, Angelopoulos et al. 2021).
"""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

RISK = 0.05
"""The probability with which a promise may be false."""
FALSE_ALARMS = 0.001
"""The probability with which rows of one kind are taken for rows of another."""
LOSS_RATES = 200
"""The points at which the paired test's risk is computed."""


def highest_rate(events: ArrayLike, rows: ArrayLike, risk: float = RISK) -> np.ndarray:
    """Clopper and Pearson's bound: the true rate is above it with a probability of at most `risk`."""
    events, others = np.asarray(events), np.subtract(rows, events)
    return np.where(others > 0, special.betaincinv(events + 1, np.maximum(others, 1), 1 - risk), 1.0)


def lowest_rate(events: ArrayLike, rows: ArrayLike, risk: float = RISK) -> np.ndarray:
    """The same from below, as for a precision or a recall."""
    return 1 - highest_rate(np.subtract(rows, events), rows, risk)


def few_among_the_rest(events: int, rows: int, population: int, most: int, risk: float = RISK) -> bool:
    """Whether `rows` drawn without replacement show that at most `most` of the other rows have the event.

    One more would make so few `events` in the sample as unlikely as `risk`. The law is the hypergeometric.
    """
    from scipy.stats import hypergeom

    if most >= population - rows:
        return True
    return most >= 0 and bool(hypergeom.cdf(events, population, events + most + 1, rows) <= risk)


def fewest_rows(rate: float, risk: float = RISK) -> int:
    """That can show a rate to be `rate` or less, which they do if none of them has the event."""
    return int(np.ceil(np.log(risk) / np.log1p(-rate)))


def last_passed(passed: ArrayLike) -> int | None:
    """The place of the last test before the first that fails, or None if that is the very first."""
    reached = int(np.logical_and.accumulate(np.asarray(passed, dtype=bool)).sum())
    return reached - 1 if reached else None


def no_worse(wins: ArrayLike, losses: ArrayLike, rows: int, tolerance: float, risk: float = RISK) -> np.ndarray:
    """Whether `rows` show that a model's accuracy is less than `tolerance` below its rival's.

    It wins a row that it alone has right, and loses one that the rival alone has right. This is Clopper and Pearson's
    construction for such pairs: the binomial tails are summed exactly, at the worst rate of losses. Outcomes are
    ranked by Tango's score (1998).
    """
    return np.asarray(wins) >= _wins_needed(rows, tolerance, risk)[np.asarray(losses)]


def effective_rows(units: ArrayLike) -> np.ndarray:
    """[row]: as how many independent rows those up to it count, if rows of one unit are all alike (Kish 1965)."""
    order, places = np.argsort(units, kind="stable"), np.arange(np.size(units))
    ranked, earlier = np.asarray(units)[order], np.empty_like(places)
    earlier[order] = places - np.searchsorted(ranked, ranked)
    return (places + 1) ** 2 / np.cumsum(2 * earlier + 1)


def shift(
    tested: ArrayLike, new: ArrayLike, lower: bool = False, risk: float = FALSE_ALARMS, independent: float = 1.0
) -> float:
    """How far a number for each row, such as a confidence, shows `new` rows to be from the `tested` ones.

    It is Kolmogorov and Smirnov's distance, which is the least share of the rows that must be of another kind, or 0
    if chance explains it. With `lower`, only lower numbers count: rows that a model has learnt from get higher ones.
    Each row counts as a share `independent` of one.
    """
    tested, new = (np.sort(np.asarray(own, dtype=float)) for own in (tested, new))
    if not (len(tested) and len(new)):
        return 0.0
    points = np.concatenate([tested, np.nextafter(tested, -np.inf)])
    gaps = np.searchsorted(new, points, "right") / len(new) - np.searchsorted(tested, points, "right") / len(tested)
    distance = float((gaps if lower else abs(gaps)).max())
    rows = independent / (1 / len(tested) + 1 / len(new))
    return distance if (2 - lower) * np.exp(-2 * rows * distance**2) < risk else 0.0


def unlike(tested: ArrayLike, new: ArrayLike, lower: bool = False) -> bool:
    """Whether there is any `shift`."""
    return bool(shift(tested, new, lower))


@lru_cache(maxsize=32)
def _wins_needed(rows: int, tolerance: float, risk: float) -> np.ndarray:
    """[losses]: at the lowest score that a model which is just `tolerance` behind reaches with at most `risk`."""
    from scipy.stats import binom

    loss_rates = tolerance + (1 - tolerance) / 2 * np.linspace(0, 1, LOSS_RATES) ** 3
    chances = binom.pmf(np.arange(rows + 1), rows, loss_rates[:, None])
    at, losses = np.nonzero(chances > 1e-12)
    win_rates = ((loss_rates - tolerance) / (1 - loss_rates)).clip(max=1)[at]  # among the rows that are not lost
    low, high = 0.0, 16.0
    while high - low > 1e-3:
        needed = _wins_for_score(middle := (low + high) / 2, rows, tolerance)
        passing = chances[at, losses] * binom.sf(needed[losses] - 1, rows - losses, win_rates)
        low, high = (low, middle) if np.bincount(at, passing).max() <= risk else (middle, high)
    return _wins_for_score(high, rows, tolerance)


def _wins_for_score(score: float, rows: int, tolerance: float) -> np.ndarray:
    """[losses]: the fewest wins that reach `score`, or more than there can be."""
    losses = np.arange(rows + 1)
    low, high = np.zeros_like(losses), rows + 1 - losses
    while (low < high).any():
        wins = (low + high) // 2
        half = (wins + losses + (2 * rows - wins + losses) * tolerance) / 2
        root = np.sqrt((half**2 - 2 * rows * losses * tolerance * (1 + tolerance)).clip(0))
        variance = half + root - rows * tolerance * (1 + tolerance)
        reached = wins - losses + rows * tolerance > score * np.sqrt(variance.clip(0))
        low, high = np.where(reached, low, np.minimum(wins + 1, high)), np.where(reached, wins, high)
    return np.maximum.accumulate(np.where(high > rows - losses, rows + 1, high))
