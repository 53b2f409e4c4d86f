"""Baselines that need no pretrained model."""

import copy
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.errors import require_at_least
from icl_bench.methods.base import Inputs, Method, without_prompt
from icl_bench.methods.estimators import PIPELINE, Estimator, in_skops
from icl_bench.methods.fitted import Fitted, Predictions, Saved, trained_on
from icl_bench.methods.search import Searchable
from icl_bench.methods.task import Setup, Task
from icl_bench.methods.work import Seconds, Work

UNSPACED = r"\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
"""Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese, in which each character is taken for a word."""
COUNTING_SECONDS = 1e-4
"""To count a text's words, and to learn from them."""
MANY_CLASSES, MOST_WEIGHTS = 100, 10**7
"""With more classes, TF-IDF keeps only its commonest terms: L-BFGS takes 250 bytes for each term of each class."""


def balanced_regression(features: Any, labels: np.ndarray, c: float) -> Any:
    """scikit-learn's logistic regression, fitted with the classes weighted equally."""
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # as with one or two labels a class
        return LogisticRegression(C=c, class_weight="balanced", max_iter=1000).fit(features, labels)


@dataclass(eq=False)
class ClassShares(Fitted):
    """Gives every text the class proportions of the labelled rows."""

    @classmethod
    def of(cls, task: Task) -> Self:
        counts = np.bincount(task.corpus.labels[task.labelled], minlength=len(task.corpus.classes))
        return cls(state={"shares": (counts / counts.sum()).tolist()})

    def predict(self, texts: Sequence[Text]) -> Predictions:
        return Predictions.of(np.tile(self.state["shares"], (len(texts), 1)))

    def files(self) -> dict[str, bytes]:
        return {}


@dataclass(eq=False)
class WordCounts(Estimator):
    """A vectoriser and a regression, which are saved for use without icl-bench."""

    names: Sequence[str]  # of the classes

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        pipeline = copy.deepcopy(self.model)
        regression = pipeline[-1]
        regression.coef_ /= temperature
        regression.intercept_ /= temperature
        regression.classes_ = np.array(self.names)[self.seen]
        (folder / PIPELINE).write_bytes(in_skops(pipeline))
        return {"library": "skops"}


@dataclass(frozen=True, kw_only=True)
class Baseline(Method):
    """Learns from the labelled rows, with no pretrained model. A subclass gives `fit`."""

    role = "specialised"
    sources = ("split", "labels")

    def resolve_defaults(self, setup: Setup) -> Setup:
        return without_prompt(setup)

    def load(self, saved: Saved) -> Fitted:
        return ClassShares(state=saved.state) if "shares" in saved.state else super().load(saved)


@dataclass(frozen=True, kw_only=True)
class Majority(Baseline):
    """The labelled rows' most frequent class, with their proportions as its probabilities."""

    uneven: bool = field(default=False, metadata={"derived": True, "neutral": True})  # but see `sampling`

    id_name = "majority"
    role = "baseline"

    def bind(self, given: Inputs) -> Self:
        return replace(self, uneven=bool(np.ptp(np.unique(given.corpus.labels, return_counts=True)[1])))

    def resolve_defaults(self, setup: Setup) -> Setup:
        """A balanced draw would hide which class is the most frequent."""
        return super().resolve_defaults(replace(setup, sampling=setup.sampling or ("natural" if self.uneven else None)))

    def fit(self, task: Task) -> Fitted:
        return ClassShares.of(task)

    def work(self, task: Task) -> list[Work]:
        return []


@dataclass(frozen=True, kw_only=True)
class Tfidf(Baseline, Searchable):
    """Logistic regression on word n-grams, with classes weighted equally, as macro-F1 weights them."""

    ngrams: int = 2
    c: float = 10.0
    unspaced: bool = field(default=False, metadata={"derived": True, "neutral": True})  # but see `id_version`

    id_name = "tfidf"
    id_keys = ("ngrams", "c")

    def __post_init__(self) -> None:
        require_at_least(self, "method.", ngrams=1, c=1e-9)

    @property
    def id_version(self) -> int:
        """Version 1 took a whole clause of a script without spaces for one word."""
        return 2 if self.unspaced else 1

    def bind(self, given: Inputs) -> Self:
        sample = [" ".join(text) for text in given.corpus.texts[:: 1 + len(given.corpus.texts) // 2000]]
        unspaced = sum(bool(re.search(f"[{UNSPACED}]{{3}}", text)) for text in sample)
        return replace(self, unspaced=unspaced > 0.05 * len(sample))

    def work(self, task: Task) -> Iterator[Work]:
        yield Seconds(COUNTING_SECONDS * task.size)

    def fit(self, task: Task) -> Fitted:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline

        if len(set(labels := task.corpus.labels[task.labelled])) < 2:
            return ClassShares.of(task)
        start = time.perf_counter()  # after the imports
        pattern = rf"[{UNSPACED}]|[^\W{UNSPACED}]+|[^\w\s]" if self.unspaced else r"\w+|[^\w\s]"
        terms = MOST_WEIGHTS // classes if (classes := len(task.corpus.classes)) > MANY_CLASSES else None
        words = TfidfVectorizer(
            ngram_range=(1, self.ngrams), sublinear_tf=True, token_pattern=pattern, max_features=terms
        )
        features = words.fit_transform(map(" ".join, task.texts(task.labelled)))
        pipeline = make_pipeline(words, balanced_regression(features, labels, self.c))
        return WordCounts(pipeline, classes, pipeline.classes_, task.corpus.classes, account=trained_on(task, start))
