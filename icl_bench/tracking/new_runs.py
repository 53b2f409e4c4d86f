"""A run as it goes into MLflow, and its way there through MLflow's client. `sqlite_runs` writes the same with SQL."""

import json
import math
import shlex
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from icl_bench.redact import redact
from icl_bench.tracking.artifacts import artifact_files, write_files
from icl_bench.tracking.record_scores import lacks_scores, scale_of
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.runs import LONGEST_TAG, TAG, Run

CURVE_POINTS = 1000
RESCORED = ("f1_macro", "mcc", "mae", "mae_score", "kappa", "classes_missing")


class NewRun(NamedTuple):
    experiment_id: str
    name: str
    status: str
    started: int  # in milliseconds
    ended: int
    tags: Mapping[str, str]
    params: Mapping[str, str]
    metrics: Sequence[tuple[str, float, int]]  # name, value and step
    datasets: Sequence[tuple[str, str, str, str]]  # name, digest, kind of source, and source
    files: Callable[[], Mapping[str, bytes]]  # its artifacts, by path

    @classmethod
    def of(cls, experiment_id: str, record: Record) -> "NewRun":
        run, curves = Run.of(record), record["details"].get("curves", {})
        # MLflow shows a metric's highest step, so a run's own value stands after its curve.
        steps = {name: points[-1][0] + 1 for name, points in curves.items() if points}
        metrics = [(name, float(value), steps.get(name, 0)) for name, value in run.metrics.items()]
        for name, points in curves.items():
            metrics += [(name, value, step) for step, value in points[:: -math.ceil(len(points) / CURVE_POINTS)]]
        if "metrics" in record and (values := scale_of(record).values):
            run = replace(
                run, about=run.about | {"class_values": dict(zip(record["details"]["classes"], values, strict=True))}
            )
        times = int(1000 * record["started"]), run.ended
        tags, files = run.tags() | _provenance(record, run), partial(artifact_files, record)
        return cls(
            experiment_id, run.name, run.status.upper(), *times, tags, run.params, metrics, [_dataset(record)], files
        )


def log_run(client: Any, new: NewRun, earlier: Any) -> bool:
    """A failed or half-logged `earlier` attempt is completed in place, and the status is set last.

    Says whether it wrote: one that was deleted in the UI is left as it is, and one that finished only gets the scores
    that are newer than it.
    """
    from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

    if earlier and earlier.info.lifecycle_stage != "active":
        return False
    if earlier and earlier.info.status == "FINISHED":
        if lacks_scores(held_scores := earlier.data.metrics):
            now = max(int(1000 * time.time()), new.ended + 1)  # of two values, MLflow shows the later
            due = [
                Metric(name, value, now, 0)
                for name, value, _ in new.metrics
                if name in RESCORED and value != held_scores.get(name)
            ]
            client.log_batch(
                earlier.info.run_id,
                due,
                [],
                [RunTag(key, value) for key, value in new.tags.items() if key in (TAG + "about", TAG + "warning")],
                synchronous=True,
            )
        return False
    held = earlier or client.create_run(new.experiment_id, new.started, new.tags, new.name)
    own, data = held.info.run_id, held.data
    metrics = [Metric(name, value, new.ended, step) for name, value, step in new.metrics]
    params = [Param(key, value) for key, value in new.params.items() if key not in data.params]
    tags = [
        RunTag(key, value) for key, value in new.tags.items() if key.startswith(TAG) and data.tags.get(key) != value
    ]
    client.log_batch(own, metrics, params, tags, synchronous=True)
    if new.datasets and not (held.inputs and held.inputs.dataset_inputs):
        client.log_inputs(own, [DatasetInput(Dataset(*dataset)) for dataset in new.datasets])
    if TAG + "error" in data.tags.keys() - new.tags.keys():
        client.delete_tag(own, TAG + "error")
    with TemporaryDirectory() as folder:
        write_files(Path(folder), new.files())
        client.log_artifacts(own, folder)
    client.set_terminated(own, new.status, new.ended)
    return True


def _provenance(record: Record, run: Run) -> dict[str, str]:
    """MLflow's own tags, which its UI shows as the run's user, source and description."""
    command = shlex.join(["icl-bench", "run", *record["arguments"]])
    lines = [f"Warning: {text}" for text in run.warnings]
    lines += ["To repeat this run:", textwrap.indent(command, "    ", lambda _: True)]  # in code, Markdown is inert
    tags = {"user": record["environment"].get("user", ""), "source.name": "icl-bench", "source.type": "LOCAL"}
    tags["note.content"] = redact("\n\n".join(lines))
    return {f"mlflow.{key}": value for key, value in tags.items() if 0 < len(value) <= LONGEST_TAG}


def _dataset(record: Record) -> tuple[str, str, str, str]:
    config = record["config"]["dataset"]
    kind, source = (
        ("hugging_face", {"path": config["hub"]}) if config.get("hub") else ("local", {"uri": config.get("path") or ""})
    )
    return record["names"]["dataset"][:200], record["settings"]["dataset.digest"], kind, json.dumps(source)
