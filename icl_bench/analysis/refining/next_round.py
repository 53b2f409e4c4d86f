"""The runs that narrow a crossing's interval most for their cost, or the reason why none will."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from icl_bench.analysis.refining.outlook import Outlook
from icl_bench.analysis.statistics.band import Band
from icl_bench.analysis.statistics.crossing import ENOUGH_SEEDS, BreakEven, crossing_of
from icl_bench.analysis.statistics.score_table import brackets
from icl_bench.analysis.statistics.shape import shapes_of
from icl_bench.analysis.statistics.sides import Pair, Sides

MOST_SEEDS, CONVINCING_SEEDS = 200, 10
"""No cell gets more than the first, and with fewer than the second no curves are called parallel."""
UNDERRATED = 4.0
"""With fewer than CONVINCING_SEEDS, the seeds' variance may well be so many times what it seems."""
GROWTH, STRIDE = 1.35, 4
"""By which a purchase multiplies a size's seeds, and a size beyond the measured ones the labels."""
NEAR_ENOUGH = 1.15
"""An interval is within this of the narrowest that can be had, in `Outlook.doubt`, when more will not help."""
CONTENDING = 2.0
"""A contender can still matter within so many standard errors of its side's leader."""

Cell = tuple[int, int]
"""A contender and its labels."""
Stop = Literal["reached", "budget", "rows", "parallel", "labels", "refused"]


@dataclass(frozen=True)
class Market:
    """What can be bought, and at what price. Prices, costs and the budget are all in seconds, or all in runs."""

    price: np.ndarray  # [cell]: for one run
    row_price: np.ndarray  # [cell]: what as many test rows again would add
    smallest: int
    largest: int  # all training rows
    more_rows: float = 1.0  # the test rows that could be had, over those in use
    same_rows: bool = False  # whether all seeds test on the same rows
    by_labels: bool = True  # whether a run beyond the measured sizes costs as many times more as it has labels
    refused: frozenset[Cell] = frozenset()  # these can't be run


@dataclass(frozen=True)
class Round:
    seeds: dict[Cell, int] = field(default_factory=dict)  # how many each is to have
    cost: float = 0.0
    rows: float = 1.0  # above 1, these cells are all run anew, on so many times the test rows
    stop: Stop | None = None


class _Option(NamedTuple):
    """A way to go on: what it takes at once, and the seeds that can follow."""

    outlook: Outlook
    seeds: np.ndarray  # [cell], after `first`
    price: np.ndarray  # [cell]
    groups: np.ndarray  # [group, cell]: those that get more seeds together
    first: Round


def next_round(sides: Sides, pair: Pair, market: Market, factor: float, budget: float = math.inf) -> Round:
    """Toward an interval whose ends are within `factor`, for no more than `budget`."""
    band, table = sides.band(pair), sides.table
    assert band
    result, paired = crossing_of(band), np.isin(sides.roles, pair)
    matter = contending(sides, band.places) & paired
    usable = np.array([cell not in market.refused for cell in _cells(table.contender, table.labels)])
    few = usable & (table.seeds < ENOUGH_SEEDS) & (matter.any(axis=0) | (paired & (table.seeds == 1)))
    if few.any():
        wanted = dict.fromkeys(_cells(table.contender[few], table.labels[few]), ENOUGH_SEEDS)
        return _within(Round(wanted, float(few * (ENOUGH_SEEDS - table.seeds) @ market.price)), budget)
    if result.too_few_seeds:
        return Round(stop="refused")
    (low, high), size = result.interval, result.on_average
    below, above = (_beyond(sides, pair, market, upward) for upward in (False, True))
    if math.isfinite(high) and high <= factor * low and (result.closed or not below.seeds):
        confirming = _confirming(band, result, market, usable, factor)
        return _within(confirming, budget) if confirming.seeds else Round(stop="reached")
    edge = above if size * factor**0.5 > result.sizes[-1] else below if size < result.sizes[0] * factor**0.5 else None
    if edge and edge.seeds and not result.closed and edge.cost <= budget:
        return edge
    near = (band.places * 1.2 >= min(low, result.sizes[-1])) & (band.places <= high * 1.2)
    options = list(_options(sides, band, result, market, near, usable & matter[near].any(axis=0), factor))
    if stop := _hopeless(options[0], market, factor, result.closed):
        beyond = above if math.isinf(high) and above.seeds else below if not result.at_least else Round()
        return _within(beyond, budget) if beyond.seeds else Round(stop=stop)
    paths = [_path(option, factor, budget) for option in options if option.first.cost <= budget]
    if arriving := [path for path in paths if path.arrives]:
        return min(arriving, key=lambda path: path.cost).round
    least = min(path.doubt for path in paths)
    chosen = min((path for path in paths if path.doubt <= 1.05 * least), key=lambda path: path.cost).round
    if chosen.seeds:
        return chosen
    return Round(stop="budget" if budget < math.inf and next_round(sides, pair, market, factor).seeds else "refused")


