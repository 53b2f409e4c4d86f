"""Where the winner goes wrong, and where the labels may."""

import numpy as np

from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.analysis.report.blocks import Block, Table
from icl_bench.data.corpus import Corpus
from icl_bench.methods.prompting.calibration import tempered

SUSPECTS, SHOWN = 30, 300
"""Rows that are listed, and characters of each."""
LARGEST_MATRIX = 30
"""With more classes, that many of the commonest confusions are listed instead."""


def review_blocks(result: HeldOut, corpus: Corpus, temperature: float) -> list[Block]:
    """A row that was tested several times counts once."""
    first, classes = np.unique(result.rows, return_index=True)[1], corpus.classes
    rows, labels, predicted = result.rows[first], result.labels[first], result.predicted[first]
    np.add.at(counts := np.zeros((len(classes), len(classes) + 1), dtype=int), (labels, predicted), 1)
    hits, true, said = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)[:-1]
    scores = [
        [name, f"{has:,}", _percent(hit, given), _percent(hit, has), _percent(2 * hit, has + given)]
        for name, hit, has, given in zip(classes, hits, true, said, strict=True)
    ]
    header = ["Class", "Rows", "Precision", "Recall", "F1"]
    blocks: list[Block] = [Table("classes", "Each class's scores on held-out rows, in percent.", header, scores)]
    blocks.append(_confusions(counts, classes))
    if result.probs is not None:
        probs = tempered(result.probs[first], temperature)
        doubt = probs.max(axis=1) - probs[np.arange(len(rows)), labels]
        suspects = []
        for at in (at for at in np.argsort(-doubt, kind="stable")[:SUSPECTS] if doubt[at] > 0):
            text, sure = " ".join(corpus.texts[rows[at]])[:SHOWN], f"{100 * probs[at].max():.1f}"
            suspects.append([corpus.ids[rows[at]], text, classes[labels[at]], classes[predicted[at]], sure])
        caption = "The rows most likely to be mislabelled: a model that never saw them is surest of another class."
        header = ["Line", "Text", "Your label", "Answer", "Confidence"]
        blocks.append(Table("suspect-labels", caption, header, suspects))
    return blocks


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
