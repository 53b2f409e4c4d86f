"""Two sets of runs against each other: their paired difference, or where one overtakes the other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from icl_bench.analysis.best_against_best import best_against_best
from icl_bench.analysis.cells import TEST_ROWS, grouped, settings
from icl_bench.analysis.curves import Panel, compare, panels
from icl_bench.analysis.paired_runs import Paired, common_seeds, mean_difference, one_seed_difference
from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.analysis.statistics.differences import Tested
from icl_bench.errors import InputError
from icl_bench.tracking.record_scores import rescored
from icl_bench.tracking.runs import AXES, NONE, RowResults, Run

Condition = tuple[str | None, ...]
Places = tuple[np.ndarray, np.ndarray]
"""For each of two runs, the places among its test rows of those that they share."""


class Match(NamedTuple):
    """Two runs, with their rows and scores narrowed to those that they share."""

    ours: Run
    theirs: Run
    places: Places
    unshared: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class PairedDifference:
    """The first set's score less the second's, as a fraction."""

    difference: float
    interval: tuple[float, float]  # 95%
    p: float  # two-sided
    seeds: int
    unpaired: int  # runs that were left out
    rests_on: str  # what the interval and p count: "seeds and test rows", or with one seed "test rows alone"
    scores: tuple[float, float]  # each set's mean
    test_rows: int  # that a pair of runs shares, on average
    unshared: tuple[int, int]  # each run's other test rows, which were left out, on average and rounded up
    matches: list[Match] = field(compare=False, repr=False)


def difference_of(
    ours: Sequence[Run], theirs: Sequence[Run], metric: str, shared: Callable[[Run, Run], Places] | None = None
) -> PairedDifference:
    """Where both sets span datasets, models or sizes, like is paired with like, and a seed's gaps are averaged.

    `shared` finds the common rows of two runs whose test rows are not the very same.
    """
    found = [{seed: _matched(own[seed], other[seed], shared) for seed in own} for own, other in _pairs(ours, theirs)]
    matches = [match for own in found for match in own.values()]
    if (seeds := len(found[0])) == 1:
        tested: Tested | None = one_seed_difference([match[:2] for match in matches], metric)
    else:
        sides = ([{seed: match[at] for seed, match in own.items()} for own in found] for at in (0, 1))
        tested = mean_difference(list(zip(*sides, strict=True)), metric)
    assert tested
    mean, low, high = map(float, tested.difference[:3])
    scores = np.mean([(own.ours.metrics[metric], own.theirs.metrics[metric]) for own in matches], axis=0)
    return PairedDifference(
        mean,
        (low, high),
        tested.p,
        seeds,
        unpaired=len(ours) + len(theirs) - 2 * len(matches),
        rests_on="seeds and test rows" if seeds > 1 else "test rows alone",
        scores=tuple(scores.tolist()),
        test_rows=round(np.mean([len(own.places[0]) for own in matches])),
        unshared=tuple(np.ceil(np.mean([own.unshared for own in matches], axis=0)).astype(int).tolist()),
        matches=matches,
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


def _pairs(ours: Sequence[Run], theirs: Sequence[Run]) -> list[Paired]:
    """On the seeds that all conditions have. Sets with no seed in common are paired in the order of their seeds."""
    keys = [key for key in (*AXES[:-1], "prompt") if key in _varied(ours) and key in _varied(theirs)]
    first, second = _by_condition(ours, keys, "first"), _by_condition(theirs, keys, "second")
    if not (pairs := [(first[condition], second[condition]) for condition in first if condition in second]):
        raise InputError(f"Both sets span several values of {', '.join(keys)}, and have none in common.")
    partners = {seed: seed for seed in common_seeds(pairs)}
    each = (common_seeds([(own, own) for own in side]) for side in zip(*pairs, strict=True))
    if not (partners := partners or dict(zip(*each, strict=False))):
        raise InputError(f"The two sets have no seed in common for every {keys[0]}.")
    return [
        ({seed: own[seed] for seed in partners}, {seed: other[partner] for seed, partner in partners.items()})
        for own, other in pairs
    ]


def _by_condition(runs: Sequence[Run], keys: Sequence[str], name: str) -> dict[Condition, dict[int, Run]]:
    groups = grouped(runs, lambda run: tuple(run.params.get(key) for key in keys))
    for group in groups.values():
        if len(set(map(settings, group))) > 1:
            key = min(varied := _varied(group), key=lambda key: key not in AXES)
            values = ", ".join(sorted({run.params.get(key, NONE)[:40] for run in group}))
            raise InputError(
                f"The {name} set's runs differ in {', '.join(varied)}, and the other has nothing to pair with that. "
                f"Choose one {key}: {values}."
            )
    return {condition: {run.seed: run for run in group} for condition, group in groups.items()}


def _matched(ours: Run, theirs: Run, shared: Callable[[Run, Run], Places] | None) -> Match:
    names = f"{ours.name} and {theirs.name}"
    if not (ours.rows and theirs.rows):
        raise InputError(f"{names} can't be paired on their test rows: their predictions are not stored.")
    if ours.params["dataset.digest"] == theirs.params["dataset.digest"] and np.array_equal(
        ours.rows.ids, theirs.rows.ids
    ):
        return Match(ours, theirs, (every := np.arange(len(ours.rows.ids)), every))
    if not shared or len((places := shared(ours, theirs))[0]) < 2:
        differing = [key for key in (*TEST_ROWS, "seed") if ours.params.get(key) != theirs.params.get(key)]
        raise InputError(
            f"{names} share too few test rows to compare: they differ in {', '.join(differing)}. Give both the same "
            "dataset.test_path."
        )
    ids = ours.rows.ids[places[0]]
    unshared = len(ours.rows.ids) - len(ids), len(theirs.rows.ids) - len(ids)
    return Match(_narrowed(ours, places[0], ids), _narrowed(theirs, places[1], ids), places, unshared)


def _narrowed(run: Run, places: np.ndarray, ids: np.ndarray) -> Run:
    """On a part of its rows it is scored anew, and macro-F1 is the mean over the classes in that part."""
    rows = run.rows
    assert rows
    whole = len(places) == len(rows.ids)
    scale = rows.scale if whole else replace(rows.scale, untested=None)
    families = None if rows.families is None else rows.families[places]
    rows = RowResults(ids, rows.labels[places], rows.predicted[:, places], scale, families)
    return replace(
        run, rows=rows, metrics=run.metrics | ({} if whole else rescored(rows.labels, rows.predicted, scale))
    )
