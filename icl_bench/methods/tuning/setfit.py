"""SetFit (Tunstall et al. 2022): tune a sentence encoder on pairs, and then fit a logistic regression to it."""

import copy
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.errors import require_at_least
from icl_bench.methods.base import Inputs, without_prompt
from icl_bench.methods.fitted import Fitted, Predictions, Saved, trained_on, weight_files
from icl_bench.methods.identity import derived
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.base import Tuning
from icl_bench.methods.tuning.linear_probe import apply_head, fit_head, joined, pooling_of, save_encoder
from icl_bench.methods.work import PADDING, Reading, Training, Work, some_labelled, text_tokens

PAIRS_PER_STEP = 16


def sample_pairs(labels: np.ndarray, number: int, random: np.random.RandomState) -> np.ndarray:
    """[pair, 2]: the texts in turn, each once with a partner from its class and once with one from another."""
    members = {label: np.flatnonzero(labels == label) for label in np.unique(labels)}
    pairs: list[tuple[int, int]] = []
    while len(pairs) < number:
        for row in random.permutation(len(labels))[: number - len(pairs)]:
            own, others = members[labels[row]], np.flatnonzero(labels != labels[row])
            pairs.append((row, random.choice(own[own != row] if len(own) > 1 else own)))
            if len(others):
                pairs.append((row, random.choice(others)))
    return random.permutation(pairs[:number])


@dataclass(eq=False)
class TunedEmbeddings(Fitted):
    model: Any  # a module with the encoder as `body`, and the regression as `head`
    spec: LocalModel

    def predict(self, texts: Sequence[Text]) -> Predictions:
        from icl_bench.engine.embedding import embed

        vectors = embed(self.model.body, joined(texts), self.spec.batch_tokens)
        return Predictions.of(apply_head(self.model.head.detach().numpy(), vectors))

    def files(self) -> dict[str, bytes]:
        return weight_files(self.model)

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        return save_encoder(copy.deepcopy(self.model.body), self.model.head.detach().numpy() / temperature, folder)


@dataclass(frozen=True, kw_only=True)
class SetFit(Tuning):
    lr: float = 2e-5
    iterations: int = 20
    max_steps: int = 500
    c: float = 10.0
    pooling: str | None = derived(None)

    id_name = "setfit"
    id_keys = ("iterations", "max_steps", "c")
    needs = (Capability.ENCODE, Capability.TRAIN)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, "method.", iterations=1, max_steps=1, c=1e-9)

    def bind(self, given: Inputs) -> Self:
        return replace(self, pooling=pooling_of(given.model))

    def resolve_defaults(self, setup: Setup) -> Setup:
        return without_prompt(setup)

    def fit(self, task: Task) -> Fitted:
        import torch

        from icl_bench.engine.embedding import embed
        from icl_bench.engine.training.contrastive import PairTraining
        from icl_bench.engine.training.loop import train

        model, start = self._fresh(context := task.context), time.perf_counter()
        texts, labels = joined(task.texts(task.labelled)), task.corpus.labels[task.labelled]
        steps, size = self._steps_and_pairs(task.size)
        batches = list(sample_pairs(labels, steps * size, task.random("batches")).reshape(steps, size, 2))
        history = train(PairTraining(model.body, texts, labels, batches, self.lr, context.local.dtype)).history
        head = fit_head(embed(model.body, texts, context.local.batch_tokens), labels, len(task.corpus.classes), self.c)
        model.head.data = torch.from_numpy(head)
        return TunedEmbeddings(model, context.local, account=replace(trained_on(task, start), curves=history.curves))

    def load(self, saved: Saved) -> Fitted:
        return TunedEmbeddings(saved.restored(lambda: self._fresh(saved.context)), saved.context.local)

    def work(self, task: Task) -> Iterator[Work]:
        tokens, (steps, pairs) = text_tokens(task.model, task.corpus) + 2, self._steps_and_pairs(task.size)
        distinct = task.size * (1 - math.exp(-2 * pairs / task.size))
        yield Training(None, steps, steps * distinct * tokens * PADDING)
        yield Reading(None, np.concatenate([some_labelled(task), task.test]), tokens)

    def _steps_and_pairs(self, labels: int) -> tuple[int, int]:
        pairs = self.batch_size or PAIRS_PER_STEP
        return min(self.max_steps, math.ceil(2 * self.iterations * labels / pairs)), pairs

    def _fresh(self, context: Context) -> Any:
        import torch

        context.model_cache.switch_to(spec := context.local.for_training())
        frozen, model = context.model_cache.embedder(spec).model, torch.nn.Module()
        model.body = self.trainable(frozen, context.setup.seed_for("initialisation"))
        shape = (frozen.get_embedding_dimension() + 1, len(context.template.label_words))
        model.head = torch.nn.Parameter(torch.zeros(shape))
        return model
