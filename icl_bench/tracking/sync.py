"""Bringing MLflow up to date with the records. It can stop anywhere, and be repeated, with no run lost or doubled.

A ledger lists the records that are in, so that a repeat asks the store for nothing but its experiments. Each line
names its experiment by id and creation time: a store that was wiped or replaced is filled again.
"""

import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from icl_bench.files import digest
from icl_bench.terminal import progress
from icl_bench.tracking.artifacts import write_artifacts
from icl_bench.tracking.records import Record, Records
from icl_bench.tracking.runs import TAG, Run
from icl_bench.tracking.store import Store, import_mlflow

FEW = 100
"""Up to this many runs are looked up one by one; for more, the whole store is listed."""
CURVE_POINTS = 1000


def sync(store: Store, seconds: float = math.inf) -> int:
    """Log the records that the store lacks, for at most about `seconds`, and return their number."""
    records, logged = Records(store.output_dir), 0
    if not (statuses := records.statuses()):
        return 0
    with store.opened(patience=min(seconds, 1800)):
        experiments, ledger = store.experiments(), store.output_dir / "mlflow.ledger"
        marks, lines = set(map(_mark, experiments)), ledger.read_text().splitlines() if ledger.exists() else []
        known = {entry for mark, _, entry in (line.partition(" ") for line in lines) if mark in marks}
        entries = {run_id: _entry(records, run_id, status) for run_id, status in statuses.items()}
        due = sorted(run_id for run_id, entry in entries.items() if entry not in known)
        listed = None
        if len(due) > FEW and seconds == math.inf:
            listed = {run.data.tags[TAG + "run_id"]: run for run in store.search(experiments, deleted=True)}
        by_name: dict[str, Any] = {}
        deadline = time.monotonic() + seconds
        with ledger.open("a", buffering=1) as file, progress("MLflow", len(due)) as advance:
            for run_id in due:
                if time.monotonic() > deadline:
                    break
                if (record := records.read(run_id, details=True)) is None:
                    continue
                if (name := f"{record['about']['study']}/{record['names']['dataset']}") not in by_name:
                    by_name[name] = store.experiment(name)
                earlier = next(store.search(experiments, run_id, True), None) if listed is None else listed.get(run_id)
                if earlier is None or (earlier.info.status != "FINISHED" and earlier.info.lifecycle_stage == "active"):
                    _log(store.client, by_name[name], earlier, record)
                    logged += 1
                file.write(f"\n{_mark(by_name[name])} {entries[run_id]}")
                advance(1)
    return logged


def _mark(experiment: Any) -> str:
    return digest([experiment.experiment_id, experiment.creation_time, experiment.name])


def _entry(records: Records, run_id: str, status: str) -> str:
    """A run finishes once, but may fail again, for another cause."""
    return f"{run_id} {status}" + (f" {(records.read(run_id) or {}).get('ended')}" if status == "failed" else "")


def _log(client: Any, experiment: Any, earlier: Any, record: Record) -> None:
    """A failed or half-logged attempt is completed in place. The status is set last."""
    entities, run = import_mlflow().entities, Run.of(record)
    started, ended = (int(1000 * record[key]) for key in ("started", "ended"))
    held = earlier or client.create_run(experiment.experiment_id, started, run.tags(), run.name)
    metrics = [entities.Metric(name, value, ended, 0) for name, value in run.metrics.items()]
    for name, points in record["details"].get("curves", {}).items():
        stride = math.ceil(len(points) / CURVE_POINTS)
        metrics += [entities.Metric(name, value, ended, step) for step, value in points[::-stride]]
    params = [entities.Param(key, value) for key, value in run.params.items() if key not in held.data.params]
    tags = [entities.RunTag(key, value) for key, value in run.tags().items() if held.data.tags.get(key) != value]
    client.log_batch(held.info.run_id, metrics, params, tags, synchronous=True)
    if TAG + "error" in held.data.tags and not run.cause:
        client.delete_tag(held.info.run_id, TAG + "error")
    with TemporaryDirectory() as folder:
        write_artifacts(record, Path(folder))
        client.log_artifacts(held.info.run_id, folder)
    client.set_terminated(held.info.run_id, run.status.upper(), ended)


def synced_runs(store: Store) -> list[Run]:
    """All runs in the store, after it has caught up."""
    sync(store)
    if not store.exists():
        return []
    with store.opened():
        return store.runs()


def log_report(store: Store, files: dict[str, bytes], fingerprint: str, metrics: dict[str, float]) -> None:
    """A summary run with the report's files. The same report is logged once."""
    with store.opened():
        client, experiment = store.client, store.experiment("reports")
        found = client.search_runs([experiment.experiment_id], f"tags.`{TAG}report` = '{fingerprint}'")
        if found and found[0].info.status == "FINISHED":
            return
        name, tags = f"report of {metrics['runs']:,.0f} runs", {TAG + "report": fingerprint}
        run = found[0] if found else client.create_run(experiment.experiment_id, tags=tags, run_name=name)
        for key, value in metrics.items():
            client.log_metric(run.info.run_id, key, value)
        with TemporaryDirectory() as folder:
            for path, content in files.items():
                Path(folder, path).parent.mkdir(exist_ok=True)
                Path(folder, path).write_bytes(content)
            client.log_artifacts(run.info.run_id, folder)
        client.set_terminated(run.info.run_id)
