"""SetFit (Tunstall et al. 2022): tune a sentence encoder on pairs, and then fit a logistic regression to it."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from icl_bench.engine.cuts import ends_that_fit
from icl_bench.engine.models.capabilities import Capability
from icl_bench.errors import require_at_least
from icl_bench.methods.base import Inputs, without_prompt
from icl_bench.methods.fitted import Fitted, Saved, labels_state, trained_on
from icl_bench.methods.identity import derived
from icl_bench.methods.label_heads import Cut, regressions
from icl_bench.methods.search import threshold_rows
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.base import Tuning
from icl_bench.methods.tuning.gate import learn_gate
from icl_bench.methods.tuning.linear_probe import (
    FittedHead,
    fit_head,
    gate_state,
    joined,
    pooling_of,
    reader_of,
)
from icl_bench.methods.work import PADDING, Reading, Training, Work, embedding, some_labelled, text_tokens

if TYPE_CHECKING:
    from icl_bench.engine.embedding import SentenceReader

PAIRS_PER_STEP = 16
COUNTING = 0.1
"""A sentence counts if it has this share of the weight of its text's heaviest."""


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


def sample_set_pairs(labels: np.ndarray, number: int, random: np.random.RandomState) -> np.ndarray:
    """`sample_pairs` for [row, class]: one partner shares one of the text's labels, and one shares none."""
    pairs: list[tuple[int, int]] = []
    while len(pairs) < number:
        for row in random.permutation(len(labels))[: number - len(pairs)]:
            others = np.flatnonzero(~labels[:, own := np.flatnonzero(labels[row])].any(axis=1))
            if len(own):
                alike = np.flatnonzero(labels[:, random.choice(own)])
                pairs.append((row, random.choice(alike[alike != row] if len(alike) > 1 else alike)))
            if len(others):
                pairs.append((row, random.choice(others)))
    return random.permutation(pairs[:number])


def gists(frozen: "SentenceReader", texts: Sequence[str], labels: np.ndarray) -> Sequence[str]:
    """One window of each text to train on: of the sentences that count under the frozen encoder's gate, both ends."""
    if not frozen.whole:
        return texts
    if (gate := learn_gate(frozen, texts, labels)) is not None and gate.any():
        texts = [
            " ".join(sentence for [sentence] in compress(windows.texts[start:], own >= COUNTING * own.max()))
            for windows, vectors, _ in frozen.in_parts(texts, "all")
            for start, own in zip(
                windows.starts, np.split(windows.weights(vectors, gate), windows.starts[1:]), strict=True
            )
        ]
    return [ends_that_fit(frozen.splitter, (frozen.splitter.spelt(text),))[0] for text in texts]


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
    several_labels = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, "method.", iterations=1, max_steps=1, c=1e-9)

    def bind(self, given: Inputs) -> Self:
        return replace(self, pooling=pooling_of(given.model))

    def resolve_defaults(self, setup: Setup) -> Setup:
        return without_prompt(setup)

    def fit(self, task: Task) -> Fitted:
        from icl_bench.engine.training.contrastive import PairTraining
        from icl_bench.engine.training.loop import train

        body, start = self._fresh(context := task.context), time.perf_counter()
        held = threshold_rows(task) if task.corpus.several else task.labelled[:0]
        rows = np.setdiff1d(task.labelled, held) if len(held) else task.labelled
        texts, labels = joined(task.texts(rows)), task.corpus.labels[rows]
        steps, size = self._steps_and_pairs(task.size)
        sample = sample_set_pairs if task.corpus.several else sample_pairs
        batches = list(sample(labels, steps * size, task.random("batches")).reshape(steps, size, 2))
        short = gists(
            context.model_cache.embedder(context.local.for_training(), context.setup.whole_texts), texts, labels
        )
        history = train(PairTraining(body, short, labels, batches, self.lr, context.local.dtype)).history
        gate = learn_gate(reader := reader_of(body, context), texts, labels)
        vectors = reader.timed([*texts, *joined(task.texts(held))], gate)[0]
        if task.corpus.several:  # the encoder has drawn its own rows apart, so only others can show a threshold
            head, truth = regressions(vectors[: len(rows)], labels, self.c), task.corpus.labels[held]
            cut = Cut.of(vectors[len(rows) :] @ head[:-1] + head[-1], truth)
            head = cut.into(regressions(vectors, np.vstack([labels, truth]), self.c))
        else:
            head = fit_head(vectors, labels, len(task.corpus.classes), self.c)
        account = replace(trained_on(task, start), curves=history.curves)
        return FittedHead(context, head, body=body, state=gate_state(gate) | labels_state(task.corpus), account=account)

    def load(self, saved: Saved) -> Fitted:
        return FittedHead.read(saved, lambda: self._fresh(saved.context))

    def work(self, task: Task) -> Iterator[Work]:
        tokens, (steps, pairs) = text_tokens(task.model, task.corpus) + 2, self._steps_and_pairs(task.size)
        distinct = task.size * (1 - math.exp(-2 * pairs / task.size))
        yield Training(None, steps, steps * distinct * tokens * PADDING)
        yield Reading(
            None, np.concatenate([some_labelled(task), task.test]), embedding(task, task.model, task.test).tokens
        )

    def _steps_and_pairs(self, labels: int) -> tuple[int, int]:
        pairs = self.batch_size or PAIRS_PER_STEP
        return min(self.max_steps, math.ceil(2 * self.iterations * labels / pairs)), pairs

    def _fresh(self, context: Context) -> Any:
        context.model_cache.switch_to(spec := context.local.for_training())
        return self.trainable(context.model_cache.embedder(spec).model, context.setup.seed_for("initialisation"))
