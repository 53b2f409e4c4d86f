"""`hydra/launcher=slurm`: job arrays through submitit, in which each task works through many runs."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hydra.core.config_store import ConfigStore
from hydra_plugins.icl_bench_launchers._base import PlanLauncher

if TYPE_CHECKING:
    from icl_bench.sweep.command import Command
    from icl_bench.sweep.planning import Plan


@dataclass
class SlurmConf:
    """docs/clusters.md describes the keys. A resource that is None comes from `model.resources`."""

    _target_: str = f"{__name__}.SlurmLauncher"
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
    runs_per_task: int = 20
    max_tasks: int = 500
    array_parallelism: int = 256
    max_num_timeout: int = 20
    signal_delay_s: int = 120
    wait: bool = True


ConfigStore.instance().store(group="hydra/launcher", name="slurm", node=SlurmConf, provider="icl-bench")


class SlurmLauncher(PlanLauncher):
    def __init__(self, **options: Any) -> None:
        self.options = SlurmConf(**options)

    def describe(self, plan: "Plan") -> list[str]:
        from hydra_plugins.icl_bench_launchers._jobs import jobs_for

        return [str(job) for job in jobs_for(plan.pending, self.options)]

    def execute(self, command: "Command", plan: "Plan") -> None:
        from hydra_plugins.icl_bench_launchers._submission import submit_and_wait

        if plan.pending:
            submit_and_wait(plan, self.options, self.environment)
