"""Splits and samples. Each use of randomness has a stream of its own, derived from the run's seed."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from icl_bench.data.corpus import Corpus
from icl_bench.errors import InputError
from icl_bench.files import digest

SplitName = Literal["official", "pooled"]
Sampling = Literal["balanced", "natural"]
TEST_SHARE = 0.2


def stream_seed(seed: int, purpose: str) -> int:
    return int(digest([seed, purpose])[:8], 16)


def stream(seed: int, purpose: str) -> np.random.RandomState:
    """RandomState, unlike Generator, gives the same numbers in every NumPy release."""
    return np.random.RandomState(stream_seed(seed, purpose))


@dataclass(frozen=True)
class Split:
    """Row numbers in a seeded random order, so that a prefix is a sample. No text is in `train` twice."""

    train: np.ndarray
    test: np.ndarray


@lru_cache(maxsize=128)
def split_rows(corpus: Corpus, name: SplitName, seed: int) -> Split:
    """The source's own test rows, or a fifth of all rows. No text or group lies on both sides."""
    random, families = stream(seed, "split"), corpus.families
    if name == "official":
        test = corpus.parts == "test"
        train = (corpus.parts == "train") & ~np.isin(families, families[test])
    else:
        order = random.permutation(families.max() + 1)
        totals = np.bincount(families)[order].cumsum()
        test = np.isin(families, order[: np.abs(totals - TEST_SHARE * len(families)).argmin() + 1])
        train = ~test
    if not train.any():
        raise InputError("No training rows are left: every text or group is also among the test rows.")
    rows = random.permutation(np.flatnonzero(train))
    firsts = np.unique(corpus.keys[rows], return_index=True)[1]
    return Split(rows[np.sort(firsts)], random.permutation(np.flatnonzero(test)))


def draw(rows: np.ndarray, labels: np.ndarray, sampling: Sampling, random: np.random.RandomState) -> np.ndarray:
    """`rows` in the order in which they are drawn, so samples of growing size are nested.

    A balanced draw takes one row of each class in turn, and goes on with the others when a class runs out.
    """
    rows = random.permutation(np.sort(rows))
    if sampling == "natural":
        return rows
    turns = np.zeros(len(rows), dtype=np.int64)
    for label in np.unique(labels[rows]):
        members = labels[rows] == label
        turns[members] = np.arange(members.sum())
    places = random.permutation(labels.max() + 1)  # so that no class always gets the odd row
    return rows[np.lexsort((places[labels[rows]], turns))]
