"""`compare` and `break_even`, on stored runs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from icl_bench.analysis.cells import SOURCE, named_alike, without_superseded
from icl_bench.analysis.curves import curve_metric, having
from icl_bench.analysis.run_sets import PairedDifference, crossing_between, difference_of, headline_of
from icl_bench.analysis.statistics import crossing
from icl_bench.analysis.statistics.crossing import BreakEven, Rows
from icl_bench.api import OUTPUTS
from icl_bench.errors import InputError
from icl_bench.tracking.filters import select
from icl_bench.tracking.row_results import with_rows
from icl_bench.tracking.runs import Run
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import synced_runs

Runs: TypeAlias = pd.DataFrame | Mapping[str, Any] | Iterable[str]
"""Rows of what `results` or `run` returns, a filter as `results` takes it, or run ids."""


def compare(a: Runs, b: Runs, output_dir: Path | str = OUTPUTS, *, metric: str = "f1_macro") -> PairedDifference:
    """How much better one set of runs scores than another, paired by seed and by test row.

    Args:
        a: Rows of what `results` or `run` returns, a filter such as `{"method": "tfidf"}`, or run ids.
        b: Likewise. Where both sets span datasets, models or sizes, like is paired with like, and the result is the
            mean over those.
        output_dir: The output folder that holds the runs.
        metric: `f1_macro`, `accuracy` or `mcc`, or for ordered classes `kappa` or `mae`. Of `mae`, less is better.

    Returns:
        The `difference`, a less b, as a fraction; its 95% `interval` and two-sided `p`, which count both the seeds
        and the test rows; the number of `seeds`; and the number of `unpaired` runs, which were left out.

    Raises:
        InputError: The runs are not on the same test rows, or one set holds several settings and the other does not.

    Example:
        >>> runs = icl_bench.run("dataset=sample", "method=tfidf", "train_size=10,100", "seed=range(3)")
        >>> gain = icl_bench.compare(runs[runs.train_size == 100], runs[runs.train_size == 10])
        >>> gain.interval[0] < gain.difference < gain.interval[1]
        True
    """
    ours, theirs = _stored([a, b], Path(output_dir), curve_metric(metric))
    return difference_of(ours, theirs, metric)


def break_even(
    sizes: ArrayLike | Runs | None = None,
    specialised: ArrayLike | Runs | None = None,
    general: ArrayLike | Runs | None = None,
    rows: Rows | None = None,
    *,
    output_dir: Path | str = OUTPUTS,
    metric: str = "f1_macro",
) -> BreakEven:
    """The number of labels from which one side stays ahead of another, from stored runs or from arrays of scores.

    `break_even(runs)` sets the best tuned method among the runs against the best prompt, as the report does.
    `break_even(a, b)` sets the best of `a` against the best of `b`. Runs are given as to `compare`, and must be on the
    same test rows. `break_even(sizes, specialised, general)` takes scores from anywhere.

    Args:
        sizes: The training sizes; or the runs.
        specialised: Scores, [seed, size], where NaN marks a missing run; or runs.
        general: Likewise, with the same seed in the same row.
        rows: For arrays, the ids of each seed's test rows, [seed, row], and each row's contribution to the difference
            of the scores, [seed, size, row]: for accuracy, 1, 0 or -1. Without them the interval is too narrow if
            the seeds share test rows.
        output_dir: The output folder that holds the runs. Given alone, all of its runs are taken.
        metric: For runs, as in `report`.

    Returns:
        The crossing `on_average`, its 95% `interval`, the `last_gap` at the largest size, and the paper's `zones`.

    Example:
        >>> round(icl_bench.break_even([10, 100], [[0.5, 0.7], [0.5, 0.7]], [[0.6, 0.6], [0.6, 0.6]]).on_average)
        32
    """
    given: list[Any] = [part for part in (sizes, specialised, general) if part is not None]
    if len(given) == 3:
        return crossing.break_even(given[0], given[1], given[2], rows)
    if rows is not None:
        raise InputError("rows goes with sizes and two arrays of scores. Stored runs bring their own.")
    sets = _stored(given or [{}], Path(output_dir), metric := curve_metric(metric))
    return crossing_between(sets[0], sets[1], metric) if len(sets) == 2 else headline_of(sets[0], metric)


def _stored(wanted: list[Runs], output_dir: Path, metric: str) -> list[list[Run]]:
    """The finished runs of each set, with their rows."""
    filters, store = list(map(_as_filter, wanted)), Store(output_dir)
    if not (runs := named_alike(synced_runs(store))):
        raise InputError(f"There are no runs in {output_dir}. Is output_dir right?")
    sets, known, current = [], {run.id for run in runs}, without_superseded(runs)
    for where in filters:
        if isinstance(where, Mapping):
            chosen = select(runs if SOURCE in where else current, where)
        elif unknown := where - known:
            raise InputError(f"{output_dir} has no run {min(unknown)!r}. Is output_dir right?")
        else:
            chosen = [run for run in runs if run.id in where]
        if not (finished := [run for run in chosen if run.status == "finished"]):
            raise InputError(f"A set has no finished run{f': {where}' if isinstance(where, Mapping) else ''}.")
        sets.append(having(with_rows(finished, store), metric))
    return sets


def _as_filter(runs: Any) -> Mapping[str, Any] | set[str]:
    if isinstance(runs, Mapping):
        return runs
    ids = runs["run_id"] if isinstance(runs, pd.DataFrame | pd.Series) and "run_id" in runs else runs
    ids = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    if (isinstance(runs, pd.DataFrame) and "run_id" not in runs) or not all(isinstance(item, str) for item in ids):
        raise InputError(
            "Runs are given as a DataFrame with the column run_id, as a dict of settings, or as run ids. Scores go to "
            "break_even as sizes and two arrays."
        )
    return set(ids)
