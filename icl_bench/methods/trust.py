"""How far to believe what was known before any label, such as a prompt's answers or the classes' names."""

import numpy as np

from icl_bench.methods.prompting.calibration import Array, normalised, probabilities

SLOPES = np.linspace(-2, 3, 51)
"""The factors on the prior's logits that `trust` weighs."""


def class_weights(labels: np.ndarray) -> Array:
    """[row]: they sum to the number of rows, and to the same in each class."""
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]


def trust(prior: Array, labels: np.ndarray) -> float:
    """From 0 to 1: the posterior mean of the factor by which `prior`, [row, class], foretells the labels.

    Before any label the factor is normal with mean 1 and deviation 1, so a misleading prior soon counts for nothing.
    """
    if not len(labels):
        return 1.0
    rows, weights = np.arange(len(labels)), class_weights(labels)
    evidence = np.array([weights @ normalised(slope * prior)[rows, labels] for slope in SLOPES])
    return float(np.clip(probabilities(evidence - (SLOPES - 1) ** 2 / 2) @ SLOPES, 0, 1))
