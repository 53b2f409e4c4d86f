"""Learning which sentences of a long text decide its class.

A gate scores each sentence, and a text's vector is the mean of its sentences' embeddings under the softmax of those
scores. A gate that is fitted to the labels by gradient descent overfits a few hundred of them. So candidates are found
with no label, and the labels only choose among them. docs/methods.md has the method.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from icl_bench.engine.windows import CUES, PLACES, Windows
from icl_bench.methods.leave_one_out import MOST_ROWS, clearly_lower, held_out_errors
from icl_bench.methods.prompting.calibration import Array

if TYPE_CHECKING:
    from icl_bench.engine.embedding import SentenceReader

LONG_SHARE = 0.1
"""Where so many of the labelled texts are long, all texts are read by sentence, so that their vectors are alike."""
MOST_SENTENCES, CLUSTERED = 40_000, 4000
CLUSTERS, STEPS, SHRINKAGE = 16, 10, 0.03
UNCAPPED = 1e6


def learn_gate(reader: "SentenceReader", texts: Sequence[str], labels: np.ndarray) -> Array | None:
    """[dimension + cue + 1], with zeros for the plain mean. None where few texts are long."""
    if not len(texts) or not reader.whole or np.mean(reader.too_long(texts)) < LONG_SHARE:
        return None
    rows = np.random.RandomState(0).permutation(len(texts))[:MOST_ROWS]
    counts = reader.windows([texts[row] for row in rows], "all").counts
    rows = rows[: 1 + np.searchsorted(counts.cumsum(), MOST_SENTENCES)]
    windows = reader.windows([texts[row] for row in rows], "all")
    return best_gate(windows, reader.vectors(windows)[0], labels[rows])


def best_gate(windows: Windows, vectors: Array, labels: np.ndarray) -> Array:
    """The candidate that foretells held-out labels best, if it is clearly better than the mean."""
    features = windows.features(vectors)
    none = np.zeros(features.shape[1] + 1, dtype=np.float32)
    if len(np.unique(labels, axis=0)) < 2 or len(labels) < 4 or windows.counts.max() == 1:
        return none

    def errors(gate: Array) -> Array:
        pooled = _sums(windows, windows.gated(features, gate), vectors)
        pooled /= np.linalg.norm(pooled, axis=1, keepdims=True).clip(1e-12)
        return held_out_errors(pooled @ pooled.T, labels)

    def best_of(directions: Iterable[Array]) -> Array:
        gates = (gate for direction in directions for gate in _gates(windows, features, direction))
        return min(gates, key=lambda gate: errors(gate).mean())

    cues = dict(zip(CUES, np.eye(features.shape[1], dtype=np.float32)[-len(CUES) :], strict=True))
    places = [cues["first"], cues["last"], -cues["from the start"], -cues["from the end"]]
    kind = _standard(features, best_of(_kinds(windows, features, cues))[:-1])
    best = best_of([*places, kind, *(kind + _standard(features, place) for place in places)])
    return best if clearly_lower(errors(best), errors(none)) else none


def _standard(features: Array, direction: Array) -> Array:
    """Scaled so that its scores have a standard deviation of 1."""
    return direction / max((features @ direction).std(), 1e-3)


def _gates(windows: Windows, features: Array, direction: Array) -> Iterator[Array]:
    """One that leans towards the sentences with high scores, one that takes them all, and one that picks the best."""
    scores = features @ (direction := _standard(features, direction))
    high = (np.median(np.maximum.reduceat(scores, windows.starts)) + scores.mean()) / 2
    for sharpness, cap in ((1, UNCAPPED), (3, high), (10, UNCAPPED)):
        yield sharpness * np.append(direction, cap).astype(np.float32)


def _kinds(windows: Windows, features: Array, cues: dict[str, Array]) -> Iterator[Array]:
    """The direction of each kind of sentence of which texts have about one, wherever it stands."""
    centred = features - features.mean(axis=0)
    placeless = centred * (1 - sum(cues[name] for name in PLACES))
    variances, axes = np.linalg.eigh(placeless.T @ placeless / len(centred))
    whitening = axes / np.sqrt(variances.clip(0) + SHRINKAGE * variances.mean() + 1e-9)
    white, found = placeless @ whitening, list[Array]()
    for scores in _guesses(windows, centred, cues):
        direction = _settled(windows, white, 4 * scores / max(scores.std(), 1e-6))
        if all(direction @ other < 0.98 * np.linalg.norm(direction) * np.linalg.norm(other) for other in found):
            found.append(direction)
            yield whitening @ direction


def _guesses(windows: Windows, centred: Array, cues: dict[str, Array]) -> Iterator[Array]:
    """Scores, [window], to start from: by a cue, by a sentence's rarity, and by its nearness to each cluster."""
    from sklearn.cluster import kmeans_plusplus

    for name in ("first", "last", "length", "question", "lower case"):
        yield centred @ cues[name]
    for name in ("like a neighbour", "length"):
        yield -centred @ cues[name]
    times = Counter(windows.texts)
    yield -np.log([times[text] for text in windows.texts], dtype=np.float32)
    sample = centred[np.random.RandomState(0).permutation(len(centred))[:CLUSTERED]]
    centres = kmeans_plusplus(sample, min(CLUSTERS, len(sample)), random_state=0)[0]
    for _ in range(STEPS):
        nearest = (sample @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        centres = np.array([sample[nearest == at].mean(axis=0) for at in np.unique(nearest)])
    yield from centres @ centred.T


def _settled(windows: Windows, white: Array, scores: Array) -> Array:
    """EM for the mean of the one sentence in each text that comes from another Gaussian than the rest.

    A text is scored by the mean of the others, or it would keep whichever sentence it began with.
    """
    parts = np.split(white, windows.starts[1:])
    for _ in range(STEPS):
        own = _sums(windows, windows.shares(scores), white)
        others = (own.sum(axis=0) - own) / (len(own) - 1)
        scores = np.concatenate(list(map(np.dot, parts, others)))
    return own.mean(axis=0)


def _sums(windows: Windows, weights: Array, values: Array) -> Array:
    """`windows.sums` of the weighted values, without their copy."""
    from scipy.sparse import csr_array

    return csr_array((weights, np.arange(len(weights)), np.append(windows.starts, len(weights)))) @ values
