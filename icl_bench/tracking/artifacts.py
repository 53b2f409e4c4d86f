"""The files that go to MLflow with a run."""

import gzip
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import yaml

from icl_bench.safe_csv import write_csv
from icl_bench.tracking.packed_details import is_large
from icl_bench.tracking.record_types import Details, Record

DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
PREDICTIONS = ("predictions.csv", "predictions.csv.gz")
"""A run has the second, with probabilities to four decimals, if its record is packed."""


def write_artifacts(record: Record, folder: Path) -> None:
    details = record["details"]
    texts = {
        "config.yaml": yaml.dump(record["config"], Dumper=DUMPER, sort_keys=False, allow_unicode=True),
        "environment.yaml": yaml.dump(record["environment"], Dumper=DUMPER, sort_keys=False),
        "prompt.txt": details.get("prompt"),
        "traceback.txt": record["error"]["traceback"] if "error" in record else None,
    }
    for name, text in texts.items():
        if text:
            (folder / name).write_text(text, encoding="utf-8")
    tables = {PREDICTIONS[is_large(details)]: ("test", _predictions), "candidates.csv": ("candidates", _candidates)}
    for name, (key, rows) in (tables | {"trials.csv": ("trials", _trials)}).items():
        if details.get(key):
            with open_table(folder / name, "w") as file:
                write_csv(file, rows(details))


def open_table(path: Path, mode: str) -> TextIO:
    opener: Any = partial(gzip.open, compresslevel=6) if path.suffix == ".gz" else open
    return opener(path, f"{mode}t", encoding="utf-8", newline="")


def _predictions(details: Details) -> Iterator[list[Any]]:
    classes, probs = details["classes"], details["probs"]
    probs = np.round(probs, 4).tolist() if probs and is_large(details) else probs
    yield ["rank", "row", "label", "predicted", *(f"p({name})" for name in (classes if probs else ()))]
    for rank, predicted in enumerate(details["predicted"]):
        for place, (row, label, answer) in enumerate(zip(details["test"], details["labels"], predicted, strict=True)):
            yield [
                rank,
                row,
                classes[label],
                classes[answer] if answer >= 0 else "",
                *(probs[rank][place] if probs else ()),
            ]


def _candidates(details: Details) -> Iterator[list[Any]]:
    yield ["candidate", "criterion", "rank", "accuracy", "examples"]
    for number, entry in enumerate(details["candidates"]):
        yield [number, entry["criterion"], entry["rank"], entry["accuracy"], " ".join(entry["examples"])]


def _trials(details: Details) -> Iterator[list[Any]]:
    yield list(details["trials"][0])
    yield from (list(trial.values()) for trial in details["trials"])
