"""`icl-bench predict`: a shipped model or a finished run, applied to a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.classifiers.classifier import Classifier
from icl_bench.classifiers.loading import load
from icl_bench.classifiers.recall import RecallPromise
from icl_bench.data.formats.base import ReadOptions
from icl_bench.data.spelling import normalise_text
from icl_bench.data.tables import Table, open_table
from icl_bench.engine.cuts import cut_line
from icl_bench.errors import InputError
from icl_bench.files import as_private_as
from icl_bench.predict import sent_rows
from icl_bench.predict.blocks import CONFIDENCE_STEPS, Blocks
from icl_bench.predict.finding import ClassColumns
from icl_bench.predict.review import Review
from icl_bench.predict.share_lines import share_lines
from icl_bench.predict.streaming import Options, answer_all, blocks_of
from icl_bench.predict.table_copy import TableCopy, as_trained
from icl_bench.sweep.calls import chosen_launcher
from icl_bench.terminal import count, progress, say

NAMED_CLASSES = 20
ANSWER_KEYS = ("dataset.answer", "dataset.answer_confidence")
Answers = Iterator[tuple[np.ndarray, np.ndarray]]
"""Rows' labels and confidences, many at a time. Where there is none, they are -1 and minus infinity."""


def predict_file(
    run: str,
    path: Path,
    out: Path | None,
    columns: Sequence[str] | None,
    reading: ReadOptions,
    output_dir: Path,
    options: Options,
) -> Path:
    """`run` is a run's id or a shipped folder. Every row stays, in its place. One with no text gets no label."""
    predictor = load(run, output_dir)
    for line in predictor.caveats:
        say(line)
    recall = RecallPromise.of_model(predictor.about, options.find, options.recall)
    (options := replace(options, find=recall.name if recall else None)).check(predictor)
    if len(columns := columns or predictor.columns) != len(predictor.columns):
        raise InputError(f"The run reads {', '.join(predictor.columns)}: give --text once for each, in that order.")
    launcher = chosen_launcher(options.overrides, output_dir) if options.overrides else None
    reading = as_trained(predictor, path, columns, reading)
    copy = TableCopy(_table(predictor, path, columns, reading, options), out, output_dir, options)
    sample = predictor.tested_on(options.sample) if options.sample else None
    with (
        as_private_as([path], output_dir, copy.out.resolve().parent),
        blocks_of(predictor, copy.table, reading, options, output_dir) as blocks,
    ):
        if not blocks.total:
            raise InputError(f"{path.name} has no row with a text.")
        answer_all(predictor, blocks, options, output_dir, launcher)
        (answers, cuts), classes = blocks.answers(), predictor.about["classes"]
        for reader, cut in cuts.items():
            say(cut_line(reader, cut, blocks.total))
        routed = sent_rows.counts(blocks, answers)
        if predictor.several:
            classes = [[classes[label] for label in own] for own in blocks.sets]
        _say_counts(classes, _by_row(blocks, answers), routed.waiting)
        review = Review.of(predictor, copy.table, blocks, answers, options, sample)
        unlike = bool(review and review.unlike)
        if not predictor.several:
            say("\n".join(share_lines(predictor, blocks, answers, routed.waiting, unlike)))
        kinds: dict[str, type] = {"label": list if predictor.several else str, "confidence": float}
        added = _labelled(blocks.rows, classes, _by_row(blocks, answers))
        if review:
            for line in review.lines(output_dir):
                say(line)
            kinds, added = kinds | dict.fromkeys(review.marks, bool), review.with_marks(added)
        if options.keeps_probabilities:
            own = ClassColumns(predictor.about["classes"], blocks, options.probabilities, recall, unlike)
            if own.finding:
                say(own.finding.account())
            kinds, added = kinds | own.kinds, own.added_to(added)
        if promise := predictor.promise:
            withheld = sent_rows.withheld(promise, answers)
            say("\n".join(sent_rows.lines(promise, routed, withheld)))
            kinds, added = kinds | sent_rows.COLUMNS, sent_rows.with_routes(added, blocks, answers, withheld)
        copy.write(kinds, added)
    return copy.out


def _table(model: Classifier, path: Path, columns: Sequence[str], reading: ReadOptions, options: Options) -> Table:
    """With the model's answer columns, as far as the file has them. One that the user names must be there."""
    wanted = {"dataset.text": columns}
    table = open_table(path, wanted, reading, streamed=True)
    for key, own, named in zip(ANSWER_KEYS, model.answer_columns, options.answer_columns, strict=False):
        if not named and normalise_text(own) not in map(normalise_text, [*table.header, *table.columns()]):
            break
        table = open_table(path, wanted := wanted | {key: [named or own]}, reading, streamed=True)
    if len(wanted) == 1:
        model.without_answers(path.name, " If they are in another column, name it with --answer.")
    return table


def _by_row(blocks: Blocks, answers: np.ndarray) -> Answers:
    for numbers in blocks.numbers():
        labels, steps = answers[numbers].T
        yield labels, np.where(steps < 0, -np.inf, steps / CONFIDENCE_STEPS)


def _say_counts(classes: Sequence[str | list[str]], answers: Answers, waiting: int) -> None:
    """`classes` may be sets of labels. `waiting` rows lack a label only until a large model answers them."""
    blank, *counts = np.sum([np.bincount(labels + 1, minlength=len(classes) + 1) for labels, _ in answers], axis=0)
    totals = Counter[str]()
    for own, number in zip(classes, counts, strict=True):
        totals.update(dict.fromkeys([own] if isinstance(own, str) else own or ["no class"], number))
    given = (+totals).most_common()
    shares = [f"{name} {number:,}" for name, number in given[:NAMED_CLASSES]]
    shares += [f"and {len(given) - NAMED_CLASSES:,} more"] * (len(given) > NAMED_CLASSES)
    say(f"Labelled {count(sum(counts), 'row')}: {', '.join(shares)}.")
    if blank := blank - waiting:
        say(f"No label for {count(blank, 'row')}: there was no text, or the model's answer was none of the labels.")


def _labelled(total: int, classes: Sequence[Any], answers: Answers) -> Iterator[list[Any]]:
    """The cells that each row gains."""
    names = [*classes, None]
    with progress("Writing", total) as advance:
        for labels, confidences in answers:
            for label, own in zip(labels.tolist(), confidences.tolist(), strict=True):
                yield [names[label], None if own < 0 else own]
            advance(len(labels))
