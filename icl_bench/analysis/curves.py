"""Runs as learning curves, and the pairs of curves that can be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from icl_bench.analysis.cells import Settings, distinct_names, grouped, rows_settings, settings
from icl_bench.analysis.display_names import DATASETS, display, method_title
from icl_bench.analysis.paired_runs import mean_difference, row_gaps
from icl_bench.analysis.statistics.crossing import BreakEven, Rows, break_even
from icl_bench.analysis.statistics.differences import Tested, squared_margins
from icl_bench.analysis.statistics.forecast import FACTORS, Forecast, extrapolate
from icl_bench.analysis.statistics.row_variance import shared_variance
from icl_bench.analysis.variance_sources import without_varied_sources
from icl_bench.errors import InputError
from icl_bench.terminal import count, say
from icl_bench.tracking.runs import NONE, Run

METRICS = {
    "f1_macro": "macro-F1",
    "accuracy": "accuracy",
    "mcc": "MCC",
    "kappa": "weighted kappa",
    "mae_score": "closeness, 1 - MAE / range",
}
"""What curves can show, with its name there. Higher is better, and 1 is best."""


def curve_metric(name: str) -> str:
    """The key of METRICS for a user's choice."""
    if (key := "mae_score" if name == "mae" else name) not in METRICS:
        raise InputError(f"The metric is {name!r}. Choose one of: f1_macro, accuracy, mcc, kappa, mae.")
    return key


def having(runs: Sequence[Run], metric: str) -> list[Run]:
    """Without the finished runs that lack a metric of ordered classes."""
    kept = [run for run in runs if run.status != "finished" or metric in run.metrics]
    if names := ", ".join(
        sorted({run.params["dataset"] for run in runs if run.status == "finished" and metric not in run.metrics})
    ):
        cause = (
            f"That metric needs ordered classes, and those of {names} have no known order. Give one as dataset.order."
        )
        if not any(run.status == "finished" for run in kept):
            raise InputError(cause)
        say(f"Left out {count(len(runs) - len(kept), 'run')}. {cause}")
    return kept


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
    def settings(self) -> dict[str, str]:
        """What all its runs share. A run on all rows, or on none, has no sampling of its own."""
        firsts = (next(iter(runs.values())) for runs in self.runs.values())
        run = min(firsts, key=lambda run: run.params.get("sampling", NONE) == NONE)
        return dict(settings(run, ("seed", "train_size")))

    @property
    def title(self) -> str:
        """`name`, with the papers' names for the model and the method."""
        stem = _stem(params := self.example.params)
        return method_title(params) + self.name.removeprefix(stem) if self.name.startswith(stem) else self.name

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

    @cached_property
    def unusable(self) -> str | None:
        """Why a prompt is no rival, if that holds for most of its runs."""
        causes = [run.unusable for runs in self.runs.values() for run in runs.values()]
        return next(filter(None, causes)) if 2 * causes.count(None) < len(causes) else None

    @cached_property
    def labels_read(self) -> dict[int, int]:
        """The size for each number of labels that its runs read, increasing. Of sizes that read as many, the largest.

        `train_size` is only what was at hand: 8 shots read less of it, and a choice on labelled dev rows reads more.
        """
        read = {
            round(max(run.metrics.get("labels_used", 0 if self.flat else size) for run in runs.values())): size
            for size, runs in self.runs.items()
        }
        return dict(sorted(read.items()))

    def at(self, size: int) -> dict[int, Run]:
        return self.runs[self.sizes[0]] if self.flat else self.runs.get(size, {})

    def within(self, labels: int) -> dict[int, Run]:
        """The runs that read the most labels without reading more than `labels`."""
        allowed = [size for read, size in self.labels_read.items() if read <= labels]
        return self.runs[allowed[-1]] if allowed else {}

    def scores(self, size: int, metric: str | None = None) -> dict[int, float]:
        """By seed."""
        name = metric or self.metric
        return {seed: run.metrics[name] for seed, run in self.at(size).items() if name in run.metrics}

    def mean(self, size: int, metric: str | None = None) -> float:
        """Zero for a cost that the method doesn't have."""
        return float(np.mean(list(self.scores(size, metric).values()) or 0))

    @cached_property
    def forecasts(self) -> list[Forecast]:
        """For two and four times the labels of a tuned method's largest size."""
        last = list(self.scores(self.sizes[-1]).values())
        if self.role != "specialised" or len(last) < 2:
            return []
        own, factor = squared_margins(np.var(last, ddof=1) / len(last), len(last))
        rows = (row_gaps(run, None, self.metric) for _, run in sorted(self.at(self.sizes[-1]).items()))
        margin, means = float(own + factor * shared_variance([*filter(None, rows)])), [*map(self.mean, self.sizes)]
        return list(filter(None, (extrapolate(self.sizes, means, margin, times) for times in FACTORS)))


