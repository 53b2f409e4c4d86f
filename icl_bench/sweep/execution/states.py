"""What became of each run. Records decide; SLURM and the process table tell the rest."""

import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from filelock import FileLock

from icl_bench.sweep.execution import slurm
from icl_bench.sweep.execution.launches import marker, read_launches
from icl_bench.terminal import count
from icl_bench.tracking.records import Records

EXAMPLES = 3
SETTLING = 60
"""Seconds to wait for a task that is ending, which may be gone in a moment or be requeued."""
KILLED = "It was stopped while it ran: killed, cancelled, or out of time, memory or disk space."
UNSTARTED = "Its launch ended before it started."
NO_LOG = f"{UNSTARTED} If no log exists, its node may not see this folder: `icl-bench doctor` checks that."


@dataclass(frozen=True)
class State:
    """`status` is finished, failed, running, queued, or stopped: launched, but never started."""

    status: str
    cause: str = ""
    log: str | None = None
    slurm: str | None = None  # the state of its task, while that is in the queue


def run_states(output_dir: Path) -> dict[str, State]:
    """Every run that was launched or has a record."""
    records, launches = Records(output_dir), read_launches(output_dir)
    statuses = records.statuses()
    unfinished = [launch for launch in launches if not launch.runs <= statuses.keys()]
    queue = slurm.queue() if any(launch.on_slurm for launch in unfinished) else {}
    started = {path.name for path in marker(output_dir, "any").parent.glob("*")}
    states = {}
    for launch in unfinished:
        elsewhere = not (launch.on_slurm or launch.closed) and launch.host != platform.node()
        alive = elsewhere or launch.process() is not None
        for index, task in enumerate(launch.tasks):
            in_queue, log = queue.get((launch.name, index)), launch.log(output_dir, index)
            for run_id in (run_id for run_id in task if run_id not in statuses):
                if alive or in_queue:
                    running = run_id in started and in_queue != "PENDING"
                    states[run_id] = State("running" if running else "queued", log=log, slurm=in_queue)
                elif status := records.status(run_id):  # it ended while SLURM was asked
                    statuses[run_id] = status
                elif run_id in started:
                    states[run_id] = State("failed", KILLED, log or _worker_log(output_dir, run_id))
                else:
                    states[run_id] = State("stopped", NO_LOG if log and not launch.closed else UNSTARTED, log)
    states |= {run_id: State(status) for run_id, status in statuses.items()}
    for record in records.failures():
        error, status = record["error"], statuses.get(record["id"], "failed")
        cause = error["cause"] if status == "failed" else f"A repeat, to save the weights, failed: {error['cause']}"
        log = _in_folder(output_dir, error["log"]) or str(records.path(record["id"], "failed"))
        states[record["id"]] = State(status, cause, log)
    return states


@contextmanager
def claiming(output_dir: Path) -> Iterator[set[str]]:
    """Inside, no other command begins a launch. Gives the runs that SLURM holds."""
    output_dir.mkdir(parents=True, exist_ok=True)
    with FileLock(output_dir / ".launch.lock"):
        deadline = time.monotonic() + SETTLING
        while True:
            queued = {run_id: state.slurm for run_id, state in run_states(output_dir).items() if state.slurm}
            if "COMPLETING" not in queued.values() or time.monotonic() > deadline:
                break
            time.sleep(1)
        yield set(queued)


def by_cause(states: dict[str, State]) -> list[str]:
    """Lines about the runs that will not finish unless their command is repeated."""
    groups: dict[tuple[str, str], dict[str, State]] = {}
    for run_id, state in sorted(states.items()):
        if state.cause:  # causes that differ only in their numbers are one
            groups.setdefault((state.status, re.sub(r"\d+", "", state.cause)), {})[run_id] = state
    lines = []
    for group in sorted(groups.values(), key=len, reverse=True):
        first = next(iter(group.values()))
        lines.append(f"{count(len(group), 'run')} {first.status}: {first.cause}")
        lines += [f"  {run_id}  {state.log or ''}".rstrip() for run_id, state in islice(group.items(), EXAMPLES)]
    return lines


def _worker_log(output_dir: Path, run_id: str) -> str | None:
    mark = marker(output_dir, run_id)
    return _in_folder(output_dir, mark.read_text()) if mark.exists() else None


def _in_folder(output_dir: Path, log: str | None) -> str | None:
    """A log's path, `logs/<launch>/<file>`, under the folder as it lies now."""
    return str(output_dir.joinpath(*Path(log).parts[-3:])) if log else None
