"""Where the winner goes wrong, and where the labels may."""

from itertools import compress

import numpy as np

from icl_bench.advice.decision.class_results import ClassResults
from icl_bench.analysis.report.blocks import Block, Table
from icl_bench.data.corpus import Corpus

SUSPECTS, SHOWN = 30, 300
"""Rows that are listed, and characters of each."""
LARGEST_MATRIX = 30
"""With more classes, that many of the commonest confusions are listed instead."""


def review_blocks(results: ClassResults, corpus: Corpus) -> list[Block]:
    scores = [
        [name, f"{has:,}", _percent(hit, given), _percent(hit, has), _percent(2 * hit, has + given)]
        for name, hit, has, given in zip(corpus.classes, *results.counts, strict=True)
    ]
    header = ["Class", "Rows", "Precision", "Recall", "F1"]
    blocks: list[Block] = [Table("classes", "Each class's scores on held-out rows, in percent.", header, scores)]
    if not results.several:
        answers = np.column_stack([results.said, ~results.said.any(axis=1)])
        blocks.append(_confusions(results.true.T.astype(int) @ answers.astype(int), corpus.classes))
    return blocks if results.probs is None else [*blocks, _suspects(results, results.probs, corpus)]


def _suspects(results: ClassResults, probs: np.ndarray, corpus: Corpus) -> Table:
    """With several labels, the confidence is that in the one yes or no on which the model most disagrees."""
    if results.several:
        doubt = 2 * (sure := abs(probs - results.true).max(axis=1)) - 1
    else:
        doubt = (sure := probs.max(axis=1)) - probs[results.true]
    suspects = []
    for at in (at for at in np.argsort(-doubt, kind="stable")[:SUSPECTS] if doubt[at] > 0):
        row, sets = results.rows[at], (results.true[at], results.said[at])
        named = ("; ".join(compress(corpus.classes, own)) for own in sets)
        suspects.append([corpus.ids[row], " ".join(corpus.texts[row])[:SHOWN], *named, f"{100 * sure[at]:.1f}"])
    caption = "The rows most likely to be mislabelled: a model that never saw them is surest of another answer."
    return Table("suspect-labels", caption, ["Line", "Text", "Your label", "Answer", "Confidence"], suspects)


def _confusions(counts: np.ndarray, classes: tuple[str, ...]) -> Table:
    """`counts` is [label, answer], with no answer last."""
    answers = [*classes, *["no label"] * bool(counts[:, -1].any())]
    if len(classes) <= LARGEST_MATRIX:
        return Table(
            "confusion",
            "The confusion matrix: held-out rows by your label (rows) and the answer (columns).",
            ["Your label", *answers],
            [[name, *map(str, own[: len(answers)])] for name, own in zip(classes, counts, strict=True)],
            {(at, at + 1) for at in range(len(classes))},
        )
    pairs = sorted((pair for pair in np.argwhere(counts) if pair[0] != pair[1]), key=lambda pair: -counts[*pair])
    rows = [[classes[label], answers[said], f"{counts[label, said]:,}"] for label, said in pairs[:LARGEST_MATRIX]]
    return Table("confusion", "The commonest confusions on held-out rows.", ["Your label", "Answer", "Rows"], rows)


def _percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.1f}" if whole else ""
