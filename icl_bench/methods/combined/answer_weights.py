"""The arithmetic of `answer_probe`: how far to trust a probe, a model's answer, and that model's confidence.

docs/answers.md has the equations. The constants were chosen on AG News, Emotion and BANKING77.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import rel_entr

from icl_bench.methods.fitted import Predictions
from icl_bench.methods.prompting.calibration import Array, normalised, probabilities
from icl_bench.methods.trust import class_weights

RIGHT, RIGHT_ROWS = 0.8, 8
"""Before any label, the answers count as right on this share of so many rows."""
TABLE_ROWS = 20
"""The rows of a class at which its own errors weigh as much as the common rate of error."""
FADE = 32
"""The labels at which the probe's prior weight is a half."""
CONFIDENCE_WEIGHT, DEVIATIONS = 0.3, np.array([0.3, 0.25, 0.3])
"""That of the confidence before any label, and the prior deviations of the three weights."""
SUREST = 1 - 1e-6
STAKE = 6
"""Over the number of labels, the log-odds that favour the answers: a probe of a few labels can't replace them."""
LINKED_ODDS, UNSEEN_LINK = 10, 0.01
"""That stored answers belong to their rows, and the share of tasks of which a probe can learn nothing."""
LINKS = np.geomspace(0.25, 1, 50)
"""On the other tasks, the correlations that there may be between the answers and a probe that has learnt them."""


class Joining(NamedTuple):
    """All that is learnt beside the probe."""

    weights: Array  # of the probe, the answer and its confidence
    table: Array  # [answer, label]: log P(answer | label)
    centre: float = 0.0  # of the confidences' log-odds
    spread: float = 1.0

    @classmethod
    def without_labels(cls, classes: int) -> Self:
        none = np.zeros(0, dtype=np.int64)
        return cls(np.array([0.0, 1, 0]), _table(none, none, classes))

    @classmethod
    def fit(
        cls,
        probes: Sequence[Array],
        said: Sequence[Predictions],
        known: Sequence[np.ndarray],
        link: Callable[[], float],
    ) -> Self:
        """For each fold: the probabilities of a probe that was fitted without it, the answers, and the labels.

        `link` gives `link_log_odds`. Where the answers are likelier than not to be noise, the probe stands alone.
        """
        answers, labels = np.concatenate([own.labels for own in said]), np.concatenate(known)
        kept, classes = answers >= 0, probes[0].shape[1]
        if not kept.any():
            return cls.without_labels(classes)
        odds, folds = np.concatenate(list(map(_log_odds, said)))[kept], np.repeat(range(len(known)), [*map(len, known)])
        prior = np.array([len(labels) / (len(labels) + FADE), 1, CONFIDENCE_WEIGHT])
        whole = cls(prior, _table(answers[kept], labels[kept], classes), odds.mean(), max(odds.std(), 1.0))
        terms = np.zeros((len(labels), classes, len(prior)))
        for fold, (probe, own) in enumerate(zip(probes, said, strict=True)):
            rest = kept & (folds != fold)
            terms[folds == fold] = whole._replace(table=_table(answers[rest], labels[rest], classes)).terms(probe, own)
        weights, joined = _likeliest(terms[kept], labels[kept], prior)
        alone = _likeliest(terms[kept, :, :1], labels[kept], prior[:1])[1]
        right = _share_right(answers[kept], labels[kept])
        doubt = RIGHT_ROWS * rel_entr([RIGHT, 1 - RIGHT], [right, 1 - right]).sum()  # the prior's, of that share
        evidence = alone - joined - doubt + STAKE / len(labels)
        informative = evidence + np.log(LINKED_ODDS * UNSEEN_LINK) > 0 or evidence + link() > 0  # its least value first
        return whole._replace(weights=weights if informative else np.array([1.0, 0, 0]))

    def as_json(self) -> dict[str, Any]:
        return {key: np.asarray(value).tolist() for key, value in self._asdict().items()}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls(np.array(state["weights"]), np.array(state["table"]), state["centre"], state["spread"])

    def terms(self, probe: Array, said: Predictions) -> Array:
        """[row, class, 3]. A class that the probe has never seen gets its mean logit."""
        seen = probe > 0
        logits = np.log(np.where(seen, probe, 1))
        centred = seen * (logits - logits.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1))
        sure = ((_log_odds(said) - self.centre) / self.spread).clip(-3, 3)[:, None]
        return np.stack([centred, self.table[said.labels], sure * np.eye(probe.shape[1])[said.labels]], axis=-1)

    def predictions(self, probe: Array | None, said: Predictions, **metrics: float) -> Predictions:
        if probe is not None:
            return Predictions.of(self.probabilities(probe, said), **metrics)
        even = np.full((len(said.labels), len(self.table)), 1 / len(self.table))
        return Predictions(said.labels, self.probabilities(even, said), metrics)

    def probabilities(self, probe: Array, said: Predictions) -> Array:
        """[row, class]: the probe's own where there is no answer, or the answers count for nothing."""
        joined = probabilities(self.terms(probe, said) @ self.weights)
        return np.where((said.labels[:, None] >= 0) & self.weights[1:].any(), joined, probe)


def link_log_odds(probe: Array, answers: np.ndarray) -> float:
    """That the answers belong to their rows, and not to others, as after sorting one column. It needs no label.

    `probe` is [row, class], from a fit to the answers of other rows. Its z-score is that of a permutation test.
    """
    given = probe[:, answers]
    given = given - given.mean(axis=0) - given.mean(axis=1, keepdims=True) + given.mean()
    if (variance := (given**2).sum() / max(1, len(answers) - 1)) < 1e-12:
        return float(np.log(LINKED_ODDS))
    z, expected = np.trace(given) / np.sqrt(variance), np.sqrt(len(answers)) * LINKS
    shown = np.logaddexp.reduce(z * expected - expected**2 / 2) - np.log(len(LINKS))
    return float(np.log(LINKED_ODDS) + np.logaddexp(np.log(UNSEEN_LINK), np.log1p(-UNSEEN_LINK) + shown))


def _log_odds(said: Predictions) -> Array:
    if said.probs is None:
        return np.zeros(len(said.labels))
    sure = said.probs[range(len(said.labels)), said.labels].clip(1 - SUREST, SUREST)
    return np.log(sure / (1 - sure))


def _share_right(answers: np.ndarray, labels: np.ndarray) -> float:
    return ((answers == labels).sum() + RIGHT * RIGHT_ROWS) / (len(labels) + RIGHT_ROWS)


def _table(answers: np.ndarray, labels: np.ndarray, classes: int) -> Array:
    right = _share_right(answers, labels)
    counts = TABLE_ROWS * np.where(np.eye(classes), right, (1 - right) / (classes - 1))
    np.add.at(counts, (answers, labels), 1)
    return np.log(counts / counts.sum(axis=0))


def _likeliest(terms: Array, labels: np.ndarray, prior: Array) -> tuple[Array, float]:
    """The weights, none negative, with the least class-weighted cross-entropy and penalty; and that loss."""
    from scipy.optimize import minimize

    rows, precision = class_weights(labels)[:, None], DEVIATIONS[: len(prior)] ** -2.0
    wanted = rows * np.eye(terms.shape[1])[labels]

    def loss(weights: Array) -> tuple[float, Array]:
        logprobs, pull = normalised(terms @ weights), precision * (weights - prior)
        gradient = np.einsum("rc,rct->t", rows * np.exp(logprobs) - wanted, terms)
        return pull @ (weights - prior) / 2 - (wanted * logprobs).sum(), gradient + pull

    found = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(prior))
    return found.x, float(found.fun)
