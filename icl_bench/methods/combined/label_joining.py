"""The arithmetic of `answer_probe` with several labels a row. docs/several-labels.md has the equations."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from icl_bench.methods.combined.answer_weights import FADE
from icl_bench.methods.fitted import Predictions
from icl_bench.methods.label_heads import Cut
from icl_bench.methods.prompting.calibration import Array

YES, SUREST = 2.5, 1e-4
"""The log-odds of a plain yes before any label, and the least probability that counts."""
SHARED, OWN = np.array([0.5, 0.5, 2.0]), np.array([0.15, 0.25, 0.7])
"""The prior deviations of the weights of the probe, the answer and a constant: for all labels, and for each."""


class LabelJoining(NamedTuple):
    """For each label, a regression on the probe's log-odds and the answer's, which is shrunk toward that of all."""

    each: Array  # [class, 3]: the weights, with the thresholds in the constant
    centres: Array  # [class]: of the answers' log-odds

    @classmethod
    def without_labels(cls, classes: int) -> Self:
        return cls(np.tile([0.0, 1, 0], (classes, 1)), np.zeros(classes))

    @classmethod
    def fit(cls, probes: Sequence[Array], said: Sequence[Predictions], known: Sequence[np.ndarray]) -> Self:
        """For each fold: the probabilities of a probe that was fitted without it, the answers, and the labels."""
        from scipy.optimize import minimize

        kept = np.concatenate([own.answered for own in said])
        labels, odds = np.vstack(known)[kept], np.vstack(list(map(_log_odds, said)))[kept]
        if not kept.any():
            return cls.without_labels(labels.shape[1])
        centres = odds.mean(axis=0) * (said[0].probs is not None and said[0].replies is None)  # a prompt's bias
        terms = np.stack([_odds(np.vstack(probes))[kept], odds - centres, np.ones(labels.shape)], axis=-1)
        prior, signs = np.array([len(labels) / (len(labels) + FADE), 1, 0]), 2 * labels - 1

        def weights(flat: Array) -> Array:
            return prior + SHARED * flat[:3] + OWN * flat[3:].reshape(-1, 3)

        def loss(flat: Array) -> tuple[float, Array]:
            margins = signs * (terms * weights(flat)).sum(axis=-1)
            slopes = np.einsum("rc,rct->ct", -signs * expit(-margins), terms)
            gradient = np.append(SHARED * slopes.sum(axis=0), OWN * slopes)
            return flat @ flat / 2 - log_expit(margins).sum(), gradient + flat

        each = weights(minimize(loss, np.zeros(3 + 3 * labels.shape[1]), jac=True, method="L-BFGS-B").x)
        return cls(Cut.of((terms * each).sum(axis=-1), labels).into(each.T).T, centres)

    @property
    def weights(self) -> Array:
        """The means for the probe and the answer."""
        return self.each[:, :2].mean(axis=0)

    def as_json(self) -> dict[str, Any]:
        return {key: value.tolist() for key, value in self._asdict().items()}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls(np.array(state["each"]), np.array(state["centres"]))

    def predictions(self, probe: Array | None, said: Predictions, **metrics: float) -> Predictions:
        """The probe's own where there is no answer."""
        probe = np.full(said.labels.shape, 0.5) if probe is None else probe
        joined = self.each[:, 0] * _odds(probe) + self.each[:, 1] * (_log_odds(said) - self.centres) + self.each[:, 2]
        return Predictions.each(np.where(said.answered[:, None], expit(joined), probe), **metrics)


def _odds(probs: Array) -> Array:
    return logit(probs.clip(SUREST, 1 - SUREST))


def _log_odds(said: Predictions) -> Array:
    """A written list's confidence is in the whole of it, and says little of any one label."""
    return YES * (2 * said.labels - 1) if said.probs is None or said.replies is not None else _odds(said.probs)
