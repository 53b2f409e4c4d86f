"""Which unlabelled rows to label next. `benchmarks.labelling` and `benchmarks.rare` measure the rules."""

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


def uncertain(vectors: np.ndarray, probs: np.ndarray, number: int, several: bool = False) -> np.ndarray:
    """Varied rows among those whose two likeliest classes are closest (after Zhdanov 2019).

    With `several` labels a row, among those with the most doubt in all their answers of yes or no.
    """
    margins = -(probs * (1 - probs)).sum(axis=1) if several else np.diff(np.sort(probs, axis=1)[:, -2:]).ravel()
    shortlist = np.argsort(margins, kind="stable")[: SHORTLIST * number]
    return shortlist[varied(vectors[shortlist], number)]


def seeking(
    vectors: np.ndarray, probs: np.ndarray, number: int, sought: Sequence[int], share: float, several: bool = False
) -> np.ndarray:
    """For `share` of the rows, the classes `sought` take their likeliest in turn. The rest are `uncertain`."""
    likeliest = np.argsort(-probs[:, list(sought)], axis=0, kind="stable")[:number]
    found = np.array([*dict.fromkeys(likeliest.ravel().tolist())][: round(share * number)], dtype=np.int64)
    if len(found) == number:
        return found
    rest = np.setdiff1d(np.arange(len(probs)), found)
    return np.concatenate([found, rest[uncertain(vectors[rest], probs[rest], number - len(found), several)]])