def contending(sides: Sides, places: np.ndarray) -> np.ndarray:
    """[place, cell]: whether the cell's contender may be its side's best there, and is read from this cell.

    It may be so by the luck of its runs, or by rising early within a bracket.
    """
    table = sides.table
    found = np.zeros((len(places), len(table.labels)), dtype=bool)
    for role in np.unique(sides.roles):
        members, parts, scores, _, (up, down) = shapes_of(table, sides.roles == role, places)
        own, scores = parts * members[:, None], scores.clip(-1e9)  # own is [contender, place, cell]
        contrasts = own[scores.argmax(axis=1), np.arange(len(places))] - own
        variance = np.maximum(table.variance_of(contrasts), contrasts**2 @ (table.row_noise / table.seeds) / 2)
        behind = (scores - down).max(axis=1) - (scores + up).T
        found |= ((own > 0) & (behind <= CONTENDING * np.sqrt(variance))[..., None]).any(axis=0)
    return found


def worth_keeping(sides: Sides) -> np.ndarray:
    """[cell]: each contender's cells from the first at which it can matter to the last."""
    table = sides.table
    sizes = np.unique(table.labels.clip(0.5))
    matter = contending(sides, np.sort([*sizes, *np.sqrt(sizes[1:] * sizes[:-1])])).any(axis=0)
    same = (table.contender == table.contender[:, None]) & matter
    return np.tril(same).any(axis=1) & np.triu(same).any(axis=1)


def _cells(contender: np.ndarray, labels: np.ndarray) -> list[Cell]:
    return list(zip(contender.tolist(), labels.astype(int).tolist(), strict=True))


def _within(wanted: Round, budget: float) -> Round:
    return wanted if wanted.cost <= budget else Round(stop="budget")


def _confirming(band: Band, result: BreakEven, market: Market, usable: np.ndarray, factor: float) -> Round:
    """More seeds at the crossing, if the interval may be narrow only because its few seeds happen to agree.

    To stop at the first narrow interval would be to stop most often on those that are too narrow.
    """
    table, outlook = band.table, Outlook.of(band, np.ones(len(band.places), dtype=bool))
    if _arrives(replace(outlook, scale=UNDERRATED * outlook.scale), table.seeds, factor):
        return Round()
    weighty = abs(band.contrasts[:, np.searchsorted(band.places, result.on_average)]).max(axis=0) > 0.25
    few = usable & weighty & (table.seeds < CONVINCING_SEEDS)
    wanted = dict.fromkeys(_cells(table.contender[few], table.labels[few]), CONVINCING_SEEDS)
    return Round(wanted, float(few * (CONVINCING_SEEDS - table.seeds) @ market.price))


