"""Answers from an OpenAI-compatible chat endpoint. Each reply is cached as it arrives, so a failed run resumes."""

import os
import re
import threading
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import openai

from icl_bench.engine.backend import CACHE_VERSION, Answers
from icl_bench.engine.models.api_model import OPENAI, ApiModel
from icl_bench.engine.models.tokenizer import Form, as_messages
from icl_bench.engine.remote.limits import ROOMY, Limits
from icl_bench.engine.remote.replies import (
    Kind,
    Reply,
    classify,
    context_cut_to,
    fills_context,
    is_reusable,
    pause,
    text_of,
    words_of,
)
from icl_bench.engine.remote.sending import in_lanes, tries
from icl_bench.engine.remote.server import Untrustworthy
from icl_bench.engine.remote.top_tokens import PROBE, label_scores, require_plausible
from icl_bench.engine.remote.traffic import Traffic
from icl_bench.engine.scoring.cache import ReplyCache
from icl_bench.errors import ContextOverflow, Incompatible, ServiceError
from icl_bench.files import digest
from icl_bench.redact import redact
from icl_bench.terminal import say

PROBES = 5
"""If no label is among the likeliest tokens of this many first replies, the rest are not paid for."""
SLOWEST = 20
"""Tokens a second. The time that a reply's limit takes at this speed is added to `timeout`."""


