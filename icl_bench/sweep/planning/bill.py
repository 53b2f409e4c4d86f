"""What the runs that are left will cost, after all that they share. docs/performance.md gives the assumptions."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.devices import visible_gpus
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.size import ModelSize
from icl_bench.engine.models.types import Model
from icl_bench.files import digest
from icl_bench.methods.fitting import work_of
from icl_bench.methods.selection import Selection
from icl_bench.methods.task import Task
from icl_bench.methods.work import Reading, Seconds, Training
from icl_bench.sweep.planning.request_bill import Requests
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.terminal import show_table
from icl_bench.tracking.records import Records

REACHED = 0.6
"""The share of the matrix-product rate that a model reaches."""
FLOAT32_SLOWER = {"float32": 15.0, "tf32": 2.0}
"""Than half precision, on a GPU with tensor cores. The ratios are those of an H100's data sheet."""
CPU_STEP_TOKENS = 48
"""On a CPU, a training step's pass over the weights takes as long as this many more tokens."""
GPU_STEP_SECONDS = 0.0015
"""For each layer, the time that Python needs to launch a step's kernels. A group's runs share it."""
RUN_SECONDS, ROW_SECONDS, START_SECONDS = 0.1, 2e-5, 12.0
RUN_BYTES, ROW_BYTES, CLASS_BYTES = 30_000, 7, 5
Timings = dict[str, dict[float, list[float]]]
"""The seconds of finished runs, by each of their `_likenesses` and by their numbers of rows."""


@dataclass(frozen=True)
class Rate:
    """Large matrix products, in 10^12 operations a second: a CPU's in float32, and a GPU's in half precision."""

    tflops: float
    gpu: bool
    model_flops: float | None = None  # operations a second, where the run's own model has been timed
    step_seconds: float = GPU_STEP_SECONDS
    by_model: Mapping[Model | None, "Rate"] = field(default_factory=dict, hash=False)  # in place of this one

    @classmethod
    def stated(cls, tflops: float) -> "Rate":
        """From 10 on, it is taken to be a GPU's."""
        return cls(tflops, tflops >= 10)

    def __str__(self) -> str:
        own = f", of which the model reaches {self.model_flops / 1e12:.3g}" if self.model_flops else ""
        return f"{self.tflops:.3g} TFLOPS on a {'GPU' if self.gpu else 'CPU'}{own}"

    def reached(self, dtype: str) -> float:
        return 1e12 * REACHED * self.tflops / (FLOAT32_SLOWER.get(dtype, 1) if self.gpu else 1)


@cache
def measured_rate() -> Rate:
    """This machine's. Only a GPU's needs torch."""
    if not visible_gpus():
        return matrix_rate(gpu=False)
    import torch

    return matrix_rate(torch.cuda.is_available())


def matrix_rate(gpu: bool) -> Rate:
    """The best of some products."""
    if gpu:
        import torch
    side = 8192 if gpu else 1024
    square: Any = torch.randn(side, side, dtype=torch.float16, device="cuda") if gpu else np.ones((side, side), "f4")
    times = []
    for _ in range(40):  # idle cores take a while to wake
        start = time.perf_counter()
        float((square @ square)[0, 0])
        times.append(time.perf_counter() - start)
    return Rate(2e-12 * side**3 / min(times), gpu)


@dataclass(frozen=True)
class Cost:
    runs: int = 0
    tokens: float = 0
    steps: int = 0
    disk: float = 0  # bytes
    seconds: float = 0
    untimed: int = 0  # runs of an API, of a model of unknown size, or of a method that has not been timed yet
    teacher_calls: int = 0
    requests: Requests = field(default_factory=Requests)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*map(add, vars(self).values(), vars(other).values()))


