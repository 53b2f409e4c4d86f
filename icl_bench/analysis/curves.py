"""Runs as learning curves, and the pairs of curves that can be compared."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from icl_bench.analysis.cells import Settings, distinct_names, grouped, rows_settings, settings
from icl_bench.analysis.display_names import DATASETS, display, method_title
from icl_bench.analysis.paired_runs import mean_difference, shared_by_seeds
from icl_bench.analysis.run_arrays import table_of
from icl_bench.analysis.statistics.crossing import BreakEven, crossing_of, winners_of
from icl_bench.analysis.statistics.differences import Tested, squared_margins
from icl_bench.analysis.statistics.forecast import FACTORS, Forecast, extrapolate
from icl_bench.analysis.statistics.sides import Sides
from icl_bench.analysis.variance_sources import without_varied_sources
from icl_bench.errors import InputError
from icl_bench.terminal import count, say
from icl_bench.tracking.runs import NONE, Run

METRICS = {
    "f1_macro": "macro-F1",
    "f1_micro": "micro-F1",
    "accuracy": "accuracy",
    "mcc": "MCC",
    "kappa": "weighted kappa",
    "mae_score": "closeness, 1 - MAE / range",
}
"""What curves can show, with its name there. Higher is better, and 1 is best."""


def curve_metric(name: str) -> str:
    """The key of METRICS for a user's choice."""
    if (key := "mae_score" if name == "mae" else name) not in METRICS:
        raise InputError(f"The metric is {name!r}. Choose one of: f1_macro, f1_micro, accuracy, mcc, kappa, mae.")
    return key


def having(runs: Sequence[Run], metric: str) -> list[Run]:
    """Without the finished runs that lack a metric of ordered classes, or of several labels a row."""
    kept = [run for run in runs if run.status != "finished" or metric in run.metrics]
    if names := ", ".join(
        sorted({run.params["dataset"] for run in runs if run.status == "finished" and metric not in run.metrics})
    ):
        cause = (
            f"That metric needs ordered classes, and those of {names} have no known order. Give one as dataset.order."
        )
        if metric == "f1_micro":
            cause = f"That metric is for several labels a row. With one, as {names} has, it is the accuracy."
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

    def counted_at(self, labels: int) -> dict[int, Run]:
        """The runs whose mean is its score with so many labels: none, where that is interpolated."""
        between = labels not in self.labels_read and labels < max(self.labels_read)
        return {} if between else self.within(labels)

    def scores(self, size: int, metric: str | None = None) -> dict[int, float]:
        """By seed."""
        name = metric or self.metric
        return {seed: run.metrics[name] for seed, run in self.at(size).items() if name in run.metrics}

    def mean(self, size: int, metric: str | None = None) -> float:
        """Zero for a cost that the method doesn't have."""
        return float(np.mean(list(self.scores(size, metric).values()) or 0))

    @cached_property
    def forecasts(self) -> list[Forecast]:
        """For two and four times the labels of a tuned method's largest size, as far as there are so many rows."""
        last = list(self.scores(self.sizes[-1]).values())
        if self.role != "specialised" or len(last) < 2:
            return []
        own, factor = squared_margins(np.var(last, ddof=1) / len(last), len(last))
        shared = shared_by_seeds(([(run, None)] for run in self.at(self.sizes[-1]).values()), self.metric)
        margin, means = float(own + factor * shared), [*map(self.mean, self.sizes)]
        factors = (times for times in FACTORS if times * self.sizes[-1] <= self.example.metrics["train_rows"])
        return list(filter(None, (extrapolate(self.sizes, means, margin, times) for times in factors)))


@dataclass(frozen=True)
class Comparison:
    """Two curves and their crossing. Where they are the winners among several, its interval allows for the choice."""

    specialised: Curve
    general: Curve
    result: BreakEven | None  # None if there is no size at which both are known
    lead: Tested | None = None  # at the largest size; None unless both have runs of the same seeds that count there


