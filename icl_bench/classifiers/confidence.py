"""Confidence that means what it says, and the threshold above which a target accuracy is reached."""

import numpy as np
from scipy import optimize, special

from icl_bench.methods.prompting.calibration import tempered

SHORTFALL, RISK = 0.03, 0.05
"""A threshold must reach the target on held-out rows, with at most this RISK that it truly falls SHORTFALL below."""


def fit_temperature(probs: np.ndarray, labels: np.ndarray) -> float:
    """The one at which the top probability best foretells a right answer, in log loss (after Guo et al. 2017).

    The targets are Platt's, so that a few rows without an error don't make for certainty.
    """
    right = probs.argmax(axis=-1) == labels
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss(logarithm: float) -> float:
        top = tempered(probs, np.exp(logarithm)).max(axis=-1).clip(max=1 - 1e-6)
        return -float((targets * np.log(top) + (1 - targets) * np.log1p(-top)).mean())

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))


def review_threshold(confidence: np.ndarray, right: np.ndarray, target: float) -> float | None:
    """The lowest confidence from which on held-out rows reach `target`, or None if there is none.

    Their mean confidence must reach it too: among so many thresholds, one often does so by luck.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked, hits, rows = confidence[order], np.cumsum(right[order]), np.arange(1, len(order) + 1)
    lowest = special.betaincinv(hits + 0.5, rows - hits + 0.5, RISK)  # Jeffreys' bound
    reached = (np.minimum(hits, np.cumsum(ranked)) / rows >= target) & (lowest >= target - SHORTFALL)
    reached &= np.append(np.diff(ranked) < 0, True)
    return float(ranked[reached][-1]) if reached.any() else None