def _beyond(sides: Sides, pair: Pair, market: Market, upward: bool) -> Round:
    """A size past the measured ones. Every contender at that edge gets it, as one that is behind may be rising."""
    table, edge = sides.table, sides.sizes(*pair)[-1 if upward else 0]
    size = int(edge * STRIDE) if upward else max(market.smallest, int(edge / STRIDE))
    size = market.largest if size > 0.8 * market.largest and upward else size
    seeds, cost = {}, 0.0
    for contender in np.unique(table.contender[np.isin(sides.roles, pair) & (sides.roles != "general")]).tolist():
        if len(own := np.flatnonzero((table.contender == contender) & (table.labels > 0))):
            end = own[-1 if upward else 0]
            further = edge <= table.labels[end] < size / 1.1 if upward else size < table.labels[end] <= edge
            if further and (contender, size) not in market.refused:
                seeds[contender, size] = ENOUGH_SEEDS
                cost += ENOUGH_SEEDS * market.price[end] * max(1, market.by_labels * size / table.labels[end])
    return Round(seeds, cost)


def _options(
    sides: Sides, band: Band, result: BreakEven, market: Market, near: np.ndarray, matter: np.ndarray, factor: float
) -> Iterator[_Option]:
    """Seeds alone; or first new sizes around the crossing, and where the grid is the limit; or first more test rows."""
    table, outlook = sides.table, Outlook.of(band, near)

    def groups(roles: np.ndarray, labels: np.ndarray, matter: np.ndarray) -> np.ndarray:
        keys = sorted(set(zip(roles[matter], labels[matter], strict=True)))
        return np.array([matter & (roles == role) & (labels == size) for role, size in keys]).reshape(-1, len(roles))

    alike = groups(sides.roles, table.labels, matter)
    yield _Option(outlook, table.seeds, market.price, alike, Round())

    around = (result.on_average * factor ** np.array([-0.5, 0, 0.5])).clip(band.places[0], band.places[-1] / 1.001)
    unseen = band.places[near & (outlook.parts[2] > outlook.parts.sum(axis=0) / 2)]  # the grid is the limit there
    around = np.append(around, unseen)
    wide = brackets(table.contender, table.labels, around)[0].any(axis=0) & (sides.roles != "general")
    wide &= (matter | np.roll(matter, -1)) & np.isfinite(table.span) & (table.span > math.log(factor) / 2)
    middles = np.sqrt(np.where(wide, table.next_labels, 0) * table.labels).round()
    wide &= (middles > table.labels) & (middles < table.next_labels)
    wide &= [cell not in market.refused for cell in _cells(table.contender, middles)]
    if len(cells := np.flatnonzero(wide)):
        finer, seeds = outlook.with_sizes(cells, middles[cells]), np.minimum(table.seeds, np.roll(table.seeds, -1))
        seeds, each = seeds[cells].clip(ENOUGH_SEEDS), np.sqrt(market.price[cells] * market.price[cells + 1])
        new = Round(
            dict(zip(_cells(table.contender[cells], middles[cells]), seeds.tolist(), strict=True)), seeds @ each
        )
        roles, bought = np.insert(sides.roles, cells + 1, sides.roles[cells]), np.insert(matter, cells + 1, True)
        counts, prices = np.insert(table.seeds, cells + 1, seeds), np.insert(market.price, cells + 1, each)
        yield _Option(finer, counts, prices, groups(roles, finer.labels, bought), new)

    for rows in sorted({min(rows, market.more_rows) for rows in (2, 4, 8)}) if market.more_rows >= 1.25 else ():
        kept, prices = worth_keeping(sides), market.price + (rows - 1) * market.row_price
        again = dict.fromkeys(_cells(table.contender[kept], table.labels[kept]), ENOUGH_SEEDS)
        first = Round(again, float(ENOUGH_SEEDS * prices[kept].sum()), rows)
        yield _Option(outlook.with_rows(rows, market.same_rows), np.full(len(kept), ENOUGH_SEEDS), prices, alike, first)


def _most(option: _Option) -> np.ndarray:
    return np.where(option.groups.any(axis=0), option.seeds.clip(MOST_SEEDS), option.seeds)


def _arrives(outlook: Outlook, seeds: np.ndarray, factor: float) -> bool:
    low, high = outlook.interval(seeds)
    return bool(np.isfinite(high) and high <= factor * low)