@dataclass(frozen=True, eq=False)
class Study:
    """Curves as arrays, with the way back. Each is a contender, which counts at the labels that it read."""

    curves: Sequence[Curve]
    cells: list[tuple[Curve, dict[int, Run]]]
    sides: Sides
    has_rows: bool  # whether a seed's runs are known to have the same rows; if not, only the seeds vary
    compared: dict[tuple[tuple[Curve, ...], ...], Comparison] = field(default_factory=dict)  # by its two sides

    @classmethod
    def of(cls, curves: Sequence[Curve]) -> "Study":
        by_labels = [{read: curve.runs[size] for read, size in curve.labels_read.items()} for curve in curves]
        cells = [(curve, runs) for curve, own in zip(curves, by_labels, strict=True) for runs in own.values()]
        table, has_rows = table_of(by_labels, curves[0].metric)
        return cls(curves, cells, Sides(table, np.array([curve.role for curve, _ in cells])), has_rows)

    def cells_of(self, curves: Collection[Curve]) -> np.ndarray:
        """[cell]: whether it is one of theirs."""
        return np.array([curve in curves for curve in self.curves])[self.sides.table.contender]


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
        pairs = [(ours, theirs) for ours in self.curves for theirs in self.curves if _is_rival(ours, theirs)]
        return [compare([ours], [theirs], self.study) for ours, theirs in pairs]

    @cached_property
    def study(self) -> Study | None:
        """Of the curves that count. None unless a seed's runs are known to have the same rows."""
        return study_of([curve for curve in self.curves if not curve.unusable])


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


def study_of(curves: Sequence[Curve]) -> Study | None:
    """None unless a seed's runs are known to have the same rows."""
    return study if curves and (study := Study.of(curves)).has_rows else None


def compare(ours: Sequence[Curve], theirs: Sequence[Curve], study: Study | None = None) -> Comparison:
    """Where the best of `ours` overtakes the best of `theirs`. Every crossing of stored runs comes from here.

    Every run counts, with or without a partner of its seed. A `study` that holds these curves only saves time.
    """
    study = study or Study.of([*ours, *theirs])
    if (sides := (tuple(ours), tuple(theirs))) not in study.compared:
        study.compared[sides] = _compared(ours, theirs, study)
    return study.compared[sides]


def _compared(ours: Sequence[Curve], theirs: Sequence[Curve], study: Study) -> Comparison:
    own, kept = study.cells_of(ours), study.cells_of([*ours, *theirs])
    pair = "specialised", "general" if all(curve.role == "general" for curve in theirs) else "combined"
    table = study.sides.table.only(kept)
    if not (band := Sides(table, np.where(own[kept], *pair)).band(pair)):
        return Comparison(ours[0], theirs[0], None)
    cells = (side.members[at] for side, at in zip((band.ours, band.theirs), winners_of(band), strict=True))
    winner, rival = (study.curves[table.contender[own][0]] for own in cells)
    result = replace(crossing_of(band), methods=(winner.title, rival.title))
    if len(ours) + len(theirs) > 2 and (alone := compare([winner], [rival], study)).result:
        return replace(alone, result=_as_alone(result, alone.result))
    runs = [curve.counted_at(int(result.sizes[-1])) for curve in (winner, rival)]
    if (lead := mean_difference([(runs[0], runs[1])], winner.metric)) and lead.difference.seeds > 1:
        result = replace(result, last_gap=lead.difference)
    return Comparison(winner, rival, result, lead)


def _as_alone(result: BreakEven, alone: BreakEven) -> BreakEven:
    """The winners' own crossing, with the interval of the choice. An end beyond the sizes that both ran is open."""
    low, high = min(result.interval[0], alone.on_average), max(result.interval[1], alone.on_average)
    low, high = (math.inf if end > alone.sizes[-1] else max(end, alone.sizes[0]) for end in (low, high))
    return replace(alone, interval=(low, high), seeds=result.seeds, sources=result.sources)
