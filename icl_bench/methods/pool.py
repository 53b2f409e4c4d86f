"""Texts to learn from without labels. None is a test row's or in its group, nor is an unlabelled one nearly so."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from icl_bench.data.answers import answer_of
from icl_bench.data.corpus import Corpus, text_key
from icl_bench.data.sampling import Split, stream
from icl_bench.methods.task import GivenRows, Task


def pool_of(task: Task, size: int, answered: bool = False) -> np.ndarray:
    """Rows of `with_unlabelled`: the file's unlabelled ones, and then training rows, in one order for all seeds.

    With `answered`, only those that have a stored answer.
    """
    corpus, own = with_unlabelled(task.corpus), len(task.corpus.texts)
    held_out = np.setdiff1d(np.concatenate([task.split.test, task.test]), task.labelled)
    free = np.arange(len(corpus.texts)) >= own
    free[task.split.train] = True
    free &= corpus.answered | (not answered)
    if len(corpus.texts) > own and len(held_out):
        free[own:] &= ~np.isin(corpus.near_families[own:], corpus.near_families[held_out])
    order = _pool_order(len(corpus.texts), own)
    return order[(free & ~np.isin(corpus.families, corpus.families[held_out]))[order]][:size]


def resembles_labelled(corpus: Corpus) -> bool:
    """Whether an unlabelled text is a near-duplicate of a labelled one."""
    whole, own = with_unlabelled(corpus), len(corpus.texts)
    return whole is not corpus and bool(np.isin(whole.near_families[own:], whole.near_families[:own]).any())


def taught(task: Task, rows: Sequence[int] | np.ndarray, labels: Sequence[int] | np.ndarray) -> GivenRows:
    """A student's task: the labelled rows, and these rows of `with_unlabelled` with a teacher's labels."""
    whole = with_unlabelled(task.corpus)
    (changed := whole.labels.copy())[rows] = labels
    corpus, known = replace(whole, labels=changed), np.concatenate([task.labelled, rows]).astype(np.int64)
    vars(corpus).update(keys=whole.keys, families=whole.families)  # which are slow, and owe nothing to the labels
    return GivenRows(corpus, task.context, known, task.test, Split(known, task.test))


@lru_cache(maxsize=2)
def _pool_order(rows: int, own: int) -> np.ndarray:
    order = stream(0, "pool").permutation(rows)
    return order[np.argsort(order < own, kind="stable")]


@lru_cache(maxsize=2)
def with_unlabelled(corpus: Corpus) -> Corpus:
    """With the file's distinct unlabelled texts as further rows, whose labels are zeros."""
    rows = {text_key(text): (text, group) for text, group in corpus.unlabelled}
    rows |= {text_key(text): (text, group) for text, group in corpus.unlabelled if answer_of(text).reply}
    for key in map(text_key, corpus.texts if rows else ()):
        rows.pop(key, None)
    if not rows:
        return corpus
    texts, groups = zip(*rows.values(), strict=True)
    return Corpus(
        [*corpus.texts, *texts],
        np.concatenate([corpus.labels, np.zeros((len(texts), *corpus.labels.shape[1:]), dtype=corpus.labels.dtype)]),
        corpus.classes,
        np.append(corpus.parts, ["other"] * len(texts)),
        [*corpus.ids, *[""] * len(texts)],
        corpus.groups and [*corpus.groups, *groups],
        unlabelled=corpus.unlabelled,
        cleaning=corpus.cleaning,
    )