def _hopeless(option: _Option, market: Market, factor: float, closed: bool) -> Stop | None:
    """Why all that can be bought would not do, once what it would still gain is slight or plainly not enough."""
    best, most = option.outlook.with_rows(market.more_rows, market.same_rows).with_parts(bows=0), _most(option)
    now, places = option.outlook.margin(option.seeds)[best.near] + 1e-12, best.band.places[best.near]

    def within_reach(outlook: Outlook) -> bool:
        """Noise gives level curves a slope here and there, and rising ones a level stretch. So what counts most is how
        the whole interval would shrink with its margin."""
        width = np.log(places[-1] / places[0]) * np.median(outlook.margin(most)[best.near] / now) / math.log(factor)
        return width <= 1.5 if _arrives(outlook, most, factor) else closed and width <= 0.8

    if within_reach(best):
        return None
    reason: Stop = "rows" if within_reach(best.with_parts(rows=0)) else "parallel"
    if reason == "parallel" and np.median(best.parts[1, best.near] / now**2) > 0.5:
        reason = "rows"
    if best.band.gap[-1] <= 0 and not _level(best.band):
        reason = "labels"
    if option.outlook.doubt(option.seeds) <= NEAR_ENOUGH * best.doubt(most) + 0.05:
        return reason
    weighty = option.groups.any(axis=0) & (option.outlook.weights[:, option.outlook.near].max(axis=1) > 0.25)
    convinced = option.seeds[weighty].mean() >= CONVINCING_SEEDS if weighty.any() else True
    return reason if reason != "rows" and convinced else None


def _level(band: Band) -> bool:
    """Whether the sides can't be told apart anywhere in the last STRIDE-fold range of sizes."""
    return bool((band.bounds[0, band.places * STRIDE >= band.places[-1]] > 0).all())


def _levels(weights: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """[group, 1]: its seeds, in the harmonic mean by which they act. `weights` is [group, cell]."""
    return (weights.sum(axis=1) / (weights @ (1 / seeds))).round(6)[:, None]


class _Path(NamedTuple):
    round: Round  # its first stretch
    cost: float  # to its end
    arrives: bool
    doubt: float


def _path(option: _Option, factor: float, budget: float) -> _Path:
    """Buy the seeds that gain most for their price, one purchase after another, until the interval is narrow enough.

    The round ends before any cell's seeds more than double, as the means will have moved by then.
    """
    outlook, seeds, spent, chosen = option.outlook, option.seeds, option.first.cost, option.first
    doubt, least, arrives = outlook.doubt(seeds), outlook.doubt(_most(option)), False
    levels = partial(_levels, option.groups * (outlook.weights[:, outlook.near] ** 2).sum(axis=1).clip(1e-9))
    doubled = (option.groups * (2 * levels(seeds) + 1)).sum(axis=0).clip(seeds)
    while len(option.groups):
        if spent and (arrives := _arrives(outlook, seeds, factor**0.95)):
            break
        offers = np.maximum(seeds, option.groups * np.ceil(levels(seeds) * GROWTH).clip(max=MOST_SEEDS)).astype(int)
        prices, doubts = (offers - seeds) @ option.price, outlook.doubt(offers)
        worth = np.where(prices <= budget - spent, (doubt - doubts) / (prices + 1e-9), 0)
        if worth[best := worth.argmax()] <= 0 or doubts[best] > doubt * 0.99999 or (spent and doubt <= 1.05 * least):
            break
        seeds, spent, doubt = offers[best], spent + prices[best], doubts[best]
        if not option.first.seeds and (seeds <= doubled).all():
            more = seeds > option.seeds
            wanted = zip(_cells(outlook.contender[more], outlook.labels[more]), seeds[more].tolist(), strict=True)
            chosen = replace(chosen, seeds=dict(wanted), cost=float(spent))
    return _Path(chosen, float(spent), arrives, float(doubt))
