"""A method with a model: a text goes to the class whose mean embedding is nearest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from icl_bench.engine.models.capabilities import Capability
from icl_bench.methods.base import Method, without_prompt
from icl_bench.methods.fitted import Fitted, Predictions
from icl_bench.methods.task import Context


def embed(context, texts):
    return context.model_cache.embedder(context.model)([" ".join(text) for text in texts])


@dataclass
class Centres(Fitted):
    context: Context
    centres: np.ndarray  # [class, dimension]

    def predict(self, texts):
        return Predictions.of(softmax(20 * embed(self.context, texts) @ self.centres.T, axis=1))


@dataclass(frozen=True, kw_only=True)
class ClassCentres(Method):
    role = "specialised"
    needs = (Capability.ENCODE,)

    def resolve_defaults(self, setup):
        return without_prompt(setup)

    def fit(self, task):
        members = np.eye(len(task.corpus.classes))[task.corpus.labels[task.labelled]].T  # [class, row]
        sums = members @ embed(task.context, task.texts(task.labelled))
        return Centres(task.context, sums / members.sum(axis=1, keepdims=True).clip(min=1))
