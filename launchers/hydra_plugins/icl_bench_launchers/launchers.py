"""The keys of `hydra/launcher=local` and `slurm`, which docs/clusters.md describes.

Hydra builds only classes that it has found in a module like this one, so a class here stands for each executor.
"""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins import plugin


@dataclass
class LocalConf:
    _target_: str = f"{__name__}.Local"
    workers: int | None = None
    workers_per_gpu: int = 1
    gpus_per_worker: int = 1


@dataclass
class SlurmConf:
    """A resource that is None comes from `model.resources`."""

    _target_: str = f"{__name__}.Slurm"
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


class Local(plugin.Plugin):
    def __new__(cls, **options: Any) -> Any:
        from hydra_plugins.icl_bench_launchers._local import LocalExecutor

        return LocalExecutor(LocalConf(**options))


class Slurm(plugin.Plugin):
    def __new__(cls, **options: Any) -> Any:
        from hydra_plugins.icl_bench_launchers._slurm import SlurmExecutor

        return SlurmExecutor(SlurmConf(**options))


ConfigStore.instance().store(group="hydra/launcher", name="local", node=LocalConf, provider="icl-bench")
ConfigStore.instance().store(group="hydra/launcher", name="slurm", node=SlurmConf, provider="icl-bench")
