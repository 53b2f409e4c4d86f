"""What has been launched, and what became of it. Records decide; SLURM and the process table tell the rest."""

import json
import platform
import re
import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

import psutil

from icl_bench.files import write_atomically
from icl_bench.sweep import slurm
from icl_bench.terminal import count
from icl_bench.tracking.records import Records

EXAMPLES = 3
KILLED = "It was stopped while it ran: killed, cancelled, or out of time or memory."
UNSTARTED = "Its launch ended before it started."


def marker(output_dir: Path, run_id: str) -> Path:
    """Exists from a run's start until its record is written, and holds the path of its worker's log."""
    return output_dir / "launches" / "running" / run_id


@dataclass
class Launch:
    """One SLURM array, or the work of one local command. It is saved before anything starts."""

    tasks: list[list[str]]  # run ids
    on_slurm: bool = False
    job: str | None = None
    name: str = field(default_factory=lambda: f"icl-{time.strftime('%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")
    created: float = field(default_factory=time.time)
    host: str = field(default_factory=platform.node)
    pid: int = field(default_factory=lambda: psutil.Process().pid)
    closed: bool = False

    def path(self, output_dir: Path) -> Path:
        return output_dir / "launches" / f"{self.name}.json"

    def save(self, output_dir: Path) -> None:
        write_atomically(self.path(output_dir), json.dumps(asdict(self)))

    def logs(self, output_dir: Path) -> Path:
        return output_dir / "logs" / self.name

    def log(self, output_dir: Path, index: int) -> str | None:
        """submitit's name for a task's log."""
        task = f"{self.job}_{index}" if len(self.tasks) > 1 else self.job
        return str(self.logs(output_dir) / f"{task}_0_log.out") if self.job else None

    def process(self) -> psutil.Process | None:
        """The local command, if it still runs on this machine."""
        if self.on_slurm or self.closed or self.host != platform.node():
            return None
        try:
            process = psutil.Process(self.pid)
            same = process.create_time() <= self.created + 1  # and not a later process with its number
            return process if same and process.status() != psutil.STATUS_ZOMBIE else None
        except psutil.NoSuchProcess:
            return None


@dataclass(frozen=True)
class State:
    """`status` is finished, failed, running, queued, or stopped: launched, but never started."""

    status: str
    cause: str = ""
    log: str | None = None
    slurm: str | None = None  # the state of its task, while that is in the queue


def read_launches(output_dir: Path) -> list[Launch]:
    """Oldest first."""
    launches = []
    for path in (output_dir / "launches").glob("*.json"):
        try:
            launches.append(Launch(**json.loads(path.read_bytes())))
        except FileNotFoundError:  # another command has tidied it away
            continue
    return sorted(launches, key=lambda launch: launch.created)


def survey(output_dir: Path) -> dict[str, State]:
    """Every run that was launched or has a record."""
    records, launches = Records(output_dir), read_launches(output_dir)
    statuses = records.statuses()
    unsettled = [launch for launch in launches if any(run not in statuses for task in launch.tasks for run in task)]
    queue = slurm.queue() if any(launch.on_slurm for launch in unsettled) else {}
    started = {path.name for path in marker(output_dir, "any").parent.glob("*")}
    states = {}
    for launch in unsettled:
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
                    states[run_id] = State("stopped", UNSTARTED, log)
    for run_id, status in statuses.items():
        states[run_id] = State(status)
        if status == "failed" and (error := (records.read(run_id) or {}).get("error")):
            states[run_id] = State(status, error["cause"], error["log"] or str(records.path(run_id, status)))
    return states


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
    return (mark.read_text() or None) if mark.exists() else None


def begin(output_dir: Path, launch: Launch, arguments: Iterable[Sequence[str]]) -> None:
    """Save a launch, clear what earlier attempts at its runs left, and drop launches that tell nothing more."""
    ids, records = {run_id for task in launch.tasks for run_id in task}, Records(output_dir)
    launch.save(output_dir)
    records.forget_failures(ids, arguments)
    for mark in marker(output_dir, "any").parent.glob("*"):
        if mark.name in ids:
            mark.unlink(missing_ok=True)
    for old in read_launches(output_dir):
        over = old.on_slurm or old.closed or (old.host == launch.host and old.process() is None)
        if over and old.name != launch.name:
            runs = (run_id for task in old.tasks for run_id in task)
            if all(run_id in ids or records.status(run_id) for run_id in runs):
                old.path(output_dir).unlink(missing_ok=True)


def cancel(output_dir: Path) -> list[str]:
    """Stop all that is launched from this output folder, and return the launches' names."""
    launches = read_launches(output_dir)
    queued = {name for name, _ in slurm.queue()} if any(launch.on_slurm for launch in launches) else set()
    names = [launch.name for launch in launches if launch.name in queued]
    for launch in launches:
        if launch.name in queued:
            launch.closed = True  # which tells a waiting command not to submit it again
            launch.save(output_dir)
    slurm.cancel(names)
    for launch in launches:
        if process := launch.process():
            process.terminate()
            names.append(launch.name)
    return names
