"""Reading what a chat endpoint sends: a completion, as the cache keeps it, or an error."""

import random
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

import numpy as np
import openai

from icl_bench.engine.remote.top_tokens import Top, top_of

SMALLEST_CONTEXT, SLACK = 2048, 8
Kind = Literal["filtered", "too long", "token parameter", "temperature", "fatal", "passing", "other"]


class Reply(NamedTuple):
    text: str
    seconds: float
    tokens: float
    served_by: str
    ending: Literal["answered", "cut off", "refused"] = "answered"
    prompt_tokens: int = 0
    top: Top | None = None  # the likeliest first tokens, where they were asked for

    @classmethod
    def of(cls, completion: Any, seconds: float) -> "Reply":
        choice, usage = completion.choices[0], completion.usage
        text, ending = text_of(getattr(choice.message, "content", None)), "answered"
        if getattr(choice.message, "refusal", None) or choice.finish_reason == "content_filter":
            text, ending = "", "refused"
        elif choice.finish_reason == "length" and (not text.strip() or text.lstrip().startswith("<think>")):
            text, ending = "", "cut off"
        top = None
        if ending != "refused" and (content := getattr(getattr(choice, "logprobs", None), "content", None)):
            top = top_of((entry.token, entry.logprob) for entry in content[0].top_logprobs or ())
            ending = "answered"
        tokens = (usage and usage.total_tokens) or float("nan")
        return cls(text, seconds, tokens, str(completion.model), ending, (usage and usage.prompt_tokens) or 0, top)  # type: ignore[arg-type]


def text_of(content: Any) -> str:
    """Some servers send a list of parts, of which the model's thinking is none of the answer."""
    if isinstance(content, list):
        return "".join(
            part.get("text", "") for part in content if isinstance(part, dict) and part.get("type") == "text"
        )
    return str(content or "")


def is_reusable(entry: Sequence[Any] | None) -> bool:
    """0.1.0 noted no ending, so its empty replies may have been errors."""
    return entry is not None and (len(entry) > 4 or bool(entry[0]))


def cut_by_endpoint(replies: Sequence[Reply]) -> np.ndarray:
    """[reply]. Ollama cuts a long prompt without a word. It shows as several prompts that just fill a power of two."""
    tokens = np.array([reply.prompt_tokens for reply in replies])
    longest = tokens == tokens.max()
    full = tokens.max() > SMALLEST_CONTEXT - SLACK and 2 ** int(tokens.max() - 1).bit_length() - tokens.max() < SLACK
    return longest & (full and longest.sum() >= 3)


def classify(error: openai.APIError, token_parameter: str) -> Kind:
    """By the error's code, or by its words where a server sends none."""
    status = getattr(error, "status_code", None)
    said = f"{error.code} {error.type} {error.body or error.message}".lower()
    if status in (400, 403) and re.search(r"content_filter|content_policy|invalid_prompt|moderation|flagged", said):
        return "filtered"
    if status in (400, 413, 422):
        if re.search(r"context.(length|size|window)|maximum (model )?length|too (long|large)", said):
            return "too long"
        for kind, name in (("temperature", "temperature"), ("token parameter", token_parameter)):
            if name in said and re.search(r"unsupported|not support|unrecogni|unknown|not permitted", said):
                return kind  # type: ignore[return-value]
    if status in (401, 402, 403, 404) or "insufficient_quota" in (error.code, error.type):
        return "fatal"
    return "passing" if status is None or status in (408, 409, 429) or status >= 500 else "other"


def pause(error: openai.APIError | None, attempt: int) -> float:
    """Seconds: what the endpoint asks for, or a back-off. Five of those after a rate limit outlast its minute."""
    if isinstance(error, openai.APIStatusError):
        headers = error.response.headers
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with suppress(ValueError):
                return max(0.0, unit * float(headers.get(name, "")))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    first = 2.0 if isinstance(error, openai.RateLimitError) else 0.5
    return min(first * 2**attempt, 60) * random.uniform(1, 1.25)
