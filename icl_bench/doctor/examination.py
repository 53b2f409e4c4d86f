"""The checks on the machine where the command is typed, and the errands that it sends through the launcher."""

import platform
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from icl_bench.doctor.findings import Finding, Findings
from icl_bench.doctor.node import Errand, Report, software
from icl_bench.doctor.shared_folder import SharedFolder
from icl_bench.errors import BenchError, cause_of
from icl_bench.sweep.calls import Call, launch_calls
from icl_bench.sweep.planning.calibration import place_for, save_rate
from icl_bench.sweep.planning.plan import Plan
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.store import Store

STORE_PATIENCE = 60


def examine(plan: Plan, launcher: Any) -> dict[str, Findings]:
    """By the title of each machine's section. Saves the rates of the nodes on which nothing failed."""
    sections = {f"This machine ({platform.node()})": (here := Findings())}
    here.check("software", lambda: software() + f"; {platform.platform()}")
    if not here.check("output folder", partial(_output_folder, plan.output_dir)):
        return sections
    here.check("tracking store", partial(_store, Store(plan.output_dir)))
    causes = [*plan.causes(skipped=False), *dict.fromkeys(cause for _, cause in plan.blocked)]
    here.found += [Finding("plan", "FAILED", cause) for cause in causes]
    blocked, place = {spec.id for spec, _ in plan.blocked}, place_for(launcher)
    by_model: dict[Any, list[RunSpec]] = {}
    for spec in plan.runs.values():
        if spec.id not in blocked:
            by_model.setdefault(spec.model, []).append(spec)
    with tempfile.TemporaryDirectory(prefix="doctor-", dir=plan.output_dir, ignore_cleanup_errors=True) as scratch:
        errands = [
            Errand.of(specs, SharedFolder.offer(Path(scratch, str(at)))) for at, specs in enumerate(by_model.values())
        ]
        calls = [Call(errand.run, errand.spec.resources, errand.spec.names["model"]) for errand in errands]
        try:
            reports = launch_calls(launcher, calls, plan.output_dir, "doctor")
        except BenchError as error:
            here.found.append(Finding("launcher", "FAILED", cause_of(error)))
            return sections
        for number, (errand, report) in enumerate(zip(errands, reports, strict=True), start=1):
            title = f"Task {number}: model={errand.spec.names['model']}"
            if not isinstance(report, Report):
                sections[f"{title}, on {place(errand.spec)}"] = Findings([Finding("start", "FAILED", str(report))])
                continue
            sections[f"{title}, on {report.host}"] = findings = report.findings
            findings.check("cache", partial(errand.folder.read_reply, report.host))
            if report.rate and not findings.failures:
                save_rate(errand.spec, place, report.rate)
                findings.found.append(Finding("calibration", "ok", f"`plan` now counts on {report.rate}"))
    return sections


def _output_folder(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, FileLock(Path(scratch, "lock")):
        free = shutil.disk_usage(folder).free
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[path] for path in Path(folder.resolve(), "any").parents if path in kinds), "unknown")
    return f"{folder} ({kind}) takes files and locks; {free / 1e9:,.1f} GB free"


def _store(store: Store) -> str:
    """Nothing is logged, as MLflow can't remove a run for good."""
    with store.opened(STORE_PATIENCE):
        found = f"{store.uri} opens, with {len(store.experiments())} of our experiments"
        if not store.database:
            return found
        with closing(sqlite3.connect(store.database, timeout=STORE_PATIENCE)) as connection:
            if (answer := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(f"malformed: {answer}")
            connection.execute("UPDATE alembic_version SET version_num = version_num")
            connection.rollback()
    return f"{found}; it is whole, and can be written"
