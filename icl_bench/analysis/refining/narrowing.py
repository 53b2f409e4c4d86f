"""From the stored runs alone to the next round's commands, so that `refine` resumes at any point."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np

from icl_bench.analysis.best_against_best import SIDES, compare_sides
from icl_bench.analysis.cells import Settings, grouped, rows_settings
from icl_bench.analysis.curves import Curve, Panel, Study
from icl_bench.analysis.refining.next_round import Market, Round, Stop, next_round, worth_keeping
from icl_bench.analysis.statistics.crossing import ENOUGH_SEEDS, BreakEven
from icl_bench.analysis.statistics.sides import PAIRS, Pair
from icl_bench.errors import InputError
from icl_bench.tracking.runs import Run

OVERHEAD = 0.05
"""Seconds that a run takes beyond those in its record."""
Key = tuple[Settings, int]
"""A curve and a size, from one round to the next."""
NO_GRIDS = "hydra.sweeper.grids=null"

Point = tuple[Curve, int, int]
"""A curve, a size and a seed."""


@dataclass(frozen=True)
class Step:
    curve: Curve
    sizes: tuple[int, ...]
    seeds: tuple[int, ...]
    all_labels: int | None = None  # the size that is run as `full`
    test_size: str | None = None  # in place of the curve's

    def arguments(self) -> list[str]:
        """For `icl-bench run`: those of one of the curve's runs, with other sizes and seeds."""
        curve = self.curve
        model = next(iter(curve.runs[curve.sizes[0]].values()))
        if not model.arguments:
            raise InputError(f"The command of {curve.name} is too long for MLflow to hold, so it can't be repeated.")
        axes = {"seed": list(map(str, self.seeds))}
        if not curve.flat:
            named = {size: next(iter(runs.values())).params["train_size"] for size, runs in curve.runs.items()}
            named = {self.all_labels or -1: "full"} | named
            axes["train_size"] = [named.get(size, str(size)) for size in self.sizes]
        if self.test_size:
            axes["test_size"] = [self.test_size]
        kept = [argument for argument in arguments_of(model) if argument.partition("=")[0] not in axes]
        return ["-m", *kept, *(f"{key}={','.join(values)}" for key, values in axes.items())]


def arguments_of(run: Run) -> list[str]:
    """Those that give this run alone. A record may name a preset without setting the preset's grids aside."""
    preset = any(argument.lstrip("+").startswith("experiment=") for argument in run.arguments)
    return [*run.arguments, *[NO_GRIDS] * (preset and NO_GRIDS not in run.arguments)]


def steps_for(points: Iterable[Point]) -> list[Step]:
    """As few commands as give just these runs, one for each curve and set of seeds."""
    steps = []
    for curve, own in grouped(points, lambda point: point[0]).items():
        by_size = {
            size: tuple(sorted(point[2] for point in group))
            for size, group in grouped(own, lambda point: point[1]).items()
        }
        steps += [Step(curve, tuple(sorted(at)), its) for its, at in grouped(by_size, by_size.__getitem__).items()]
    return steps


def by_runs(panel: Panel, study: Study) -> Market:
    """Each run counts as one, and the test rows stay as they are."""
    ids, rows = [run.rows.ids for run in study.cells[0][1].values() if run.rows], study.cells[0][0].example.rows
    assert rows
    return Market(
        np.ones(len(study.cells)),
        np.zeros(len(study.cells)),
        smallest=max(2, int(rows.labels.max()) + 1),
        largest=panel.train_rows,
        same_rows=all(np.array_equal(np.sort(own), np.sort(ids[0])) for own in ids),
        by_labels=False,
    )


def by_seconds(rows_at_hand: Callable[[Run], int], panel: Panel, study: Study) -> Market:
    """A cell's price is its median run's, which leaves out loading the model and filling the caches.

    `rows_at_hand` gives the test rows that a run would have with no `test_size`.
    """
    return replace(
        by_runs(panel, study),
        price=_medians(study, "seconds") + OVERHEAD,
        row_price=_medians(study, "seconds_per_prediction") * panel.test_rows,
        more_rows=max(1, rows_at_hand(run) / panel.test_rows) if is_cut(run := study.cells[0][0].example) else 1,
        by_labels=True,
    )


def is_cut(run: Run) -> bool:
    """Whether `test_size` is what limits its test rows."""
    return run.params.get("test_size") == str(int(run.metrics["test_rows"]))


class Status(NamedTuple):
    panel: Panel
    pair: Pair
    result: BreakEven
    stop: Stop | None

    @property
    def title(self) -> str:
        return f"{self.panel.title}, {SIDES[self.pair[0]]} against {SIDES[self.pair[1]]}"


