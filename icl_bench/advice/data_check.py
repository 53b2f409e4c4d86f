"""What a user should know about a file before anything runs on it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from icl_bench.data.corpus import Corpus, class_rows
from icl_bench.data.near_duplicates import leaked_share
from icl_bench.data.sampling import published_split
from icl_bench.data.spelling import some
from icl_bench.engine.cuts import EMBEDDED_TOKENS, count_too_long
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.sweep.planning.duplicates import near_duplicate_notes
from icl_bench.terminal import count
from icl_bench.tracking.record_types import Record

RARE, NAMED = 20, 20
"""The rows below which a class is rare, and the most classes that a line names."""
LONG = 2000
"""Characters: about the 512 tokens that an encoder reads."""


def lengths(corpus: Corpus) -> np.ndarray:
    return np.array([sum(map(len, text)) for text in corpus.texts])


def data_check(corpus: Corpus) -> list[str]:
    sizes, counts = lengths(corpus), class_rows(corpus.labels, len(corpus.classes))
    classes = sorted(zip(corpus.classes, counts.tolist(), strict=True), key=lambda pair: -pair[1])
    rare = [name for name, rows in classes if rows < RARE]
    notes = [
        note.replace("dataset.clean=true", "--clean").replace("dataset.missing", "--missing") for note in corpus.notes
    ]
    notes += _overlap(corpus) if corpus.has_test else near_duplicate_notes(corpus)
    return [
        f"{corpus.account()} The median text has {np.median(sizes):,.0f} characters.",
        f"Classes: {some([f'{name} ({rows:,})' for name, rows in classes], NAMED)}.",
        *_label_counts(corpus),
        *(notes or ["No duplicates, conflicting labels or empty cells."]),
        f"Rare classes, with fewer than {RARE} rows, whose scores will be noisy: {some(rare[::-1], NAMED)}."
        if rare
        else "No rare classes.",
    ]


def _label_counts(corpus: Corpus) -> Iterator[str]:
    if corpus.several:
        each = corpus.labels.sum(axis=1)
        yield f"A row has {each.mean():.2f} labels on average. Rows of no class: {int((each == 0).sum()):,}."


def _overlap(corpus: Corpus) -> Iterator[str]:
    split = published_split(corpus, 0)
    if share := leaked_share(*([corpus.texts[row] for row in rows] for rows in (split.train, split.test))):
        yield (
            f"Of the {len(split.test):,} test rows, {round(share * len(split.test)):,} have an equal or nearly equal "
            "text among the training rows. The split is used as you gave it."
        )


def cut_lines(corpus: Corpus, encoder: LocalModel, records: Sequence[Record]) -> list[str]:
    """In each model's own tokens: for the encoder of all texts, and for another of those that one of `records` read."""
    limit, lines = min(EMBEDDED_TOKENS, encoder.context or EMBEDDED_TOKENS), []
    whole = all(record["config"].get("whole_texts", True) for record in records)
    if whole and (long := count_too_long(encoder, list(map(" ".join, corpus.texts)), limit)):
        lines.append(
            f"Longer than the {limit} tokens that {Path(encoder.name).name} reads at once, and read by sentence: "
            f"{long:,} of {count(len(corpus.texts), 'text')}."
        )
    by_reader: dict[str, str] = {}
    for line in (line for record in records for line in record["about"].get("cuts", ())):
        by_reader.setdefault(line.partition(" to fit ")[2], line)
    return [*lines, *by_reader.values()] or ["No text was cut by a model that was tested."]
