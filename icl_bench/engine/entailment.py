"""How strongly a text entails each of some hypotheses, by a model that was trained on natural language inference."""

import time
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from icl_bench.engine.backend import CACHE_VERSION, Answers
from icl_bench.engine.batching import Budget, input_device
from icl_bench.engine.cuts import ends_that_fit, note_cuts, splitter_of
from icl_bench.engine.models.loading import load_tokenizer, load_weights
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.scoring.cache import ScoreCache
from icl_bench.engine.windows import Text
from icl_bench.files import digest
from icl_bench.terminal import say

MAX_LENGTH = 512


class Entailment:
    """The weights load only when a pair is in no cache."""

    def __init__(self, spec: LocalModel, cache: Path) -> None:
        self._spec, self._tokens = spec, load_tokenizer(spec)
        self._limit = min(MAX_LENGTH, self._tokens.context or MAX_LENGTH)
        self._unknown = self._tokens.tokenizer.unk_token_id
        key = digest([CACHE_VERSION, spec.identity(), spec.entailment, self._limit])
        self._cache = ScoreCache(cache / f"entailment-{key}", 3)

    @cached_property
    def _model(self) -> Any:
        say(f"Loading {self._spec.name} in {self._spec.dtype}.")
        return load_weights(self._spec, "AutoModelForSequenceClassification")

    def logits(self, premises: Sequence[str], hypotheses: Sequence[str], whole: bool = True) -> Answers:
        """The entailment logit, [premise, hypothesis]. A long premise loses its middle or, without `whole`, its end."""
        longest = max(hypotheses, key=lambda text: len(self._tokens.as_text(text).input_ids))
        room = self._limit - len(self._tokens.as_text([("", longest)]).input_ids[0])
        splitter = splitter_of(partial(self._tokens.as_text, add_special_tokens=False), room, self._unknown)
        given: list[Text] = [(splitter.spelt(premise) if whole else premise,) for premise in premises]
        note_cuts(self._spec.name, self._limit, premises, long := splitter.too_long(given))
        given = [
            ends_that_fit(splitter, text) if own and whole else text for text, own in zip(given, long, strict=True)
        ]
        pairs = [(premise, hypothesis) for [premise] in given for hypothesis in hypotheses]
        rows = self._cache.fetch(
            list(map("\0".join, pairs)), lambda missing: self._score([pairs[at] for at in missing])
        )
        rows = rows.reshape(len(premises), len(hypotheses), 3)
        return Answers(rows[..., 0], rows[..., 1].sum(axis=1), rows[..., 2].sum(axis=1))

    def _score(self, pairs: list[tuple[str, str]]) -> np.ndarray:
        """[pair, (logit, seconds, tokens)]"""
        model, start = self._model, time.perf_counter()
        tokenize = partial(self._tokens.as_text, truncation="only_first", max_length=self._limit)
        lengths = list(map(len, tokenize(pairs).input_ids))

        def compute(batch: list[int]) -> Tensor:
            inputs = tokenize([pairs[at] for at in batch], padding=True, return_tensors="pt")
            return model(**inputs.to(input_device(model))).logits[:, self._spec.entailment]

        logits = Budget(input_device(model), self._spec.batch_tokens).rows("Pairs", lengths, compute)
        return np.column_stack([logits, np.full(len(pairs), (time.perf_counter() - start) / len(pairs)), lengths])
