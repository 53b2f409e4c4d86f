"""Splits and samples. Each use of randomness has a stream of its own, derived from the run's seed."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from icl_bench.data.corpus import Corpus, class_rows
from icl_bench.errors import InputError
from icl_bench.files import digest

SplitName = Literal["official", "pooled", "stratified", "folds"]
Sampling = Literal["balanced", "natural"]
Duplicates = Literal["near", "exact"]
TEST_SHARE = 0.2
FOLDS = 5


def stream_seed(seed: int, purpose: str) -> int:
    return int(digest([seed, purpose])[:8], 16)


def stream(seed: int, purpose: str) -> np.random.RandomState:
    """RandomState, unlike Generator, gives the same numbers in every NumPy release."""
    return np.random.RandomState(stream_seed(seed, purpose))


@dataclass(frozen=True)
class Split:
    """Row numbers in a seeded random order, so that a prefix is a sample."""

    train: np.ndarray
    test: np.ndarray


@lru_cache(maxsize=128)
def split_rows(corpus: Corpus, name: SplitName, seed: int, near: bool = True) -> Split:
    """The source's own test rows, or a fifth of all rows or of each class. No text is among the training rows twice.

    No text or group lies on both sides. With `near`, nor do near-duplicates, unless the source has put them there.
    Under `folds`, seeds 0 to 4 test every row once, and so do 5 to 9. A row of the part "chosen" is never tested.
    Nor is one without a stored answer, where others have one: a model is not wrong on a row that it was not asked.
    """
    random, families = stream(seed, "split"), families_of(corpus, near and name != "official")
    if name == "official":
        test = corpus.parts == "test"
        train = (corpus.parts == "train") & ~np.isin(families, families[test])
    elif name == "folds":
        test = _folds(corpus, seed // FOLDS, near)[families] == seed % FOLDS
        train = ~test
    else:
        order, sizes = random.permutation(families.max() + 1), np.bincount(families)
        strata = [order]
        if name == "stratified":
            strata = [own for own in _strata(corpus, families, order) if len(own) > 1]
        test = np.isin(families, np.concatenate([order[:0], *(_a_fifth(own, sizes) for own in strata)]))
        train = ~test
    test &= corpus.parts != "chosen"
    if not test.any():
        raise InputError("No test rows can be held out: no class has two texts or groups.")
    if corpus.answered.any() and not (test := test & corpus.answered).any():
        raise InputError("No test row has a stored answer. Label more of the rows that have one.")
    if not train.any():
        raise InputError("No training rows are left: every text or group is also among the test rows.")
    rows = random.permutation(np.flatnonzero(train))
    firsts = np.unique(corpus.keys[rows], return_index=True)[1]
    tested = random.permutation(np.flatnonzero(test))
    return Split(
        rows[np.sort(firsts)], _in_proportion(tested, rarest(corpus.labels)) if name == "stratified" else tested
    )


@lru_cache(maxsize=128)
def published_split(corpus: Corpus, seed: int) -> Split:
    """The official split with all its training rows, repeats and test texts included, but for a test row's group."""
    split, train = split_rows(corpus, "official", seed), corpus.parts == "train"
    if corpus.groups:
        tested = {corpus.groups[row] for row in split.test} - {""}
        train &= np.array([group not in tested for group in corpus.groups])
    return Split(np.append(split.train, np.setdiff1d(np.flatnonzero(train), split.train)), split.test)


def families_of(corpus: Corpus, near: bool) -> np.ndarray:
    return corpus.near_families if near else corpus.families


def rarest(labels: np.ndarray) -> np.ndarray:
    """[row]: one class to stand for it. Of several that is its rarest, and for none, the number after the last."""
    if labels.ndim == 1:
        return labels
    order = np.argsort(class_rows(labels), kind="stable")
    return np.where(labels.any(axis=1), order[labels[:, order].argmax(axis=1)], len(order))


def dealt(labels: np.ndarray, families: np.ndarray, parts: int) -> np.ndarray:
    """[family]: its part, by iterative stratification (Sechidis et al. 2011) of `labels`, [row, class].

    The label with the fewest rows left is dealt first. Each of its families, the largest first and then by number,
    goes to the part that has the fewest rows with that label, and then the fewest rows.
    """
    sizes = np.bincount(families)
    held = np.zeros((len(sizes), labels.shape[1] + 1), dtype=np.int64)
    np.add.at(held, families, np.column_stack([labels, ~labels.any(axis=1)]))
    order, left = np.argsort(-sizes, kind="stable"), held.sum(axis=0)
    found, filled, rows = np.full(len(sizes), -1), np.zeros((parts, len(left)), dtype=np.int64), [0] * parts
    while left.any():
        label = np.where(left > 0, left, np.inf).argmin()
        waiting = order[(found[order] < 0) & (held[order, label] > 0)]
        for family in waiting.tolist():
            found[family] = part = min(zip(filled[:, label].tolist(), rows, range(parts), strict=True))[2]
            filled[part] += held[family]
            rows[part] += sizes[family]
        left -= held[waiting].sum(axis=0)
    return found


