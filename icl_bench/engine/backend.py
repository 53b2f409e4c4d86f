"""Models behind their caches: a prompt is computed once, and weights load only when something is missing."""

import gc
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from icl_bench.engine.api_model import ApiModel
from icl_bench.engine.cache import ReplyCache, ScoreCache, keys_of
from icl_bench.engine.local_model import LocalModel
from icl_bench.engine.tokens import Form, Tokens
from icl_bench.files import digest
from icl_bench.terminal import say

if TYPE_CHECKING:
    from icl_bench.engine.scorer import Scorer

CACHE_VERSION = 1
"""Raise it when a change to the engine alters what a prompt scores."""

Model = LocalModel | ApiModel


@dataclass(frozen=True)
class Answers:
    """A value for each prompt, with what it cost when it was computed, however long ago that was."""

    values: np.ndarray
    seconds: np.ndarray
    tokens: np.ndarray

    @classmethod
    def of_replies(cls, replies: Sequence[Sequence[Any]]) -> "Answers":
        """From cached [text, seconds, tokens, ...] entries."""
        texts, seconds, tokens, *_ = zip(*replies, strict=True)
        return cls(np.array(texts, dtype=object), np.array(seconds), np.array(tokens))


class Backend(Protocol):
    """`computed` counts the prompts that were not in a cache."""

    computed: int

    @property
    def tokens(self) -> Tokens | None: ...

    def logprobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> Answers: ...

    def generate(self, prompts: Sequence[str], max_tokens: int, form: Form) -> Answers: ...

    def facts(self) -> dict[str, Any]: ...


class LocalBackend:
    """Given `weights`, it serves those, and then `cache` must be a folder that is theirs alone."""

    def __init__(self, spec: LocalModel, cache: Path, weights: Any = None) -> None:
        self.spec, self.computed = spec, 0
        self._cache, self._weights = cache, weights
        self._scores: dict[Path, ScoreCache] = {}
        self._replies: dict[Path, ReplyCache] = {}

    @cached_property
    def tokens(self) -> Tokens:
        from icl_bench.engine.loading import load_tokens

        return load_tokens(self.spec)

    @property
    def weights(self) -> Any:
        """Frozen. Whoever trains takes a copy."""
        if self._weights is None:
            from icl_bench.engine.loading import load_weights

            say(f"Loading {self.spec.name} in {self.spec.dtype}.")
            self._weights = load_weights(self.spec)
        return self._weights

    @cached_property
    def scorer(self) -> "Scorer":
        from icl_bench.engine.scorer import Scorer

        return Scorer(self.weights, self.tokens, self.spec.batch_tokens)

    def logprobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> Answers:
        folder = self._folder("scores", list(continuations), form)
        if folder not in self._scores:
            self._scores = {folder: ScoreCache(folder, len(continuations) + 2)}
        cache, keys = self._scores[folder], keys_of(prompts)
        cache.refresh()
        missing = np.flatnonzero(np.isnan(cache.get(keys)[:, 0]))
        if len(missing):
            missing = missing[np.unique(keys[missing], return_index=True)[1]]
            scorer, start = self.scorer, time.perf_counter()
            requests = self.tokens.requests([prompts[row] for row in missing.tolist()], continuations, form)
            scores = scorer.score(requests)
            seconds = np.full(len(missing), (time.perf_counter() - start) / len(missing))
            cache.put(keys[missing], np.column_stack([scores, seconds, [len(prompt) for prompt, _ in requests]]))
            self.computed += len(missing)
        rows = cache.get(keys)
        return Answers(rows[:, :-2], rows[:, -2], rows[:, -1])

    def generate(self, prompts: Sequence[str], max_tokens: int, form: Form) -> Answers:
        folder = self._folder("replies", max_tokens, form)
        if folder not in self._replies:
            self._replies = {folder: ReplyCache(folder)}
        cache = self._replies[folder]
        if missing := cache.missing(prompts):
            scorer, start = self.scorer, time.perf_counter()
            encoded = self.tokens.encode(missing, form)
            answers = scorer.complete(encoded, max_tokens)
            seconds = (time.perf_counter() - start) / len(missing)
            cache.put(
                {
                    prompt: [self.tokens.decode(answer), seconds, len(ids) + len(answer)]
                    for prompt, ids, answer in zip(missing, encoded, answers, strict=True)
                }
            )
            self.computed += len(missing)
        return Answers.of_replies([cache.get(prompt) for prompt in prompts])

    def facts(self) -> dict[str, Any]:
        """How the model ran, for the record."""
        if self._weights is None:
            return {"path": "cache"}
        from icl_bench.engine.loading import hardware

        facts = hardware(self._weights)
        if "scorer" in vars(self):
            facts |= {"path": self.scorer.path, "reason": self.scorer.reason, "batch_tokens": self.scorer.budget.tokens}
        return facts

    def _folder(self, kind: str, *request: Any) -> Path:
        return self._cache / f"{kind}-{digest([CACHE_VERSION, self.spec.identity(), *request])}"


class Workbench:
    """What a worker keeps between runs: one model, and the things made with it."""

    def __init__(self, output_dir: Path) -> None:
        self.output_dir = output_dir
        self.cache = output_dir / "cache"
        self._spec: Model | None = None
        self._held: dict[str, tuple[Any, Any]] = {}
        self._endpoints: dict[ApiModel, Backend] = {}  # kept for good: they count requests

    def backend(self, spec: Model) -> Backend:
        if isinstance(spec, LocalModel):
            return self.local(spec)
        if spec not in self._endpoints:
            from icl_bench.engine.api import ApiBackend

            self._endpoints[spec] = ApiBackend(spec, self.cache)
        return self._endpoints[spec]

    def local(self, spec: LocalModel) -> LocalBackend:
        if spec != self._spec:
            self._spec = spec
            self._held.clear()
        return self.hold("model", spec, lambda: LocalBackend(spec, self.cache))

    def hold(self, slot: str, key: Any, make: Callable[[], Any]) -> Any:
        """The slot's value if it was made for `key`. Otherwise the old one is freed before the new one is made."""
        if slot not in self._held or self._held[slot][0] != key:
            self._held.pop(slot, None)
            gc.collect()
            self._held[slot] = (key, make())
        return self._held[slot][1]
