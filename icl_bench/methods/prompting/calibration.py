"""Scoring rules. Each subtracts a bias, one number for each candidate and label, from the log-probabilities.

Arrays are [candidate, example, label], and need not be normalised.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from icl_bench.metrics import confidence, is_right

Array = NDArray[np.floating]

CONTENT_FREE = ("", "N/A", "[MASK]")
"""The null input comes first. Contextual calibration (Zhao et al. 2021) averages over all three."""
SURE, SELDOM, FEWEST_ROWS = 0.9, 0.02, 10
"""A class is in use if it gets the probability SURE on SELDOM of an even share of the rows."""


def normalised(scores: Array) -> Array:
    """Log-probabilities over the label set."""
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def bias(rule: str, scores: Array, content_free: Array) -> Array:
    """[candidate, 1, label]"""
    match rule:
        case "direct" | "channel":
            return np.zeros_like(scores[:, :1])
        case "pmi":  # Eq. 1 of the ordering paper
            return normalised(content_free[:, :1])
        case "contextual":
            return np.logaddexp.reduce(normalised(content_free), axis=1, keepdims=True) - np.log(content_free.shape[1])
        case "batch":  # Zhou et al. 2023
            return normalised(scores).mean(axis=1, keepdims=True)
        case "auto":
            return np.where(leans(scores)[:, None, None], bias("batch", scores, content_free), 0.0)
    raise ValueError(f"{rule!r} is not a rule for label scores.")


def leans(scores: Array) -> Array:
    """[candidate]: whether half of the classes or more are out of use.

    Taking off the mean helps a model that prefers one word whatever the text. It harms one that knows its classes
    where those are of unequal size, as it makes their answers equally common.
    """
    rows, classes = scores.shape[1:]
    in_use = (np.exp(normalised(scores)) >= SURE).sum(axis=1) >= max(1, SELDOM * rows / classes)
    return (2 * in_use.sum(axis=1) <= classes) & (rows >= FEWEST_ROWS)


def for_listed(offset: Array, scores: Array, unlisted: Array | None) -> Array:
    """[example, label]. A score that is only a bound moves with the best one, so that no bias lifts it above that."""
    if unlisted is None:
        return offset
    offset = np.broadcast_to(offset, scores.shape)
    return np.where(unlisted, np.take_along_axis(offset, scores.argmax(axis=1)[:, None], axis=1), offset)


def probabilities(scores: Array, offset: Array | float = 0.0) -> Array:
    return np.exp(normalised(scores - offset))


def tempered(probs: Array, temperature: float, several: bool = False) -> Array:
    """The probabilities of logits that are divided by `temperature`."""
    if several:
        return special.expit(special.logit(probs) / temperature)
    return probabilities(np.log(np.maximum(probs, 1e-30)) / temperature)


def fit_temperature(probs: Array, labels: np.ndarray) -> float:
    """The one at which the top probability best foretells a right answer, in log loss (after Guo et al. 2017).

    The targets are Platt's, so that a few rows without an error don't make for certainty.
    """
    from scipy.optimize import minimize_scalar

    said = probs > 0.5 if labels.ndim == 2 else probs.argmax(axis=-1)
    right = is_right(labels, said)
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss(logarithm: float) -> float:
        top = confidence(tempered(probs, np.exp(logarithm), labels.ndim == 2), said).clip(1e-300, 1 - 1e-6)
        return -float((targets * np.log(top) + (1 - targets) * np.log1p(-top)).mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))
