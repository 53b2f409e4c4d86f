"""Bringing MLflow up to date with the records. It can stop anywhere, and be repeated, with no run lost or doubled."""

import json
import math
import shlex
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from icl_bench.redact import redact
from icl_bench.terminal import count, progress, say
from icl_bench.tracking.artifacts import write_artifacts
from icl_bench.tracking.ledger import Ledger
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import LONGEST_TAG, TAG, Run
from icl_bench.tracking.schema import revision
from icl_bench.tracking.sqlite_runs import WRITABLE, NewRun, held_ids, insert_runs
from icl_bench.tracking.store import Store, experiment_name, import_mlflow

FEW = 100
"""Up to this many runs are looked up one by one; for more, the whole store is listed."""
BULK_FROM, BULK = 20, 250
"""From so many new runs on, the default store takes them directly, BULK in a transaction."""
CURVE_POINTS = 1000
UNRECORDED = "unrecorded"
WITHDRAWN = TAG + "deleted"


def is_withdrawn(run: Any) -> bool:
    """Whether `delete` removed it. It then stands for no run, so one that is computed again is logged again."""
    return run.info.lifecycle_stage != "active" and WITHDRAWN in run.data.tags


def sync(store: Store, seconds: float = math.inf) -> int:
    """Log the records that the store lacks, for at most about `seconds`, and return their number."""
    records, logged = Records(store.output_dir), 0
    if not (statuses := records.statuses()):
        return 0
    with store.opened(patience=min(seconds, 1800)):
        experiments, ledger = store.listed_experiments(), Ledger(store.output_dir)
        known = ledger.entries(experiments)
        entries = {run_id: _entry(records, run_id, status) for run_id, status in statuses.items()}
        due = sorted(run_id for run_id, entry in entries.items() if entry not in known)
        experiment, deadline = cache(store.experiment), time.monotonic() + seconds
        if store.database and (new := _for_bulk(store, store.database, due)):
            with progress("MLflow", len(new)) as advance:
                for start in range(0, len(new), BULK):
                    if time.monotonic() > deadline:
                        break
                    found = filter(None, (records.read(run_id, details=True) for run_id in new[start : start + BULK]))
                    batch = [(experiment(experiment_name(record)), record) for record in found]
                    insert_runs(store.database, store.artifacts, (_new_run(*pair) for pair in batch))
                    for home, inserted in batch:
                        ledger.add(home, entries[inserted["id"]])
                    logged += len(batch)
                    advance(len(batch))
            due = sorted(set(due) - set(new))
        listed = None
        if len(due) > FEW and seconds == math.inf:
            listed = {run.data.tags[TAG + "run_id"]: run for run in _standing(store, experiments)}
        with progress("MLflow", len(due)) as advance:
            for run_id in due:
                if time.monotonic() > deadline:
                    break
                if (record := records.read(run_id, details=True)) is None:
                    continue
                home = experiment(experiment_name(record))
                earlier = next(_standing(store, experiments, run_id), None) if listed is None else listed.get(run_id)
                if earlier is None or (earlier.info.status != "FINISHED" and earlier.info.lifecycle_stage == "active"):
                    _log(store.client, home, earlier, record)
                    logged += 1
                ledger.add(home, entries[run_id])
                advance(1)
        for run_id, folder in store.lost_artifacts().items() if seconds == math.inf else ():
            if record := records.read(run_id, details=True):
                folder.mkdir(parents=True, exist_ok=True)
                write_artifacts(record, folder)
    return logged


def _for_bulk(store: Store, database: Path, due: Sequence[str]) -> list[str]:
    """The runs that go straight into the default store."""
    if len(new := sorted(set(due) - held_ids(database) if due else ())) < BULK_FROM:
        return []
    _ = store.client  # which upgrades the tables
    return new if revision(database) in WRITABLE else []


def _standing(store: Store, experiments: Sequence[Any], run_id: str | None = None) -> Iterator[Any]:
    return (run for run in store.search(experiments, run_id, deleted=True) if not is_withdrawn(run))


def _entry(records: Records, run_id: str, status: str) -> str:
    """A run finishes once, but may fail again, for another cause."""
    failure = records.read(run_id) if status == "failed" else None
    return f"{run_id} {status}" + (f" {failure['ended']}" if failure else "")


