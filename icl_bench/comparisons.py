"""`compare` and `break_even`, on stored runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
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
from icl_bench.files import as_private_as, write_atomically
from icl_bench.safe_csv import csv_text
from icl_bench.shared_rows import SharedRows
from icl_bench.tracking.filters import Where, select
from icl_bench.tracking.kept_texts import sources_of
from icl_bench.tracking.records import Records
from icl_bench.tracking.row_results import with_rows
from icl_bench.tracking.runs import Run
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import synced_runs
from icl_bench.written import Written

Runs: TypeAlias = pd.DataFrame | Mapping[str, Any] | Iterable[str]
"""Rows of what `results` or `run` returns, a filter as `results` takes it, or run ids."""


@dataclass(frozen=True)
class Compared(PairedDifference):
    """What `compare` returns."""

    output_dir: Path = field(compare=False, repr=False)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A row for each test row that a pair of runs answered differently, and for each such pair.

        It has `seed`, `row_id`, `text`, `label`, the answers `a` and `b`, and which is `right`: a, b or neither.
        """
        return SharedRows(self.output_dir).differing(self.matches)

    def save(self, path: Path | str) -> None:
        """Write `rows` as CSV, no more readable than their data. A file that someone made or edited is not replaced."""
        path, written = Path(path).expanduser(), Written(self.output_dir)
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise InputError(f"The rows are written as CSV, so name a file that ends in .csv, and not {path}.")
        if written.foreign(path):
            raise InputError(f"{path} is not as icl-bench wrote it, and would be lost. Name another file.")
        cells = self.rows.astype(object).where(self.rows.notna(), None)
        text, records = csv_text([list(cells), *cells.itertuples(index=False)]), Records(self.output_dir)
        read = filter(None, (records.read(run.id) for match in self.matches for run in (match.ours, match.theirs)))
        with as_private_as(sources_of(read, self.output_dir), path.parent):
            write_atomically(path, text.encode(errors="replace"))
        written.add(path)


def compare(
    a: Runs,
    b: Runs,
    output_dir: Path | str = OUTPUTS,
    *,
    metric: str = "f1_macro",
    where: Mapping[str, Any] | None = None,
) -> Compared:
    """How much better one set of runs scores than another on the test rows that they share, and where they differ.

    Args:
        a: Rows of what `results` or `run` returns, a filter such as `{"method": "tfidf"}`, or run ids or their starts.
        b: Likewise. Runs are paired by seed. Where both sets span datasets, models or sizes, like is paired with like,
            and the result is the mean over those. Runs on different files are matched by text and class name.
        output_dir: The output folder that holds the runs.
        metric: `f1_macro`, `accuracy` or `mcc`; for several labels a row `f1_micro`; or for ordered classes `kappa` or
            `mae`. Of `mae`, less is better.
        where: A filter for both sets. As in `report`, a run stays if it has no such setting.

    Returns:
        The `difference`, a less b, as a fraction; its 95% `interval` and two-sided `p`; and what those two `rests_on`,
        which with one seed is the test rows alone. Then the two `scores`, and the numbers of `seeds`, of `unpaired`
        runs, of shared `test_rows` and of `unshared` ones. `rows` has those that differ, and `save` writes them.

    Raises:
        InputError: The runs share no test rows, or one set holds several settings and the other does not.

    Example:
        >>> runs = icl_bench.run("dataset=sample", "method=tfidf", "train_size=10,100", "seed=range(3)")
        >>> gain = icl_bench.compare(runs[runs.train_size == 100], runs[runs.train_size == 10])
        >>> gain.interval[0] < gain.difference < gain.interval[1], gain.rows.columns.tolist()
        (True, ['seed', 'row_id', 'text', 'label', 'a', 'b', 'right'])
    """
    folder = Path(output_dir).expanduser().absolute()
    ours, theirs = _stored([a, b], folder, curve_metric(metric), where)
    return Compared(**vars(difference_of(ours, theirs, metric, SharedRows(folder).places)), output_dir=folder)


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


def _stored(wanted: list[Runs], output_dir: Path, metric: str, both: Where | None = None) -> list[list[Run]]:
    """The finished runs of each set, with their rows."""
    filters, store = list(map(_as_filter, wanted)), Store(output_dir)
    if not (runs := named_alike(synced_runs(store))):
        raise InputError(f"There are no runs in {output_dir}. Is output_dir right?")
    sets, known, current = [], {run.id for run in runs}, without_superseded(runs)
    allowed = {run.id for run in select(runs, both or {}, keep_unset=True)}
    for where in filters:
        if isinstance(where, Mapping):
            chosen = select(runs if SOURCE in where else current, where)
        else:
            ids = {_whole_id(start, known, output_dir) for start in sorted(where)}
            chosen = [run for run in runs if run.id in ids]
        if not (finished := [run for run in chosen if run.status == "finished" and run.id in allowed]):
            raise InputError(f"A set has no finished run{f': {where}' if isinstance(where, Mapping) else ''}.")
        sets.append(having(with_rows(finished, store), metric))
    return sets


def _whole_id(start: str, known: set[str], output_dir: Path) -> str:
    if len(found := [start] if start in known else [own for own in known if own.startswith(start)]) > 1:
        raise InputError(f"{len(found)} runs have an id that begins with {start!r}. Give more of it.")
    if not found:
        raise InputError(f"{output_dir} has no run {start!r}. Is output_dir right?")
    return found[0]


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
