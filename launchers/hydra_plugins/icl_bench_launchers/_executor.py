"""What the two executors have in common. Each starts a sweep's runs, and plain calls, in the same way."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from icl_bench.sweep.calls import Call
from icl_bench.sweep.command import Command, RunFailed
from icl_bench.sweep.planning.compose import Composer
from icl_bench.sweep.planning.plan import Plan


class Executor(Launcher):
    """Runs frozen specs. The `grid` sweeper calls `execute`; other sweepers reach it through `launch`."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.loader, self.config = hydra_context.config_loader, config

    @property
    def environment(self) -> dict[str, str]:
        return dict(self.config.hydra.job.env_set)

    @abstractmethod
    def execute(self, command: Command, plan: Plan) -> None:
        """The plan's pending runs, of which there is at least one."""

    @abstractmethod
    def describe(self, plan: Plan) -> list[str]:
        """What `execute` would start."""

    @abstractmethod
    def call(self, calls: Sequence[Call], output_dir: Path, name: str, tick: Callable[[], None]) -> list[Any]:
        """See `icl_bench.sweep.calls.launch_calls`."""

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        command = Command.active(self.config)
        plan = command.start(Composer(self.loader, self.config).cells(job_overrides), self)
        if plan.pending:
            self.execute(command, plan)
        returns = []
        for overrides, outcome in zip(job_overrides, plan.outcomes, strict=True):
            result = JobReturn(overrides=overrides, status=JobStatus.FAILED)
            try:
                if isinstance(outcome, Exception):
                    raise RunFailed(str(outcome))
                result.return_value, result.status = command.metric(outcome.id), JobStatus.COMPLETED
            except RunFailed as error:
                result.return_value = error
            returns.append(result)
        return returns
