"""Metrics, as fractions but for `mae`. A prediction of -1 is an answer that is no label, and always wrong.

With several labels a row, `labels` and `predicted` are [row, class] of 0 and 1.
"""

from dataclasses import dataclass

import numpy as np

ECE_BINS = 100
ONE_CLASS, FEWEST_TO_TELL = 0.9, 20


@dataclass(frozen=True)
class Scale:
    """What the metrics know of the classes, beside the tested rows."""

    values: tuple[float, ...] = ()  # [class]: where it lies, if the classes are ordered
    untested: int | None = None  # classes that the draw of the test rows missed; None: only the tested ones exist

    def placed(self, labels: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values of both. An answer that is no label lies at the end that is farther from the truth."""
        values, low, high = np.array(self.values), min(self.values), max(self.values)
        true = values[labels]
        return true, np.where(predicted >= 0, values[predicted], np.where(true - low > high - true, low, high))


NOMINAL = Scale()


def is_right(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """[row]. Of several labels, the whole set must be."""
    return (labels == predicted).all(axis=1) if labels.ndim == 2 else labels == predicted


def confidence(probs: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """[row]: the probability of the answer. That of a set is the product over the classes, in it or not."""
    if predicted.ndim == 2:
        return np.where(predicted, probs, 1 - probs).prod(axis=1)
    return probs[np.arange(len(probs)), predicted]


def accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    return float(is_right(labels, predicted).mean())


def log_loss(labels: np.ndarray, probs: np.ndarray) -> float:
    """Of a row, on average."""
    if labels.ndim == 2:
        return -float(np.log(np.where(labels, probs, 1 - probs).clip(1e-12)).sum(axis=1).mean())
    return -float(np.log(confidence(probs, labels).clip(1e-12)).mean())


def one_class_share(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The share of the answers that name one class, if that is nearly all and the other classes are lost; or else 0.

    They are lost if they get under a third of the answers that are their due, as they don't if they are rare.
    """
    if labels.ndim == 2 or len(labels) < FEWEST_TO_TELL or not len(named := predicted[predicted >= 0]):
        return 0.0
    share = float((named == (top := np.bincount(named).argmax())).mean())
    due = (labels != top).mean()
    return share if share >= ONE_CLASS and 3 * (1 - share) < due and due * len(labels) >= 5 else 0.0


def class_counts(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """[3, class + 1]: each class's hits, its rows, and the answers that name it. The last column is for -1."""
    if labels.ndim == 2:
        return np.array([np.append(own.sum(axis=0), 0) for own in (labels * predicted, labels, predicted)])
    size = int(max(labels.max(), predicted.max())) + 2
    return np.array(
        [np.bincount(own % size, minlength=size) for own in (labels[labels == predicted], labels, predicted)]
    )


def f1_weights(true: np.ndarray, said: np.ndarray, untested: int | None) -> tuple[np.ndarray, int]:
    """From `class_counts`: how often each class's F1 counts in macro-F1, and the number that their sum is divided by.

    To leave out an untested class would flatter a model, as such a class tends to be rare and hard. It takes the mean
    F1 of the classes with one test row, which the draw nearly missed too, or 0 if there are none. Any further class
    that is only predicted has an F1 of 0.
    """
    tested, single = true > 0, true == 1
    absent = 0 if untested is None else max(untested, np.count_nonzero(said[:-1][~tested[:-1]]))
    return tested + single * (untested or 0) / max(single.sum(), 1), int(tested.sum() + absent)


def f1_macro(labels: np.ndarray, predicted: np.ndarray, untested: int | None = None) -> float:
    """The mean F1 of the classes that occur in `labels`, and of `untested` others."""
    hits, true, said = class_counts(labels, predicted)
    weights, classes = f1_weights(true, said, untested)
    return float((weights * 2 * hits / (true + said).clip(1))[true > 0].sum() / max(classes, 1))


def f1_micro(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The F1 of all classes' counts together. With one label a row, that is the accuracy."""
    hits, true, said = class_counts(labels, predicted).sum(axis=1)
    return float(2 * hits / max(true + said, 1))


def mcc(labels: np.ndarray, predicted: np.ndarray) -> float:
    """Matthews' correlation, for any number of classes (Gorodkin 2004). It is 0 if either side is constant.

    With several labels, it is that of all the answers of yes or no.
    """
    hits, true, said = class_counts(labels.ravel(), predicted.ravel()) / labels.size
    spread = np.sqrt((1 - true @ true) * (1 - said @ said))
    return float((hits.sum() - true @ said) / spread) if spread else 0.0


def weighted_kappa(true: np.ndarray, said: np.ndarray) -> float:
    """Cohen's kappa with quadratic weights, of values: 1 less the squared error's share of that of shuffled answers."""
    by_chance = true.var() + said.var() + (true.mean() - said.mean()) ** 2
    return float(1 - ((true - said) ** 2).mean() / by_chance) if by_chance else 0.0


def label_scores(labels: np.ndarray, predicted: np.ndarray, scale: Scale) -> dict[str, float]:
    """All that need no probabilities. `mae_score` is MAE turned so that 1 is best, and 0 worst."""
    found = {"accuracy": accuracy(labels, predicted), "f1_macro": f1_macro(labels, predicted, scale.untested)}
    found["mcc"] = mcc(labels, predicted)
    if labels.ndim == 2:
        found["f1_micro"] = f1_micro(labels, predicted)
    elif scale.values:
        true, said = scale.placed(labels, predicted)
        error = float(np.abs(true - said).mean())
        found |= {"mae": error, "mae_score": 1 - error / float(np.ptp(scale.values))}
        found["kappa"] = weighted_kappa(true, said)
    return found


def reliability(correct: np.ndarray, confidence: np.ndarray, bins: int) -> np.ndarray:
    """[3, bin]: the count, the summed confidence and the number correct in equal-width bins (low, high]."""
    places = (np.ceil((confidence * bins).round(9)).astype(int) - 1).clip(0, bins - 1)
    return np.array([np.bincount(places, weights, minlength=bins) for weights in (None, confidence, correct)])


def reliability_of(labels: np.ndarray, probs: np.ndarray, bins: int) -> np.ndarray:
    """`reliability` of each row's likeliest answer."""
    likeliest = probs > 0.5 if labels.ndim == 2 else probs.argmax(axis=-1)
    return reliability(is_right(labels, likeliest), confidence(probs, likeliest), bins)


def ece(labels: np.ndarray, probs: np.ndarray, bins: int = ECE_BINS) -> float:
    """Expected calibration error (Naeini et al. 2015) of probs, [example, label]."""
    _, summed, correct = reliability_of(labels, probs, bins)
    return float(np.abs(summed - correct).sum() / len(labels))


def scores(
    labels: np.ndarray, predicted: np.ndarray, probs: np.ndarray | None, scale: Scale = NOMINAL
) -> dict[str, float]:
    metrics = label_scores(labels, predicted, scale) | {"unparsed_share": float((predicted < 0).mean())}
    return metrics if probs is None else metrics | {"ece": ece(labels, probs)}
