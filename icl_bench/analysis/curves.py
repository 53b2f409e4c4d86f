"""Runs as learning curves, and the pairs of curves that can be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icl_bench.analysis.cells import Settings, distinct_names, grouped, settings
from icl_bench.analysis.crossing import BreakEven, break_even
from icl_bench.tracking.runs import NONE, Run

METRICS = {"f1_macro": "macro-F1", "accuracy": "accuracy"}
TEST_ROWS = ("dataset", "dataset.digest", "split", "test_size")
"""Runs with the same seed and the same values of these have the same test rows."""


@dataclass(frozen=True, eq=False)
class Curve:
    """Runs that differ only in `train_size` and seed."""

    name: str
    metric: str
    runs: dict[int, dict[int, Run]]  # by increasing size, and by seed

    @cached_property
    def example(self) -> Run:
        return next(iter(self.runs[self.sizes[-1]].values()))

    @property
    def sizes(self) -> list[int]:
        return list(self.runs)

    @property
    def role(self) -> str:
        return self.example.about["role"]

    @property
    def flat(self) -> bool:
        """A prompting method that was run at one size is taken to score the same at all."""
        return self.role == "general" and len(self.runs) == 1

    def at(self, size: int) -> dict[int, Run]:
        return self.runs[self.sizes[0]] if self.flat else self.runs.get(size, {})

    def scores(self, size: int, metric: str | None = None) -> dict[int, float]:
        """By seed."""
        name = metric or self.metric
        return {seed: run.metrics[name] for seed, run in self.at(size).items() if name in run.metrics}

    def mean(self, size: int, metric: str | None = None) -> float:
        """Zero for a cost that the method doesn't have."""
        return float(np.mean(list(self.scores(size, metric).values()) or 0))


@dataclass(frozen=True)
class Comparison:
    specialised: Curve
    general: Curve
    result: BreakEven | None  # None if no seed and size is in both
    seeds: list[int]  # in both, at some size
    unpaired: int  # runs of the specialised curve that were left out for want of a partner


@dataclass(frozen=True)
class Panel:
    """Curves on the same test rows."""

    name: str
    train_rows: int
    test_rows: int
    curves: list[Curve]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each tuned method against each that prompts. Instruction-tuning is both, as in the paper's Table 2."""
        return [
            _compare(ours, theirs)
            for ours in self.curves
            for theirs in self.curves
            if ours.role == "specialised"
            and (
                theirs.role == "general" or ("prompt" in theirs.example.params and "prompt" not in ours.example.params)
            )
        ]


def panels(runs: Iterable[Run], metric: str) -> list[Panel]:
    usable = (run for run in runs if run.status == "finished" and run.about["role"] != "none")
    groups = grouped(usable, lambda run: tuple((key, run.params.get(key, NONE)) for key in TEST_ROWS))
    groups = {key: group for key, group in groups.items() if any(run.about["study"] != "ordering" for run in group)}
    found = []
    for key, name in distinct_names(groups, lambda row: row["dataset"]).items():
        train, test = (
            round(np.mean([run.metrics[rows] for run in groups[key]])) for rows in ("train_rows", "test_rows")
        )
        found.append(Panel(name, train, test, _curves(groups[key], train, metric)))
    return found


def _curves(runs: Sequence[Run], full: int, metric: str) -> list[Curve]:
    members: dict[Settings, list[Run]] = {}
    for key, group in grouped(runs, lambda run: settings(run, ("seed", "train_size", "sampling"))).items():
        sampled = grouped(group, lambda run: run.params.get("sampling", NONE))
        whole = sampled.pop(NONE, [])  # all rows are the same rows under any sampling
        for sampling, own in (sampled or {NONE: []}).items():
            members[(*key, ("sampling", sampling))] = own + whole

    def size(run: Run) -> int:
        return int({"full": full, NONE: 0}.get(run.params["train_size"], run.params["train_size"]))

    names = distinct_names(members, lambda row: f"{row['model']} {row['method']}".removeprefix(f"{NONE} "))
    return [
        Curve(
            name,
            metric,
            {at: {run.seed: run for run in own} for at, own in sorted(grouped(members[key], size).items())},
        )
        for key, name in sorted(names.items(), key=lambda item: item[1])
    ]


def _compare(ours: Curve, theirs: Curve) -> Comparison:
    seeds = sorted({seed for size in ours.sizes for seed in ours.at(size).keys() & theirs.at(size).keys()})
    unpaired = sum(len(ours.at(size).keys() - theirs.at(size).keys()) for size in ours.sizes)
    tables = (
        np.array([[scores.get(seed, np.nan) for seed in seeds] for scores in map(curve.scores, ours.sizes)]).T
        for curve in (ours, theirs)
    )
    return Comparison(ours, theirs, break_even(ours.sizes, *tables) if seeds else None, seeds, unpaired)
