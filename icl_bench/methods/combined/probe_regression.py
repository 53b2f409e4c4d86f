"""The arithmetic of `prompt_probe`: a logistic regression that starts from a prompt's log-probabilities."""

import numpy as np

from icl_bench.methods.prompting.calibration import Array, normalised
from icl_bench.methods.trust import class_weights


def features(states: Array, mean: Array, scale: Array, embeddings: Array) -> Array:
    """[row, feature]: the standardised state at unit length, the embedding, and a 1 for the intercept."""
    standard = (states - mean) / scale
    unit = standard / np.linalg.norm(standard, axis=1, keepdims=True).clip(1e-12)
    return np.hstack([unit, embeddings, np.ones((len(states), 1))])


def fit_residual(inputs: Array, offsets: Array, labels: np.ndarray, c: float) -> Array:
    """[feature, class]: W, which minimises |W|² / 2c plus the class-weighted cross-entropy of inputs @ W + offsets.

    scikit-learn's regression takes no offsets.
    """
    from scipy.optimize import minimize

    shape = (inputs.shape[1], offsets.shape[1])
    if not len(labels):
        return np.zeros(shape)
    weights = class_weights(labels)[:, None]
    wanted = weights * np.eye(shape[1])[labels]

    def loss(flat: Array) -> tuple[float, Array]:
        logprobs = normalised(inputs @ flat.reshape(shape) + offsets)
        gradient = inputs.T @ (weights * np.exp(logprobs) - wanted)
        return flat @ flat / (2 * c) - (wanted * logprobs).sum(), gradient.ravel() + flat / c

    return minimize(loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"ftol": 1e-8}).x.reshape(shape)
