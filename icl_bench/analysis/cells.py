"""Grouping runs. Those of a cell differ in their seed and in nothing else."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import TypeVar

import numpy as np

from icl_bench.tracking.runs import AXES, FURTHER_SCORES, NONE, SCORES, Run

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Settings = tuple[tuple[str, str], ...]
TEST_ROWS = ("dataset", "dataset.digest", "split", "duplicates", "test_size", "seeds.split")
"""Runs with the same seed and the same values of these have the same test rows."""
SOURCE = "method.source"
"""The digest of a plugin's code."""
SPLIT_VERSION = "split.id_version"
"""Of a curve's runs, only those on all rows may have it."""
LONGEST_VALUE = 24
DERIVED = (
    "prompt.",
    "model.chat",
    "method.max_tokens",
    "method.whole_replies",
    "method.templates",
    "method.pooling",
    "dev_size",
)
"""Settings that mostly follow from others, as a template follows from its wording's name."""
OPTIONAL = ("method.steps", "method.epochs", "method.embedder")
"""Settings that only some schedules or retrievers have. While those agree on one, it follows from that choice."""
CHOICES = ("scoring", "method.retriever", "method.order", "method.schedule")
"""Settings that make another method of it, where the others only adjust one."""


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def settings(run: Run, without: Collection[str] = ("seed",)) -> Settings:
    kept = dict(run.params)
    for key in without:
        kept.pop(key, None)
    return tuple(sorted(kept.items()))


def rows_settings(run: Run) -> Settings:
    return tuple((key, run.params.get(key, NONE)) for key in TEST_ROWS)


def natural(values: Iterable[str]) -> list[tuple[int, float, str]]:
    """A sort key that puts 50 before 100, and both before `full`."""
    return [(0, int(value), "") if value.isdecimal() else (1, 0, value) for value in values]


def named_alike(runs: Sequence[Run]) -> list[Run]:
    """A file that was renamed, or a model reached by two names, gets one name in all its runs."""
    for axis, key in (("dataset", "dataset.digest"), ("model", "model.name")):

        def identity(run: Run, axis: str = axis, key: str = key) -> tuple[str | None, ...]:
            return run.params.get(key), run.params.get(f"{axis}.revision")

        names = {same: min(run.params[axis] for run in group) for same, group in grouped(runs, identity).items()}
        runs = [
            run
            if (name := names[identity(run)]) == run.params[axis]
            else replace(run, params=run.params | {axis: name})
            for run in runs
        ]
    return list(runs)


def without_superseded(runs: Sequence[Run]) -> list[Run]:
    """Each curve's runs of its newest code. They lose the setting SOURCE, as it does not make another method."""
    keys = set().union(*(run.params for run in runs))
    if versions := [key for key in keys if key.endswith("id_version")]:
        runs = _of_highest_version(runs, versions)
    if SPLIT_VERSION in keys:
        runs = [replace(run, params=dict(settings(run, [SPLIT_VERSION]))) for run in runs]
    if SOURCE not in keys:
        return list(runs)
    # A run on all rows has no sampling, and one whose `seeds.*` equals its seed has no such setting.
    free = ("seed", "train_size", "sampling", SOURCE, *(key for key in keys if key.startswith("seeds.")))
    finished = sorted((run for run in runs if run.status == "finished"), key=lambda run: (run.ended, run.id))
    last = {settings(run, free): run for run in finished}
    return [
        replace(run, params=dict(settings(run, [SOURCE])))
        for run in runs
        if last.get(settings(run, free), run).params.get(SOURCE) == run.params.get(SOURCE)
    ]


def _of_highest_version(runs: Sequence[Run], versions: Sequence[str]) -> list[Run]:
    """Once a setting has been run under a higher `id_version`, the runs from before that correction are left out."""

    def version(run: Run) -> int:
        return sum(int(run.params.get(key, 1)) - 1 for key in versions)

    def curve(run: Run) -> Settings:
        return settings(run, ("seed", "train_size", SOURCE, *versions))

    finished = grouped((run for run in runs if run.status == "finished"), curve)
    newest = {key: max(map(version, group)) for key, group in finished.items()}
    return [run for run in runs if version(run) >= newest.get(curve(run), 0)]


