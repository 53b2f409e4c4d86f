"""`hydra/launcher=local`: a bounded pool of worker processes on this machine."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra_plugins.icl_bench_launchers._executor import Executor
from hydra_plugins.icl_bench_launchers._options import LocalConf
from hydra_plugins.icl_bench_launchers._pool import run_pool

from icl_bench.devices import cores, has_apple_gpu, visible_gpus
from icl_bench.errors import BenchError, InputError, require_at_least
from icl_bench.sweep.calls import Call
from icl_bench.sweep.command import Command
from icl_bench.sweep.execution import recording
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.plan import Plan, bundles
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import say
from icl_bench.tracking.records import Records


class LocalExecutor(Executor):
    def __init__(self, options: LocalConf) -> None:
        self.options = options

    def describe(self, plan: Plan) -> list[str]:
        return [f"Worker {number}: {slot}" for number, slot in enumerate(self._slots(len(bundles(plan.pending))))]

    def execute(self, command: Command, plan: Plan) -> None:
        environments, retried = self._environments(len(bundles(plan.pending))), set[str]()

        def retry_once(spec: RunSpec, cause: str, log: Path) -> bool:
            if spec.id in retried:
                Records(spec.output_dir).write(recording.failed(spec, BenchError(cause), time.time(), str(log)))
                return False
            say(f"Trying run {spec.id} again. {cause} See {log}")
            retried.add(spec.id)
            return True

        with command.launching(plan) as (launch, specs):
            run_pool(_run, bundles(specs), environments, launch.logs(plan.output_dir), command.tick, retry_once)

    def call(self, calls: Sequence[Call], output_dir: Path, name: str, tick: Callable[[], None]) -> list[Any]:
        """Each in a new process, so that it finds its GPU empty."""
        environments, logs = self._environments(len(calls)), output_dir / "logs" / name
        groups = run_pool(_attempt, [[call] for call in calls], environments, logs, lambda _: tick(), fresh=True)
        return [result for [result] in groups]

    def _environments(self, most: int) -> list[dict[str, str]]:
        return [slot | self.environment for slot in self._slots(most)]

    def _slots(self, most: int) -> list[dict[str, str]]:
        """The variables that give each worker its GPUs and its cores."""
        options, each = self.options, self.options.gpus_per_worker
        gpus = ["0"] if has_apple_gpu() else visible_gpus()
        require_at_least(options, "hydra.launcher.", workers=1, workers_per_gpu=1, gpus_per_worker=0)
        if 0 < len(gpus) < each:
            raise InputError(f"hydra.launcher.gpus_per_worker is {each}, but only {len(gpus)} are visible.")
        leases = (
            [",".join(gpus[start : start + each]) for start in range(0, len(gpus) - each + 1, each)] if each else []
        )
        workers = options.workers or len(leases) * options.workers_per_gpu or max(1, cores() // 4)
        workers, leases = min(workers, most), leases or [""]
        return [
            {"CUDA_VISIBLE_DEVICES": leases[number % len(leases)]}
            | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(max(1, cores() // workers)))
            for number in range(workers)
        ]


_worker = cache(Worker)
"""A process keeps one, and with it the model, from bundle to bundle."""


def _run(specs: Sequence[RunSpec], log: Path) -> Iterator[bool]:
    return _worker(specs[0].output_dir, log=str(log)).run_group(specs)


def _attempt(calls: Sequence[Call], log: Path) -> Iterator[Any]:
    return (call.attempt(log) for call in calls)
