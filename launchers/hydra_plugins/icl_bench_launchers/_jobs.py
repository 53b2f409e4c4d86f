"""SLURM jobs: which runs go in a task, and what it asks for."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from hydra_plugins.icl_bench_launchers._options import SlurmConf

from icl_bench.errors import require_at_least
from icl_bench.sweep.planning.bill import Rate, costs
from icl_bench.sweep.planning.calibration import saved_rates
from icl_bench.sweep.planning.components import typed
from icl_bench.sweep.planning.plan import pack
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.terminal import count

FILLED = 2 / 3
"""The share of its time limit that a task is planned to use, as the bill may be off by half."""
GPU_TFLOPS, CORE_TFLOPS = 250.0, 0.05
"""The rates that are assumed without `hydra.launcher.tflops` or `icl-bench doctor`: about an A100's, and a core's."""
UNTIMED_RUNS = 20.5
"""A task takes 20 runs whose time can't be estimated."""


@dataclass(frozen=True)
class Resources:
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gres: str | None = None
    timeout_min: int = 120
    gpus_per_node: int = 0
    cpus_per_task: int = 1
    mem_gb: float = 4

    def __post_init__(self) -> None:
        require_at_least(self, "hydra.launcher.", timeout_min=1, gpus_per_node=0, cpus_per_task=1, mem_gb=0)

    def __str__(self) -> str:
        return " ".join(f"{key}={value}".removesuffix(".0") for key, value in vars(self).items() if value)


@dataclass(frozen=True)
class Job:
    """Tasks that ask for the same."""

    resources: Resources
    tasks: Sequence[Sequence[RunSpec]]  # the runs of each; a plain call has none

    def __str__(self) -> str:
        tasks, runs = count(len(self.tasks), "task"), sum(map(len, self.tasks))
        models = ", ".join(dict.fromkeys(task[0].names["model"] for task in self.tasks if task))
        return f"{count(runs, 'run')} in {tasks} ({models}): {self.resources}" if runs else f"{tasks}: {self.resources}"


def resources_for(model: str, wish: dict[str, Any], options: SlurmConf, gpus: bool) -> Resources:
    """Without `gpus`, a model's wish for one is dropped; a request on the command line stands."""
    asked = {key: value for key in vars(Resources()) if (value := getattr(options, key)) is not None}
    asked |= options.per_model.get(model, {})
    base = wish | ({} if gpus and not asked.get("gres") else {"gpus_per_node": 0})
    return typed(Resources, base | asked, "model.resources.")


def place_of(options: SlurmConf, spec: RunSpec) -> str:
    """What the run asks for, as far as that decides its speed."""
    asked = vars(resources_for(spec.names["model"], spec.resources, options, gpus=True))
    asked["partition"] = partition_of(asked["partition"], options)
    keys = ("partition", "constraint", "gres", "gpus_per_node", "cpus_per_task")
    return " ".join(["SLURM", *(f"{key}={asked[key]}" for key in keys if asked[key])])


def partition_of(asked: str | None, options: SlurmConf) -> str | None:
    return asked or options.additional_parameters.get("partition") or os.environ.get("SBATCH_PARTITION")


def jobs_for(
    specs: Sequence[RunSpec], options: SlurmConf, gpus: bool = True, corpora: Corpora | None = None
) -> list[Job]:
    require_at_least(options, "hydra.launcher.", runs_per_task=1, max_tasks=1, array_parallelism=1, max_num_timeout=0)
    require_at_least(options, "hydra.launcher.", tflops=1e-4)
    for name, values in options.per_model.items():
        typed(Resources, values, f"hydra.launcher.per_model.{name}.")
    spare = max(1, options.max_tasks - len({spec.model for spec in specs}) + 1)  # each model may end in a short task
    wanted: dict[Resources, list[RunSpec]] = {}
    for (model, wish), same in groupby(specs, key=lambda spec: (spec.names["model"], spec.resources)):
        wanted.setdefault(resources_for(model, wish, options, gpus), []).extend(same)
    least, corpora = max(options.runs_per_task or 1, math.ceil(len(specs) / spare)), corpora or Corpora()
    return [
        Job(resources, pack(own, least, None if options.runs_per_task else _shares(own, resources, options, corpora)))
        for resources, own in wanted.items()
    ]


def _shares(specs: Sequence[RunSpec], resources: Resources, options: SlurmConf, corpora: Corpora) -> dict[str, float]:
    """Each run's estimated share of a task's time. The submitting machine says nothing about a node's rate."""
    gpu = bool(resources.gpus_per_node or resources.gres)
    timed = {} if options.tflops else saved_rates(specs, partial(place_of, options))
    rate = Rate(options.tflops or (GPU_TFLOPS if gpu else CORE_TFLOPS * resources.cpus_per_task), gpu, by_model=timed)
    return {
        run_id: 1 / UNTIMED_RUNS if cost.untimed else cost.seconds / (FILLED * 60 * resources.timeout_min)
        for run_id, cost in costs(specs, corpora, rate).items()
    }