def _strata(corpus: Corpus, families: np.ndarray, order: np.ndarray) -> list[np.ndarray]:
    """The families in `order`, by class from the rarest. A family goes with the rarest class in it."""
    rarity = np.argsort(np.argsort(np.bincount(labels := rarest(corpus.labels)), kind="stable"))
    np.minimum.at(lowest := np.full(len(order), len(rarity)), families, rarity[labels])
    ranks = lowest[order]
    return np.split(order[np.argsort(ranks, kind="stable")], np.bincount(ranks, minlength=len(rarity)).cumsum()[:-1])


@lru_cache(maxsize=8)
def _folds(corpus: Corpus, repetition: int, near: bool) -> np.ndarray:
    """Each family's fold. Class by class and largest first, a family goes to the fold that has the fewest rows."""
    families = families_of(corpus, near)
    sizes = np.bincount(families[corpus.parts != "chosen"], minlength=families.max() + 1)
    if (found := np.count_nonzero(sizes)) < FOLDS:
        raise InputError(f"split=folds needs {FOLDS} different texts or groups, and there are {found}.")
    order = stream(repetition, "folds").permutation(len(sizes))
    if corpus.several:
        drawn, folds = corpus.parts != "chosen", np.full(len(sizes), -1)
        folds[families[drawn]] = dealt(corpus.labels[drawn], numbers := order[families[drawn]], FOLDS)[numbers]
        return folds
    folds, filled = np.zeros(len(sizes), dtype=np.int64), [0] * FOLDS
    for family in np.concatenate(_strata(corpus, families, order[np.argsort(-sizes[order], kind="stable")])).tolist():
        folds[family] = emptiest = filled.index(min(filled))
        filled[emptiest] += sizes[family]
    return np.where(sizes > 0, folds, -1)


def _a_fifth(families: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The first of `families`, whose rows come nearest to TEST_SHARE of all their rows."""
    totals = sizes[families].cumsum()
    return families[: np.abs(totals - TEST_SHARE * totals[-1]).argmin() + 1]


def _in_proportion(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An order that opens with one row of each class, and of which every prefix is stratified."""
    places = _turns(labels[rows]) / np.bincount(labels[rows])[labels[rows]]
    return rows[np.argsort(places, kind="stable")]


def _turns(labels: np.ndarray) -> np.ndarray:
    """[row]: how many earlier rows have its class."""
    counts = np.bincount(labels)
    return np.argsort(np.argsort(labels, kind="stable")) - (counts.cumsum() - counts)[labels]


def _neediest_first(labels: np.ndarray, random: np.random.RandomState) -> list[int]:
    """An order of the rows of `labels`, [row, class]: always the next one with the label that has the fewest so far.

    Having no label counts as a label.
    """
    labels = np.column_stack([labels, ~labels.any(axis=1)])[:, random.permutation(labels.shape[1] + 1)]
    waiting = [iter(np.flatnonzero(column).tolist()) for column in labels.T]
    drawn, counts = dict[int, None](), np.zeros(len(waiting))
    while len(drawn) < len(labels):
        label = counts.argmin()
        if (row := next((row for row in waiting[label] if row not in drawn), None)) is None:
            counts[label] = np.inf
        else:
            drawn[row] = None
            counts += labels[row]
    return list(drawn)


def draw(rows: np.ndarray, labels: np.ndarray, sampling: Sampling, random: np.random.RandomState) -> np.ndarray:
    """`rows` in the order in which they are drawn, so samples of growing size are nested.

    A balanced draw takes one row of each class in turn, and goes on with the others when a class runs out.
    """
    rows = random.permutation(np.sort(rows))
    if sampling == "natural":
        return rows
    if labels.ndim == 2:
        return rows[_neediest_first(labels[rows], random)]
    places = random.permutation(labels.max() + 1)  # so that no class always gets the odd row
    return rows[np.lexsort((places[labels[rows]], _turns(labels[rows])))]
