"""The keys of `hydra/launcher=local` and `slurm`, which docs/clusters.md describes."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class LocalConf:
    _target_: str = "hydra_plugins.icl_bench_launchers.launchers.Local"
    workers: int | None = None
    workers_per_gpu: int = 1
    gpus_per_worker: int = 1


@dataclass
class SlurmConf:
    """A resource that is None comes from `model.resources`."""

    _target_: str = "hydra_plugins.icl_bench_launchers.launchers.Slurm"
    _convert_: str = "all"
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gres: str | None = None
    timeout_min: int | None = None
    gpus_per_node: int | None = None
    cpus_per_task: int | None = None
    mem_gb: float | None = None
    per_model: dict[str, Any] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)
    additional_parameters: dict[str, Any] = field(default_factory=dict)
    runs_per_task: int | None = None
    tflops: float | None = None
    max_tasks: int = 500
    array_parallelism: int = 256
    max_num_timeout: int = 20
    signal_delay_s: int = 120
    wait: bool = True
