"""A served model behind our cache. Each answer is cached as it arrives, so nothing is asked twice."""

import json
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.engine.backend import CACHE_VERSION, Answers
from icl_bench.engine.label_ends import may_nest
from icl_bench.engine.models import server_command
from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.tokenizer import CHAT_FORMS, Form, PromptTokenizer
from icl_bench.engine.remote.sending import in_lanes
from icl_bench.engine.remote.server import Job, Server, Untrustworthy
from icl_bench.engine.remote.traffic import Traffic
from icl_bench.engine.scoring.cache import ReplyCache
from icl_bench.errors import ServiceError
from icl_bench.files import digest, write_atomically

SLOT_PROMPTS = 16
"""A slot with its own cache computes the shots again, which pays only if it gets this many prompts."""


class ServedBackend:
    """It contacts or starts the server only when it needs to."""

    def __init__(self, spec: ServedModel, cache: Path, traffic: Traffic | None = None) -> None:
        self.spec, self.computed = spec, 0
        self.server: Server = spec.protocol(spec, traffic, cache.parent / "logs")
        self.server.connection.on_return = self._returned
        self._cache = cache
        self._answers = lru_cache(maxsize=1)(ReplyCache)
        self._lock = threading.Lock()
        self._verified = self._checked = False  # its weights, and its probabilities
        self._refusal: ServiceError | None = None  # of weights that are not the planned ones

    @property
    def tokens(self) -> PromptTokenizer | None:
        if not self._verified:
            self._require_planned_weights()
        return self.server.tokens

    def logprobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> Answers:
        """The values of a prompt may all be off by one constant, which normalising over the labels removes."""

        def jobs(missing: list[str]) -> list[Job]:
            if not self._checked:
                self.server.check()
                self._checked = True
            return self.server.scoring_jobs(missing, continuations, form)

        kind = "nested-scores" if may_nest(continuations) else "scores"  # which earlier releases cached without ends
        kind += f"-{self.server.version}" * (self.server.version > 1)
        entries = self._fetch(self._folder(kind, list(continuations), form), prompts, jobs)
        values, seconds, tokens, incomplete, *unlisted = map(np.array, zip(*entries, strict=True))
        self.server.traffic.scored(len(prompts), int(incomplete.sum()))
        return Answers(values, seconds, tokens, partial=unlisted[0] if unlisted else None)

    def generate(self, prompts: Sequence[str], max_tokens: int, form: Form, choices: Sequence[str] = ()) -> Answers:
        def jobs(missing: list[str]) -> list[Job]:
            if choices:
                return self.server.choice_jobs(missing, max_tokens, form, choices)
            return self.server.generation_jobs(missing, max_tokens, form)

        entries = self._fetch(self._folder("replies", *choices, max_tokens, form), prompts, jobs)
        return Answers.of_replies(entries, [entry[3] for entry in entries])

    def runtime_info(self) -> dict[str, Any]:
        found = vars(self.server).get("description")
        return {"path": self.server.title} | ({"served_by": [found.name], "serves": found.weights} if found else {})

    def close(self) -> None:
        """Stop a server that this started. The next request starts it again."""
        self.server.connection.close()
        self._verified = self._checked = False

    def _fetch(self, folder: Path, prompts: Sequence[str], jobs_for: Callable[[list[str]], list[Job]]) -> list[Any]:
        cache = self._answers(folder)
        if missing := sorted(cache.missing(prompts)):  # which puts prompts with the same shots side by side
            self._refusal = None
            self._require_planned_weights()
            with self.server.understood():
                jobs = jobs_for(missing)

                def answer(at: int) -> None:
                    start = time.perf_counter()
                    value, tokens, incomplete, unlisted = jobs[at]()
                    with self._lock:
                        if self._refusal:
                            raise self._refusal
                        entry = [value, time.perf_counter() - start, tokens, incomplete]
                        cache.put({missing[at]: [*entry, unlisted] if unlisted else entry})
                        self.computed += 1

                slots = self.server.description.slots
                lanes = self.spec.concurrency or slots or self.server.concurrency
                in_lanes(len(jobs), answer, lanes, SLOT_PROMPTS if slots else 1, self.server.connection.abandoned)
        return [cache.get(prompt) for prompt in prompts]

    def _returned(self) -> None:
        """What answers after an outage may be another server."""
        try:
            self._require_planned_weights()
        except ServiceError as error:
            self._refusal = error
            raise
        self._checked = False

    def _require_planned_weights(self) -> None:
        spec, self._verified = self.spec, False
        if spec.command and server_command.by_content(spec.command, self._cache / "folders") != spec.serves["command"]:
            raise ServiceError("A file of model.command has changed since this run was planned. Repeat the command.")
        found, planned = self.server.describe_again(), spec.serves
        says, advice = found.weights, "Repeat the command, to run on what it serves now."
        if spec.command:  # then the id does not hold what the server says, and its first word stands
            hashed = list(map(str, server_command.inputs(spec.command)))
            says = {key: value for key, value in says.items() if not any(path in str(value) for path in hashed)}
            if not (note := self._cache / "servers" / digest(spec.identity())).exists():
                write_atomically(note, json.dumps(says))
            planned, advice = json.loads(note.read_bytes()), "Give these weights a model.revision of their own."
        elif found.context != spec.server_context:
            says, planned = {"context": found.context}, {"context": spec.server_context}
        if changed := [key for key in says if says[key] != planned.get(key)]:
            key = changed[0]
            raise Untrustworthy(
                f"The server of {spec.name} has changed: its {key} was {planned.get(key)}, and is {says[key]}. {advice}"
            )
        self._verified = True

    def _folder(self, kind: str, *request: Any) -> Path:
        prefix = self.spec.reply_prefix if request[-1] in CHAT_FORMS else None
        if request[-1] in CHAT_FORMS and self.spec.chat_version > 1:
            request = (self.spec.chat_version, *request)
        return self._cache / f"served-{kind}-{digest([CACHE_VERSION, self.spec.identity(), prefix, *request])}"
