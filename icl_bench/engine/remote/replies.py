"""Reading what a chat endpoint sends: a completion, as the cache keeps it, or an error."""

import random
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

import openai

from icl_bench.engine.remote.limits import NO_ROOM, UNKNOWN
from icl_bench.engine.remote.top_tokens import Top, top_of
from icl_bench.thoughts import after_thinking

SMALLEST_CONTEXT, SLACK = 2048, 8
Kind = Literal["filtered", "cut off", "too long", "fatal", "passing", "other"]


class Reply(NamedTuple):
    text: str
    seconds: float
    tokens: float
    served_by: str
    ending: Literal["answered", "cut off", "refused"] = "answered"
    prompt_tokens: int = 0
    top: Top | None = None  # the likeliest first tokens, where they were asked for
    unfinished: bool = False  # whether the limit ended it

    @classmethod
    def of(cls, completion: Any, seconds: float) -> "Reply":
        choice, usage = completion.choices[0], completion.usage
        text, ending = text_of(getattr(choice.message, "content", None)), "answered"
        if getattr(choice.message, "refusal", None) or choice.finish_reason == "content_filter":
            text, ending = "", "refused"
        elif choice.finish_reason == "length" and not after_thinking(text):
            ending = "cut off"
        top = None
        if ending != "refused" and (content := getattr(getattr(choice, "logprobs", None), "content", None)):
            top = top_of((entry.token, entry.logprob) for entry in content[0].top_logprobs or ())
            ending = "answered"
        tokens = (usage and usage.total_tokens) or float("nan")
        sent, unfinished = (usage and usage.prompt_tokens) or 0, choice.finish_reason == "length"
        return cls(text, seconds, tokens, str(completion.model), ending, sent, top, unfinished)  # type: ignore[arg-type]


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


def fills_context(reply: Reply) -> bool:
    """Whether its prompt just fills a power of two, as one does that Ollama has cut without a word."""
    tokens = reply.prompt_tokens
    return tokens > SMALLEST_CONTEXT - SLACK and 2 ** (tokens - 1).bit_length() - tokens < SLACK


def context_cut_to(replies: Sequence[Reply]) -> int | None:
    """The tokens of the longest prompts, if several have just as many, and they fill a context."""
    longest = max(replies, key=lambda reply: reply.prompt_tokens)
    equal = {id(reply) for reply in replies if reply.prompt_tokens == longest.prompt_tokens}
    return longest.prompt_tokens if fills_context(longest) and len(equal) >= 3 else None


def words_of(error: openai.APIError) -> str:
    return f"{error.code} {error.type} {error.body or error.message}".lower().replace("\\'", "'")


def classify(error: openai.APIError) -> Kind:
    """By the error's code, or by its words where a server sends none."""
    status, said = getattr(error, "status_code", None), words_of(error)
    if status in (400, 403) and re.search(r"content_filter|content_policy|invalid_prompt|moderation|flagged", said):
        return "filtered"
    if status in (400, 413, 422):
        if NO_ROOM in said:
            return "cut off"
        if re.search(r"context.(length|size|window)|maximum (model )?length|too (long|large)", said):
            return "too long"
        if re.search(UNKNOWN, said):
            return "fatal"
    if status in (401, 402, 403, 404) or "insufficient_quota" in (error.code, error.type):
        return "fatal"
    if status == 500 and re.search("response_format|json_schema", said):  # as llama-cpp-python refuses a field
        return "other"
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