class ApiBackend:
    tokens = None

    def __init__(self, spec: ApiModel, cache: Path, sweep: str, traffic: Traffic) -> None:
        self._traffic = traffic
        self._tally = cache / "requests" / digest([sweep or uuid.uuid4().hex, spec.identity()]) / uuid.uuid4().hex
        self.spec, self.computed, self.requests = spec, 0, 0
        self.seed = 0  # of the run at hand: sampled replies are cached for each seed
        self._key = os.environ.get(spec.key_variable or "", "")
        self._limits = Limits.of(spec)
        self._cache = cache
        self._replies = lru_cache(maxsize=1)(ReplyCache)
        self._served: set[str] = set()
        self._fatal: str | None = None  # a refusal that every later request would meet too
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._checked: bool | Untrustworthy = False
        # The client's own retries would also repeat a request that failed for lack of quota.
        self._client = openai.OpenAI(
            base_url=spec.base_url, api_key=self._key or "none", timeout=spec.timeout, max_retries=0
        )

    def logprobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> Answers:
        """From the likeliest first tokens of each reply, which are cached whatever the labels."""
        if not self.spec.logprobs:
            raise Incompatible("A chat endpoint scores labels only with model.logprobs=true. Or pass scoring=generate.")
        key = digest([CACHE_VERSION, self.spec.identity(), "top"])
        replies = self._replies_to(prompts, 1, form, key, continuations, top=True)
        scored = [label_scores(continuations, reply.top or {}, True) for reply in replies]
        values, incomplete, unlisted = map(np.array, zip(*scored, strict=True))
        self._traffic.scored(len(replies), int(incomplete.sum()))
        return replace(self._answers(replies), values=values, partial=unlisted)

    def generate(self, prompts: Sequence[str], max_tokens: int, form: Form, choices: Sequence[str] = ()) -> Answers:
        choices = choices if self.spec.structured else ()
        asked = [CACHE_VERSION, self.spec.identity(), max_tokens, *([self.seed] if self.spec.samples else []), *choices]
        return self._answers(self._replies_to(prompts, max_tokens, form, digest(asked), choices, top=False))

    def runtime_info(self) -> dict[str, Any]:
        first = asdict(Limits.of(self.spec))
        learnt = {key: value for key, value in asdict(self._limits).items() if value != first[key] and key != "swapped"}
        return {"path": "api", "served_by": sorted(self._served)} | ({"limits": learnt} if learnt else {})

    def _check(self) -> None:
        if not self._checked:
            try:
                reply = self._ask(as_messages(PROBE, "chat"), 1, True)
                require_plausible(reply.top or {}, f"{self.spec.name} at {self.spec.base_url}")
                self._checked = True
            except Untrustworthy as error:
                self._checked = error
        if isinstance(self._checked, Untrustworthy):
            raise self._checked.with_traceback(None)

    def _replies_to(
        self, prompts: Sequence[str], max_tokens: int, form: Form, key: str, labels: Sequence[str], top: bool
    ) -> list[Reply]:
        cache = self._replies(self._cache / f"replies-{key}")
        cache.missing(prompts)  # which reads what other workers have added
        sampled = f"{self.seed}\0"  # opens the key of a reply that is random, as its temperature of 0 was refused
        entries = {prompt: cache.get(prompt) or cache.get(sampled + prompt) for prompt in prompts}
        found = {prompt: Reply(text_of(own[0]), *own[1:]) for prompt, own in entries.items() if is_reusable(own)}
        missing = sorted(set(prompts) - found.keys())  # prompts with the same shots meet the endpoint's cache

        def answer(at: int) -> None:
            reply = self._ask(as_messages(missing[at], form), max_tokens, top, () if top else labels)
            random = not (top or self.spec.samples or self._limits.temperature)
            with self._lock:
                found[missing[at]], self.computed = reply, self.computed + 1
                if (reply.ending == "refused" or reply.top or not top) and not fills_context(reply):
                    cache.put({sampled * random + missing[at]: reply})
            if top:
                label_scores(labels, reply.top or {}, True)  # which refuses labels that can't be told apart

        if missing and top:
            self._check()
        in_lanes(len(missing), answer, self.spec.concurrency, 1, self._stop, lambda: top and self._lost(found, labels))
        return [found[prompt] for prompt in prompts]

    def _lost(self, found: dict[str, Reply], labels: Sequence[str]) -> bool:
        """Whether no reply so far lists any label."""
        tops = [reply.top or {} for reply in found.values()]
        if (lost := all(all(label_scores(labels, top, True).unlisted) for top in tops)) and len(tops) >= PROBES:
            starts = sorted({max(top, key=top.__getitem__) for top in tops if top})
            raise Untrustworthy(
                f"No label is among the likeliest first tokens of {self.spec.name}, whose replies begin with {starts}. "
                "Pass scoring=generate, which reads the whole reply."
            )
        return lost

    def _answers(self, replies: list[Reply]) -> Answers:
        known, self._served = self._served, self._served | {reply.served_by for reply in replies} - {""}
        if len(self._served) > max(1, len(known)):
            say(f"Warning: the answers for {self.spec.name} came from several models: {sorted(self._served)}.")
        if cut := context_cut_to(replies):
            raise ContextOverflow(
                f"{self.spec.base_url} cuts long prompts to {cut:,} tokens. Raise its context (Ollama's num_ctx), or "
                "use fewer shots."
            )
        endings = Counter(reply.ending for reply in replies)
        faults = {"cut_off_share": endings["cut off"], "refused_share": endings["refused"]}
        return replace(Answers.of_replies(replies, [reply.unfinished for reply in replies]), faults=faults)

    def _ask(self, messages: list[Any], max_tokens: int, top: bool, choices: Sequence[str] = ()) -> Reply:
        """Again after each outcome that shows what the endpoint takes."""
        limits = shared = self._limits
        while True:
            sent = limits.request(self.spec, max_tokens, top, choices)
            outcome, tokens = self._send(messages, sent, limits.token_parameter), sent[limits.token_parameter]
            if learnt := _shown_by(outcome, limits, sent):
                limits = learnt
            elif isinstance(outcome, openai.APIError) and classify(outcome) == "too long" and tokens > ROOMY:
                max_tokens = tokens // 2
            else:
                break
        reply = (
            outcome if isinstance(outcome, Reply) else self._in_place_of(outcome, top and bool(limits.scoring_effort))
        )
        if limits != shared:
            self._learn(limits)
        return reply

    def _in_place_of(self, error: openai.APIError | None, muted: bool) -> Reply:
        """A reply for an error about one prompt. `muted` says that reasoning was turned off, to get probabilities."""
        if error is None:
            raise self._failure("fatal", "It keeps no token limit.")
        if (kind := classify(error)) in ("filtered", "cut off"):
            return Reply("", 0, 0, "", "refused" if kind == "filtered" else "cut off", unfinished=kind == "cut off")
        if kind in ("fatal", "other") and (muted or "logprobs" in words_of(error)):
            cause = redact(str(error), self._key)
            raise Untrustworthy(f"{self.spec.name} gives no log-probabilities. Pass scoring=generate. {cause}")
        raise self._failure(kind, str(error))

    def _send(self, messages: list[Any], fields: dict[str, Any], parameter: str) -> Reply | openai.APIError | None:
        """Again after each passing failure. None if the reply is longer than its limit."""
        failure: openai.APIError | None = None
        timeout = self.spec.timeout + max(0, fields[parameter] - ROOMY) / SLOWEST
        for _ in tries(self.spec.retries, lambda attempt: pause(failure, attempt), self._stop):  # noqa: B023 (the latest)
            self._admit()
            start, failure = time.perf_counter(), None
            try:
                completion = self._client.chat.completions.create(
                    model=self.spec.name, messages=messages, extra_body=fields, timeout=timeout
                )
                if (written := self._written(completion)) is not None:
                    return Reply.of(completion, time.perf_counter() - start) if written <= fields[parameter] else None
            except openai.APIError as error:
                if classify(failure := error) != "passing":
                    return error
        raise self._failure("passing", str(failure or "its reply ended in an error."))

    def _learn(self, limits: Limits) -> None:
        """Only what a request has succeeded with is kept."""
        with self._lock:
            before, self._limits = self._limits, limits
        if before.temperature and not limits.temperature:
            say(f"{self.spec.name} takes no temperature, so its replies are random, and each seed draws its own.")
        if (effort := limits.scoring_effort) != before.scoring_effort:
            say(f"{self.spec.name} gives probabilities only at reasoning_effort={effort}, so it is scored at that.")
        if limits.effort != before.effort:
            say(f"{self.spec.name} does not have that reasoning_effort. It gets the nearest, {limits.effort}.")

    def _admit(self) -> None:
        with self._lock:
            if not self._key and self.spec.base_url == OPENAI:
                raise ServiceError(f"There is no API key: set {self.spec.key_variable}.")
            if self._fatal:
                raise ServiceError(self._fatal)
            cap, reached = self.spec.max_sweep_requests, None
            if self.requests >= self.spec.max_requests:
                reached = f"max_requests={self.spec.max_requests}"
            elif cap is not None and self._count_in_sweep() > cap:
                reached = f"max_sweep_requests={cap}"
            if reached:
                raise ServiceError(
                    f"Reached model.{reached}. The replies so far are cached: repeat the command, or raise the cap, to "
                    "go on."
                )
            self.requests += 1

    def _count_in_sweep(self) -> int:
        """Count a request, and return all workers' total. Each appends a byte to its own file, so there is no lock."""
        self._tally.parent.mkdir(parents=True, exist_ok=True)
        with self._tally.open("ab") as file:
            file.write(b".")
        return sum(path.stat().st_size for path in self._tally.parent.iterdir())

    def _failure(self, kind: Kind, cause: str) -> ServiceError:
        """Without the error that caused it, whose own text may hold the key."""
        advice = "Use fewer shots or shorter texts." if kind == "too long" else ""
        if not self.spec.key_variable and re.search(r"\b40[13]\b", cause):
            advice = "No key was sent to this address. Name the variable that holds one, as model.api_key_env=NAME."
        message = redact(
            f"{self.spec.base_url} did not answer for {self.spec.name}: {cause} {advice}".strip(), self._key
        )
        if kind == "fatal":
            self._fatal = message
        return ServiceError(message)

    def _written(self, completion: Any) -> int | None:
        """Its tokens, less any thinking. None for an error that came with the status 200, as routers send them."""
        choices = getattr(completion, "choices", None)
        if getattr(completion, "error", None) or (choices and choices[0].finish_reason == "error"):
            return None
        if not choices:
            raise ServiceError(f"{self.spec.base_url} sent a reply that is not a chat completion.")
        if not (usage := completion.usage):
            return 0
        cached = getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", None)
        self._traffic.request(usage.prompt_tokens or 0, cached, usage.completion_tokens or 0, self.spec.prices)
        thought = getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", None)
        return (usage.completion_tokens or 0) - (thought or 0)


def _shown_by(outcome: Reply | openai.APIError | None, limits: Limits, sent: dict[str, Any]) -> Limits | None:
    """The limits to try next, if any. Under a schema, some servers give no text, or an error that names no cause."""
    if outcome is None:
        return limits.with_other_parameter()
    if isinstance(outcome, openai.APIStatusError) and (learnt := limits.after(words_of(outcome), sent)):
        return learnt
    if isinstance(outcome, Reply):
        failed = outcome.ending == "answered" and not outcome.text.strip()
    else:
        failed = classify(outcome) == "other"
    return replace(limits, structured=False) if failed and limits.structured and "response_format" in sent else None
