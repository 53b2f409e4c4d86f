"""Choosing the next runs: for each crossing, those that cut the source of error that dominates its interval."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from icl_bench.analysis.cells import grouped
from icl_bench.analysis.curves import Comparison, Curve, Panel
from icl_bench.analysis.sentences import REMEDIES
from icl_bench.analysis.statistics.crossing import ENOUGH_SEEDS
from icl_bench.errors import InputError
from icl_bench.tracking.runs import Run

NARROW_BRACKET, NARROW_INTERVAL = 1.25, 2.0
"""Ratios of the upper end to the lower."""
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

    @property
    def runs(self) -> int:
        return len(self.sizes) * len(self.seeds)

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


def proposals(panels: Sequence[Panel], budget: int) -> tuple[list[Step], int]:
    """The steps that fit `budget`, and the budget that one more would need, or 0.

    A new size is run for all seeds or not at all, and likewise a new seed, so that the curves stay paired.
    """
    comparisons = [item for panel in panels for item in _strongest_first(panel)]
    chosen: dict[Point, None] = {}
    needs = []

    def take(points: list[Point]) -> bool:
        if fits := (total := len(chosen | dict.fromkeys(points))) <= budget:
            chosen.update(dict.fromkeys(points))
        else:
            needs.append(total)
        return fits

    sizes = [_new_size(item) if take(_points(item, _new_size(item), item.seeds)) else [] for item in comparisons]
    for points in chain(*zip_longest(*map(_seed_points, comparisons, sizes), fillvalue=[])):
        take(points)
    return steps_for(chosen), min(needs, default=0)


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


def limited_by_rows(panels: Sequence[Panel]) -> list[str]:
    """A line for each wide interval that no further run can narrow much."""
    return [
        f"{item.specialised.title} against {item.general.title} on {panel.title}: {REMEDIES['test rows']}"
        + (" Raise test_size." if "test_size" in item.specialised.example.params else "")
        for panel in panels
        for item in _strongest_first(panel)
        if item.result and item.result.dominant == "test rows" and _is_wide(item)
    ]


def _strongest_first(panel: Panel) -> list[Comparison]:
    """So that a small budget goes to the pair on which the verdict rests."""

    def strength(item: Comparison) -> float:
        return sum(curve.mean(curve.sizes[-1]) for curve in (item.specialised, item.general))

    return sorted((item for item in panel.comparisons if item.result), key=strength, reverse=True)


def _is_wide(comparison: Comparison) -> bool:
    assert comparison.result
    return comparison.result.interval[1] > NARROW_INTERVAL * comparison.result.interval[0]


def _new_size(comparison: Comparison) -> list[int]:
    """The middle, in log size, of the measured sizes on either side of the crossing."""
    result = comparison.result
    assert result
    if result.at_most or math.isinf(result.on_average) or result.dominant not in ("interpolation", None):
        return []
    low = max(size for size in result.sizes if size <= result.on_average)
    high = min((size for size in result.sizes if size > low), default=low)
    middle = round(math.sqrt(low * high))
    return [middle] if high > NARROW_BRACKET * low and low < middle < high else []


def _seed_points(comparison: Comparison, new_sizes: list[int]) -> Iterator[list[Point]]:
    """Gaps among the present seeds, and then new ones, up to twice as many."""
    result = comparison.result
    assert result
    if result.too_few_seeds or (_is_wide(comparison) and result.dominant in ("seeds", "collapsed runs")):
        first, more = max(comparison.seeds) + 1, max(len(comparison.seeds), ENOUGH_SEEDS - len(comparison.seeds))
        for seed in (*comparison.seeds, *range(first, first + more)):
            yield _points(comparison, [*map(int, result.sizes), *new_sizes], [seed])


def _points(comparison: Comparison, sizes: Sequence[int], seeds: Sequence[int]) -> list[Point]:
    return [
        (curve, curve.sizes[0] if curve.flat else size, seed)
        for curve in (comparison.specialised, comparison.general)
        for size in sizes
        for seed in seeds
        if seed not in curve.at(size)
    ]
