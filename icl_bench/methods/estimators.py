"""A scikit-learn estimator or a plain function, as the fitted object of a method."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from icl_bench.data.corpus import Text, classes_in
from icl_bench.errors import InputError
from icl_bench.methods.fitted import Fitted, Predictions
from icl_bench.methods.task import Task

PIPELINE = "model.skops"


def as_fitted(made: Any, task: Task) -> Fitted:
    """From any of the three things that `fit` may return."""
    if isinstance(made, Fitted):
        return made
    classes, seen = len(task.corpus.classes), classes_in(task.corpus.labels[task.labelled])
    if callable(made):
        return Function(made, classes, seen)
    if not hasattr(made, "predict_proba") or not np.isin(getattr(made, "classes_", [-1]), range(classes)).all():
        raise InputError(
            f"`fit` returned a {type(made).__name__}. It must return a Fitted, a function from texts to probabilities, "
            "or a scikit-learn estimator with `predict_proba` that was fitted to task.corpus.labels."
        )
    return Estimator(made, classes, made.classes_)


@dataclass(eq=False)
class Function(Fitted):
    """Gives a column for each class or, as scikit-learn does, for each class that the labelled rows have."""

    model: Any
    classes: int
    seen: np.ndarray  # the class of each of its columns, where some are left out

    def probabilities(self, texts: Sequence[Text]) -> np.ndarray:
        return np.asarray(self.model(texts))

    def predict(self, texts: Sequence[Text]) -> Predictions:
        decided = Predictions.each if self.several else Predictions.of
        if (probs := self.probabilities(texts)).shape[1:] != self.seen.shape:
            return decided(probs)
        (every := np.zeros((len(probs), self.classes)))[:, self.seen] = probs
        return decided(every)


class Estimator(Function):
    """Reads a text's columns joined by a space."""

    @classmethod
    def read(cls, content: bytes, classes: Sequence[Any]) -> "Estimator":
        """`classes` are all there are, as its `classes_` names them."""
        import skops.io

        estimator = skops.io.loads(content)
        return cls(estimator, len(classes), np.array([list(classes).index(own) for own in estimator.classes_]))

    def probabilities(self, texts: Sequence[Text]) -> np.ndarray:
        return self.model.predict_proba(list(map(" ".join, texts)))

    def files(self) -> dict[str, bytes]:
        """In skops' format, which runs no code as it loads. Only a pickle can hold a plugin's own steps."""
        import skops.io

        content = in_skops(self.model)
        return super().files() if skops.io.get_untrusted_types(data=content) else {PIPELINE: content}


def in_skops(estimator: Any) -> bytes:
    import skops.io
    from sklearn.feature_extraction.text import CountVectorizer

    steps = estimator.get_params().values()  # which in a GridSearchCV are not fitted
    for words in (step for step in steps if isinstance(step, CountVectorizer) and hasattr(step, "vocabulary_")):
        words.vocabulary_ = {word: int(at) for word, at in words.vocabulary_.items()}  # or each would be a file
    return skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED)
