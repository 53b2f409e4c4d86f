"""Questions to SLURM. None needs `sacct`, which many clusters lack."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from icl_bench.errors import ServiceError

DEFAULTS = ("account", "partition", "qos", "constraint", "reservation", "wckey", "clusters")
REACHING = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
"""What sbatch needs to find its controller, and be let in."""
LOST = {"TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED"}
"""The states of a task that SLURM itself has ended."""
ENDED = {*LOST, "COMPLETED", "FAILED", "CANCELLED", "OUT_OF_MEMORY", "DEADLINE", "REVOKED"}
LATE_FILES = 60
"""Seconds for which a network file system may hide a file that another machine has made."""

TaskKey = tuple[str, int]
"""A job's name, and an index in its array."""


class Seen(NamedTuple):
    """A task, as squeue shows it."""

    state: str
    node: str
    reason: str  # why it is pending


def _call(*command: str) -> str:
    if not shutil.which(command[0]):
        raise ServiceError(f"There is no {command[0]} on this machine. Use SLURM from one of its login nodes.")
    # A user's SQUEUE_STATES or SQUEUE_PARTITION would hide jobs, which would then be submitted twice.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))}
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120, env=env).stdout
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"{command[0]} failed: {str(error.stderr or error).strip()}") from error


def tasks() -> dict[TaskKey, Seen]:
    """This user's, with those that have ended and that SLURM still remembers, by default for five minutes."""
    options = ("--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%N|%r|%j")
    rows = re.findall(r"^\d+_?(\d*)\|(.*?)\|(.*?)\|(.*?)\|(.*)$", _call("squeue", *options), re.MULTILINE)
    return {(name, int(index or 0)): Seen(*seen) for index, *seen, name in rows}


def queue() -> dict[TaskKey, str]:
    """The state of this user's unfinished tasks."""
    return {key: seen.state for key, seen in tasks().items() if seen.state not in ENDED}


def appears(found: Callable[[], bool]) -> bool:
    """Whether a file that another machine has made is found here, now or after a network file system's delay."""
    deadline = time.monotonic() + LATE_FILES
    while not (met := found()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return met


def array_limit() -> int:
    config = _call("scontrol", "show", "config")
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|\bmax_array_tasks=)(\d+)", config, re.MULTILINE)
    return max(1, min(map(int, limits), default=1))


def time_limit(partition: str | None) -> float:
    """The most minutes that a job may ask of any of these partitions, or of the default one."""
    limits = []
    for name, limit in map(str.split, _call("sinfo", "--noheader", "--all", "--format=%P %l").splitlines()):
        if name.rstrip("*") in partition.split(",") if partition else name.endswith("*"):
            parts = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
            limits.append(1440 * int(parts[1] or 0) + 60 * int(parts[2] or 0) + int(parts[3]) if parts else math.inf)
    return max(limits, default=math.inf)


def requeue_if_preempted(job: str) -> None:
    """A task that ends by itself within a pre-emption's grace time is not requeued before SLURM 24.05."""
    if re.search(r"\bPreemptTime=\d", _call("scontrol", "show", "job", job)):
        _call("scontrol", "requeue", job)


@contextmanager
def submitting(given: Collection[str]) -> Iterator[None]:
    """Hide what an allocation or a shell profile would pass on to sbatch, where it overrides the script.

    A user's default account and the like stay, unless the job has its own among `given`.
    """
    kept = {*REACHING, *(f"SBATCH_{key.upper()}" for key in DEFAULTS if key not in given)}
    prefixes = ("SLURM_", "SLURMD_", "SRUN_", "SBATCH_", "SUBMITIT_")
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefixes) and name not in kept}
    try:
        yield
    finally:
        os.environ.update(hidden)


def has_gpus() -> bool:
    return "gpu" in _call("sinfo", "--noheader", "--all", "--format=%G")


def cancel(names: Iterable[str]) -> None:
    for name in names:
        _call("scancel", f"--user={os.getuid()}", f"--name={name}")
