"""Which unlabelled rows to label next. `python -m benchmarks.labelling` measures both rules against random rows."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from icl_bench.advice.clock import Clock
from icl_bench.advice.data_check import LONG
from icl_bench.data.corpus import Text

SHORTLIST = 4
"""Uncertain rows that are considered for each that is proposed."""
CHARACTERS_AT_ONCE = 20_000
"""About a second's embedding on two cores."""


def embedded(
    embedder: Callable[[list[str]], np.ndarray], texts: Sequence[Text], fewest: int, clock: Clock, reserve: float
) -> np.ndarray:
    """Of the first texts: `fewest` at least, and more until only `reserve` seconds are left."""
    found, done = [], 0
    sizes = np.cumsum([min(LONG, sum(map(len, text))) for text in texts])
    for part in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(sizes // CHARACTERS_AT_ONCE)) + 1):
        if done >= fewest and clock.left < reserve:
            break
        found.append(embedder([" ".join(texts[row]) for row in part]))
        done += len(part)
    return np.vstack(found)


def varied(vectors: np.ndarray, number: int) -> np.ndarray:
    """The row nearest to the centre of each of `number` clusters."""
    from sklearn.cluster import KMeans

    if number >= len(vectors):
        return np.arange(len(vectors))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")  # as where texts differ only in their case
        distances = KMeans(number, n_init=1, random_state=0).fit_transform(vectors)
    chosen: list[int] = []
    for own in distances.T:
        own[chosen] = np.inf
        chosen.append(int(own.argmin()))
    return np.array(chosen)


def uncertain(vectors: np.ndarray, probs: np.ndarray, number: int) -> np.ndarray:
    """Varied rows among those whose two likeliest classes are closest (after Zhdanov 2019)."""
    second, first = np.sort(probs, axis=1)[:, -2:].T
    shortlist = np.argsort(first - second, kind="stable")[: SHORTLIST * number]
    return shortlist[varied(vectors[shortlist], number)]
