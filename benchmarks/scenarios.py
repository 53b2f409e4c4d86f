"""Simulated studies whose true crossing is known, down to each test row.

A row has a difficulty that both methods feel, and a quirk for each method that stays with it from seed to seed. A run
answers it rightly if those, and noise of its own, fall below the quantile of the run's true accuracy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from icl_bench.analysis.statistics.crossing import BreakEven, break_even

PAPERS_SIZES = (10, 50, 100, 250, 500, 1000, 2500, 5000, 10000)
POWERS_OF_2 = (16, 32, 64, 128, 256, 512, 1024)
DIFFICULTY, QUIRK, COLLAPSED = 0.4, 0.4, 0.35
"""The first two are shares of the variance of what decides a row."""


def smooth(sizes: Any) -> Any:
    return 0.92 - 1.3 * np.asarray(sizes, dtype=float) ** -0.45


def usual_spread(sizes: Any) -> Any:
    """The deviation of a tuned method's true accuracy from seed to seed."""
    return 0.012 + 0.15 / np.sqrt(sizes)


def never(sizes: Any) -> Any:
    return np.zeros_like(sizes, dtype=float)


@dataclass(frozen=True)
class Scenario:
    crossing: float = 170
    sizes: tuple[int, ...] = PAPERS_SIZES
    curve: Callable[[Any], Any] = smooth
    collapse: Callable[[Any], Any] = never  # the chance that a run scores COLLAPSED
    rival: float | None = None  # the prompt's accuracy; by default, the curve's at `crossing`
    test_rows: int = 1000
    pool: int | None = None  # rows from which each seed draws its test rows; None: new rows for each
    missing: float = 0.0  # the share of runs that are lost, beyond the first two seeds

    def mean(self, sizes: Any) -> Any:
        return (1 - self.collapse(sizes)) * self.curve(sizes) + self.collapse(sizes) * COLLAPSED

    @property
    def level(self) -> float:
        return float(self.mean(self.crossing)) if self.rival is None else self.rival

    @property
    def truth(self) -> float:
        return (
            self.crossing if self.rival is None else optimize.brentq(lambda size: self.mean(size) - self.level, 10, 1e7)
        )

    def results(self, counts: Sequence[int], random: np.random.Generator) -> list[BreakEven]:
        """Of one study, after so many seeds."""
        ours, theirs, (ids, gaps) = self.draw(max(counts), random)
        return [break_even(self.sizes, ours[:n], theirs[:n], (ids[:n], gaps[:n])) for n in counts]

    def draw(self, seeds: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, Any]:
        """The arguments of `break_even` after `sizes`."""
        sizes, shape = np.array(self.sizes), (seeds, len(self.sizes))
        skill = self.curve(sizes) + usual_spread(sizes) * random.standard_normal(shape)
        skill = np.where(random.random(shape) < self.collapse(sizes), COLLAPSED, skill)
        prompt = self.level + 0.005 * random.standard_normal((seeds, 1))
        ids, (ours, theirs) = answers([skill, prompt], self.test_rows, self.pool, random)
        lost = (random.random(shape) < self.missing) & (np.arange(seeds) > 1)[:, None]
        return (
            np.where(lost, np.nan, ours.mean(axis=-1)),
            np.broadcast_to(theirs.mean(axis=-1), shape),
            (ids, ours - theirs),
        )


def answers(
    skills: list[np.ndarray], rows: int, pool: int | None, random: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Row ids, [seed, row], and for each method's accuracies, [seed, run], whether it is right, [seed, run, row]."""
    seeds = len(skills[0])
    ids = np.arange(seeds * rows).reshape(seeds, rows)
    if pool:
        ids = np.array([random.permutation(pool)[:rows] for _ in range(seeds)])
    difficulty, right = random.standard_normal(ids.max() + 1, dtype=np.float32), []
    for skill in skills:
        right.append(right_answers(skill, lasting_part(difficulty, random)[ids], random))
    return ids, right


def lasting_part(difficulty: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[row]: of what decides a row, all that stays the same in a method's runs."""
    return DIFFICULTY**0.5 * difficulty + QUIRK**0.5 * random.standard_normal(difficulty.shape, dtype=np.float32)


def right_answers(skill: np.ndarray, lasting: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[seed, run, row], from accuracies, [seed, run], and `lasting_part` of each seed's rows, [seed, row]."""
    noise = random.standard_normal((*skill.shape, lasting.shape[-1]), dtype=np.float32)
    noise *= (1 - DIFFICULTY - QUIRK) ** 0.5
    noise += lasting[:, None]
    return (noise < special.ndtri(skill.clip(0.001, 0.999)).astype(np.float32)[..., None]).astype(np.float32)


SCENARIOS = {
    "smooth": Scenario(),
    "sizes 16, 64, 256, ...": Scenario(sizes=(16, 64, 256, 1024, 4096)),
    "sizes 10, 100, 1,000, ...": Scenario(30, (10, 100, 1000, 10000)),
    "runs collapse": Scenario(400, collapse=lambda size: 1 / (1 + (np.asarray(size) / 100) ** 1.5)),
    "collapse ends abruptly": Scenario(
        rival=0.7, collapse=lambda size: special.expit(60 * np.log(120 / np.asarray(size)))
    ),
    "nearly parallel": Scenario(curve=lambda size: 0.8 + 0.006 * np.log(np.asarray(size) / 170)),
    "crossing beyond the sizes": Scenario(30000),
    "one file of 500 rows": Scenario(sizes=(10, 50, 100, 250, 400), test_rows=100, pool=500),
    "250 fixed test rows": Scenario(test_rows=250, pool=250),
    "a fifth of the runs missing": Scenario(missing=0.2),
}
