"""Putting markup and boilerplate back into the texts, where held-out labelled rows show that they help."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.methods.base import Method
from icl_bench.methods.evaluation import answers
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.leave_one_out import MOST_ROWS, clearly_lower, held_out_errors
from icl_bench.methods.search import validation_tasks
from icl_bench.methods.task import Task
from icl_bench.methods.tuning.linear_probe import Probe
from icl_bench.terminal import say_once

FEWEST_ROWS = 8


def as_helps(method: Method, task: Task) -> Task:
    """With the texts as the file has them, or as they were cleaned. Only the labels of `task.labelled` are read."""
    if not task.corpus.originals or method.role not in ("specialised", "combined") or task.size < FEWEST_ROWS:
        return task
    rows = task.draw(task.labelled, "validation")[:MOST_ROWS]
    if not _removed_words_help(
        task.texts(rows), [task.corpus.originals[row] for row in rows], task.corpus.labels[rows]
    ):
        return task
    original = replace(task, corpus=task.corpus.uncleaned)
    # To an encoder they may hide more than they tell, and the probe is cheap enough to be asked itself.
    if isinstance(method, Probe) and _right(method, original) <= _right(method, task):
        return task
    say_once("Held-out labelled rows show that the markup or the boilerplate helps, so some runs keep it.")
    return original


def _removed_words_help(cleaned: Sequence[Text], originals: Sequence[Text], labels: np.ndarray) -> bool:
    """Whether a regression on the words that stay does better with a row's own removed words than with another's."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    split = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]").build_analyzer()
    staying = [Counter(split(" ".join(text))) for text in cleaned]
    removed = [Counter(split(" ".join(text))) - own for text, own in zip(originals, staying, strict=True)]
    if not any(removed):
        return False
    content, rest = (TfidfVectorizer(analyzer=list).fit_transform(own) for own in (staying, removed))
    alone, further = (content @ content.T).toarray(), (rest @ rest.T).toarray()
    shuffled = further[np.ix_(order := np.random.RandomState(0).permutation(len(labels)), order)]
    return clearly_lower(held_out_errors(alone + further, labels), held_out_errors(alone + shuffled, labels))


def _right(probe: Probe, task: Task) -> int:
    folds = [fold for fold in validation_tasks(task.with_setup(objective=None)) if fold.size and len(fold.test)]
    said = (answers(fit_method(replace(probe, search=None), fold), fold).labels for fold in folds)
    return sum(int((own == task.corpus.labels[fold.test]).sum()) for own, fold in zip(said, folds, strict=True))
