"""Simulated studies with several contenders on a side, whose best are set against each other as in the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from benchmarks.scenarios import COLLAPSED, PAPERS_SIZES, answers, never, smooth, usual_spread
from icl_bench.analysis.statistics.crossing import BreakEven, crossing_of, lasting_crossing
from icl_bench.analysis.statistics.score_table import ScoreTable
from icl_bench.analysis.statistics.sides import PAIRS, Pair, Sides

LEVEL = float(smooth(170))


@dataclass(frozen=True)
class Contender:
    curve: Callable[[Any], Any] = smooth
    role: str = "specialised"
    spread: Callable[[Any], Any] = usual_spread
    collapse: Callable[[Any], Any] = never
    persistence: float = 0.0  # the share of a seed's variance that is the same at every size
    sizes: slice | None = None  # of the field's, those that it ran at
    lost: int = 0  # seeds

    def mean(self, sizes: Any) -> Any:
        return (1 - self.collapse(sizes)) * self.curve(sizes) + self.collapse(sizes) * COLLAPSED

    def skill(self, sizes: np.ndarray, luck: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """[seed, size]: each run's true accuracy, where `luck`, [seed], is what a seed brings to all its runs."""
        sizes, shape = sizes.clip(1), (len(luck), len(sizes))
        noise = self.persistence**0.5 * luck[:, None] + (1 - self.persistence) ** 0.5 * random.standard_normal(shape)
        skill = self.curve(sizes) + self.spread(sizes) * noise
        return np.where(random.random(shape) < self.collapse(sizes), COLLAPSED, skill)


def prompt(behind: float = 0.0, spread: float = 0.005, **more: Any) -> Contender:
    return Contender(lambda sizes: LEVEL - behind + never(sizes), "general", lambda _: spread, **more)