def _new_run(experiment: Any, record: Record) -> NewRun:
    run, curves = Run.of(record), record["details"].get("curves", {})
    started, ended = (int(1000 * record[key]) for key in ("started", "ended"))
    # MLflow shows a metric's highest step, so a run's own value stands after its curve.
    steps = {name: points[-1][0] + 1 for name, points in curves.items() if points}
    metrics = [(name, float(value), steps.get(name, 0)) for name, value in run.metrics.items()]
    for name, points in curves.items():
        metrics += [(name, value, step) for step, value in points[:: -math.ceil(len(points) / CURVE_POINTS)]]
    tags, artifacts = run.tags() | _provenance(record, run), partial(write_artifacts, record)
    return NewRun(experiment.experiment_id, run, started, ended, tags, metrics, _dataset(record), artifacts)


def _log(client: Any, experiment: Any, earlier: Any, record: Record) -> None:
    """A failed or half-logged attempt is completed in place. The status is set last."""
    entities, new = import_mlflow().entities, _new_run(experiment, record)
    run, ended = new.run, new.ended
    held = earlier or client.create_run(new.experiment_id, new.started, new.tags, run.name)
    metrics = [entities.Metric(name, value, ended, step) for name, value, step in new.metrics]
    params = [entities.Param(key, value) for key, value in run.params.items() if key not in held.data.params]
    tags = [entities.RunTag(key, value) for key, value in run.tags().items() if held.data.tags.get(key) != value]
    client.log_batch(held.info.run_id, metrics, params, tags, synchronous=True)
    if not (held.inputs and held.inputs.dataset_inputs):
        client.log_inputs(held.info.run_id, [entities.DatasetInput(entities.Dataset(*new.dataset))])
    if TAG + "error" in held.data.tags and not run.cause:
        client.delete_tag(held.info.run_id, TAG + "error")
    with TemporaryDirectory() as folder:
        write_artifacts(record, Path(folder))
        client.log_artifacts(held.info.run_id, folder)
    client.set_terminated(held.info.run_id, run.status.upper(), ended)


def _provenance(record: Record, run: Run) -> dict[str, str]:
    """MLflow's own tags, which its UI shows as the run's user, source and description."""
    command = shlex.join(["icl-bench", "run", *record["arguments"]])
    lines = [f"Warning: {text}" for text in run.warnings]
    lines += [
        "To repeat this run:",
        textwrap.indent(command, "    ", lambda _: True),
    ]  # as code, where Markdown is inert
    tags = {"user": record["environment"].get("user", ""), "source.name": "icl-bench", "source.type": "LOCAL"}
    tags["note.content"] = redact("\n\n".join(lines))
    return {f"mlflow.{key}": value for key, value in tags.items() if 0 < len(value) <= LONGEST_TAG}


def _dataset(record: Record) -> tuple[str, str, str, str]:
    config = record["config"]["dataset"]
    kind, source = (
        ("hugging_face", {"path": config["hub"]}) if config.get("hub") else ("local", {"uri": config.get("path") or ""})
    )
    return record["names"]["dataset"][:200], record["settings"]["dataset.digest"], kind, json.dumps(source)


def stored_runs(store: Store) -> list[Run]:
    """All runs in the store, after it has caught up.

    One that came from this folder and has since lost its record has the status UNRECORDED. A folder with no records
    at all is only a copy of a store, and loses nothing.
    """
    sync(store)
    if not store.exists():
        return []
    with store.opened():
        runs, logged = store.runs(), Ledger(store.output_dir).run_ids()
    lost = logged - recorded.keys() if (recorded := Records(store.output_dir).statuses()) else set()
    return [replace(run, status=UNRECORDED) if run.id in lost else run for run in runs]


def synced_runs(store: Store) -> list[Run]:
    """The runs that `status` counts too, and those of colleagues who share the store."""
    runs = stored_runs(store)
    if lost := sum(run.status == UNRECORDED for run in runs):
        say(
            f"Left out {count(lost, 'run')} that MLflow holds, and whose records were removed. Repeat their command, "
            f"or run `icl-bench delete --where status={UNRECORDED}`."
        )
    return [run for run in runs if run.status != UNRECORDED]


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
