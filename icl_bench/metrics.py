"""Metrics as fractions. A prediction of -1 is an answer that is no label, and always wrong."""

import numpy as np

ECE_BINS = 100


def accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    return float((labels == predicted).mean())


def f1_macro(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The mean F1 of the classes that occur in `labels`."""
    classes = np.unique(labels)[:, None]
    true, said = labels == classes, predicted == classes
    return float((2 * (true & said).sum(axis=1) / (true.sum(axis=1) + said.sum(axis=1))).mean())


def reliability(correct: np.ndarray, confidence: np.ndarray, bins: int) -> np.ndarray:
    """[3, bin]: the count, the summed confidence and the number correct in equal-width bins (low, high]."""
    places = (np.ceil((confidence * bins).round(9)).astype(int) - 1).clip(0, bins - 1)
    return np.array([np.bincount(places, weights, minlength=bins) for weights in (None, confidence, correct)])


def ece(labels: np.ndarray, probs: np.ndarray, bins: int = ECE_BINS) -> float:
    """Expected calibration error (Naeini et al. 2015) of probs, [example, label]."""
    _, confidence, correct = reliability(probs.argmax(axis=-1) == labels, probs.max(axis=-1), bins)
    return float(np.abs(confidence - correct).sum() / len(labels))


def scores(labels: np.ndarray, predicted: np.ndarray, probs: np.ndarray | None) -> dict[str, float]:
    metrics = {"accuracy": accuracy(labels, predicted), "f1_macro": f1_macro(labels, predicted)}
    metrics["unparsed_share"] = float((predicted < 0).mean())
    return metrics if probs is None else metrics | {"ece": ece(labels, probs)}
