"""Differences between runs, paired by seed and by test row."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from icl_bench.analysis.cells import grouped, rows_settings
from icl_bench.analysis.statistics.differences import Tested, paired_test, rows_test
from icl_bench.analysis.statistics.row_variance import SeedRows, contributions, shared_variance, units_of
from icl_bench.tracking.runs import Run

Paired = tuple[Mapping[int, Run], Mapping[int, Run]]
"""Two methods' runs under one condition, by seed."""


def mean_difference(pairs: Sequence[Paired], metric: str) -> Tested | None:
    """Of the mean over conditions, such as datasets, on the seeds that all have, with the variance of the test rows."""
    if not (seeds := common_seeds(pairs)):
        return None
    gaps = [
        np.mean([own[seed].metrics[metric] - other[seed].metrics[metric] for own, other in pairs]) for seed in seeds
    ]
    shared = 0.0
    for group in grouped(pairs, lambda pair: tuple(rows_settings(own[seeds[0]]) for own in pair)).values():
        shared += shared_by_seeds([[(own[seed], other[seed]) for own, other in group] for seed in seeds], metric)
    return paired_test(gaps, shared / len(pairs) ** 2)


def shared_by_seeds(seeds: Iterable[Sequence[tuple[Run, Run | None]]], metric: str) -> float:
    """`shared_variance` of a sum of scores, or of differences, on one test set. Rows that are not known add nothing."""
    rows, sums = [], []
    for pairs in seeds:
        if gaps := {at: found[1] for at, pair in enumerate(pairs) if (found := row_gaps(*pair, metric))}:
            rows.append([run.rows for run in pairs[min(gaps)] if run and run.rows])
            sums.append(np.sum([*gaps.values()], axis=0))
    return shared_variance(list(zip(units_of(rows), sums, strict=True)))


def one_seed_difference(pairs: Sequence[tuple[Run, Run]], metric: str) -> Tested:
    """Where `mean_difference` gives no interval, one that rests on the test rows. A pair's must be the same."""
    test_sets = []
    for group in grouped(pairs, lambda pair: tuple(map(rows_settings, pair))).values():
        gaps = np.sum([_remembered(own, metric) - _remembered(other, metric) for own, other in group], axis=0)
        families = (run.rows.families for run in group[0] if run.rows and run.rows.families is not None)
        units = min(families, key=lambda own: len(np.unique(own)), default=np.arange(len(gaps)))
        step = _step(group[0][0], units, metric) * len(group) / len(pairs)
        test_sets.append((gaps.astype(float) / len(pairs), units, step))
    return rows_test(float(np.mean([own.metrics[metric] - other.metrics[metric] for own, other in pairs])), test_sets)


def _step(run: Run, units: np.ndarray, metric: str) -> float:
    """About how far one unit of its rows can move a score: if classes weigh alike, one of the rarest class."""
    assert run.rows is not None
    if metric not in ("f1_macro", "mcc"):
        return 1 / len(np.unique(units))
    labels, untested = run.rows.labels, run.rows.scale.untested or 0
    members = labels.T == 1 if labels.ndim == 2 else labels == np.unique(labels)[:, None]
    sizes = [len(np.unique(units[own])) for own in members if own.any()] + [1] * untested
    return 1 / (len(sizes) * min(sizes)) if sizes else 1.0


def mean_scores(conditions: Sequence[Mapping[int, Run]], metric: str) -> list[float]:
    """For each seed that all conditions have, its mean over them."""
    seeds = common_seeds([(own, own) for own in conditions])
    return [float(np.mean([own[seed].metrics[metric] for own in conditions])) for seed in seeds]


def common_seeds(pairs: Sequence[Paired]) -> list[int]:
    return sorted(set.intersection(*(own.keys() & other.keys() for own, other in pairs))) if pairs else []


def row_gaps(ours: Run, theirs: Run | None, metric: str) -> SeedRows | None:
    """Of one run's score, or of its difference from another's on the same rows. None if the rows are not known."""
    if ours.rows is None or (theirs and (theirs.rows is None or not np.array_equal(ours.rows.ids, theirs.rows.ids))):
        return None
    return ours.rows.ids, _remembered(ours, metric) - (_remembered(theirs, metric) if theirs else 0)


def _remembered(run: Run, metric: str) -> np.ndarray:
    """A run is compared with many others."""
    assert run.rows is not None
    if metric not in run.derived:
        run.derived[metric] = contributions(run.rows, metric).astype(np.float32)
    return run.derived[metric]
