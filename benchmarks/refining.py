"""`refine --until 2x` in simulation: coverage where it stops, and its cost against adding seeds to every cell.

A run costs a fixed part, a part for each label and a part for each test row. At 170 labels and 400 rows, as many rows
again add a tenth. Both ways begin with three seeds of every cell.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from benchmarks.fields import FIELDS, Field
from benchmarks.random_fields import draw
from benchmarks.scenarios import POWERS_OF_2, lasting_part, right_answers
from icl_bench.analysis.refining.next_round import Cell, Market, next_round
from icl_bench.analysis.statistics.crossing import ENOUGH_SEEDS, BreakEven, crossing_of
from icl_bench.analysis.statistics.score_table import ScoreTable
from icl_bench.analysis.statistics.sides import Sides

START, LABEL, ROW, PROMPTED_ROW = 1.0, 0.01, 0.00075, 0.005
"""Seconds."""
FACTOR, MOST_SEEDS_EVERYWHERE = 2.0, 40


class Study:
    """A field whose runs are drawn when they are bought. With `field.pool`, all seeds test on its first rows."""

    def __init__(self, field: Field, random: np.random.Generator) -> None:
        self.field, self.random, self.rows, self.spent = field, random, field.test_rows, 0.0
        self.luck = random.standard_normal(1000)
        self.lasting: dict[int, np.ndarray] = {}
        self.skill: dict[Cell, np.ndarray] = {}
        self.right: dict[Cell, np.ndarray] = {}
        self.buy({(at, size): ENOUGH_SEEDS for at, own in enumerate(field.contenders) for size in field.labels(own)})

    def price(self, cell: Cell) -> tuple[float, float]:
        """Of a run, and of its rows."""
        rows = self.rows * (ROW if self.field.contenders[cell[0]].role == "specialised" else PROMPTED_ROW)
        return START + LABEL * cell[1] + rows, rows

    def _lasting(self, seed: int) -> np.ndarray:
        """[contender, row]"""
        if (key := 0 if self.field.pool else seed) not in self.lasting:
            difficulty = self.random.standard_normal(self.field.pool or self.rows, dtype=np.float32)
            self.lasting[key] = np.array([lasting_part(difficulty, self.random) for _ in self.field.contenders])
        return self.lasting[key][:, : self.rows]

    def buy(self, wanted: dict[Cell, int], rows: float = 1.0) -> None:
        if rows > 1:
            self.rows, self.right = round(self.rows * rows), {}
        for cell, seeds in wanted.items():
            had, known = self.right.get(cell, np.zeros((0, self.rows), np.float32)), self.skill.get(cell, np.zeros(0))
            more = self.field.contenders[cell[0]].skill(np.array(cell[1:]), self.luck[len(known) : seeds], self.random)
            self.skill[cell] = np.append(known, more)  # on more rows, a seed trains the same model again
            lasting = np.array([self._lasting(seed)[cell[0]] for seed in range(len(had), seeds)])
            new = right_answers(self.skill[cell][len(had) : seeds, None], lasting, self.random)[:, 0]
            self.right[cell], self.spent = np.concatenate([had, new]), self.spent + len(new) * self.price(cell)[0]

    def sides(self) -> Sides:
        cells, seeds = sorted(self.right), max(map(len, self.right.values()))
        right, scores = np.zeros((seeds, len(cells), self.rows), np.float32), np.full((len(cells), seeds), np.nan)
        for at, own in enumerate(map(self.right.__getitem__, cells)):
            right[: len(own), at], scores[at, : len(own)] = own, own.mean(axis=1)
        rows = [(np.arange(self.rows) + seed * self.rows * (not self.field.pool), right[seed]) for seed in range(seeds)]
        contender, labels = np.array(cells).T
        roles = np.array([own.role for own in self.field.contenders])[contender]
        return Sides(ScoreTable.of(contender, labels, scores, rows), roles)

    def result(self) -> BreakEven:
        band = self.sides().band(self.field.pair)
        assert band
        return crossing_of(band)


def refined(study: Study) -> tuple[str, int]:
    """Why it stopped, and after how many rounds."""
    field = study.field
    for rounds in count():
        seconds, of_rows = np.array([study.price(cell) for cell in sorted(study.right)]).T
        market = Market(seconds, of_rows, 2, 10_000, (field.pool or study.rows) / study.rows, bool(field.pool))
        if (bought := next_round(study.sides(), field.pair, market, FACTOR)).stop:
            return bought.stop, rounds
        study.buy(bought.seeds, bought.rows)
    raise AssertionError


def seeds_everywhere(study: Study) -> bool:
    """One seed at a time, which stops as early as this way can. Says whether it got there."""
    for seeds in range(ENOUGH_SEEDS + 1, MOST_SEEDS_EVERYWHERE + 2):
        if (result := study.result()).closed and result.interval[1] <= FACTOR * result.interval[0]:
            return True
        if seeds <= MOST_SEEDS_EVERYWHERE:
            study.buy(dict.fromkeys(study.right, seeds))
    return False


def at_the_stop(
    field: Field | Callable[[np.random.Generator], Field], trials: int
) -> tuple[float, float, float, Counter[str]]:
    """Coverage, the mean cost, the mean number of rounds, and the reasons. `field` may draw one for each trial."""
    random, found, reasons = np.random.default_rng(trials), [], Counter[str]()
    for _ in range(trials):
        reason, rounds = refined(study := Study(field if isinstance(field, Field) else field(random), random))
        (low, high), truth = study.result().interval, study.field.truth
        found.append((low <= truth <= high, study.spent, rounds))
        reasons[reason] += 1
    held, cost, mean_rounds = np.mean(found, axis=0)
    return held, cost, mean_rounds, reasons


def cost_everywhere(field: Field, trials: int) -> tuple[float, float]:
    """The mean cost, and the share that got there."""
    studies = (Study(field, np.random.default_rng([trial, trials])) for trial in range(trials))
    arrived, cost = np.mean([(seeds_everywhere(study), study.spent) for study in studies], axis=0)
    return cost, arrived


CASES = {
    "mixed, fresh rows": FIELDS["mixed"],
    "mixed, fresh rows, powers of 2": replace(FIELDS["mixed"], sizes=POWERS_OF_2),
    "four tied, fresh rows": FIELDS["four tied on each side"],
    "mixed, 400 fixed rows of 3,200": replace(FIELDS["mixed"], pool=3200),
    "mixed, 400 fixed rows of 400": replace(FIELDS["mixed"], pool=400),
}


def _stops(reasons: Counter[str]) -> str:
    return ", ".join(f"{reason} {number / reasons.total():.0%}" for reason, number in reasons.most_common())


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--trials", type=int, default=400, help="a fifth as many give the cost of seeds everywhere")
    arguments.add_argument("--names", nargs="+", default=[""], help="only cases whose names start so")
    args = arguments.parse_args()
    trials, names = args.trials, tuple(args.names)
    if "random".startswith(names):
        held, _, rounds, reasons = at_the_stop(lambda random: draw(random).field, trials)
        print(f"random fields: covers {held:.1%} after {rounds:.1f} rounds ({_stops(reasons)})", flush=True)
    for name, field in (case for case in CASES.items() if case[0].startswith(names)):
        (held, cost, rounds, reasons), (other, got) = at_the_stop(field, trials), cost_everywhere(field, trials // 5)
        start = Study(field, np.random.default_rng(0)).spent
        print(
            f"{name}: covers {held:.1%} after {rounds:.1f} rounds ({_stops(reasons)}), at {cost / other:.2f} of the "
            f"cost of seeds everywhere ({(cost - start) / (other - start):.2f} beyond the first three), which "
            f"gets there in {got:.0%} with up to {MOST_SEEDS_EVERYWHERE}",
            flush=True,
        )


if __name__ == "__main__":
    main()
