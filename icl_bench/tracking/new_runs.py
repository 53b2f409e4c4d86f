"""A run as it goes into MLflow, and its way there through MLflow's client. `sqlite_runs` writes the same with SQL."""

import json
import math
import re
import shlex
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from icl_bench.redact import redact
from icl_bench.terminal import count
from icl_bench.tracking.artifacts import artifact_files, artifact_link, quoting_files, write_files
from icl_bench.tracking.kept_texts import KeptTexts, texts_key
from icl_bench.tracking.mistakes import PAGE, PICTURE, wrong_rows
from icl_bench.tracking.record_scores import lacks_scores, scale_of
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.runs import AXES, LONGEST_TAG, NONE, NOTE, TAG, Run

CURVE_POINTS = 1000
RESCORED = ("f1_macro", "mcc", "mae", "mae_score", "kappa", "classes_missing")
MISTAKES = TAG + "mistakes"
"""Says how a finished run's are listed: by `rows` alone, or with `texts`."""
OWN_LINES = re.compile(r"\A\[\d[\d,]* mistakes?\]\(#/experiments/.*\n*(!\[.*\n*)?")
NAME = "mlflow.runName"
LONGEST_VALUE = 16


class Additions(NamedTuple):
    metrics: list[tuple[str, float, int, int]]  # name, value, time and step
    tags: dict[str, str]
    files: dict[str, bytes]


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
    quoting: Callable[[], Mapping[str, bytes]] = dict  # those of them that may show rows' texts
    mistakes: int | None = None
    former_name: str = ""  # the one that 0.2.0 gave it

    @classmethod
    def of(cls, experiment_id: str, record: Record, kept: KeptTexts | None) -> "NewRun":
        """Without `kept`, it quotes no row."""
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
        tags, mistakes = run.tags() | _provenance(record, run), None
        if record["details"].get("test"):
            mistakes = len(wrong_rows(record["details"]))
            tags[MISTAKES] = "texts" if kept and kept.has(texts_key(record["settings"])) else "rows"
        return cls(
            experiment_id,
            _name(run),
            run.status.upper(),
            *times,
            tags,
            run.params,
            metrics,
            [_dataset(record)],
            files=partial(artifact_files, record, kept),
            quoting=partial(quoting_files, record, kept),
            mistakes=mistakes,
            former_name=run.name,
        )

    def linked(self, own: str, tags: Mapping[str, str]) -> dict[str, str]:
        """The description among `tags`, headed by the way to the mistakes. `own` is MLflow's id of the run."""
        if self.mistakes is None:
            return {}
        lines = [f"[{count(self.mistakes, 'mistake')}]({artifact_link(self.experiment_id, own, PAGE)})"]
        # MLflow shows only a description's first lines, which a warning needs more.
        if self.mistakes and self.tags[MISTAKES] == "texts" and TAG + "warning" not in self.tags:
            lines.append(f"![The first of them](get-artifact?path={PICTURE}&run_uuid={own})")
        note = "\n\n".join([*lines, OWN_LINES.sub("", tags.get(NOTE, ""))])
        return {NOTE: note} if len(note) <= LONGEST_TAG else {}

    def renamed(self, name: str) -> dict[str, str]:
        """The tag for a run that has this name. One that someone gave in the UI stays."""
        return {NAME: self.name} if name == self.former_name else {}

    def lacking(self, own: str, name: str, metrics: Mapping[str, float], tags: Mapping[str, str]) -> Additions:
        """What it lacks where it has finished already: scores that are newer than it, its mistakes or their texts."""
        scores, more, files = {}, self.renamed(name), dict[str, bytes]()
        if lacks_scores(metrics):
            scores = {key: value for key, value, _ in self.metrics if key in RESCORED and value != metrics.get(key)}
            more |= {key: value for key, value in self.tags.items() if key in (TAG + "about", TAG + "warning")}
        if MISTAKES in self.tags and tags.get(MISTAKES) not in ("texts", self.tags[MISTAKES]):
            more |= {MISTAKES: self.tags[MISTAKES]} | self.linked(own, tags)
            files |= self.quoting()
        now = max(int(1000 * time.time()), self.ended + 1)  # of two values, MLflow shows the later
        return Additions([(key, value, now, 0) for key, value in scores.items()], more, files)


def log_run(client: Any, new: NewRun, earlier: Any) -> bool:
    """A failed or half-logged `earlier` attempt is completed in place, and the status is set last.

    Says whether it wrote: one that was deleted in the UI is left as it is, and one that finished is only added to.
    """
    from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

    if earlier and earlier.info.lifecycle_stage != "active":
        return False
    if earlier and earlier.info.status == "FINISHED":
        due = new.lacking(own := earlier.info.run_id, earlier.info.run_name, earlier.data.metrics, earlier.data.tags)
        _log_files(client, own, due.files)
        if due.metrics or due.tags:
            points = [*starmap(Metric, due.metrics)]
            client.log_batch(own, points, [], [*starmap(RunTag, due.tags.items())], synchronous=True)
        return False
    held = earlier or client.create_run(new.experiment_id, new.started, new.tags, new.name)
    own, data = held.info.run_id, held.data
    metrics = [Metric(name, value, new.ended, step) for name, value, step in new.metrics]
    params = [Param(key, value) for key, value in new.params.items() if key not in data.params]
    ours = {key: value for key, value in new.tags.items() if key.startswith(TAG)} | new.linked(own, data.tags)
    ours |= new.renamed(held.info.run_name)
    tags = [RunTag(key, value) for key, value in ours.items() if data.tags.get(key) != value]
    client.log_batch(own, metrics, params, tags, synchronous=True)
    if new.datasets and not (held.inputs and held.inputs.dataset_inputs):
        client.log_inputs(own, [DatasetInput(Dataset(*dataset)) for dataset in new.datasets])
    if TAG + "error" in data.tags.keys() - new.tags.keys():
        client.delete_tag(own, TAG + "error")
    _log_files(client, own, new.files())
    client.set_terminated(own, new.status, new.ended)
    return True


def _log_files(client: Any, own: str, files: Mapping[str, bytes]) -> None:
    if files:
        with TemporaryDirectory() as folder:
            write_files(Path(folder), files)
            client.log_artifacts(own, folder)


def _name(run: Run) -> str:
    """As in `finetune n=128 seed=0 bert lr=0.001 3fa2c1`. A narrow column shows its start, and its id's ends it."""
    params, words = run.params, [run.params["method"]]
    numbers = {"n": params["train_size"], "shots": params["shots"], "seed": params["seed"]}
    words += [f"{key}={value}" for key, value in numbers.items() if value != NONE and (key, value) != ("shots", "0")]
    words += [params[axis] for axis in ("model", "scoring") if params[axis] != NONE]
    for key in (argument.lstrip("+").partition("=")[0] for argument in run.arguments):
        value = params.get(key) or params.get(f"method.{key}", "")
        if key not in AXES and 0 < len(value) <= LONGEST_VALUE:
            words.append(f"{key.removeprefix('method.')}={value}")
    return f"{' '.join(words)[:200]} {run.id[:6]}"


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
