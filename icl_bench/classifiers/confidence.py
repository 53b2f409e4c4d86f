"""The confidence above which a target accuracy is reached."""

import numpy as np
from scipy import special

SHORTFALL, RISK = 0.03, 0.05
"""A threshold must reach the target on held-out rows, with at most this RISK that it truly falls SHORTFALL below."""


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