@dataclass(frozen=True)
class Field:
    contenders: tuple[Contender, ...]
    sizes: tuple[int, ...] = PAPERS_SIZES
    test_rows: int = 400
    pool: int | None = None  # as in Scenario
    pair: Pair = PAIRS[0]
    saving: int | None = None  # the question is then what tuning needs to match the combined side at this, a place

    def best(self, role: str, sizes: Any) -> Any:
        return np.max([own.mean(sizes) for own in self.contenders if own.role == role], axis=0)

    @property
    def truth(self) -> float:
        sizes = np.geomspace(self.sizes[0], self.sizes[-1], 10_000)
        theirs = self.best(self.pair[1], sizes) if self.saving is None else self.best("combined", self._held())
        return float(lasting_crossing(sizes, self.best(self.pair[0], sizes) - theirs))

    def _held(self) -> int:
        return self.sizes[self.saving or 0]

    def labels(self, contender: Contender) -> np.ndarray:
        return np.array([0] if contender.role == "general" else self.sizes[contender.sizes or slice(None)])

    def runs(self, seeds: int, random: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
        """As `answers` gives them."""
        luck = random.standard_normal(seeds)
        skills = [own.skill(self.labels(own), luck, random) for own in self.contenders]
        return answers(skills, self.test_rows, self.pool, random)

    def sides(self, ids: np.ndarray, right: list[np.ndarray]) -> Sides:
        owner = np.repeat(np.arange(len(right)), [own.shape[1] for own in right])
        rows, labels = np.concatenate(right, axis=1), np.concatenate(list(map(self.labels, self.contenders)))
        lost = np.arange(len(ids)) < np.array([own.lost for own in self.contenders])[owner, None]
        scores = np.where(lost, np.nan, rows.sum(axis=-1).T.astype(float) / rows.shape[-1])
        table = ScoreTable.of(owner, labels, scores, list(zip(ids, rows, strict=True)))
        return Sides(table, np.array([own.role for own in self.contenders])[owner])

    def results(self, counts: Sequence[int], random: np.random.Generator) -> list[BreakEven]:
        """Of one study, after so many seeds."""
        ids, right = self.runs(max(counts), random)
        return [self._result(self.sides(ids[:seeds], [own[:seeds] for own in right])) for seeds in counts]

    def _result(self, sides: Sides) -> BreakEven:
        if self.saving is not None:
            return dict(sides.savings())[self._held()]
        band = sides.band(self.pair)
        assert band
        return crossing_of(band)


def late(sizes: Any) -> Any:
    return 0.5 + 0.42 * special.expit(1.8 * np.log(np.asarray(sizes) / 120))


def behind(points: float, **more: Any) -> Contender:
    return Contender(lambda sizes: smooth(sizes) - points, **more)


def head_start(points: float = 0.0, **more: Any) -> Contender:
    """A combined method: it starts from a prompt's score, and gains less from labels than tuning does."""
    return Contender(lambda sizes: 0.87 - 0.2 * np.asarray(sizes) ** -0.35 - points, "combined", **more)


_MIXED = (Contender(), Contender(), Contender(late), prompt(), prompt(), prompt(0.015), prompt(0.05))
_FEW = slice(3)
FIELDS = {
    "four tied on each side": Field((*[Contender()] * 4, *[prompt()] * 4)),
    "mixed": Field((behind(0.04), *_MIXED)),
    "mixed, a loser lacks a seed": Field((behind(0.04, lost=1), *_MIXED)),
    "six tied against one": Field((*[Contender()] * 6, prompt())),
    "one against ten, nine 3 behind": Field((Contender(), prompt(), *[prompt(0.03)] * 9)),
    "a prompt that varies by seed": Field((Contender(), behind(0.02), prompt(spread=0.05))),
    "labels saved": Field((Contender(), behind(0.02), head_start(sizes=_FEW), head_start(0.01, sizes=_FEW)), saving=0),
}
"""The constants of the interval were chosen with these and SCENARIOS in view."""

LIMITS = {
    "seeds vary most at the crossing": Field(
        (Contender(spread=lambda sizes: 0.01 + 0.04 * np.exp(-(np.log(sizes / 170) ** 2)), persistence=0.5), prompt())
    ),
}
"""Where the interval is known to fall short. Pooling over sizes understates a deviation that has a sharp peak."""


def _power(top: float, scale: float, exponent: float) -> Callable[[Any], Any]:
    return lambda sizes: top - scale * np.asarray(sizes, dtype=float) ** -exponent


NEW_FIELDS = {
    "probe, then tuning that collapses": Field(
        (
            Contender(_power(0.80, 0.9, 0.5), spread=lambda sizes: 0.2 / np.sqrt(sizes), persistence=0.5),
            Contender(_power(0.77, 1.0, 0.5), spread=lambda sizes: 0.2 / np.sqrt(sizes), persistence=0.5),
            Contender(_power(0.93, 1.0, 0.4), collapse=lambda sizes: special.expit(3 * np.log(90 / sizes))),
            prompt(0.0),
            prompt(0.02, spread=0.04),
            prompt(0.12, spread=0.07),
        )
    ),
    "a search over eight settings": Field(
        (
            *(behind(points / 100, persistence=0.7) for points in (0, 0.5, 1, 1, 2, 3, 5, 8)),
            prompt(0.06),
            prompt(0.07, spread=0.02),
        ),
        test_rows=200,
    ),
    "uneven grids, against combined": Field(
        (
            Contender(_power(0.95, 1.3, 0.42), sizes=slice(None, None, 2), persistence=0.3),
            Contender(_power(0.88, 0.9, 0.45), lost=1, persistence=0.3),
            head_start(0.02, spread=lambda sizes: 0.06 * sizes**-0.25, persistence=0.3),
            head_start(0.03, spread=lambda sizes: 0.06 * sizes**-0.25, sizes=slice(1, None)),
        ),
        pair=PAIRS[2],
    ),
}
"""Written after the constants were fixed. The first has shaped `Side.hidden`, so only the others are unseen."""
