"""What a run will compute, as its method tells the bill. These are estimates, made without loading any weights."""

import heapq
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from icl_bench.data.corpus import Corpus, Text
from icl_bench.data.templates import Template
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.size import mean_tokens
from icl_bench.engine.models.types import Model
from icl_bench.methods.task import Task

SAMPLED_TEXTS, LONGEST_TEXT, LONGEST_WHOLE = 200, 512, 20_000
PADDING = 1.4
"""A padded training batch's tokens, for each real one."""
SCORE_BYTES, VECTOR_BYTES = 28, 4 * 768
"""What the cache keeps of a row."""


@dataclass(frozen=True)
class Reading:
    """Forward passes over `rows`, or a request for each. Of readings with the same key, each row is computed once."""

    key: Hashable  # None: shared with no other
    rows: np.ndarray
    tokens: float  # of a row
    answers: float = 0  # tokens of a row for which the output layer runs
    prefix: float = 0  # tokens that all rows share
    model: Model | None = None  # where it is not the run's own
    cached: int = 0  # bytes of a row
    teacher: bool = False  # whether its answers stand in for labels
    labels: tuple[str, ...] = ()  # the words that a prompt is scored for; none where the model generates
    opening: float = 0  # the part of `tokens` that rows share, which a server may have cached
    prompts: int = 1  # of a row, which a server gets one by one


@dataclass(frozen=True)
class Training:
    """Of trainings with the same key, one is done."""

    key: Hashable  # None: shared with no other
    steps: int
    tokens: float
    answers: float = 0
    adapters: bool = False  # whether the weights are frozen, which saves their gradients
    group: int = 1
    model: Model | None = None  # where it is not the run's own


@dataclass(frozen=True)
class Seconds:
    """Work that needs no pretrained model, such as fitting a regression."""

    seconds: float


Work = Reading | Training | Seconds


def some_labelled(task: Task) -> np.ndarray:
    """As many training rows as are labelled. Drawing the real ones for every run would slow a large plan."""
    return task.split.train[: task.size]


def some_dev(task: Task) -> np.ndarray:
    """Likewise for the dev rows."""
    return task.split.train[::-1][: task.setup.dev_size or 0]


def embedding(task: Task, model: Model | None, rows: np.ndarray) -> Reading:
    tokens = text_tokens(model, task.corpus, LONGEST_WHOLE if task.setup.whole_texts else LONGEST_TEXT)
    return Reading("embeddings", rows, tokens + 2, model=model, cached=VECTOR_BYTES)


def prompting(
    task: Task,
    rows: np.ndarray,
    *,
    template: Template | None = None,
    shots: int = 0,
    drawn: Hashable = None,
    shared: bool = True,
    max_tokens: int | None = None,
    shot_tokens: float | None = None,
    own_shots: float | None = None,
) -> Reading:
    """A prompt for each of `rows`. Runs with the same `drawn` have the same shots, and `shared` rows do.

    Of shots that are not `shared`, a decoder computes `own_shots` for each row, where prompts begin alike.
    """
    template, text = template or task.template, text_tokens(model := task.model, task.corpus)
    if questions := template.questions:
        question = tokens_of(model, [(own,) for own in questions])
        options: dict[str, Any] = {"shots": 2 * shots, "shot_tokens": (shot_tokens or text) + question}
        options |= {"drawn": drawn, "shared": shared, "max_tokens": max_tokens}
        one = prompting(task, rows, template=template.yes_or_no(), **options)
        return replace(_for_each_label(one, len(questions), question, model), key=(one.key, questions))
    opening, frame, word = template_tokens(model, template, len(task.corpus.texts[0]))
    shot = (shot_tokens or text) + frame + word + 2
    prefix, query = opening + shots * shot, text + frame
    generates, words = task.setup.scoring == "generate", template.label_words
    stems = len({label.rpartition(" ")[0] for label in words}) + (word - 1) * len(words)
    answers = min(max_tokens or math.inf, word + 2) if generates else stems
    channel = task.setup.scoring == "channel"
    key = (drawn if shots else None, template, generates, channel)
    if isinstance(model, LocalModel) and model.kind == "seq2seq":
        return Reading(key, rows, min(prefix + query, model.context or math.inf), answers, cached=SCORE_BYTES)
    if isinstance(model, LocalModel):
        own, common = (0, prefix) if shared else (shot * (shots if own_shots is None else own_shots), opening)
        if channel:  # the text is read and scored after each label
            each = len(words)
            tokens = own + each * (text if shared else query + word)
            return Reading(key, rows, tokens, each * text, common, cached=each * SCORE_BYTES)
        return Reading(key, rows, own + query + answers - 1, answers, common, cached=SCORE_BYTES)
    labels, tokens = () if generates else words, prefix + query + answers - 1
    return Reading(key, rows, tokens, answers, cached=SCORE_BYTES, labels=labels, opening=prefix * shared)


def _for_each_label(one: Reading, labels: int, question: float, model: Model | None) -> Reading:
    """`one` is without its question. A decoder that runs here reads that part once for all labels."""
    if not isinstance(model, LocalModel):
        return replace(one, tokens=one.tokens + question, cached=labels * one.cached, prompts=labels)
    tokens = one.tokens * (labels if model.kind == "seq2seq" else 1) + labels * question
    return replace(one, tokens=tokens, answers=labels * one.answers, cached=labels * one.cached)


@lru_cache(maxsize=64)
def text_tokens(model: Model | None, corpus: Corpus, most: int = LONGEST_TEXT) -> float:
    """Of the mean text."""
    return tokens_of(model, corpus.texts[:: 1 + len(corpus.texts) // SAMPLED_TEXTS], most)


@lru_cache(maxsize=64)
def most_tokens(model: Model | None, corpus: Corpus) -> float:
    """Of any of the texts with the most bytes."""
    longest = heapq.nlargest(SAMPLED_TEXTS, map(" ".join, corpus.texts), key=lambda text: len(text.encode()))
    return max(
        mean_tokens(model if isinstance(model, LocalModel) else None, [text[: 20 * LONGEST_WHOLE]]) for text in longest
    )


def tokens_of(model: Model | None, texts: Sequence[Text], most: int = LONGEST_TEXT) -> float:
    """Their mean. A text counts for at most `most`."""
    local = model if isinstance(model, LocalModel) else None
    return mean_tokens(local, [" ".join(text)[: 20 * most] for text in texts], most)


@lru_cache(maxsize=256)
def template_tokens(model: Model | None, template: Template, columns: int) -> tuple[float, float, float]:
    """Of the instruction, of what surrounds a text, and of a label word."""
    local = model if isinstance(model, LocalModel) else None
    opening, frame = (mean_tokens(local, [part]) for part in (template.prefix(()), template.item(("",) * columns)))
    return opening, frame, max(1.0, mean_tokens(local, template.continuations))
