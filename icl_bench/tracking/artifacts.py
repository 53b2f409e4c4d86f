"""The files that go to MLflow with a run."""

import gzip
import json
from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from icl_bench.safe_csv import csv_text
from icl_bench.tracking.packed_details import is_large
from icl_bench.tracking.record_types import Details, Record, has_several_labels

DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
PREDICTIONS = ("predictions.csv", "predictions.csv.gz")
"""A run has the second, with probabilities to four decimals, if its record is packed."""


def artifact_files(record: Record) -> dict[str, bytes]:
    """By name."""
    details, trials = record["details"], record["details"].get("trials")
    texts = {
        "config.yaml": yaml.dump(record["config"], Dumper=DUMPER, sort_keys=False, allow_unicode=True),
        "environment.yaml": yaml.dump(record["environment"], Dumper=DUMPER, sort_keys=False),
        "prompt.txt": details.get("prompt"),
        "traceback.txt": record["error"]["traceback"] if "error" in record else None,
        PREDICTIONS[is_large(details)]: csv_text(_predictions(details)) if details.get("test") else None,
        "candidates.csv": csv_text(_candidates(details)) if details.get("candidates") else None,
        "trials.csv": csv_text([[*trials[0]], *([*own.values()] for own in trials)]) if trials else None,
    }
    files = {name: text.encode() for name, text in texts.items() if text}
    return {name: gzip.compress(own, 6) if name.endswith(".gz") else own for name, own in files.items()}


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

    columns = [f"p({name})" for name in classes if probs or several]
    yield ["rank", "row", "labels" if several else "label", "predicted", *columns]
    for rank, predicted in enumerate(details["predicted"]):
        for place, (row, label, answer) in enumerate(zip(details["test"], details["labels"], predicted, strict=True)):
            yield [rank, row, named(label), named(answer), *(probs[rank][place] if probs else [""] * len(columns))]


def _candidates(details: Details) -> Iterator[list[Any]]:
    yield ["candidate", "criterion", "rank", "accuracy", "examples"]
    for number, entry in enumerate(details["candidates"]):
        yield [number, entry["criterion"], entry["rank"], entry["accuracy"], " ".join(entry["examples"])]
