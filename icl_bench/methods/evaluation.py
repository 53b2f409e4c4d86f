"""Scoring a fitted method. This is the only place where test labels are read."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icl_bench.data.corpus import classes_in
from icl_bench.errors import InputError
from icl_bench.methods.fitted import Fitted, Predictions, totals
from icl_bench.methods.task import Task
from icl_bench.metrics import Scale, scores
from icl_bench.ordered_classes import class_values


@dataclass(frozen=True)
class Result:
    """With an entry for the fitted object and for each of its runners-up. `metrics` has their means, and the fit's.

    With several labels a row, `labels` and `predicted` have a last axis for the class.
    """

    labels: np.ndarray  # [test row]
    predicted: np.ndarray  # [kept, test row]
    probs: np.ndarray | None  # [kept, test row, class]
    accuracies: list[float]
    metrics: dict[str, float]
    replies: Sequence[str] | None = None  # [test row]


def evaluate(fitted: Fitted, task: Task, order: Sequence[str] = ()) -> Result:
    """`order` has the classes from lowest to highest, where their names do not tell."""
    labels, found = task.corpus.labels[task.test], [answers(own, task) for own in (fitted, *fitted.runners_up)]
    drawn_from = task.corpus.labels[task.split.test] if task.setup.split == "official" else task.corpus.labels
    untested = len(np.setdiff1d(classes_in(drawn_from), classes_in(labels)))
    scale = Scale(() if task.corpus.several else class_values(task.corpus.classes, order), untested)
    each = [scores(labels, own.labels, own.probs, scale) | dict(own.metrics) for own in found]
    metrics = {name: float(np.mean([own[name] for own in each])) for name in each[0]}
    metrics |= fitted.account.metrics | totals(fitted.account.metrics, *each) | {"classes_missing": untested}
    accuracies = [own["accuracy"] for own in each]
    if len(each) > 1:
        metrics |= {"accuracy_min": min(accuracies), "accuracy_max": max(accuracies)}
        metrics["accuracy_std"] = float(np.std(accuracies, ddof=1))
    probs = None if found[0].probs is None else np.array([own.probs for own in found])
    return Result(labels, np.array([own.labels for own in found]), probs, accuracies, metrics, found[0].replies)


def answers(fitted: Fitted, task: Task) -> Predictions:
    """For the test rows, checked and timed."""
    start, found = time.perf_counter(), fitted.predict(task.texts(task.test))
    seconds, rows, classes = time.perf_counter() - start, len(task.test), len(task.corpus.classes)
    if found.probs is not None and found.probs.shape != (rows, classes):
        raise InputError(
            f"The method gave probabilities of the shape {found.probs.shape}. They need a row for each of the {rows:,} "
            f"texts, and a column for each of the {classes:,} classes."
        )
    if task.corpus.several:
        if found.labels.shape != (rows, classes) or not np.isin(found.labels, (0, 1)).all():
            raise InputError(f"The method must give each of the {rows:,} texts a 0 or 1 for all {classes:,} classes.")
        found = replace(found, labels=found.labels.astype(np.int64))
    elif found.labels.shape != (rows,) or not np.isin(found.labels, range(-1, classes)).all():
        raise InputError(f"The method must give each of the {rows:,} texts a class from 0 to {classes - 1}, or -1.")
    return replace(found, metrics={"seconds_per_prediction": seconds / rows, **found.metrics})