@dataclass(frozen=True)
class Comparison:
    specialised: Curve
    general: Curve
    result: BreakEven | None  # None if no seed and size is in both
    unpaired: int  # runs of the specialised curve that were left out for want of a partner

    @cached_property
    def lead(self) -> Tested | None:
        """At the largest size that both have."""
        if self.result is None:
            return None
        size = int(self.result.sizes[-1])
        return mean_difference([(self.specialised.at(size), self.general.at(size))], self.specialised.metric)


@dataclass(frozen=True)
class Panel:
    """Curves on the same test rows."""

    name: str
    train_rows: int
    test_rows: int
    curves: list[Curve]

    @property
    def title(self) -> str:
        return display(self.name, DATASETS)

    @property
    def left_out(self) -> list[str]:
        """A sentence for each prompt that is no rival."""
        return [f"{own.title} does not count as prompting: {own.unusable}." for own in self.curves if own.unusable]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each tuned method against each that prompts. Instruction-tuning is both, as in the paper's Table 2."""
        return [compare(ours, theirs) for ours in self.curves for theirs in self.curves if _is_rival(ours, theirs)]


def panels(runs: Iterable[Run], metric: str) -> list[Panel]:
    usable = (
        run for run in without_varied_sources(list(runs)) if run.status == "finished" and run.about["role"] != "none"
    )
    groups = grouped(usable, rows_settings)
    groups = {key: group for key, group in groups.items() if any(run.about["study"] != "ordering" for run in group)}
    found = []
    for key, name in distinct_names(groups, lambda row: row["dataset"]).items():
        train, test = (
            round(np.mean([run.metrics[rows] for run in groups[key]])) for rows in ("train_rows", "test_rows")
        )
        found.append(Panel(name, train, test, _curves(groups[key], train, metric)))
    return found


def _stem(params: dict[str, str]) -> str:
    return f"{params['model']} {params['method']}".removeprefix(f"{NONE} ")


def _is_rival(ours: Curve, theirs: Curve) -> bool:
    tuned_prompt = (
        theirs.example.params["method"].startswith("instruction_tune") and "prompt" not in ours.example.params
    )
    return ours.role == "specialised" and (theirs.role == "general" or tuned_prompt) and not theirs.unusable


def _curves(runs: Sequence[Run], full: int, metric: str) -> list[Curve]:
    members: dict[Settings, list[Run]] = {}
    for key, group in grouped(runs, lambda run: settings(run, ("seed", "train_size", "sampling"))).items():
        sampled = grouped(group, lambda run: run.params.get("sampling", NONE))
        whole = sampled.pop(NONE, [])  # all rows are the same rows under any sampling
        for sampling, own in (sampled or {NONE: []}).items():
            members[(*key, ("sampling", sampling))] = own + whole

    def size(run: Run) -> int:
        return int({"full": full, NONE: 0}.get(run.params["train_size"], run.params["train_size"]))

    def by_size(own: Sequence[Run]) -> dict[int, dict[int, Run]]:
        return {at: {run.seed: run for run in group} for at, group in sorted(grouped(own, size).items())}

    names = distinct_names(members, _stem)
    return [Curve(names[key], metric, by_size(members[key])) for key in sorted(names, key=names.__getitem__)]


def compare(ours: Curve, theirs: Curve) -> Comparison:
    seeds = sorted({seed for size in ours.sizes for seed in ours.at(size).keys() & theirs.at(size).keys()})
    unpaired = sum(len(ours.at(size).keys() - theirs.at(size).keys()) for size in ours.sizes)
    tables = [
        np.array([[scores.get(seed, np.nan) for seed in seeds] for scores in map(curve.scores, ours.sizes)]).T
        for curve in (ours, theirs)
    ]
    result = break_even(ours.sizes, tables[0], tables[1], _rows(ours, theirs, seeds)) if seeds else None
    return Comparison(ours, theirs, result, unpaired)


def _rows(ours: Curve, theirs: Curve, seeds: Sequence[int]) -> Rows | None:
    ids, values = [], []
    for seed in seeds:
        paired = [size for size in ours.sizes if seed in ours.at(size) and seed in theirs.at(size)]
        gaps = {
            size: found
            for size in paired
            if (found := row_gaps(ours.at(size)[seed], theirs.at(size)[seed], ours.metric))
        }
        if len(gaps) < len(paired):
            return None
        ids.append(gaps[paired[0]][0])
        values.append([gaps[size][1] if size in gaps else np.zeros(len(ids[-1])) for size in ours.sizes])
    return ids, values
