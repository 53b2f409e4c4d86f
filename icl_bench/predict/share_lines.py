"""What `predict` says of the classes' shares in a file."""

from collections.abc import Iterable

import numpy as np

from icl_bench.analysis.statistics.class_shares import Answers
from icl_bench.classifiers.classifier import Classifier
from icl_bench.classifiers.fast.choices import Outcome, read_kept
from icl_bench.classifiers.shares import Shares
from icl_bench.predict.blocks import Blocks


def share_lines(
    predictor: Classifier, blocks: Blocks, answers: np.ndarray, waiting: int, unlike: bool
) -> Iterable[str]:
    """`answers` are those of `blocks`, of whose rows `waiting` still need a large model."""
    if waiting:
        return ["These are raw counts, of the easier rows alone. Class shares need the large model's answers too."]
    classes, repeats = predictor.about["classes"], blocks.repeats()
    counted = Answers.of(answers[:, 0], repeats, len(classes))
    student = read_kept(Outcome, blocks.folder)
    return Shares.of(
        classes, counted, predictor.about.get("held_out", {}), student.moved if student else (), unlike
    ).lines()
