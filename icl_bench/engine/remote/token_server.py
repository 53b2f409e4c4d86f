"""Exact label scores from a server that takes token ids, and gives the probability of any next token.

A prompt's labels form a tree of tokens. Each node with children costs one request, which the server's cache answers
by computing a single token. Prompt log-probabilities (`echo`) are never asked for: they bypass that cache.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import ClassVar, Literal

import numpy as np

from icl_bench.engine.label_ends import nesting, with_ends
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import chat_template
from icl_bench.engine.models.tokenizer import Form, PromptTokenizer, Request
from icl_bench.engine.remote.server import Answer, Job, Server, Untrustworthy
from icl_bench.errors import InputError

PROBE, PROBE_WORDS = "Yesterday we went to the", " park store beach of and zebra however purple Q"
"""Likely and unlikely next words: some are outside any top 20, and together they hold far from all probability."""
TOLERANCE = 0.5
"""Between two readings of one log-probability. Half precision and quantisation make them depend on the batch."""
PLAIN_SAMPLING = {"top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1}
"""For vLLM and SGLang, or the model's generation_config.json would set them."""
MOST_SCORED = 30
"""Classes. Scoring more takes up to hundreds of requests for a prompt, so a chat model is asked to write its answer."""


def chat_version(template: str, marks_word_starts: bool) -> int:
    """2 where version 1 left a thought open, or scored other tokens than the model would write."""
    opening = template.rpartition("add_generation_prompt")[2] if "add_generation_prompt" in template else ""
    thinks = "<|channel|>" in template or re.search(r"<think>(?![\s\\n]*</think>)", opening)
    return 2 if thinks or (opening and marks_word_starts) else 1


def label_scores(labels: Sequence[list[int]], ask: Callable[[list[int], list[int], bool], list[float]]) -> list[float]:
    """Each label's summed log-probability, up to a constant that they share.

    `ask(stem, tokens, absolute)` scores `tokens` after the prompt and `stem`. Unless `absolute`, it may add a constant.
    """
    scores = [0.0] * len(labels)

    def descend(rows: list[int], depth: int) -> None:
        longer = [row for row in rows if len(labels[row]) > depth]
        tokens, everyone = sorted({labels[row][depth] for row in longer}), len(longer) == len(labels)
        if longer and not (everyone and len(tokens) == 1):  # what all labels share cancels
            found = dict(zip(tokens, ask(labels[longer[0]][:depth], tokens, not everyone), strict=True))
            for row in longer:
                scores[row] += found[labels[row][depth]]
        for token in tokens:
            descend([row for row in longer if labels[row][depth] == token], depth + 1)

    descend(list(range(len(labels))), 0)
    return scores


class TokenServer(Server):
    remedy: ClassVar[str] = ""  # for a server that leaves out tokens

    @abstractmethod
    def next_logprobs(self, prompt: list[int], tokens: list[int], absolute: bool) -> Mapping[int, float]:
        """By token, with any others beside them. Unless `absolute`, they may all be off by one constant."""

    @abstractmethod
    def complete(self, prompt: list[int], max_tokens: int) -> tuple[str, int]:
        """The greedy answer, and its number of tokens."""

    @cached_property
    def tokens(self) -> PromptTokenizer:
        context = min(filter(None, (self.description.context, self.spec.context)), default=None)
        with self.understood():
            return self.make_tokenizer(context)

    @abstractmethod
    def make_tokenizer(self, context: int | None) -> PromptTokenizer: ...

    def own_tokenizer(self, name: str, context: int | None, theirs: Callable[[str], list[int]]) -> PromptTokenizer:
        """From the hub or a folder, for a server that can't be told to read a user's "</s>" as text."""
        import transformers

        name = self.spec.tokenizer or name
        try:
            found = LocalModel(name).resolve()
            tokenizer = transformers.AutoTokenizer.from_pretrained(found.name, revision=found.revision)
        except (OSError, ValueError) as error:
            raise InputError(f"{error} Pass the served model's hub id or folder as model.tokenizer.") from error
        text = f"{PROBE}{PROBE_WORDS}.\n\nNaïve 2048?"
        if tokenizer(text, add_special_tokens=False)["input_ids"] != theirs(text):
            raise InputError(f"The tokenizer of {name} is not the server's. Pass the right one as model.tokenizer.")
        return PromptTokenizer(tokenizer, context, reply_prefix=self.spec.reply_prefix or "")

    def chat_version(self) -> int:
        """From the model's files. Where they can't be had, the template may be any."""
        name = self.spec.tokenizer or (not self.spec.command and self.description.weights.get("path"))
        with suppress(OSError):
            if name and not name.endswith(".gguf"):
                found = LocalModel(name, chat=True).resolve()
                return chat_version(chat_template(found.name, found.revision), found.label_version > 1)
        return 2

    def usual_scoring(self, classes: int) -> Literal["auto", "generate"]:
        return "generate" if classes > MOST_SCORED and self.spec.chat else "auto"

    def scoring_jobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> list[Job]:
        return [partial(self._score, request) for request in self.tokens.requests(prompts, continuations, form)]

    def generation_jobs(self, prompts: Sequence[str], max_tokens: int, form: Form) -> list[Job]:
        encoded = self.tokens.encode(prompts, form)
        self.tokens.require_fit(max(map(len, encoded)), max_tokens)
        return [partial(self._generate, prompt, max_tokens) for prompt in encoded]

    def check(self) -> None:
        [(prompt, [words])] = self.tokens.requests([PROBE], [PROBE_WORDS], "text")
        tokens = list(dict.fromkeys(words))
        together = self._checked(prompt, tokens, True)
        unlikely = sorted(range(len(tokens)), key=together.__getitem__)[:2]
        alone = [self._checked(prompt, [tokens[at]], True)[0] for at in unlikely]
        apart = max(abs(value - together[at]) for at, value in zip(unlikely, alone, strict=True))
        if sum(map(math.exp, together)) > 0.99 or apart > TOLERANCE:
            raise Untrustworthy(
                f"{self.title} renormalises probabilities over the tokens that it is asked about, so labels of several "
                "tokens would be wrong. Start it so that it reports raw log-probabilities, with no structured output."
            )

    def _score(self, request: Request) -> Answer:
        def ask(stem: list[int], tokens: list[int], absolute: bool) -> list[float]:
            return self._checked(request.prompt + stem, tokens, absolute)

        scores = with_ends(np.array(label_scores(request.labels, ask)), nesting(request.labels))
        return Answer(scores.tolist(), len(request.prompt))

    def _generate(self, prompt: list[int], max_tokens: int) -> Answer:
        text, generated = self.complete(prompt, max_tokens)
        return Answer(text, len(prompt) + generated, generated >= max_tokens)

    def _checked(self, prompt: list[int], tokens: list[int], absolute: bool) -> list[float]:
        found = self.next_logprobs(prompt, tokens, absolute)
        values = [found[token] for token in tokens if found.get(token) is not None and -9999 < found[token] < 1e-3]
        if len(values) < len(tokens):
            raise Untrustworthy(
                f"{self.title} gave the probabilities of only {len(values)} of the {len(tokens)} tokens that it was "
                f"asked about. {self.remedy}".strip()
            )
        if len(values) > 1 and not any(values):
            raise Untrustworthy(
                f"{self.title} gave 0 as every log-probability, as under speculative decoding. Turn that off."
            )
        return values
