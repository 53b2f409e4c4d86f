"""The files that go to MLflow with a run."""

import gzip
import json
from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import yaml

from icl_bench.safe_csv import csv_text
from icl_bench.tracking.kept_texts import KeptTexts
from icl_bench.tracking.mistakes import mistake_files
from icl_bench.tracking.packed_details import is_large
from icl_bench.tracking.record_types import Details, Record, has_several_labels

DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
PREDICTIONS = ("predictions.csv", "predictions.csv.gz")
"""A run has the second, with probabilities to four decimals, if its record is packed."""
FAMILY = "belongs_with"
"""The last column of those, where test rows are near-duplicates or have groups: the first row of the same family."""
MODE = "workflowType=machine_learning"
"""Without it, MLflow 3.18 opens an experiment on its traces."""


def artifact_files(record: Record, kept: KeptTexts | None) -> dict[str, bytes]:
    """By name. Without `kept`, none quotes a row."""
    details, trials = record["details"], record["details"].get("trials")
    texts = {
        "config.yaml": yaml.dump(record["config"], Dumper=DUMPER, sort_keys=False, allow_unicode=True),
        "environment.yaml": yaml.dump(record["environment"], Dumper=DUMPER, sort_keys=False),
        "traceback.txt": record["error"]["traceback"] if "error" in record else None,
        PREDICTIONS[is_large(details)]: csv_text(_predictions(details)) if details.get("test") else None,
        "candidates.csv": csv_text(_candidates(details)) if details.get("candidates") else None,
        "trials.csv": csv_text([[*trials[0]], *([*own.values()] for own in trials)]) if trials else None,
    }
    files = {name: text.encode() for name, text in texts.items() if text}
    files = {name: gzip.compress(own, 6) if name.endswith(".gz") else own for name, own in files.items()}
    return files | quoting_files(record, kept)


def quoting_files(record: Record, kept: KeptTexts | None) -> dict[str, bytes]:
    """Those that show rows' texts, given `kept`. A prompt holds its examples."""
    details = record["details"]
    files = mistake_files(details, kept.of(record) if kept else None) if details.get("test") else {}
    return files | ({"prompt.txt": prompt.encode()} if kept and (prompt := details.get("prompt")) else {})


def artifact_link(experiment_id: str, run: str, path: str) -> str:
    """It holds under any address of the server. `run` is MLflow's id."""
    return f"#/experiments/{experiment_id}/runs/{run}/artifacts/{quote(path)}?{MODE}"


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _predictions(details: Details) -> Iterator[list[Any]]:
    """Several labels a row are JSON lists under the heading `labels`, and then every class has a column."""
    classes, probs, several = details["classes"], details["probs"], has_several_labels(details)
    probs = np.round(probs, 4).tolist() if probs and is_large(details) else probs

    def named(answer: Any) -> str:
        if several:
            return json.dumps(list(compress(classes, answer)), ensure_ascii=False)
        return classes[answer] if answer >= 0 else ""

    columns, firsts = [f"p({name})" for name in classes if probs or several], dict[int, str]()
    heads = [firsts.setdefault(*pair) for pair in zip(details.get("families", ()), details["test"], strict=False)]
    yield ["rank", "row", "labels" if several else "label", "predicted", *columns, *[FAMILY] * bool(heads)]
    for rank, predicted in enumerate(details["predicted"]):
        for place, (row, label, answer) in enumerate(zip(details["test"], details["labels"], predicted, strict=True)):
            chances = probs[rank][place] if probs else [""] * len(columns)
            family = ["" if heads[place] == row else heads[place]] if heads else []
            yield [rank, row, named(label), named(answer), *chances, *family]


def _candidates(details: Details) -> Iterator[list[Any]]:
    yield ["candidate", "criterion", "rank", "accuracy", "examples"]
    for number, entry in enumerate(details["candidates"]):
        yield [number, entry["criterion"], entry["rank"], entry["accuracy"], " ".join(entry["examples"])]
