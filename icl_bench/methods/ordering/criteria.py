"""The ordering paper's criteria (Xu et al. 2024).

probs is [candidate, example, label]; each result is [candidate], and lower is better.
"""

import numpy as np

from icl_bench.methods.prompting.calibration import Array

PRIOR_FLOOR = 1e-6
"""Stands in for a prior of zero, against which every divergence would be infinite."""


def divergence(p: Array, q: Array | None = None) -> Array:
    """KL(p || q) over the last axis, in nats. q defaults to the uniform distribution."""
    from scipy.special import rel_entr

    return rel_entr(p, 1 / p.shape[-1] if q is None else q).sum(axis=-1)


def prior_divergence(probs: Array, prior: Array | None = None) -> Array:
    """KL from the mean prediction to the label prior (Eq. 8), which may be given as counts."""
    if prior is not None:
        prior = np.maximum(prior / prior.sum(), PRIOR_FLOOR)
        prior = prior / prior.sum()
    return divergence(probs.mean(axis=1), prior)


def local_entropy(probs: Array) -> Array:
    """The sum of each prediction's KL to uniform (Eq. 10)."""
    return divergence(probs).sum(axis=1)


def global_entropy(probs: Array) -> Array:
    """KL from the shares of the predicted labels to uniform (Lu et al. 2022)."""
    return divergence(np.eye(probs.shape[-1])[probs.argmax(axis=-1)].mean(axis=1))


def error_rate(probs: Array, labels: np.ndarray) -> Array:
    return (probs.argmax(axis=-1) != labels).mean(axis=1)


def conditional_accuracy(sets: np.ndarray, accuracy: Array) -> tuple[np.ndarray, Array]:
    """The examples in `sets` ([candidate, shot]), and the mean accuracy of the sets that hold each."""
    examples, places = np.unique(sets.ravel(), return_inverse=True)
    return examples, np.bincount(places, weights=np.repeat(accuracy, sets.shape[1])) / np.bincount(places)
