"""How often the 95% intervals hold the truth in simulation, and how often a comparison finds what is not there."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.fields import FIELDS, LIMITS, NEW_FIELDS, Contender, Field
from benchmarks.scenarios import PAPERS_SIZES, POWERS_OF_2, SCENARIOS, Scenario, answers
from icl_bench.analysis.statistics.choice import best_of
from icl_bench.analysis.statistics.differences import ALPHA, Tested, holm, paired_test
from icl_bench.analysis.statistics.row_variance import shared_variance

SEEDS = (3, 5, 10, 20)
GROUPS: dict[str, dict[str, Scenario] | dict[str, Field]] = {
    "pairs": SCENARIOS,
    "fields": FIELDS,
    "new": NEW_FIELDS,
    "limits": LIMITS,
}


class Measured(NamedTuple):
    held: float  # the share of intervals that hold the true crossing
    ratio: float  # of their ends, the median
    estimate: float  # the median, over the truth
    open: float  # the share with no upper end


def coverage(scenario: Scenario | Field, counts: Sequence[int], trials: int) -> list[Measured]:
    """For each number of seeds. A truth beyond the sizes is held by an interval that is open toward it."""
    random, truth = np.random.default_rng([*counts, trials]), scenario.truth
    found = [[(*own.interval, own.on_average) for own in scenario.results(counts, random)] for _ in range(trials)]
    low, high, estimate = np.array(found).T  # [count, trial]
    held = ((low <= truth) | (np.isinf(low) & (truth > scenario.sizes[-1]))) & (truth <= high)
    ratio = np.divide(high, low, out=np.full(low.shape, math.inf), where=np.isfinite(low))
    columns = held.mean(axis=1), np.median(ratio, axis=1), np.median(estimate / truth, axis=1), np.isinf(high).mean(1)
    return [Measured(*map(float, values)) for values in zip(*columns, strict=True)]


def variants(scenario: Scenario | Field) -> dict[str, Scenario | Field]:
    """On both grids and with both kinds of rows, but for a grid or rows that are the scenario's own point."""
    grids = (
        {"paper": PAPERS_SIZES, "powers": POWERS_OF_2} if scenario.sizes == PAPERS_SIZES else {"own": scenario.sizes}
    )
    pools = {"own": scenario.pool} if scenario.pool else {"fresh": None, "fixed": scenario.test_rows}
    if scenario.pool and scenario.pool > scenario.test_rows:  # the sizes must fit the file
        grids["powers"] = tuple(size for size in POWERS_OF_2 if size <= scenario.sizes[-1])
    return {
        f"{grid} {rows}": replace(scenario, sizes=grids[grid], pool=pools[rows]) for grid in grids for rows in pools
    }


def flattery(seeds: int, trials: int, pool: int | None) -> tuple[float, float]:
    """What a side of four tied methods gains over their mean: as the report scores it, and by its highest mean."""
    field, random, gains = Field((Contender(),) * 4, (100,), pool=pool), np.random.default_rng(0), []
    for _ in range(trials):
        table = field.sides(*field.runs(seeds, random)).table
        fair = best_of(table, np.ones(4, dtype=bool), np.array([100.0])).score[0]
        gains.append(np.array([fair, table.mean.max()]) - table.mean.mean())
    fair, naive = np.mean(gains, axis=0)
    return fair, naive


def _test(ids: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> Tested:
    """Of two methods' answers, [seed, row]."""
    shared = shared_variance(list(zip(ids, ours - theirs, strict=True)))
    return paired_test(ours.mean(axis=1) - theirs.mean(axis=1), shared)


def false_gains(rows: int, seeds: int, trials: int) -> float:
    """The share of ordering tables of `rows` useless criteria in which any is shown to differ from a random order.

    Each dataset has five criteria, which keep 4 of 24 orderings by chance, and 256 test rows for all seeds.
    """
    random, found = np.random.default_rng([rows, seeds]), 0
    for _ in range(trials):
        p = []
        for _ in range(rows // 5):
            skill = random.normal(0.7, 0.05, (seeds, 1)) + random.normal(0, 0.07, (seeds, 24))
            ids, [right] = answers([skill], 256, 256, random)
            order = np.argsort(ids)[:, None]
            right, ids = np.take_along_axis(right, order, -1), np.sort(ids)
            for _ in range(5):
                kept = np.array([own[random.permutation(24)[:4]].mean(axis=0) for own in right])
                p.append(_test(ids, kept, right.mean(axis=1)).p)
        found += bool((holm(p) < ALPHA).any())
    return found / trials


def false_winners(seeds: int, trials: int, deterministic: bool) -> float:
    """The share of comparisons of two tied methods, on one file of 200 test rows, that name a winner."""
    random, found = np.random.default_rng([seeds, deterministic]), 0
    for _ in range(trials):
        skills = [np.full((1, 1), 0.8) if deterministic else random.normal(0.8, 0.02, (seeds, 1)) for _ in range(2)]
        ids, sides = answers(skills, 200, 200, random)
        ids, ours, theirs = (np.broadcast_to(part, (seeds, 200)) for part in (ids, sides[0][:, 0], sides[1][:, 0]))
        found += _test(ids, ours, theirs).p < ALPHA
    return found / trials


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--trials", type=int, default=1000)
    arguments.add_argument("--only", nargs="+", choices=[*GROUPS, "comparisons"], default=[*GROUPS, "comparisons"])
    arguments.add_argument("--names", nargs="+", default=[""], help="only scenarios whose names start so")
    args = arguments.parse_args()
    print(f"Coverage (%), median ratio of the ends, median estimate over the truth, open (%); {args.trials} trials")
    print(f"{'seeds':46}" + "".join(f"{seeds:>22}" for seeds in SEEDS))
    for name, scenario in (item for group in args.only for item in GROUPS.get(group, {}).items()):
        for words, variant in variants(scenario).items() if name.startswith(tuple(args.names)) else ():
            cells = (
                f"{100 * own.held:7.1f}{own.ratio:6.1f}{own.estimate:5.2f}{100 * own.open:4.0f}"
                for own in coverage(variant, SEEDS, args.trials)
            )
            print(f"{name:33}{words:13}" + "".join(cells), flush=True)
    if "comparisons" in args.only:
        _comparisons(args.trials)


def _comparisons(trials: int) -> None:
    for seeds in SEEDS[:3]:
        fair, naive = flattery(seeds, 4 * trials, pool=400)
        print(f"Four tied methods, {seeds} seeds: gain {100 * fair:.2f} points; by the highest mean, {100 * naive:.2f}")
    trials = trials * 3 // 10
    for rows in (5, 130):
        print(
            f"Tables of {rows} useless criteria with a finding, 5 seeds: {false_gains(rows, 5, trials):.1%}", flush=True
        )
    for deterministic in (False, True):
        shares = ", ".join(f"{false_winners(seeds, 4 * trials, deterministic):.1%}" for seeds in SEEDS)
        print(f"Tied {'deterministic ' * deterministic}methods with a winner, by seeds: {shares}")


if __name__ == "__main__":
    main()
