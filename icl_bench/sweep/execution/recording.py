"""What a run's record holds."""

import getpass
import os
import platform
import time
import traceback
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench import __version__
from icl_bench.data.corpus import class_rows
from icl_bench.data.near_duplicates import leaked_share
from icl_bench.engine.cuts import Cuts
from icl_bench.errors import cause_of
from icl_bench.methods.evaluation import Result
from icl_bench.methods.fitted import Fitted
from icl_bench.methods.prompting.whole_replies import shown
from icl_bench.methods.task import Task
from icl_bench.metrics import one_class_share, reliability_of
from icl_bench.redact import redact
from icl_bench.sweep.planning.plugin_code import plugin_digest
from icl_bench.sweep.planning.spec import RunSpec, code_digest
from icl_bench.tracking.kept_texts import KeptTexts, texts_key
from icl_bench.tracking.record_types import Record, Status

DIAGRAM_BINS = 10
LEAK_ROWS = 2000
"""The test rows for which near-duplicates are sought among the rows that a run has read."""
BALANCED = 0.8
"""A dataset is balanced if its smallest class has this share of the rows of its largest."""


def main_metric(record: Record) -> float:
    """Each study's own measure, on the rows that `objective` names."""
    if record["settings"].get("objective") == "validation":
        return record["metrics"]["validation_f1_macro"]
    return record["metrics"]["accuracy" if record["about"]["study"] == "ordering" else "f1_macro"]


def finished(spec: RunSpec, task: Task, fitted: Fitted, result: Result, started: float, cuts: Cuts) -> Record:
    corpus, account, labels, probs = task.corpus, fitted.account, result.labels, result.probs
    metrics = result.metrics | {"test_rows": len(labels), "train_rows": len(task.split.train)}
    metrics["seconds"] = time.time() - started
    if spec.method.role == "general" and (share := one_class_share(labels, result.predicted[0])):
        metrics["one_class_share"] = share
    if account.metrics.get("labels_used") and (task.setup.split == "official" or not task.setup.duplicates):
        seen = sorted({int(row) for rows in account.examples.values() for row in rows})
        metrics["leaked_share"] = leaked_share(task.texts(seen), task.texts(task.test[:LEAK_ROWS]))

    def ids(rows: np.ndarray) -> list[str]:
        return [corpus.ids[row] for row in rows]

    candidates: list[Any] = [
        entry
        | {
            "examples": ids(entry["examples"]),
            "accuracy": None if entry["rank"] is None else result.accuracies[entry["rank"]],
        }
        for entry in account.candidates
    ]
    record = _record(spec, "finished", started)
    record["environment"] |= account.runtime_info()
    record["about"] |= _figure_data(labels, probs, candidates)
    if account.trials:
        record["about"]["chosen"] = account.trials[0]
    if cuts.texts:
        metrics["truncated_share"] = max(metrics.get("truncated_share", 0.0), cuts.share)
        record["about"] |= {"cuts": cuts.lines()} if cuts.share else {}
    counts = (counts := class_rows(corpus.labels))[counts > 0]
    balanced = spec.dataset.balanced
    record["about"]["balanced"] = counts.min() >= BALANCED * counts.max() if balanced is None else balanced
    record["metrics"] = metrics
    record["details"] = {
        "classes": list(corpus.classes),
        "test": ids(task.test),
        "labels": labels.tolist(),
        "predicted": result.predicted.tolist(),
        "probs": None if probs is None else probs.astype(float).round(7).tolist(),
        "candidates": candidates,
        "trials": account.trials,
        "examples": {role: ids(rows) for role, rows in account.examples.items()},
        "prompt": account.prompt,
        "state": fitted.state,
        "curves": account.curves,
    }
    if result.replies is not None:
        record["details"]["replies"] = list(map(shown, result.replies))
    if (families := task.family_turns(task.test)).max() + 1 < len(families) or corpus.groups:
        record["details"]["families"] = families.tolist()
    if corpus.cleaning:
        record["details"]["cleaning"] = asdict(corpus.cleaning)
    return record


def keep_texts(task: Task, settings: dict[str, Any], output_dir: Path) -> None:
    """Those of its test rows, as they were before any cleaning that nobody asked for."""
    kept, key, corpus = KeptTexts(output_dir), texts_key(settings), task.corpus
    if not kept.path(key).exists():
        texts = corpus.originals or corpus.texts
        kept.write(key, [texts[row] for row in task.test], corpus.labels[task.test].tolist())


def failed(spec: RunSpec, error: BaseException, started: float, log: str | None = None) -> Record:
    record, trace = _record(spec, "failed", started), "".join(traceback.format_exception(error))
    record["error"] = {"cause": cause_of(error), "traceback": redact(trace), "log": log}
    return record


def _figure_data(labels: np.ndarray, probs: np.ndarray | None, candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """Small enough for an MLflow tag, so that figures need no artifacts."""
    data: dict[str, Any] = {}
    if probs is not None:
        bins = reliability_of(np.concatenate([labels] * len(probs)), np.concatenate(probs), DIAGRAM_BINS)
        data["reliability"] = (bins / len(probs)).round(3)
    for name, key in (("criteria", "criterion"), ("accuracies", "accuracy")):
        values = np.array([entry[key] for entry in candidates], dtype=float)
        if len(values) and np.isfinite(values).all():
            data[name] = [float(f"{value:.4g}") for value in values]
    return data


def _record(spec: RunSpec, status: Status, started: float) -> Record:
    variables = {name: os.environ[name] for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID") if name in os.environ}
    if source := plugin_digest(spec.method):
        variables["plugin_code"] = source
    return {
        "id": spec.id,
        "status": status,
        "names": spec.names,
        "settings": spec.settings,
        "config": spec.config(),
        "arguments": list(spec.arguments),
        "about": {"study": spec.method.study, "role": spec.method.role},
        "started": started,
        "ended": time.time(),
        "environment": _versions() | {"host": platform.node(), "user": _user(), "pid": os.getpid()} | variables,
    }


def _user() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return str(os.getuid())


@cache
def _versions() -> dict[str, Any]:
    libraries = {name: version(name) for name in ("torch", "transformers", "numpy", "scikit-learn")}
    return {"icl-bench": __version__, "code": code_digest(), "python": platform.python_version()} | libraries
