"""A language model that scores continuations and generates answers."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from icl_bench.engine.batching import Budget, input_device
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.loading import load_tokenizer, load_weights
from icl_bench.engine.models.local_model import Dtype, LocalModel
from icl_bench.engine.models.tokenizer import Form, PromptTokenizer, Request
from icl_bench.engine.scoring.packed import BeyondWindow, rotation_switch, score_packed
from icl_bench.engine.scoring.packed_generation import generate_packed
from icl_bench.engine.scoring.packing_check import why_not_packed
from icl_bench.engine.scoring.padded import end_tokens, generate_greedily, score_padded, score_seq2seq
from icl_bench.engine.scoring.reads import AnswerStates, float32_label_logits
from icl_bench.errors import InputError, NonFinite
from icl_bench.terminal import say_once

log = logging.getLogger(__name__)

CHUNK = 512
"""Prompts tokenised at once, which bounds memory."""
PATHS = {"packed": score_packed, "padded": score_padded, "seq2seq": score_seq2seq}
PROBE_TEXT = "The film was long, but the last hour of it was the best thing that we saw all year."


class Scorer:
    """`path` says how scores are computed: `packed`, `seq2seq`, or `padded` with the cause in `reason`."""

    def __init__(self, model: Any, tokens: PromptTokenizer, batch_tokens: int | None = None) -> None:
        self.model, self.tokens = model, tokens
        self.budget = Budget(input_device(model), batch_tokens)
        self.path, self.reason = "seq2seq", None
        if not tokens.seq2seq:
            self.reason = why_not_packed(model, tokens.encode([PROBE_TEXT])[0])
            self.path = "padded" if self.reason else "packed"
        if self.reason:
            log.warning("Scoring in padded batches, without prefix sharing: %s.", self.reason)

    def logprobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form = "raw") -> np.ndarray:
        """Summed log-probabilities, [prompt, continuation]. What prompts share at their start is computed once."""
        if isinstance(prompts, str) or isinstance(continuations, str) or not len(continuations):
            raise InputError("logprobs takes a list of prompts and a list of at least one continuation.")
        prompts = list(prompts)
        order = sorted(range(len(prompts)), key=prompts.__getitem__)
        scores = np.empty((len(prompts), len(continuations)))
        for start in range(0, len(order), CHUNK):
            rows = order[start : start + CHUNK]
            scores[rows] = self.score(self.tokens.requests([prompts[row] for row in rows], continuations, form))
        return scores

    def score(self, requests: Sequence[Request], states: AnswerStates | None = None) -> np.ndarray:
        """`logprobs` for text that is already tokenised. The same pass fills `states`."""
        longest = max((len(prompt) + max(map(len, labels)) - 1 for prompt, labels in requests), default=0)
        with float32_label_logits(self.model, requests), states.watching(self.model) if states else nullcontext():
            try:
                if self._needs_single_passes(longest):
                    scores = self.budget.run(lambda _: score_padded(self.model, requests, 1, states))
                else:
                    scores = self.budget.run(partial(PATHS[self.path], self.model, requests, states=states))
            except BeyondWindow:
                say_once("Prompts beyond this model's sliding window go in padded batches, without prefix sharing.")
                scores = self.budget.run(partial(score_padded, self.model, requests, states=states))
        if not np.isfinite(scores).all():
            raise NonFinite(f"The model gave a non-finite score in {self.model.dtype}. Try model.dtype=float32.")
        return scores

    def generate(self, prompts: Sequence[str], max_tokens: int = 4, form: Form = "raw") -> list[str]:
        """Each prompt's greedy answer."""
        return [self.tokens.decode(ids) for ids in self.complete(self.tokens.encode(prompts, form), max_tokens)]

    def complete(self, prompts: Sequence[list[int]], max_tokens: int) -> list[list[int]]:
        """`generate` from token ids to token ids."""
        for prompt in prompts:
            self.tokens.require_fit(len(prompt), max_tokens)
        if self._needs_single_passes(max(map(len, prompts), default=0) + max_tokens - 1):
            return self.budget.run(lambda _: generate_greedily(self.model, self.tokens, prompts, max_tokens, 1))
        if self.path == "packed" and all(prompts):
            with suppress(BeyondWindow):
                ends = end_tokens(self.model, self.tokens)
                return self.budget.run(partial(generate_packed, self.model, prompts, max_tokens, ends))
        return self.budget.run(partial(generate_greedily, self.model, self.tokens, prompts, max_tokens))

    def _needs_single_passes(self, longest: int) -> bool:
        if beyond := longest > (switch := rotation_switch(self.model.config)):
            say_once(f"Prompts go one at a time, as this model encodes positions in another way beyond {switch:,}.")
        return beyond


def load_scorer(name: str, dtype: Dtype = "float32", **options: Any) -> Scorer:
    """Load a decoder or an encoder-decoder from a hub id or a folder.

    Args:
        name: A hub id or a folder.
        dtype: float32, tf32, bfloat16 or float16.
        options: The other keys of `model`, such as `revision`, `device`, `quantization` and `batch_tokens`.

    Returns:
        A scorer, whose `logprobs` and `generate` take plain prompts.

    Example:
        >>> scorer = icl_bench.load_scorer("openai-community/gpt2")
        >>> scorer.logprobs(["Review: A delight. Sentiment:"], [" negative", " positive"]).shape
        (1, 2)
    """
    spec = LocalModel(str(name), dtype, **options).resolve()
    if Capability.SCORE not in spec.capabilities:
        raise InputError(f"{name} is {spec.description}, which can't score continuations.")
    tokens = load_tokenizer(spec)
    return Scorer(load_weights(spec), tokens, spec.batch_tokens)
