"""Zero-shot classification as entailment (Yin, Hay and Roth 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.data.descriptions import by_class
from icl_bench.engine.backend import Answers
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.base import Inputs, Method, Traits
from icl_bench.methods.fitted import Account, Fitted, Predictions, Saved
from icl_bench.methods.identity import derived
from icl_bench.methods.prompting.calibration import normalised, probabilities
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Reading, Work, some_dev, text_tokens, tokens_of


@dataclass(eq=False)
class FittedNli(Fitted):
    context: Context
    hypotheses: Sequence[str]

    def logits(self, texts: Sequence[Text]) -> Answers:
        from icl_bench.engine.entailment import Entailment

        spec, models = self.context.local, self.context.model_cache
        models.switch_to(spec)
        model = models.hold("entailment", spec, lambda: Entailment(spec, models.cache))
        return model.logits([" ".join(text) for text in texts], self.hypotheses, self.context.setup.whole_texts)

    def predict(self, texts: Sequence[Text]) -> Predictions:
        found = self.logits(texts)
        costs = {"seconds_per_prediction": found.seconds.mean(), "tokens_per_prediction": found.tokens.mean()}
        return Predictions.of(probabilities(found.values, np.array(self.state["bias"])), **costs)

    def files(self) -> dict[str, bytes]:
        return {}

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        (folder / "prompt.txt").write_text(text := "\n".join(self.hypotheses), encoding="utf-8")
        prompt = {"text": text, "answers": self.hypotheses, "bias": self.state["bias"]}
        return {"library": "entailment", "prompts": [prompt]}


@dataclass(frozen=True, kw_only=True)
class Nli(Method):
    """The softmax, over the labels, of each label's entailment logit."""

    hypothesis: str | None = None
    hypotheses: tuple[str, ...] = derived(())  # by class, from `hypothesis` or the dataset
    output: int | None = derived(None)  # where `model.entailment` is not the output that the model's config names

    id_name = "nli"
    role = "general"
    sources = ("split", "labels")
    needs = (Capability.ENTAIL,)

    def bind(self, given: Inputs) -> Self:
        model, dataset, classes = given.model, given.dataset, given.corpus.classes
        bound = replace(self, output=model.other_entailment() if isinstance(model, LocalModel) else None)
        if dataset.hypotheses and not self.hypothesis:
            return replace(bound, hypotheses=dataset.words_of(dataset.hypotheses, classes, "dataset.hypotheses"))
        frame = self.hypothesis or f"The {dataset.label_name or 'category'} of this text is {{label}}."
        if "{label}" not in frame:
            raise InputError(f"method.hypothesis {frame!r} has no place for the label word. Add {{label}}.")
        words = dataset.wording("statement", classes).label_words
        sentences = (entry["description"].removesuffix(".") for entry in by_class(dataset.descriptions, classes))
        labels = (f"{word}: {sentence}" if sentence else word for word, sentence in zip(words, sentences, strict=True))
        return replace(bound, hypothesis=None, hypotheses=tuple(frame.replace("{label}", label) for label in labels))

    def resolve_defaults(self, setup: Setup) -> Setup:
        if setup.scoring not in (None, "direct", "batch"):
            raise Incompatible(f"method=nli takes scoring=direct or batch, and not {setup.scoring}.")
        setup = replace(setup, shots=None, train_size=None, sampling=None, prompt=None, overflow=None)
        return setup if setup.scoring == "batch" else replace(setup, scoring="direct", dev_size=None)

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), shares="nli")

    def fit(self, task: Task) -> Fitted:
        dev, fitted = task.unlabelled(task.setup.dev_size or 0), FittedNli(task.context, self.hypotheses)
        scores = normalised(fitted.logits(task.texts(dev)).values) if len(dev) else np.zeros((1, len(self.hypotheses)))
        fitted.state = {"bias": scores.mean(axis=0).tolist()}
        fitted.account = Account(examples={"dev": dev}, metrics={"labels_used": 0}, prompt="\n".join(self.hypotheses))
        return fitted

    def load(self, saved: Saved) -> Fitted:
        return FittedNli(saved.context, self.hypotheses, state=saved.state)

    def work(self, task: Task) -> Iterator[Work]:
        pair = text_tokens(task.model, task.corpus) + 4 + tokens_of(task.model, [(text,) for text in self.hypotheses])
        passes = len(self.hypotheses) * (2 if task.model and task.model.kind == "seq2seq" else 1)
        yield Reading(self.hypotheses, np.concatenate([some_dev(task), task.test]), passes * pair)
