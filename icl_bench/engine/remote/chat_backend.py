"""Answers from an OpenAI-compatible chat endpoint. Each reply is cached as it arrives, so a failed run resumes."""

import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import openai

from icl_bench.engine.backend import CACHE_VERSION, Answers
from icl_bench.engine.models.api_model import OPENAI, ApiModel
from icl_bench.engine.models.tokenizer import Form, as_messages
from icl_bench.engine.remote.replies import Kind, Reply, classify, cut_by_endpoint, is_reusable, pause, text_of
from icl_bench.engine.remote.sending import in_lanes, tries
from icl_bench.engine.remote.server import Untrustworthy
from icl_bench.engine.remote.top_tokens import PROBE, TOP, label_scores, require_plausible
from icl_bench.engine.remote.traffic import Traffic
from icl_bench.engine.scoring.cache import ReplyCache
from icl_bench.errors import Incompatible, ServiceError
from icl_bench.files import digest
from icl_bench.redact import redact
from icl_bench.terminal import say

PROBES = 5
"""If this many first answers are all cut off, the rest are not paid for."""


class ApiBackend:
    tokens = None

    def __init__(self, spec: ApiModel, cache: Path, sweep: str, traffic: Traffic) -> None:
        self._traffic = traffic
        self._tally = cache / "requests" / digest([sweep or uuid.uuid4().hex, spec.identity()]) / uuid.uuid4().hex
        self.spec, self.computed, self.requests = spec, 0, 0
        self.seed = 0  # of the run at hand: sampled replies are cached for each seed
        self._key = os.environ.get(spec.api_key_env, "")
        self._cache = cache
        self._replies = lru_cache(maxsize=1)(ReplyCache)
        self._served: set[str] = set()
        self._fatal: str | None = None  # a refusal that every later request would meet too
        self._fatal_at: dict[int, str] = {}  # one that holds for a value of max_tokens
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
        replies = self._replies_to(prompts, 1, form, digest([CACHE_VERSION, self.spec.identity(), "top"]), True)
        scored = [label_scores(continuations, reply.top or {}, True) for reply in replies]
        values, incomplete = zip(*scored, strict=True)
        self._traffic.scored(len(replies), sum(incomplete))
        return replace(self._answers(replies), values=np.array(values))

    def generate(self, prompts: Sequence[str], max_tokens: int, form: Form) -> Answers:
        key = digest([CACHE_VERSION, self.spec.identity(), max_tokens, *([self.seed] if self.spec.samples else [])])
        return self._answers(self._replies_to(prompts, max_tokens, form, key, False))

    def runtime_info(self) -> dict[str, Any]:
        return {"path": "api", "served_by": sorted(self._served)}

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

    def _replies_to(self, prompts: Sequence[str], max_tokens: int, form: Form, key: str, top: bool) -> list[Reply]:
        cache = self._replies(self._cache / f"replies-{key}")
        cache.missing(prompts)  # which reads what other workers have added
        found = {
            prompt: Reply(text_of(entry[0]), *entry[1:])
            for prompt in prompts
            if is_reusable(entry := cache.get(prompt))
        }
        missing = sorted(set(prompts) - found.keys())  # prompts with the same shots meet the endpoint's cache

        def answer(at: int) -> None:
            reply = self._ask(as_messages(missing[at], form), max_tokens, top)
            with self._lock:
                found[missing[at]], self.computed = reply, self.computed + 1
                if reply.ending == "refused" or (reply.top if top else reply.ending != "cut off"):
                    cache.put({missing[at]: reply})

        def all_cut_off() -> bool:
            if (so_far := all(reply.ending == "cut off" for reply in found.values())) and len(found) >= PROBES:
                self._fatal_at[max_tokens] = message = (
                    f"The first {PROBES} answers of {self.spec.name} were cut off at {max_tokens} tokens, before any "
                    "text came, as a reasoning model's are. Raise method.max_tokens, or lower its reasoning, as in "
                    "model.extra={reasoning_effort:minimal}."
                )
                raise ServiceError(message)
            return so_far

        if missing and top:
            self._check()
        in_lanes(len(missing), answer, self.spec.concurrency, 1, self._stop, in_doubt=all_cut_off)
        return [found[prompt] for prompt in prompts]

    def _answers(self, replies: list[Reply]) -> Answers:
        known, self._served = self._served, self._served | {reply.served_by for reply in replies} - {""}
        if len(self._served) > max(1, len(known)):
            say(f"Warning: the answers for {self.spec.name} came from several models: {sorted(self._served)}.")
        endings = Counter(reply.ending for reply in replies)
        faults = {"cut_off_share": endings["cut off"], "refused_share": endings["refused"]}
        faults["endpoint_cut_share"] = int(cut_by_endpoint(replies).sum())
        return replace(Answers.of_replies(replies), faults=faults)

    def _ask(self, messages: list[Any], max_tokens: int, top: bool) -> Reply:
        options: dict[str, Any] = {str(self.spec.token_parameter): max_tokens, "extra_body": self.spec.extra}
        if self.spec.temperature is not None:
            options["temperature"] = 1 if top else self.spec.temperature  # some endpoints scale the probabilities
        if top:
            options |= {"logprobs": True, "top_logprobs": TOP}
        failure: openai.APIError | None = None
        for _ in tries(self.spec.retries, lambda attempt: pause(failure, attempt), self._stop):  # noqa: B023 (the latest)
            self._admit(max_tokens)
            start, failure = time.perf_counter(), None
            try:
                completion = self._client.chat.completions.create(model=self.spec.name, messages=messages, **options)
                if reply := self._read(completion, max_tokens, time.perf_counter() - start):
                    return reply
            except openai.APIError as error:
                failure = error
            kind = classify(failure, str(self.spec.token_parameter)) if failure else "passing"
            if kind == "filtered":
                return Reply("", time.perf_counter() - start, 0, "", "refused")
            if kind != "passing":
                break
        raise self._failure(kind, str(failure or "its reply ended in an error."))

    def _admit(self, max_tokens: int) -> None:
        with self._lock:
            if not self._key and self.spec.base_url == OPENAI:
                raise ServiceError(f"There is no API key: set {self.spec.api_key_env}.")
            if message := self._fatal or self._fatal_at.get(max_tokens):
                raise ServiceError(message)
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
        advice = {
            "too long": "Use fewer shots or shorter texts.",
            "token parameter": self._other_parameter(),
            "temperature": "Pass model.temperature=null.",
        }
        message = f"{self.spec.base_url} did not answer for {self.spec.name}: {cause} {advice.get(kind, '')}"
        message = redact(message.strip(), self._key)
        if kind in ("fatal", "token parameter", "temperature"):
            self._fatal = message
        return ServiceError(message)

    def _read(self, completion: Any, max_tokens: int, seconds: float) -> Reply | None:
        """None for an error that came with the status 200, as routers send a provider's."""
        choices = getattr(completion, "choices", None)
        if getattr(completion, "error", None) or (choices and choices[0].finish_reason == "error"):
            return None
        if not choices:
            raise ServiceError(f"{self.spec.base_url} sent a reply that is not a chat completion.")
        if usage := completion.usage:
            cached = getattr(getattr(usage, "prompt_tokens_details", None), "cached_tokens", None)
            self._traffic.request(usage.prompt_tokens or 0, cached, usage.completion_tokens or 0, self.spec.prices)
        if usage and (usage.completion_tokens or 0) > max_tokens:
            self._fatal = f"{self.spec.base_url} ignores {self.spec.token_parameter}. {self._other_parameter()}"
            raise ServiceError(self._fatal)
        return Reply.of(completion, seconds)

    def _other_parameter(self) -> str:
        other = "max_completion_tokens" if self.spec.token_parameter == "max_tokens" else "max_tokens"
        return f"Try model.token_parameter={other}."