def distinct_names(items: Iterable[Settings], name: Callable[[dict[str, str]], str]) -> dict[Settings, str]:
    """Each one's name, followed by the settings that tell it from others of that name."""
    names = {}
    for stem, group in grouped(sorted(set(items)), lambda item: name(dict(item))).items():
        rows = [dict(item) for item in group]
        keys = telling_keys(rows)
        shown = {key: _excerpts({row.get(key, "default") for row in rows}) for key in keys}
        for item, row in zip(group, rows, strict=True):
            marks = [f"{key.removeprefix('method.')}={shown[key][row.get(key, 'default')]}" for key in keys]
            names[item] = f"{stem} ({', '.join(marks)})" if marks else stem
    return names


def telling_keys(rows: Sequence[dict[str, str]]) -> list[str]:
    """The settings in which they differ, less the derived ones that aren't needed to tell them apart."""
    keys = sorted(key for key in set().union(*rows) if len({row.get(key) for row in rows}) > 1)
    implied = [key for key in keys if key.startswith(OPTIONAL) and len({row[key] for row in rows if key in row}) == 1]
    for key in reversed([key for key in keys if key.startswith(DERIVED) or key in implied]):
        if len({tuple(row.get(other) for other in keys if other != key) for row in rows}) == len(rows):
            keys.remove(key)
    return keys


def _excerpts(values: set[str]) -> dict[str, str]:
    """Long values, such as two instructions, are shown from the word in which they first differ."""
    long = sorted(value for value in values if len(value) > LONGEST_VALUE)
    common = commonprefix([value.split(" ") for value in long])  # noqa: RUF071, as these are words and no paths
    start = sum(len(word) + 1 for word in common) if len(long) > 1 else 0
    shown = {value: value for value in values}
    for value in long:
        shown[value] = "…" * (start > 0) + value[start:][:LONGEST_VALUE] + "…" * (len(value) > start + LONGEST_VALUE)
    if len(set(shown.values())) < len(shown):
        shown |= {value: f"{shown[value]} {number}" for number, value in enumerate(long, start=1)}
    return shown


def cells(runs: Iterable[Run]) -> list[tuple[list[str], list[Run]]]:
    """Each cell's runs, with its axes and whatever else tells it from another cell."""
    groups = grouped(runs, settings)
    for key in [key for key in groups if any(name.startswith("seeds.") for name, _ in key)]:
        # A run's settings leave out a source's seed that equals `seed`, which would part it from the other seeds.
        plain, held = tuple(item for item in key if not item[0].startswith("seeds.")), groups[key]
        fixed = {value for name, value in key if name.startswith("seeds.")}
        if len(groups.get(plain, ())) == 1 and fixed == {groups[plain][0].params["seed"]}:
            held += groups.pop(plain)
    marks = distinct_names(groups, lambda row: "\0".join(row[axis] for axis in AXES[:-1]) + "\0")
    rows = [([part.strip() for part in marks[key].split("\0")], group) for key, group in groups.items()]
    return sorted(rows, key=lambda row: natural(row[0]))


def spread(values: Sequence[float] | np.ndarray, scale: float = 100, digits: int = 1) -> str:
    """The mean, and the sample standard deviation where there are two values."""
    if not len(values):
        return ""
    scaled = scale * np.asarray(values)
    return f"{scaled.mean():.{digits}f}" + (f" ± {scaled.std(ddof=1):.{digits}f}" if len(scaled) > 1 else "")


def summary_table(runs: Sequence[Run]) -> tuple[list[str], list[list[str]]]:
    """A row for each cell, without the columns that have nothing to say."""
    shown = (*SCORES, *FURTHER_SCORES)
    table = [[*AXES[:-1], "settings", "seeds", *shown]]
    for axes, group in cells(runs):
        scores = [spread([run.metrics[name] for run in group if name in run.metrics], 1, 3) for name in shown]
        table.append([*("" if value == NONE else value for value in axes), str(len(group)), *scores])
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    header, *rows = [list(row) for row in zip(*columns, strict=True)] or [[]]
    return header, rows
