"""The way in which any method is fitted, billed and loaded again, with its search if it has one."""

import time
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from icl_bench.methods import pickling
from icl_bench.methods.base import Method
from icl_bench.methods.estimators import PIPELINE, Estimator, as_fitted
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitted import PICKLE, Fitted, Origin, Saved, labels_state, trained_on
from icl_bench.methods.search import FOLDS, Searchable, settings_of, validation_tasks
from icl_bench.methods.task import Task
from icl_bench.methods.work import Work
from icl_bench.metrics import accuracy, f1_macro, f1_micro, log_loss


def fit_method(method: Method, task: Task) -> Fitted:
    """Validate each setting, if there is a search or a validation objective, and fit the best to all the labels."""
    if not (tried := settings_of(method, task)):
        return _fitted(method, task)
    results = [_validate(replace(method, **settings), validation_tasks(task)) for settings in tried]
    order = sorted(
        range(len(tried)),
        key=lambda at: (-round(results[at]["validation_f1_macro"], 9), results[at].get("validation_loss", 0)),
    )
    chosen, scores = tried[order[0]], results[order[0]]
    account = (fitted := _fitted(replace(method, **chosen), task)).account
    spent = sum(result.pop("train_seconds") for result in results)
    account.metrics |= scores | {"labels_used": task.size, "search_seconds": spent}
    account.metrics |= {f"chosen.{key}": value for key, value in chosen.items() if isinstance(value, int | float)}
    fitted.state["chosen"] = chosen
    if chosen:
        account.trials = [tried[at] | results[at] for at in order]
    return fitted


def load_fitted(method: Method, saved: Saved) -> Fitted:
    """From one of the two files that need no method, or else by the method, with the settings that its search chose."""
    if PICKLE in saved.files:
        fitted = pickling.loads(saved.files[PICKLE], saved.context.model_cache)
    elif PIPELINE in saved.files:
        fitted = Estimator.read(saved.files[PIPELINE], range(len(saved.context.template.label_words)))
    else:
        fitted = replace(method, **saved.state.get("chosen", {}) if isinstance(method, Searchable) else {}).load(saved)
    fitted.state, fitted.origin = fitted.state | saved.state, Origin(saved.context, partial(load_fitted, method))
    return fitted


def work_of(method: Method, task: Task) -> list[Work] | None:
    """All that a run will compute, or None if the method does not say."""
    if (own := method.work(task)) is None:
        return None
    work = list(own)
    if (tried := settings_of(method, task)) and task.size >= FOLDS:
        for settings, fold in product(tried, validation_tasks(task)):
            work += replace(method, **settings).work(fold) or ()
    return work


def _fitted(method: Method, task: Task) -> Fitted:
    """One that gives no account of itself has read all of its labelled rows."""
    start, fitted = time.perf_counter(), as_fitted(method.fit(task), task)
    fitted.origin = Origin(task.context, partial(load_fitted, method))
    fitted.state |= labels_state(task.corpus)
    if "labels_used" not in fitted.account.metrics:
        whole = trained_on(task if task.setup.train_size else task.with_rows(task.test[:0], task.test), start)
        fitted.account.examples |= whole.examples
        fitted.account.metrics |= whole.metrics
    return fitted


def _validate(method: Method, folds: list[Task]) -> dict[str, float]:
    results = [evaluate(_fitted(method, fold), fold) for fold in folds]
    labels = np.concatenate([result.labels for result in results])
    predicted = np.concatenate([result.predicted[0] for result in results])
    scores = {"validation_f1_macro": f1_macro(labels, predicted), "validation_accuracy": accuracy(labels, predicted)}
    if labels.ndim == 2:
        scores["validation_f1_micro"] = f1_micro(labels, predicted)
    if probs := [result.probs[0] for result in results if result.probs is not None]:
        scores["validation_loss"] = log_loss(labels, np.concatenate(probs))
    return scores | {"train_seconds": sum(result.metrics.get("train_seconds", 0) for result in results)}
