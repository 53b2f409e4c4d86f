"""What methods ask of a model, whether it runs here or behind an API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from icl_bench.engine.models.tokenizer import Form, PromptTokenizer

CACHE_VERSION = 1
"""Raise it when a change to the engine alters what a prompt scores."""


@dataclass(frozen=True)
class Answers:
    """A value for each prompt, with what it cost when it was computed, however long ago that was."""

    values: np.ndarray
    seconds: np.ndarray
    tokens: np.ndarray
    faults: dict[str, int] = field(default_factory=dict)  # prompts that got no proper answer, by metric
    partial: np.ndarray | None = None  # like `values`: a reply that its limit ended, or a label that was not listed

    @classmethod
    def of_replies(cls, replies: Sequence[Sequence[Any]], cut: Sequence[bool]) -> "Answers":
        """From cached [text, seconds, tokens, ...] entries."""
        texts, seconds, tokens, *_ = zip(*replies, strict=True)
        return cls(np.array(texts, dtype=object), np.array(seconds), np.array(tokens), {}, np.array(cut))


class Backend(Protocol):
    """`computed` counts the prompts that were not in a cache."""

    computed: int

    @property
    def tokens(self) -> PromptTokenizer | None: ...

    def logprobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> Answers: ...

    def generate(self, prompts: Sequence[str], max_tokens: int, form: Form, choices: Sequence[str] = ()) -> Answers:
        """A server that has structured output is told to give one of `choices`."""

    def runtime_info(self) -> dict[str, Any]: ...
