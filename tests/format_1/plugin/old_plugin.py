"""Two methods of a user of 45d5590, after the upgrade steps of CHANGELOG.md."""

from dataclasses import dataclass, replace

import numpy as np

from icl_bench.engine.models.capabilities import Capability
from icl_bench.methods.base import Method, without_prompt
from icl_bench.methods.fitted import Account, Fitted, Predictions
from icl_bench.methods.selection import Selection


@dataclass(frozen=True, kw_only=True)
class MostConfident(Selection):
    power: int = 2

    def resolve_defaults(self, setup):
        return replace(super().resolve_defaults(setup), scoring="contextual")

    def loss(self, evidence):
        return -(evidence.probs.max(axis=-1) ** self.power).mean(axis=1)


@dataclass
class Prior(Fitted):
    context: object

    def predict(self, texts):
        backend = self.context.model_cache.backend(self.context.model)
        words = [f" {word}" for word in self.context.template.label_words]
        scores = np.exp(backend.logprobs([text[0] for text in texts], words, "text").values)
        return Predictions.of(scores / scores.sum(axis=1, keepdims=True))


@dataclass(frozen=True, kw_only=True)
class LabelPrior(Method):
    role = "general"
    needs = (Capability.SCORE,)

    def resolve_defaults(self, setup):
        return without_prompt(setup)

    def fit(self, task):
        return Prior(task.context, account=Account(metrics={"labels_used": 0}))
