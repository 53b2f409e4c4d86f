"""Functions as the tasks of SLURM arrays: submitting them, waiting for them, and what each does on its node."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from hydra_plugins.icl_bench_launchers._jobs import Job, Resources, partition_of
from hydra_plugins.icl_bench_launchers._options import SlurmConf
from submitit.core.utils import FailedJobError

from icl_bench.errors import BenchError, InputError, ServiceError
from icl_bench.sweep.execution import slurm
from icl_bench.sweep.execution.launches import Launch, begin, read_launches
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.terminal import say

POLL = (1.0, 30.0)
"""Seconds between looks at the queue: the first at the start, and the second after ten minutes."""
OUTAGE = 600.0
"""Seconds for which squeue may fail before the wait ends."""
GRACE = 3
"""Seconds from SIGTERM to the end, in which the signal to requeue may still arrive."""


@dataclass(eq=False)
class Task(submitit.helpers.Checkpointable):
    """`function` takes the path of its log. When the task is requeued, it is called again."""

    function: Callable[[Path], Any]
    resources: Resources
    environment: dict[str, str]
    runs: Sequence[RunSpec] = ()  # which `icl-bench status` follows

    def __call__(self) -> Any:
        os.environ.setdefault("OMP_NUM_THREADS", os.environ.get("SLURM_CPUS_PER_TASK", "1"))
        os.environ.update(self.environment)
        signal.signal(signal.SIGTERM, _end_soon)  # submitit ignores it, and a cancelled task would work on
        return self.function(submitit.JobEnvironment().paths.stdout)


def _end_soon(*_: Any) -> None:
    signal.alarm(GRACE)
    with suppress(ServiceError):
        slurm.requeue_if_preempted(submitit.JobEnvironment().job_id)


def submit(
    folder: Path, tasks: Sequence[Task], options: SlurmConf, suffix: str = ""
) -> dict[Task, tuple[slurm.TaskKey, submitit.Job[Any]]]:
    """In as few arrays as the cluster allows, each with a launch whose name ends in `suffix`."""
    alike: dict[Resources, list[Task]] = {}
    for task in tasks:
        alike.setdefault(task.resources, []).append(task)
    for resources in alike:
        _check_time(resources, options)
    limit, submitted = slurm.array_limit(), dict[Task, Any]()
    for array in (same[start : start + limit] for same in alike.values() for start in range(0, len(same), limit)):
        about = Job(array[0].resources, [task.runs for task in array])
        launch = Launch([[spec.id for spec in task.runs] for task in array if task.runs], on_slurm=True)
        launch.name += suffix
        begin(folder, launch, (spec.arguments for task in array for spec in task.runs))
        try:
            jobs = _submit_array(launch.logs(folder), array, len(array) / len(tasks), options)
        except FailedJobError as error:
            raise ServiceError(
                f"SLURM refused {about}\n{str(error).strip()}\n"
                "Repeating the command submits only what is not yet queued."
            ) from error
        launch.job = jobs[0].job_id.partition("_")[0]
        launch.save(folder)
        say(f"Submitted job {launch.job}: {about}")
        submitted |= {task: ((launch.name, index), jobs[index]) for index, task in enumerate(array)}
    return submitted


def _check_time(asked: Resources, options: SlurmConf) -> None:
    """Many clusters accept a job that is over its partition's limit, to pend for ever. A QOS may lift it."""
    partition = partition_of(asked.partition, options)
    if not asked.qos and asked.timeout_min > (limit := slurm.time_limit(partition)):
        where = f"the partition {partition}" if partition else "the default partition"
        raise InputError(
            f"A task asks for {asked.timeout_min} minutes, and {where} "
            f"allows {limit:.0f}. Pass hydra.launcher.timeout_min={limit:.0f}, or another hydra.launcher.partition."
        )


def _submit_array(logs: Path, tasks: Sequence[Task], share: float, options: SlurmConf) -> list[submitit.Job[Any]]:
    """The job is named as its folder of logs. `share` is its part of the command's tasks."""
    asked = {key: value for key, value in vars(tasks[0].resources).items() if value}
    minutes, memory = asked.pop("timeout_min"), asked.pop("mem_gb", None)
    more = {key.replace("-", "_") for key in options.additional_parameters}
    memory = None if more & {"mem", "mem_per_cpu", "mem_per_gpu"} else memory  # sbatch takes only one of them
    executor = submitit.SlurmExecutor(logs, max_num_timeout=options.max_num_timeout)
    executor.update_parameters(
        **asked,
        **({"mem": f"{round(1024 * memory)}M"} if memory else {}),
        job_name=logs.name,
        wckey=None,  # submitit's own is refused where wckeys are enforced
        time=minutes,
        signal_delay_s=min(options.signal_delay_s, minutes * 60 // 4),
        array_parallelism=max(1, int(options.array_parallelism * share)),
        setup=options.setup,
        stderr_to_stdout=True,
        additional_parameters={"requeue": True} | options.additional_parameters,
    )
    with slurm.submitting({*asked, *more}):
        return executor.submit_array(tasks)


def wait_for(keys: set[slurm.TaskKey], tick: Callable[[], None]) -> dict[slurm.TaskKey, slurm.Seen]:
    """Until none is in the queue, so a killed job ends the wait too. Returns how they ended, as far as was seen."""
    start = answered = time.monotonic()
    told = {"None", "Resources", "Priority", "JobArrayTaskLimit"}  # the ordinary reasons to wait
    endings: dict[slurm.TaskKey, slurm.Seen] = {}
    while keys:
        time.sleep(min(POLL[1], POLL[0] + (time.monotonic() - start) / 20))
        try:
            ours, answered = {key: seen for key, seen in slurm.tasks().items() if key in keys}, time.monotonic()
            endings |= {key: seen for key, seen in ours.items() if seen.state in slurm.ENDED}
            if all(seen.state in slurm.ENDED for seen in ours.values()):
                break
            for reason in {seen.reason for seen in ours.values() if seen.state == "PENDING"} - told:
                say(f"Some tasks are pending: {reason}.")
                told.add(reason)
        except ServiceError:
            if time.monotonic() - answered > OUTAGE:
                raise
        tick()
    return endings


def withdraw(folder: Path, suffix: str) -> None:
    """Cancel the launches whose names end so, and forget them once none of their tasks can write any more."""
    launches = [launch for launch in read_launches(folder) if launch.name.endswith(suffix)]
    while left := {launch.name for launch in launches} & {name for name, _ in slurm.queue()}:
        slurm.cancel(left)
        time.sleep(1)
    for launch in launches:
        launch.path(folder).unlink(missing_ok=True)


def result_of(job: submitit.Job[Any], ending: slurm.Seen | None, folder: Path) -> Any:
    """What the task's function returned, or a BenchError that says why there is nothing."""
    state, node, _ = ending or ("", "", "")
    log, has_result = job.paths.stdout, job.paths.result_pickle.exists
    if (state == "COMPLETED" and slurm.appears(has_result)) or (not state and has_result()):
        return job.result()
    if state == "FAILED" and not log.exists():  # SLURM opens the log before it starts anything
        return BenchError(
            f"{node} does not see {folder}, or can't write to it: job {job.job_id} ran there and left no log. Choose "
            "an output folder on a file system that the nodes share."
        )
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    last = [line for line in lines if line.strip() and not line.startswith(("srun:", "submitit "))][-1:]
    return BenchError(
        f"Job {job.job_id} ended{f' as {state}' * bool(state)}{f' on {node}' * bool(node)} with no result."
        + "".join(f" Its log, {log}, ends with: {line}" for line in last)
    )