def costs(specs: Sequence[RunSpec], corpora: Corpora, rate: Rate, others: Iterable[RunSpec] = ()) -> dict[str, Cost]:
    """By run id. Shared work goes to the first run that needs it.

    It is free if a run of `others` has done it. Those count as finished, unless they are among `specs`.
    """
    due, groups = {spec.id for spec in specs}, {spec.data: list[RunSpec]() for spec in specs}
    for spec in [*(spec for spec in others if spec.id not in due), *specs]:
        groups.get(spec.data, []).append(spec)
    found, size_of, timings = {}, cache(ModelSize.of), cache(_timings)
    for group in groups.values():
        bill = _Bill(rate, size_of, timings)
        for spec in sorted(group, key=lambda spec: (spec.id in due, spec.setup.seed_of("split"))):
            found[spec.id] = bill.add(spec, spec.task(corpora))
    return {run_id: cost for run_id, cost in found.items() if run_id in due}


class _Bill:
    """Prices the work of runs on one dataset, and remembers what has been done."""

    def __init__(self, rate: Rate, size_of: Callable[..., ModelSize | None], timings: Callable[..., Timings]) -> None:
        self._rates, self._size_of, self._timings_in = rate, size_of, timings
        self._read: dict[Hashable, np.ndarray] = {}
        self._trained: set[Hashable] = set()

    def add(self, spec: RunSpec, task: Task) -> Cost:
        self._model, self._rate = spec.model, self._rates.by_model.get(spec.model, self._rates)
        rows, classes = len(task.test), len(task.corpus.classes)
        kept = spec.method.top if isinstance(spec.method, Selection) else 1
        disk: float = RUN_BYTES + kept * rows * (ROW_BYTES + CLASS_BYTES * classes)
        if (work := work_of(spec.method, task)) is None:
            timed = _timed(spec, task, self._timings_in(spec.output_dir))
            return Cost(1, disk=disk, seconds=timed or 0, untimed=timed is None)
        total, untimed = Cost(1, disk=disk, seconds=RUN_SECONDS + ROW_SECONDS * rows), False
        for part in work:
            if isinstance(part, Seconds):
                total += Cost(seconds=part.seconds)
                continue
            model, billions = part.model or spec.model, None if part.model else spec.billions
            size = self._size_of(model, billions) if isinstance(model, LocalModel) else None
            untimed, size = untimed or size is None, size or ModelSize(0, 0, 0)
            if isinstance(part, Reading):
                total += self._reading(part, model, size, task)
                continue
            total += self._training(part, model, size)
            if spec.traits.saves and not part.adapters:
                total = replace(total, disk=max(total.disk, disk + 4 * (size.per_token + size.per_answer)))
        return replace(total, untimed=untimed)

    def _reading(self, part: Reading, model: Model | None, size: ModelSize, task: Task) -> Cost:
        rows, fresh = len(part.rows), (model, part.key) not in self._read
        if part.key is not None:
            if fresh:
                self._read[model, part.key] = np.zeros(len(task.corpus.texts) + len(task.corpus.unlabelled), dtype=bool)
            seen = self._read[model, part.key]
            rows -= int(seen[part.rows].sum())
            seen[part.rows] = True
        tokens = rows * part.tokens + part.prefix * (rows > 0 or fresh)
        seconds = self._seconds(model, size, tokens, rows * part.answers)
        cost = Cost(tokens=tokens, disk=rows * part.cached, seconds=seconds, teacher_calls=rows * part.teacher)
        if model is None or isinstance(model, LocalModel):
            return cost
        return replace(cost, requests=Requests.of(part, model, rows, fresh))

    def _training(self, part: Training, model: Model | None, size: ModelSize) -> Cost:
        if part.key is not None and (model, part.key) in self._trained:
            return Cost()
        self._trained.add((model, part.key))
        passes, extra = 2 if part.adapters else 3, 0 if self._rate.gpu else part.steps * CPU_STEP_TOKENS
        launching = part.steps * size.layers * self._rate.step_seconds / part.group if self._rate.gpu else 0
        spent = max(launching, passes * self._seconds(model, size, part.tokens + extra, part.answers + extra))
        return Cost(tokens=part.tokens, steps=part.steps, seconds=spent)

    def _seconds(self, model: Model | None, size: ModelSize, tokens: float, answers: float) -> float:
        operations = 2 * (tokens * size.per_token + answers * size.per_answer)
        timed = self._rate.model_flops if model == self._model else None
        return operations / (timed or self._rate.reached(getattr(model, "dtype", "")))


