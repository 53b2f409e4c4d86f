"""Plugins that are awkward in one way each."""

from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from icl_bench.methods.base import Method, without_prompt
from icl_bench.methods.baselines import Baseline, Tfidf
from icl_bench.methods.fitted import Fitted, Predictions
from icl_bench.methods.prompting.icl import Icl
from icl_bench.methods.prompting.icl_similar import IclSimilar


def by_length(task, number):
    """For each test row, the labelled ones that are most like it in length."""
    known, asked = (np.array([len(text[0]) for text in task.texts(rows)]) for rows in (task.labelled, task.test))
    return task.labelled[np.argsort(abs(asked[:, None] - known), axis=1, kind="stable")[:, :number]]


def regression(task, **options):
    model = make_pipeline(TfidfVectorizer(**options), LogisticRegression(C=100))
    return model.fit(map(" ".join, task.texts(task.labelled)), task.corpus.labels[task.labelled])


@dataclass(frozen=True, kw_only=True)
class OwnShots(IclSimilar):
    def shots(self, task, context, number):
        return by_length(task, number)


@dataclass(frozen=True, kw_only=True)
class ReversedShots(IclSimilar):
    def shots(self, task, context, number):
        return super().shots(task, context, number)[:, ::-1]


@dataclass(frozen=True, kw_only=True)
class IclWithOwnShots(Icl):
    def shots(self, task, context, number):
        return by_length(task, number)


class HoldsItsTask(Baseline):
    """Its function has a column only for the classes that it has seen."""

    def fit(self, task):
        model = regression(task)
        return lambda texts: model.predict_proba(map(" ".join, texts)) if task.corpus.classes else None


class ReadsItsRows(Baseline):
    def fit(self, task):
        def nearest(texts):
            known = np.array([len(text[0]) for text in task.texts(task.labelled)])
            rows = [task.labelled[abs(known - len(text[0])).argmin()] for text in texts]
            return np.eye(len(task.corpus.classes))[task.corpus.labels[rows]]

        return nearest


class OwnStep(Baseline):
    def fit(self, task):
        return regression(task, preprocessor=lambda text: text[:20])


class ReadsItsRowsAtTimes(Baseline):
    """A short text does not show that it needs them."""

    def fit(self, task):
        def label(text):
            return len(text[0]) > 15 and len(task.texts(task.labelled)[0][0]) > 0

        return lambda texts: np.eye(len(task.corpus.classes))[[int(label(text)) for text in texts]]


class Constant(Fitted):
    def predict(self, texts):
        return Predictions(np.full(len(texts), self.state["label"]))


class KeepsAState(Baseline):
    def fit(self, task):
        return Constant(state={"label": 1})


class HoldsAFitted(Tfidf):
    def fit(self, task):
        inner = super().fit(task)
        return lambda texts: inner.predict(texts).probs[:, ::-1]


class GridSearched(Baseline):
    def fit(self, task):
        search = GridSearchCV(make_pipeline(TfidfVectorizer(), LogisticRegression()), {}, cv=2)
        return search.fit([text for [text] in task.texts(task.labelled)], task.corpus.labels[task.labelled])


class UnseededLabels(Baseline):
    def fit(self, task):
        return ByLength(np.random.randint(2, size=1000))


@dataclass
class ByLength(Fitted):
    labels: np.ndarray

    def predict(self, texts):
        return Predictions(self.labels[[len(text) for [text] in texts]])


class Unseeded(Baseline):
    def fit(self, task):
        first = np.random.rand(1000)
        return lambda texts: np.array([[first[len(text[0])], 1 - first[len(text[0])]] for text in texts])


class OneColumn(Baseline):
    def fit(self, task):
        return lambda texts: np.ones((len(texts), 1))


class NoRole(Method):
    def resolve_defaults(self, setup):
        return without_prompt(setup)


class WithRun(Baseline):
    def run(self, task, context):
        return None
