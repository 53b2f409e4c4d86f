"""Two sets of runs against each other: their paired difference, or where one overtakes the other."""

from collections.abc import Sequence
from dataclasses import dataclass

from icl_bench.analysis.best_against_best import best_against_best
from icl_bench.analysis.cells import TEST_ROWS, grouped, settings
from icl_bench.analysis.curves import Panel, compare, panels
from icl_bench.analysis.paired_runs import common_seeds, mean_difference, row_gaps
from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.errors import InputError
from icl_bench.tracking.runs import AXES, Run

Condition = tuple[str | None, ...]


@dataclass(frozen=True)
class PairedDifference:
    """The first set's score less the second's, as a fraction. With one seed, `interval` and `p` are NaN."""

    difference: float
    interval: tuple[float, float]  # 95%
    p: float  # two-sided
    seeds: int
    unpaired: int  # runs that were left out


def difference_of(ours: Sequence[Run], theirs: Sequence[Run], metric: str) -> PairedDifference:
    """Where both sets span datasets, models or sizes, like is paired with like, and a seed's gaps are averaged."""
    keys = [key for key in (*AXES[:-1], "prompt") if key in _varied(ours) and key in _varied(theirs)]
    first, second = _by_condition(ours, keys, "first"), _by_condition(theirs, keys, "second")
    pairs = [(first[condition], second[condition]) for condition in first if condition in second]
    if not (seeds := common_seeds(pairs)):
        raise InputError(f"The two sets have no seed in common{f' for every {keys[0]}' if keys else ''}.")
    for own, other in pairs:
        for seed in seeds:
            _require_same_rows(own[seed], other[seed], metric)
    tested = mean_difference(pairs, metric)
    assert tested
    mean, low, high = map(float, tested.difference[:3])
    return PairedDifference(
        mean, (low, high), tested.p, len(seeds), len(ours) + len(theirs) - 2 * len(pairs) * len(seeds)
    )


def headline_of(runs: Sequence[Run], metric: str) -> BreakEven:
    """The crossing that the report opens with."""
    panel = _one_panel(runs, metric)
    best = best_against_best(panel)
    found = [best.comparison] if best else panel.comparisons
    if len(found) != 1 or found[0].result is None:
        raise InputError(
            "These runs give no one crossing: that takes a tuned method and a prompt, with a seed and a size in common."
            + "".join(f" {line}" for line in panel.left_out)
        )
    return found[0].result


def crossing_between(ours: Sequence[Run], theirs: Sequence[Run], metric: str) -> BreakEven:
    """Where the best of `ours` overtakes the best of `theirs`, whatever their methods' sides."""
    if {run.id for run in ours} & {run.id for run in theirs}:
        raise InputError("Some runs are in both sets.")
    _one_panel([*ours, *theirs], metric)
    if not (result := compare(_one_panel(ours, metric).curves, _one_panel(theirs, metric).curves).result):
        raise InputError("The two sets have no training size in common. The first is the one that learns.")
    return result


def _one_panel(runs: Sequence[Run], metric: str) -> Panel:
    if not (found := panels(runs, metric)):
        raise InputError("None of these runs is a point of a learning curve, or a prompt to set against one.")
    if len(found) > 1:
        names = "; ".join(panel.name for panel in found)
        raise InputError(f"A crossing needs runs on the same test rows, and these are on several: {names}.")
    return found[0]


def _varied(runs: Sequence[Run]) -> list[str]:
    keys = sorted({key for run in runs for key in run.params} - {"seed"})
    return [key for key in keys if len({run.params.get(key) for run in runs}) > 1]


def _by_condition(runs: Sequence[Run], keys: Sequence[str], name: str) -> dict[Condition, dict[int, Run]]:
    groups = grouped(runs, lambda run: tuple(run.params.get(key) for key in keys))
    for group in groups.values():
        if len(set(map(settings, group))) > 1:
            raise InputError(
                f"The {name} set's runs differ in {', '.join(_varied(group))}, and the other has nothing to pair with "
                "that. Choose one value."
            )
    return {condition: {run.seed: run for run in group} for condition, group in groups.items()}


def _require_same_rows(ours: Run, theirs: Run, metric: str) -> None:
    if row_gaps(ours, theirs, metric) and ours.params["dataset.digest"] == theirs.params["dataset.digest"]:
        return
    differing = [key for key in TEST_ROWS if ours.params.get(key) != theirs.params.get(key)]
    cause = f"they differ in {', '.join(differing)}" if differing else "their predictions are not stored"
    raise InputError(f"{ours.name} and {theirs.name} can't be paired on their test rows: {cause}.")