def _timed(spec: RunSpec, task: Task, timings: Timings) -> float | None:
    """The seconds of a run whose method does not say what it computes, by the finished runs that are most like it.

    Time is interpolated between their numbers of rows, labelled and tested, and beyond them is in proportion.
    """
    if not (times := next(filter(None, map(timings.get, _likenesses(spec.settings))), None)):
        return None
    sizes, rows = sorted(times), len(task.test) + (task.size if task.setup.train_size else 0)
    within = float(np.interp(rows, sizes, [np.median(times[size]) for size in sizes]))
    return within * rows / min(max(rows, sizes[0]), sizes[-1])


def _timings(output_dir: Path) -> Timings:
    found: Timings = {}
    for record in Records(output_dir).finished():
        metrics, size = record["metrics"], record["settings"].get("train_size", 0)
        rows = metrics["test_rows"] + (metrics["train_rows"] if size == "full" else size)
        for key in _likenesses(record["settings"]):
            found.setdefault(key, {}).setdefault(rows, []).append(metrics["seconds"])
    return found


def _likenesses(settings: dict[str, Any]) -> list[str]:
    """Keys that runs of about the same time for each row have in common, the closest first."""
    kept = (("method.", "model.", "dataset.", "shots"), ("method.", "model."), ("method.target", "model.name"))
    return [digest([own, {key: settings[key] for key in settings if key.startswith(own)}]) for own in kept]


def show_bill(specs: Sequence[RunSpec], found: dict[str, Cost]) -> None:
    """A row for each model and method, and then one for each that sends requests. Each model is started once.

    Where a teacher stands in for labels, its calls and a run's most true labels have columns of their own.
    """
    labels: dict[tuple[str, str], set[int | str | None]] = {}
    sums: dict[tuple[str, str], Cost] = {}
    for spec in specs:
        key = (spec.names["model"], spec.names["method"])
        start = Cost(seconds=START_SECONDS * (spec.model is not None and all(key[0] != name for name, _ in sums)))
        sums[key] = sums.get(key, Cost()) + found[spec.id] + start
        labels.setdefault(key, set()).add(spec.setup.train_size)
    taught = any(cost.teacher_calls for cost in sums.values())
    rows = [
        [
            *key,
            f"{cost.runs:,}",
            *([_most(labels.get(key, set())), f"{cost.teacher_calls:,}"] if taught else []),
            f"{cost.tokens:,.0f}",
            f"{cost.steps:,}",
            f"{cost.disk / 1e6:,.1f}",
            "not known" if cost.untimed == cost.runs else f"{'over ' * bool(cost.untimed)}{_hours(cost.seconds)}",
        ]
        for key, cost in _with_total(sums)
    ]
    apart = ["true labels", "teacher calls"] if taught else []
    show_table(["model", "method", "runs", *apart, "tokens", "training steps", "disk (MB)", "hours"], rows)
    if sending := {key: cost for key, cost in sums.items() if cost.requests.requests}:
        print("\nTo be sent to servers, with tokens guessed from the texts' bytes:")
        header = ["model", "method", "requests", "tokens sent", "of which cacheable", "generated", "money"]
        show_table(header, [[*key, *cost.requests.row()] for key, cost in _with_total(sending)])


def _with_total(sums: dict[tuple[str, str], Cost]) -> list[tuple[tuple[str, str], Cost]]:
    return [*sums.items(), (("total", ""), sum(sums.values(), Cost()))] if len(sums) > 1 else [*sums.items()]


def _most(sizes: set[int | str | None]) -> str:
    return "all" if "full" in sizes else "".join(f"{size:,}" for size in sorted(filter(None, sizes))[-1:])


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.{1 if seconds > 3600 else 3}f}"