@dataclass
class Narrowing:
    """`market` prices the runs, and so gives the budget its unit: `by_runs`, or `by_seconds`."""

    factor: float
    market: Callable[[Panel, Study], Market]
    asked: dict[Key, set[int]] = field(default_factory=dict)  # the seeds that were launched, which may have failed

    def next_steps(self, panels: Sequence[Panel], budget: float) -> tuple[list[Status], list[Step], float]:
        """Each crossing's state, and a round of runs with its cost.

        Tuning against prompting comes first, and the combined side's crossings get what is left.
        """
        families = [family for own in grouped(panels, _rows_but_for_size).values() for family in _families(own)]
        steps: list[Step] = []
        statuses, spent = [], 0.0
        for pair in PAIRS:
            waiting = bool(steps)
            for family in families:
                known = [(panel, found) for panel, study in family if (found := _headline(study, pair))]
                if not known:
                    continue
                stop = None
                if not waiting:
                    own, cost, stop = self._round(family, pair, budget - spent)
                    steps, spent = steps + own, spent + cost
                statuses.append(Status(known[-1][0], pair, known[-1][1], stop))
        if not statuses:
            raise InputError("There is nothing to refine: no two sides have runs on the same test rows.")
        for step in steps:
            for size in step.sizes:
                self.asked.setdefault(_key(step.curve, size, step.test_size), set()).update(step.seeds)
        return statuses, steps, spent

    def _round(
        self, family: Sequence[tuple[Panel, Study]], pair: Pair, budget: float
    ) -> tuple[list[Step], float, Stop | None]:
        panel, study = family[-1]
        if len(family) > 1 and (left := self._left_behind(*family[-2], panel))[0]:
            return (*left, None) if left[1] <= budget else ([], 0, "budget")
        if not len(study.sides.sizes(*pair)):
            return [], 0, "refused"
        market = self.market(panel, study)
        while not (bought := next_round(study.sides, pair, market, self.factor, budget)).stop:
            if steps := self._steps(panel, study, bought):
                return steps, bought.cost, None
            if bought.rows == 1 and bought.seeds.keys() <= market.refused:
                return [], 0, "refused"
            refused = market.refused | (bought.seeds.keys() if bought.rows == 1 else set())
            market = replace(market, refused=frozenset(refused), more_rows=market.more_rows if bought.rows == 1 else 1)
        return [], 0, bought.stop

    def _steps(self, panel: Panel, study: Study, bought: Round) -> list[Step]:
        curves, test_size = list(dict.fromkeys(curve for curve, _ in study.cells)), None
        if bought.rows > 1:
            test_size = str(math.ceil(bought.rows * panel.test_rows - 1e-6))
        points: list[Point] = []
        for (contender, labels), seeds in bought.seeds.items():
            size = (curve := curves[contender]).labels_read.get(labels, labels)
            had = {} if test_size else curve.runs.get(size, {})
            points += self._points(study, curve, size, had, seeds, test_size)
        return [replace(step, all_labels=panel.train_rows, test_size=test_size) for step in steps_for(points)]

    def _points(
        self, study: Study, curve: Curve, size: int, had: Iterable[int], seeds: int, test_size: str | None
    ) -> list[Point]:
        """The seeds that most other cells have come first. A cell is given up once as many failed as it takes."""
        had = set(had)
        failed = self.asked.get(_key(curve, size, test_size), set()) - had
        if len(failed) >= max(2, len(had)):
            return []
        known = Counter(seed for _, runs in study.cells for seed in sorted(runs))
        order = chain((seed for seed, _ in known.most_common()), count(max(known) + 1))
        fresh = (seed for seed in order if seed not in had and seed not in failed)
        return [(curve, size, seed) for seed in islice(fresh, max(0, seeds - len(had)))]

    def _left_behind(self, panel: Panel, study: Study, larger: Panel) -> tuple[list[Step], float]:
        """What matters on fewer test rows and is missing on more, as when a move there was interrupted."""
        test_size, market = larger.curves[0].example.params.get("test_size", "null"), self.market(panel, study)
        there = {_key(curve, size): runs for curve in larger.curves for size, runs in curve.runs.items()}
        prices, cost = market.price + (larger.test_rows / panel.test_rows - 1) * market.row_price, 0.0
        points: list[Point] = []
        for cell, (curve, size) in _kept(study).items():
            own = self._points(study, curve, size, there.get(_key(curve, size, test_size), ()), ENOUGH_SEEDS, test_size)
            points, cost = points + own, cost + len(own) * prices[cell]
        return [replace(step, test_size=test_size) for step in steps_for(points)], cost


def _headline(study: Study, pair: Pair) -> BreakEven | None:
    return compare_sides(study, pair).result if set(pair) <= set(study.sides.roles) else None


def _rows_but_for_size(panel: Panel) -> Settings:
    return tuple(item for item in rows_settings(panel.curves[0].example) if item[0] != "test_size")


def _families(panels: Sequence[Panel]) -> list[list[tuple[Panel, Study]]]:
    """A study goes on at a larger `test_size` once half of what matters in it has been run there."""
    families: list[list[tuple[Panel, Study]]] = []
    for panel in sorted(panels, key=lambda panel: panel.test_rows):
        if study := panel.study:
            there = {_key(curve, size, "") for curve in panel.curves for size in curve.sizes}
            kept = [_key(*cell, "") in there for cell in _kept(families[-1][-1][1]).values()] if families else [False]
            if np.mean(kept) < 0.5:
                families.append([])
            families[-1].append((panel, study))
    return families


def _kept(study: Study) -> dict[int, tuple[Curve, int]]:
    """By cell: the curve and the size of those that are worth running on more rows."""
    cells = {cell: study.cells[cell][0] for cell in np.flatnonzero(worth_keeping(study.sides)).tolist()}
    return {cell: (curve, curve.labels_read[study.sides.table.labels[cell]]) for cell, curve in cells.items()}


def _key(curve: Curve, size: int, test_size: str | None = None) -> Key:
    own = {"test_size": "null"} | curve.settings | ({} if test_size is None else {"test_size": test_size})
    return tuple(sorted(own.items())), size


def _medians(study: Study, metric: str) -> np.ndarray:
    return np.array([np.median([run.metrics.get(metric, 0.0) for run in runs.values()]) for _, runs in study.cells])
