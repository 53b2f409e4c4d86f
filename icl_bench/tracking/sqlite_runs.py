"""Runs in and out of the default SQLite store. MLflow's client takes several transactions for each.

This knows MLflow's tables, so `tests/tracking/test_store.py` compares it with the client, row by row.
"""

import math
import os
import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from sys import intern
from typing import Any

from icl_bench.tracking.artifacts import PREDICTIONS, write_files
from icl_bench.tracking.new_runs import NAME, NewRun
from icl_bench.tracking.runs import TAG, Run
from icl_bench.tracking.schema import connected

ALWAYS_WRITTEN = {"config.yaml", "environment.yaml"}


def held_ids(database: Path, tag: str = "run_id") -> set[str]:
    """Of every run that was ever begun in the store. `tag` holds them."""
    with connected(database) as connection:
        return {value for (value,) in connection.execute("SELECT value FROM tags WHERE key = ?", [TAG + tag])}


def finished_ids(database: Path, tag: str = "run_id") -> dict[str, str]:
    """MLflow's id of each run that has finished and is not deleted, by ours."""
    query = (
        "SELECT value, run_uuid FROM runs JOIN tags USING (run_uuid) "
        "WHERE key = ? AND status = 'FINISHED' AND lifecycle_stage = 'active'"
    )
    with connected(database) as connection:
        return dict(connection.execute(query, [TAG + tag]))


def add_to_runs(database: Path, artifacts: Path, held: Mapping[str, str], runs: Sequence[NewRun]) -> int:
    """Give runs that are among `finished_ids` what they lack. None is new, so this returns 0."""
    with connected(database) as connection:
        for new in runs:
            own = held[new.tags[TAG + "run_id"]]
            metrics, tags = (
                dict(connection.execute(f"SELECT key, value FROM {table} WHERE run_uuid = ?", [own]))
                for table in ("latest_metrics", "tags")
            )
            due = new.lacking(own, tags.get(NAME, ""), metrics, tags)
            for name in due.files:  # which may now hold texts, and so must not keep its permissions
                (artifacts / own / "artifacts" / name).unlink(missing_ok=True)
            write_files(artifacts / own / "artifacts", due.files)
            for table in ("metrics", "latest_metrics"):
                query = (
                    f"REPLACE INTO {table} (key, value, timestamp, step, is_nan, run_uuid) VALUES (?, ?, ?, ?, 0, ?)"
                )
                connection.executemany(query, [(*point, own) for point in due.metrics])
            query = "REPLACE INTO tags (key, value, run_uuid) VALUES (?, ?, ?)"
            connection.executemany(query, [(*pair, own) for pair in due.tags.items()])
            if NAME in due.tags:
                connection.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", [new.name, own])
    return 0


def insert_runs(database: Path, artifacts: Path, runs: Sequence[NewRun]) -> int:
    """As with the client, the status is set last, so that `log_run` completes what is interrupted."""
    ids = [uuid.uuid4().hex for _ in runs]
    with connected(database) as connection:
        for own, new in zip(ids, runs, strict=True):
            _insert_run(connection, own, artifacts / own / "artifacts", new)
        connection.commit()
        for own, new in zip(ids, runs, strict=True):
            write_files(artifacts / own / "artifacts", new.files())
        ends = [(new.status, new.ended, own) for own, new in zip(ids, runs, strict=True)]
        connection.executemany("UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", ends)
    return len(runs)


def _insert_run(connection: sqlite3.Connection, own: str, folder: Path, new: NewRun) -> None:
    def insert(table: str, columns: str, rows: Iterable[Any]) -> None:
        marks = ", ".join("?" * len(columns.split(",")))
        connection.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)

    values = {"run_uuid": own, "name": new.name, "experiment_id": new.experiment_id, "status": "RUNNING"}
    values |= {"source_type": "UNKNOWN", "source_name": "", "entry_point_name": "", "source_version": ""}
    values |= {"user_id": new.tags.get("mlflow.user", "unknown"), "lifecycle_stage": "active"}
    columns = ", ".join([*values, "artifact_uri", "start_time"])
    insert("runs", columns, [[*values.values(), folder.as_uri(), new.started]])
    tags = {**new.tags, **new.linked(own, new.tags), NAME: new.name}
    for table, pairs in (("params", new.params), ("tags", tags)):
        insert(table, "key, value, run_uuid", ((key, value, own) for key, value in pairs.items()))
    points = [(*point, new.ended, False, own) for point in sorted(set(new.metrics), key=lambda point: point[2])]
    columns = "key, value, step, timestamp, is_nan, run_uuid"
    insert("metrics", columns, points)
    insert("latest_metrics", columns, {point[0]: point for point in points}.values())
    for dataset in new.datasets:
        query = "SELECT dataset_uuid FROM datasets WHERE experiment_id = ? AND name = ? AND digest = ?"
        if not (row := connection.execute(query, [new.experiment_id, *dataset[:2]]).fetchone()):
            columns = "dataset_uuid, experiment_id, name, digest, dataset_source_type, dataset_source"
            insert("datasets", columns, [row := (uuid.uuid4().hex, new.experiment_id, *dataset)])
        columns = "input_uuid, source_type, source_id, destination_type, destination_id, step"
        insert("inputs", columns, [(uuid.uuid4().hex, "DATASET", row[0], "RUN", own, 0)])


def ended_runs(database: Path, experiment_ids: Iterable[str]) -> dict[str, Run]:
    """Those that are ours, and are not deleted, by MLflow's id."""
    ids = set(map(int, experiment_ids))
    queries = {
        "params": "SELECT run_uuid, key, value FROM params",
        "metrics": "SELECT run_uuid, key, CASE WHEN is_nan THEN NULL ELSE value END FROM latest_metrics",
        "tags": f"SELECT run_uuid, key, value FROM tags WHERE instr(key, '{TAG}') = 1",
    }
    found: dict[str, dict[str, dict[str, Any]]] = {name: defaultdict(dict) for name in queries}
    with connected(database) as connection:
        for name, query in queries.items():
            table = found[name]
            for own, key, value in connection.execute(query):
                # Runs share most of their texts, and one copy of each is quicker to compare and to send on.
                table[own][intern(key)] = intern(value) if name == "params" else math.nan if value is None else value
        runs = connection.execute(
            "SELECT run_uuid, experiment_id, status, end_time FROM runs "
            "WHERE lifecycle_stage = 'active' AND status IN ('FINISHED', 'FAILED') ORDER BY start_time DESC, run_uuid"
        )
        return {
            own: Run.from_stored(status, ended, *(table[own] for table in found.values()))
            for own, experiment, status, ended in runs
            if experiment in ids and TAG + "run_id" in found["tags"][own]
        }


def lost_artifacts(database: Path, artifacts: Path) -> dict[str, Path]:
    """The folders of the finished runs whose files are gone, by run id."""
    runs = finished_ids(database).items()
    return {run_id: artifacts / uuid / "artifacts" for run_id, uuid in runs if _lost(f"{artifacts}/{uuid}/artifacts")}


def _lost(folder: str) -> bool:
    try:
        held = set(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return True
    return not held >= ALWAYS_WRITTEN or held.isdisjoint(PREDICTIONS)
