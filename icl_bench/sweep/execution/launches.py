"""What has been launched from an output folder, and how to cancel it."""

import json
import platform
import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from icl_bench.errors import Cancelled
from icl_bench.files import write_atomically
from icl_bench.sweep.execution import slurm
from icl_bench.terminal import say_once
from icl_bench.tracking.records import Records


def marker(output_dir: Path, run_id: str) -> Path:
    """Exists from a run's start until its record is written, and holds the path of its worker's log."""
    return output_dir / "launches" / "running" / run_id


@dataclass
class Launch:
    """One SLURM array, or the work of one local command. It is saved before anything starts."""

    tasks: list[list[str]]  # run ids; empty for work other than runs
    on_slurm: bool = False
    job: str | None = None
    name: str = field(default_factory=lambda: f"icl-{time.strftime('%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")
    created: float = field(default_factory=time.time)
    host: str = field(default_factory=platform.node)
    pid: int = field(default_factory=lambda: psutil.Process().pid)
    closed: bool = False
    owns_process: bool = True  # false where a user's program or notebook started it

    @property
    def runs(self) -> set[str]:
        return {run_id for task in self.tasks for run_id in task}

    def path(self, output_dir: Path) -> Path:
        return output_dir / "launches" / f"{self.name}.json"

    def save(self, output_dir: Path) -> None:
        write_atomically(self.path(output_dir), json.dumps(asdict(self)))

    def close(self, output_dir: Path) -> None:
        """Its command is over, or it was cancelled: no waiting command submits its runs again."""
        self.closed = True
        self.save(output_dir)
        self.cancel_request(output_dir).unlink(missing_ok=True)

    def cancel_request(self, output_dir: Path) -> Path:
        return self.path(output_dir).with_suffix(".cancel")

    def stop_if_cancelled(self, output_dir: Path) -> None:
        if self.cancel_request(output_dir).exists():
            raise Cancelled("The sweep was cancelled. Finished runs are kept, and repeating it goes on from them.")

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


def read_launches(output_dir: Path) -> list[Launch]:
    """Oldest first."""
    launches = []
    for path in (output_dir / "launches").glob("*.json"):
        try:
            launches.append(Launch(**json.loads(path.read_bytes())))
        except FileNotFoundError:  # another command has tidied it away
            continue
        except (ValueError, TypeError):
            say_once(f"Warning: {path} is damaged, so the runs of that launch are not followed. Delete it.")
    return sorted(launches, key=lambda launch: launch.created)


def begin(output_dir: Path, launch: Launch, arguments: Iterable[Sequence[str]]) -> None:
    """Save a launch, clear what earlier attempts at its runs left, and drop launches that tell nothing more."""
    ids, records = launch.runs, Records(output_dir)
    launch.save(output_dir)
    if not launch.tasks:
        return
    records.forget_failures(ids, arguments)
    for mark in marker(output_dir, "any").parent.glob("*"):
        if mark.name in ids:
            mark.unlink(missing_ok=True)
    for old in read_launches(output_dir):
        over = old.on_slurm or old.closed or (old.host == launch.host and old.process() is None)
        if over and old.tasks and old.name != launch.name and all(map(records.status, old.runs - ids)):
            old.path(output_dir).unlink(missing_ok=True)


def forget_runs(output_dir: Path, ids: set[str]) -> None:
    """Take deleted runs out of the launches, or they would count as never started."""
    for launch in read_launches(output_dir):
        if ids & launch.runs:
            launch.tasks = [[run_id for run_id in task if run_id not in ids] for task in launch.tasks]
            launch.save(output_dir)


def cancel(output_dir: Path) -> list[str]:
    """Stop all that is launched from this output folder, and return the launches' names."""
    launches = read_launches(output_dir)
    queued = {name for name, _ in slurm.queue()} if any(launch.on_slurm for launch in launches) else set()
    names = []
    for launch in launches:
        if launch.name in queued:
            launch.close(output_dir)
            slurm.cancel([launch.name])
        elif not (process := launch.process()):
            continue
        elif launch.owns_process:
            process.terminate()
        else:
            launch.cancel_request(output_dir).touch()
        names.append(launch.name)
    return names
