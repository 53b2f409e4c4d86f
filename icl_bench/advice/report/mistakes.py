"""The classes that get confused, with texts that show it."""

from typing import NamedTuple

import numpy as np

from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.data.corpus import Corpus

PAIRS, EXAMPLES, SHOWN = 5, 3, 240
"""The confusions that are listed, the texts of each, and the characters of a text."""


class Example(NamedTuple):
    place: str
    text: str


class Confusion(NamedTuple):
    label: str | None  # that the model missed; None if it only added a class
    answer: str | None  # that it gave instead; None if it gave no other
    rows: int
    among: int  # the tested rows with that label, or all of them
    examples: list[Example]


def confusions(results: ClassResults, corpus: Corpus, first: int | None = None) -> list[Confusion]:
    """The commonest, after the commonest of the class `first`. The examples are those of which the model is surest."""
    missed, added = (
        np.column_stack([own, ~own.any(axis=1)]) & ~results.right[:, None]
        for own in (results.true & ~results.said, results.said & ~results.true)
    )
    counts = missed.T.astype(np.float32) @ added.astype(np.float32)
    pairs = sorted(map(tuple, np.argwhere(counts).tolist()), key=lambda pair: -counts[pair])
    pairs = [*dict.fromkeys([*[pair for pair in pairs if pair[0] == first][:1], *pairs])][:PAIRS]
    probs = np.pad(results.said if results.probs is None else results.probs, ((0, 0), (0, 1))).astype(float)
    names, sizes, found = [*results.names, None], [*results.true.sum(axis=0).tolist(), len(results.rows)], []
    for label, answer in pairs:
        own = np.flatnonzero(missed[:, label] & added[:, answer])
        surest = own[np.argsort(probs[own, label] - probs[own, answer], kind="stable")]
        examples = [_example(corpus, row) for row in results.rows[surest[:EXAMPLES]]]
        found.append(Confusion(names[label], names[answer], len(own), sizes[label], examples))
    return found


def _example(corpus: Corpus, row: int) -> Example:
    text, (part, _, line) = " ".join(corpus.texts[row]), corpus.ids[row].partition(":")
    source = " of the sample" if part == "sample" else " of the test file" * (part == "test")
    return Example(f"Row {line}{source}", text[:SHOWN] + "…" * (len(text) > SHOWN))
