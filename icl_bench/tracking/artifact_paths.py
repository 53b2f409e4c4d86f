"""Where the default store keeps its artifacts. MLflow holds absolute paths, and has no call that changes them."""

import os
from pathlib import Path

from icl_bench.tracking.artifacts import PREDICTIONS
from icl_bench.tracking.runs import TAG
from icl_bench.tracking.schema import connected

ALWAYS_WRITTEN = {"config.yaml", "environment.yaml"}


def follow_move(database: Path, artifacts: Path, prefix: str) -> None:
    """Point the experiments whose names begin with `prefix`, and their runs, at `artifacts`."""
    moved = "SELECT experiment_id FROM experiments WHERE instr(name, :prefix) = 1 AND artifact_location != :root"
    values = {"prefix": prefix, "root": artifacts.as_uri()}
    with connected(database) as connection:
        if connection.execute(moved, values).fetchone():
            runs = "UPDATE runs SET artifact_uri = :root || '/' || run_uuid || '/artifacts'"
            connection.execute(f"{runs} WHERE experiment_id IN ({moved})", values)
            connection.execute(
                f"UPDATE experiments SET artifact_location = :root WHERE experiment_id IN ({moved})", values
            )


def lost_artifacts(database: Path, artifacts: Path) -> dict[str, Path]:
    """The folders of the finished runs whose files are gone, by run id."""
    query = (
        "SELECT value, run_uuid FROM runs JOIN tags USING (run_uuid) "
        "WHERE key = ? AND status = 'FINISHED' AND lifecycle_stage = 'active'"
    )
    with connected(database) as connection:
        runs = connection.execute(query, [TAG + "run_id"]).fetchall()
    return {run_id: artifacts / uuid / "artifacts" for run_id, uuid in runs if _lost(f"{artifacts}/{uuid}/artifacts")}


def _lost(folder: str) -> bool:
    try:
        held = set(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return True
    return not held >= ALWAYS_WRITTEN or held.isdisjoint(PREDICTIONS)
