"""The data that the contenders get: the file, its classes' descriptions, the labels of past rounds, or a sample."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from icl_bench.advice.contenders.sweep_design import Choices, Settings
from icl_bench.advice.data_check import lengths
from icl_bench.advice.labelling.rounds import Labelling
from icl_bench.data.amended_file import SAMPLE, AmendedFile
from icl_bench.data.answers import as_json
from icl_bench.data.corpus import Corpus
from icl_bench.data.descriptions import Description
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.live_sample import SampleSheet
from icl_bench.data.spelling import label_key, some
from icl_bench.files import digest, write_atomically
from icl_bench.sweep.command import Command
from icl_bench.tracking.records import Records

FEWEST, SHARE = 512, 0.4
"""The rows that are used whatever the budget, and the share of it that the classifier on embeddings may take."""
EMBEDDED_CHARACTERS = 1024
CHARACTER_SECONDS = {False: 5e-5, True: 2.5e-6}
"""To embed, on two cores and on a GPU. No rate is measured, as the same command must draw the same sample."""
ROW_SECONDS, CLASS_SECONDS = 1e-3, 4e-5
"""For a row in all regressions and records, and for each of its classes."""


@dataclass(frozen=True)
class TestedRows:
    dataset: FileDataset
    corpus: Corpus
    files: Settings  # paths for the keys of `dataset` whose values are too long for a command line
    unused: int  # labelled rows for which there is no time
    notes: list[str]


def tested_rows(
    dataset: FileDataset,
    labelling: Labelling | None,
    declared: Sequence[Description],
    choices: Choices,
    command: Command,
    gpu: bool,
) -> TestedRows:
    """What is derived is kept by its content, so that a run can be repeated whatever is typed later."""
    folder = command.output_dir
    assert folder
    notes = list(labelling.notes) if labelling else []
    if choices.classes and labelling:
        met = set(map(label_key, labelling.classes))
        if not met <= {label_key(entry["label"]) for entry in declared}:
            if strays := [entry["label"] for entry in declared if label_key(entry["label"]) not in met]:
                notes.append(f"The file has other labels, so these classes of --classes are not used: {some(strays)}.")
            declared = [entry for entry in declared if entry["label"] not in strays]
        dataset = replace(dataset, descriptions=list(declared) or None)
    files = _descriptions(dataset, folder)
    amendments = labelling.amendments() if labelling else None
    if choices.samples:
        amendments = amendments or {"labels": {}, "chosen": [], "has_label_column": True}
        own = _amended(dataset, amendments=_kept(json.dumps(amendments), folder, "labels.json"))
        amendments["sample"] = _sample_rows(dataset, command.corpora.get(own, None, folder), choices.samples)
    if amendments:
        dataset = _amended(dataset, amendments=_kept(json.dumps(amendments), folder, "labels.json"))
    corpus = whole = command.corpora.get(dataset, None, folder)
    if (chosen := int((whole.parts == "chosen").sum())) and choices.samples:
        notes.append(
            f"Every score is for the {len(whole.parts) - chosen:,} rows of {Path(choices.samples[-1]).name}, each held "
            f"out in turn. The other {chosen:,} are only trained on."
        )
    elif chosen:
        notes.append(
            f"Trained on, but never tested: {chosen:,} rows that a model chose for labelling, as they are no random "
            "sample."
        )
    here = not any(override.startswith("hydra/launcher=") for override in choices.overrides)
    if here and (most := most_rows(whole, choices.minutes, gpu)) and not _has_run_whole(whole, folder):
        corpus = command.corpora.get(dataset := _amended(dataset, most_rows=most), None, folder)
        notes.append(
            f"To stay within the time, this is a random sample of your {len(whole.texts):,} labelled rows, and the "
            f"model learns from it alone. --minutes {math.ceil(minutes_for_all(whole, gpu))} takes them all."
        )
        corpus = replace(corpus, dropped=corpus.dropped + len(whole.texts) - len(corpus.texts))
    unused = int((whole.parts != "test").sum() - (corpus.parts != "test").sum())
    return TestedRows(dataset, corpus, files, unused, notes)


def answered_rows(dataset: FileDataset, declared: Sequence[Description], command: Command) -> TestedRows:
    """Of a file with stored answers and too few labels, which are not read."""
    folder = command.output_dir
    assert folder
    dataset = _amended(dataset, answers_as_labels=True, test_path=None, bins=None, descriptions=list(declared) or None)
    return TestedRows(dataset, command.corpora.get(dataset, None, folder), _descriptions(dataset, folder), 0, [])


def minutes_for_all(corpus: Corpus, gpu: bool) -> float:
    characters = float(np.minimum(lengths(corpus), EMBEDDED_CHARACTERS).sum())
    rest = len(corpus.texts) * (ROW_SECONDS + CLASS_SECONDS * len(corpus.classes))
    return (characters * CHARACTER_SECONDS[gpu] + rest) / SHARE / 60


def most_rows(corpus: Corpus, minutes: float, gpu: bool) -> int | None:
    """None for all. It is a power of two, so that a slightly larger budget goes on with the same sample."""
    if (needed := minutes_for_all(corpus, gpu)) <= minutes:
        return None
    most = 2 ** math.floor(math.log2(max(FEWEST, len(corpus.texts) * minutes / needed)))
    return most if most < max((corpus.parts == part).sum() for part in ("train", "test")) else None


def _sample_rows(dataset: FileDataset, corpus: Corpus, sheets: Sequence[str]) -> list[list[Any]]:
    """For `AmendedFile`. Only the last sheet is tested, as the others may be of older traffic."""
    classes = corpus.classes
    sheet = SampleSheet(dataset.columns, dataset.answer_columns, classes, dataset.none_class(classes), corpus.several)
    parts = [*(f"sample-{number}:" for number in range(1, len(sheets))), SAMPLE]
    return [
        [f"{part}{line}", as_json(text), labels]
        for part, path in zip(parts, sheets, strict=True)
        for line, text, labels in sheet.read(Path(path).expanduser())
    ]


def _amended(dataset: FileDataset, **keys: Any) -> AmendedFile:
    return AmendedFile(**{key.name: getattr(dataset, key.name) for key in fields(dataset)} | keys)


def _descriptions(dataset: FileDataset, output_dir: Path) -> Settings:
    if not dataset.descriptions:
        return {}
    content = yaml.safe_dump(list(dataset.descriptions), allow_unicode=True)
    return {"dataset.descriptions": _kept(content, output_dir, "classes.yaml")}


def _kept(content: str, output_dir: Path, name: str) -> str:
    if not (path := output_dir / "data" / digest(content) / name).exists():
        write_atomically(path, content)
    return str(path)


def _has_run_whole(corpus: Corpus, output_dir: Path) -> bool:
    """As under a larger budget, whose runs and embeddings are then used again."""
    return any(
        record["settings"]["dataset.digest"] == corpus.digest and record["names"]["method"] == "strong_probe"
        for record in Records(output_dir).finished()
    )
