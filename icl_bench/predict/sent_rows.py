"""Of a cascade: which model answered each row, and whether its promise covers the file."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from icl_bench.methods.combined.cascade_threshold import Promise
from icl_bench.predict.blocks import CONFIDENCE_STEPS, SENT, Blocks
from icl_bench.promises import unlike
from icl_bench.terminal import count

COLUMNS: dict[str, type] = {"answered_by": str, "needs_answer": bool}
COMPARED_TEXTS = 100_000


class Counts(NamedTuple):
    """Of rows, by the model that has answered them."""

    small: int
    large: int
    waiting: int


def withheld(promise: Promise, answers: np.ndarray) -> bool:
    """Whether the texts with these `answers` are unlike those on which the promise rests."""
    steps = answers[: -1 : 1 + len(answers) // COMPARED_TEXTS, 1]
    return unlike(promise.confidences, np.where(steps == SENT, -1, steps / CONFIDENCE_STEPS), lower=True)


def with_routes(rows: Iterator[list[Any]], blocks: Blocks, answers: np.ndarray, withheld: bool) -> Iterator[list[Any]]:
    """`rows` with their cells of COLUMNS. `answers` are those of `blocks`."""
    routes = (own for numbers in blocks.numbers() for own in answers[numbers].tolist())
    for cells, (label, steps) in zip(rows, routes, strict=True):
        model = "large model" if steps == SENT else "small model"
        yield [*cells, model if label >= 0 else None, label < 0 if steps == SENT else withheld and label >= 0]


def counts(blocks: Blocks, answers: np.ndarray) -> Counts:
    sent, labelled = answers[:, 1] == SENT, answers[:, 0] >= 0
    routes = np.column_stack([~sent & labelled, sent & labelled, sent & ~labelled])
    return Counts(*np.sum([routes[numbers].sum(axis=0) for numbers in blocks.numbers()], axis=0).tolist())


def lines(promise: Promise, routed: Counts, withheld: bool) -> Iterator[str]:
    small, large, waiting = routed
    share = small / (small + large + waiting)
    yield f"The small model answered {count(small, 'row')} ({share:.0%}), and your large model {large:,}."
    if waiting:
        yield (
            f"Marked needs_answer: {count(waiting, 'row')}. Send those to your large model, and take its answers as "
            "their labels."
        )
    if promise.kind is None:
        return
    if withheld:
        yield (
            "No promise for these rows: the small model is less sure of them than of those that it was tested on, so "
            "they are of another kind, and its own rows are marked needs_answer too. To make one, have your large "
            "model answer a random sample of 1,000 or more of them, and run advise --answer on that."
        )
    else:
        yield f"If these rows are like those that it was tested on, the labels {promise.terms}."
