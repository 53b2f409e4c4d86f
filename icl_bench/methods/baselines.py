"""Baselines that need no pretrained model."""

import copy
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.corpus import Text, class_rows
from icl_bench.errors import require_at_least
from icl_bench.methods.base import Inputs, Method, without_prompt
from icl_bench.methods.estimators import PIPELINE, Estimator, in_skops
from icl_bench.methods.fitted import Fitted, Predictions, Saved, labels_state, trained_on
from icl_bench.methods.label_heads import Cut, balanced_regression, out_of_fold, regressions
from icl_bench.methods.search import Searchable
from icl_bench.methods.task import Setup, Task
from icl_bench.methods.work import Seconds, Work

UNSPACED = r"\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
"""Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese, in which each character is taken for a word."""
COUNTING_SECONDS = 1e-4
"""To count a text's words, and to learn from them."""
MANY_CLASSES, MOST_WEIGHTS = 100, 10**7
"""With more classes, TF-IDF keeps only its commonest terms: L-BFGS takes 250 bytes for each term of each class."""


def one_against_the_rest(head: np.ndarray) -> Any:
    """A head for several labels as scikit-learn's classifier, whose `predict` then gives [text, class] of 0 and 1."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import LabelBinarizer

    model = OneVsRestClassifier(LogisticRegression())
    model.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(np.eye(head.shape[1], dtype=np.int64))
    model.classes_, model.estimators_ = model.label_binarizer_.classes_, [LogisticRegression() for _ in head.T]
    for regression, own in zip(model.estimators_, head.T.astype(float), strict=True):
        regression.coef_, regression.intercept_, regression.classes_ = own[None, :-1].copy(), own[-1:], np.arange(2)
    return model


@dataclass(eq=False)
class ClassShares(Fitted):
    """Gives every text the class proportions of the labelled rows."""

    @classmethod
    def of(cls, task: Task) -> Self:
        counts = class_rows(task.corpus.labels[task.labelled], len(task.corpus.classes))
        return cls(state={"shares": (counts / task.size).tolist()} | labels_state(task.corpus))

    def predict(self, texts: Sequence[Text]) -> Predictions:
        """Of several labels, the most frequent one and any other that most rows have. No label scores an F1 of 0."""
        found = Predictions.of(probs := np.tile(self.state["shares"], (len(texts), 1)))
        if not self.several:
            return found
        labels = (probs > 0.5) | (np.arange(probs.shape[1]) == found.labels[:, None]) & (probs > 0)
        return Predictions(labels.astype(np.int64), probs)

    def files(self) -> dict[str, bytes]:
        return {}


@dataclass(eq=False)
class WordCounts(Estimator):
    """A vectoriser and a regression, which are saved for use without icl-bench."""

    names: Sequence[str]  # of the classes

    def shift(self, offsets: np.ndarray) -> bool:
        own = offsets[self.seen]
        self.model[-1].intercept_ += own if len(own) > 2 else own[1] - own[0]
        return True

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        pipeline = copy.deepcopy(self.model)
        for regression in pipeline[-1].estimators_ if self.several else [pipeline[-1]]:
            regression.coef_ /= temperature
            regression.intercept_ /= temperature
        pipeline[-1].classes_ = np.array(self.names)[self.seen]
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
    several_labels = True

    def bind(self, given: Inputs) -> Self:
        counts = class_rows(given.corpus.labels)
        return replace(self, uneven=bool(np.ptp(counts[counts > 0])))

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
    several_labels = True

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

        if len(np.unique(labels := task.corpus.labels[task.labelled], axis=0)) < 2:
            return ClassShares.of(task)
        start = time.perf_counter()  # after the imports
        pattern = rf"[{UNSPACED}]|[^\W{UNSPACED}]+|[^\w\s]" if self.unspaced else r"\w+|[^\w\s]"
        terms = MOST_WEIGHTS // classes if (classes := len(task.corpus.classes)) > MANY_CLASSES else None
        words = TfidfVectorizer(
            ngram_range=(1, self.ngrams), sublinear_tf=True, token_pattern=pattern, max_features=terms
        )
        features = words.fit_transform(map(" ".join, task.texts(task.labelled)))
        if task.corpus.several:
            last = one_against_the_rest(self._cut(task, words).into(regressions(features, labels, self.c)))
        else:
            last = balanced_regression(features, labels, self.c)
        about: dict[str, Any] = {"state": labels_state(task.corpus), "account": trained_on(task, start)}
        return WordCounts(make_pipeline(words, last), classes, last.classes_, task.corpus.classes, **about)

    def _cut(self, task: Task, words: Any) -> Cut:
        """Each fold has its own terms. A held-out text's unknown ones must be left out, as those of a new text are."""
        from sklearn.base import clone

        labels = task.corpus.labels[task.labelled]

        def logits_of(train: np.ndarray, held: np.ndarray) -> np.ndarray:
            own, (learnt, asked) = clone(words), (map(" ".join, task.texts(task.labelled[at])) for at in (train, held))
            head = regressions(own.fit_transform(learnt), labels[train], self.c)
            return own.transform(asked) @ head[:-1] + head[-1]

        rows, logits = out_of_fold(logits_of, labels, task.families[task.labelled])
        return Cut.of(logits, labels[rows])
