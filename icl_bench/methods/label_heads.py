"""Regressions as heads. With several labels a row each label has its own, and a threshold from held-out rows.

A threshold is moved into its label's bias, so a label always applies where its logit is above 0. Whatever saves or
tempers a head then keeps the thresholds that were tested.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from icl_bench.data.corpus import numbered
from icl_bench.data.sampling import FOLDS, dealt

UNSEEN = -1e4
"""The logit of a class that no labelled row has."""
ENOUGH_HELD_OUT = 2000
"""Further folds are fitted until so many rows have been held out."""
PRIOR_ROWS = 30
"""A label's own held-out F1 counts as much as the mean of all labels' once it has so many rows."""
STEPS, BLUR = 80, 0.15
"""The thresholds that are tried, and the width over which a row passes one, in standard deviations of the logits."""


def balanced_regression(features: Any, labels: np.ndarray, c: float) -> Any:
    """scikit-learn's logistic regression, fitted with the classes weighted equally."""
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # as with one or two labels a class
        return LogisticRegression(C=c, class_weight="balanced", max_iter=1000).fit(features, labels)


class Cut(NamedTuple):
    """Moves each label's threshold to 0, and scales the logits so that their sigmoids fit held-out rows."""

    thresholds: np.ndarray  # [class]
    slope: float = 1.0

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray) -> Self:
        """From held-out rows, [row, class] each.

        The threshold that is best for a rare label's few rows is mostly luck. So each label's F1, as a function of
        the threshold, is averaged with that of all labels. That in turn leans towards 0 by the worth of one row.
        """
        from scipy.optimize import minimize_scalar

        known = abs(logits) < -UNSEEN / 2
        labels = labels * known
        if not labels.any() or labels[known].all() or not (spread := logits[known].std()):
            return cls(np.zeros(labels.shape[1]))
        tried, rows = np.linspace(logits[known].min(), logits[known].max(), STEPS), labels.sum(axis=0)
        passing = (special.expit((logits - step) / (BLUR * spread)) * known for step in tried)
        f1 = np.array([2 * (own * labels).sum(axis=0) / (own.sum(axis=0) + rows + 1e-9) for own in passing])
        shared = f1[:, rows > 0].mean(axis=1) - (tried / spread) ** 2 / rows.sum()
        thresholds = tried[(rows * f1 + PRIOR_ROWS * shared[:, None]).argmax(axis=0)]
        truth, margins = labels[known], (logits - thresholds)[known] / spread
        targets = np.where(truth, 1 - 1 / (truth.sum() + 2), 1 / ((1 - truth).sum() + 2))  # as in Platt scaling

        def loss(slope: float) -> float:
            return (np.logaddexp(0, slope * margins) - targets * slope * margins).mean()

        slope = minimize_scalar(loss, bounds=(0.5, 10)).x
        return cls(thresholds, float(slope / spread))

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        """Those of a label that no row or every row has stay as sure as they are."""
        return np.where(abs(logits) < -UNSEEN / 2, self.slope * (logits - self.thresholds), logits)

    def into(self, head: np.ndarray) -> np.ndarray:
        """`head` is [dimension + 1, class], with the biases last."""
        return np.vstack([self.slope * head[:-1], self(head[-1])]).astype(head.dtype)


def out_of_fold(
    logits_of: Callable[[np.ndarray, np.ndarray], np.ndarray], labels: np.ndarray, families: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that were held out, and their logits. `logits_of` gets the rows to learn from and those to answer.

    Rows of one family are held out together, and those of the family -1 never.
    """
    families = np.arange(len(labels)) if families is None else families
    drawn, folds = np.flatnonzero(families >= 0), np.full(len(labels), -1)
    drawn = np.random.RandomState(0).permutation(drawn)
    folds[drawn] = dealt(labels[drawn], numbers := numbered(families[drawn].tolist()), FOLDS)[numbers]
    rows, logits = drawn[:0], np.zeros((0, labels.shape[1]))
    for fold in range(FOLDS):
        held, train = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        if len(held) and len(train) and len(rows) < ENOUGH_HELD_OUT:
            rows, logits = np.append(rows, held), np.vstack([logits, logits_of(train, held)])
    return rows, logits


def regressions(features: Any, labels: np.ndarray, c: float) -> np.ndarray:
    """A head with a `balanced_regression` for each label, and no thresholds."""
    head = np.zeros((features.shape[1] + 1, labels.shape[1]), dtype=np.float32)
    for at, column in enumerate(labels.T):
        if column.any() and not column.all():
            model = balanced_regression(features, column, c)
            head[:, at] = np.append(model.coef_, model.intercept_)
        else:
            head[-1, at] = -UNSEEN if column.any() else UNSEEN
    return head


def fit_label_heads(features: Any, labels: np.ndarray, c: float, families: np.ndarray | None = None) -> np.ndarray:
    """[dimension + 1, class], with the biases last and the thresholds in them. `features` may be sparse."""

    def logits_of(train: np.ndarray, held: np.ndarray) -> np.ndarray:
        head = regressions(features[train], labels[train], c)
        return features[held] @ head[:-1] + head[-1]

    rows, logits = out_of_fold(logits_of, labels, families)
    return Cut.of(logits, labels[rows]).into(regressions(features, labels, c))
