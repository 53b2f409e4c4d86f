"""`hydra/launcher=slurm`: it submits what SLURM doesn't hold yet, and each task works through many runs."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hydra_plugins.icl_bench_launchers._arrays import Task, result_of, submit, wait_for, withdraw
from hydra_plugins.icl_bench_launchers._executor import Executor
from hydra_plugins.icl_bench_launchers._jobs import jobs_for, place_of, resources_for
from hydra_plugins.icl_bench_launchers._options import SlurmConf

from icl_bench.errors import BenchError, InputError
from icl_bench.sweep.calls import Call
from icl_bench.sweep.command import Command
from icl_bench.sweep.execution import slurm
from icl_bench.sweep.execution.launches import Launch, read_launches
from icl_bench.sweep.execution.progress import watching
from icl_bench.sweep.execution.states import claiming
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.plan import Plan, bundles, is_done
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import count, say
from icl_bench.tracking.records import Records


class SlurmExecutor(Executor):
    def __init__(self, options: SlurmConf) -> None:
        self.options = options

    def describe(self, plan: Plan) -> list[str]:
        return [str(job) for job in jobs_for(plan.pending, self.options, corpora=plan.corpora)]

    def place(self, spec: RunSpec) -> str:
        """See `icl_bench.sweep.planning.calibration`."""
        return place_of(self.options, spec)

    def execute(self, command: Command, plan: Plan) -> None:
        folder, specs = plan.output_dir, plan.pending
        for url in sorted({getattr(spec.model, "base_url", None) or "" for spec in specs}):
            if urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"):
                say(
                    f"Warning: on a compute node, {url} is that node itself. Pass the server's host name, or let each "
                    "task start a server with model.command."
                )
        adopted = self._submit_missing(plan, specs)
        if not self.options.wait:
            return
        say("Waiting. Ctrl-C ends the wait and leaves the jobs; `icl-bench cancel` ends them.")
        records, earlier = Records(folder), None
        while True:
            lost = _wait(folder, specs)
            # An earlier command may have been killed before its jobs had their instructions.
            lost |= {spec.id for spec in adopted if not records.status(spec.id)}
            lost -= {run_id for run_id, (launch, _) in _last_tasks(folder).items() if launch.closed}
            specs = [spec for spec in specs if spec.id in lost and not is_done(spec, records)]
            if not specs or specs == earlier:  # or a run that outlasts the time limit would start for ever
                return
            say(f"Submitting {count(len(specs), 'run')} again, whose tasks SLURM ended and did not requeue.")
            adopted, earlier = self._submit_missing(plan, specs), specs

    def call(self, calls: Sequence[Call], output_dir: Path, name: str, tick: Callable[[], None]) -> list[Any]:
        """Their launches hold no runs, and last only as long as the wait, so that `icl-bench cancel` finds them."""
        if not self.options.wait:
            raise InputError("This command waits for its tasks. Leave out hydra.launcher.wait=false.")
        asked = partial(resources_for, options=self.options, gpus=slurm.has_gpus())
        tasks = [Task(call.attempt, asked(call.model, call.resources), self.environment) for call in calls]
        withdraw(output_dir, f"-{name}")
        own = f"-{os.getpid()}-{name}"
        try:
            jobs = submit(output_dir, tasks, self.options, own)
            endings = wait_for({key for key, _ in jobs.values()}, tick)
        finally:
            withdraw(output_dir, own)
        return [result_of(job, endings.get(key), output_dir) for key, job in (jobs[task] for task in tasks)]

    def _submit_missing(self, plan: Plan, specs: Sequence[RunSpec]) -> list[RunSpec]:
        """Returns the runs that were already in the queue."""
        folder, gpus = plan.output_dir, slurm.has_gpus()
        with claiming(folder) as held:
            if adopted := [spec for spec in specs if spec.id in held]:
                say(f"Not submitting {count(len(adopted), 'run')}: already in the queue.")
            left = [spec for spec in specs if spec.id not in held and not is_done(spec, Records(folder))]
            tasks = [
                Task(partial(_run, runs), job.resources, self.environment, runs)
                for job in jobs_for(left, self.options, gpus, plan.corpora)
                for runs in job.tasks
            ]
            submit(folder, tasks, self.options)
        return adopted


def _run(specs: Sequence[RunSpec], log: Path) -> None:
    """A task that was requeued passes over the runs that have finished."""
    worker = Worker(specs[0].output_dir, log=str(log))
    if failures := sum(not finished for group in bundles(specs) for finished in worker.run_group(group)):
        raise BenchError(f"{count(failures, 'run')} of this task failed.")


def _wait(folder: Path, specs: Sequence[RunSpec]) -> set[str]:
    """Until no task that holds one of the runs is in the queue. Returns the runs of those that SLURM itself ended."""
    records, ids = Records(folder), {spec.id for spec in specs}
    tasks = {run_id: (launch.name, index) for run_id, (launch, index) in _last_tasks(folder).items() if run_id in ids}
    with watching(folder, len(ids)) as tick:

        def count_ended() -> None:
            ids.difference_update(ended := {run_id for run_id in ids if records.status(run_id)})
            tick(len(ended))

        endings = wait_for(set(tasks.values()), count_ended)
    return {run_id for run_id, task in tasks.items() if task in endings and endings[task].state in slurm.LOST}


def _last_tasks(folder: Path) -> dict[str, tuple[Launch, int]]:
    """By run: the array and the index with which it was last submitted."""
    arrays = (launch for launch in read_launches(folder) if launch.on_slurm)
    return {run_id: (launch, index) for launch in arrays for index, task in enumerate(launch.tasks) for run_id in task}
