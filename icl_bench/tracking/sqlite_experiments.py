"""Experiments in and out of the default SQLite store, without the second that it takes to import MLflow."""

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from icl_bench.tracking.schema import connected

SET_TAG = "REPLACE INTO experiment_tags (experiment_id, key, value) VALUES (?, ?, ?)"


class StoredExperiment(NamedTuple):
    """With the names and types of MLflow's own."""

    experiment_id: str
    name: str
    lifecycle_stage: str
    creation_time: int
    tags: dict[str, str]


def stored_experiments(database: Path, prefix: str) -> list[StoredExperiment]:
    """Those whose names begin so, deleted ones too."""
    query = "SELECT experiment_id, name, lifecycle_stage, creation_time FROM experiments WHERE instr(name, ?) = 1"
    tags = defaultdict[int, dict[str, str]](dict)
    with connected(database) as connection:
        for own, key, value in connection.execute("SELECT experiment_id, key, value FROM experiment_tags"):
            tags[own][key] = value
        found = connection.execute(query, [prefix])
        return [StoredExperiment(str(own), name, stage, made, tags[own]) for own, name, stage, made in found]


def insert_experiment(database: Path, artifacts: Path, name: str, tags: Mapping[str, str]) -> None:
    columns, now = "name, artifact_location, lifecycle_stage, creation_time, last_update_time", int(1000 * time.time())
    with connected(database) as connection:
        query = f"INSERT INTO experiments ({columns}) VALUES (?, ?, 'active', ?, ?)"
        own = connection.execute(query, [name, artifacts.as_uri(), now, now]).lastrowid
        connection.executemany(SET_TAG, [(own, *pair) for pair in tags.items()])


def tag_experiment(database: Path, experiment_id: str, tags: Mapping[str, str]) -> None:
    with connected(database) as connection:
        connection.executemany(SET_TAG, [(int(experiment_id), *pair) for pair in tags.items()])


def follow_move(database: Path, artifacts: Path, prefix: str) -> None:
    """Point the experiments whose names begin with `prefix`, and their runs, at `artifacts`.

    MLflow holds absolute paths, and has no call that changes them.
    """
    moved = "SELECT experiment_id FROM experiments WHERE instr(name, :prefix) = 1 AND artifact_location != :root"
    values = {"prefix": prefix, "root": artifacts.as_uri()}
    with connected(database) as connection:
        if connection.execute(moved, values).fetchone():
            runs = "UPDATE runs SET artifact_uri = :root || '/' || run_uuid || '/artifacts'"
            connection.execute(f"{runs} WHERE experiment_id IN ({moved})", values)
            connection.execute(
                f"UPDATE experiments SET artifact_location = :root WHERE experiment_id IN ({moved})", values
            )
