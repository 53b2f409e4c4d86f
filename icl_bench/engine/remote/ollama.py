"""Ollama, through its own API. It takes text, and lists the 20 likeliest tokens."""

import json
import math
import re
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any, ClassVar

from icl_bench.engine.models.tokenizer import CHAT_FORMS, Form, as_messages
from icl_bench.engine.remote.connection import Rejected
from icl_bench.engine.remote.server import Answer, Description, Job, Server, Untrustworthy, answer_schema
from icl_bench.engine.remote.top_tokens import PROBE, TOP, Top, label_scores, require_plausible, top_of
from icl_bench.errors import ContextOverflow, ServiceError

CONTEXT = 4096
FIXED = {"stream": False, "think": False, "truncate": False, "shift": False}
"""By default it cuts a long prompt without a word."""
NORMAL, BYTE = 1, 6
"""The types of a GGUF file's tokens that are plain text."""


class Ollama(Server):
    title: ClassVar[str] = "Ollama"
    health: ClassVar[str] = "/api/version"
    concurrency: ClassVar[int] = 1  # its default; more lanes than it has slots would evict each other's shots
    unused_keys: ClassVar[tuple[str, ...]] = ("tokenizer", "reply_prefix")
    version: ClassVar[int] = 2  # under version 1, a label that was not listed tied with the last that was

    def describe(self) -> Description:
        digests = {model["name"]: model["digest"] for model in self.call("/api/tags")["models"]}
        if not (found := digests.get(self.spec.name) or digests.get(f"{self.spec.name}:latest")):
            raise ServiceError(f"Ollama has no {self.spec.name}. Its models are: {', '.join(digests) or 'none'}.")
        return Description(self.spec.name, {"digest": found})

    def check(self) -> None:
        require_plausible(top := self._top("Yesterday we saw a", "text")[0], self.title)
        if sum(map(math.exp, top.values())) > 0.999:
            raise Untrustworthy(
                "Ollama renormalises probabilities over the tokens that it lists, so labels of several tokens would be "
                "wrong. Upgrade it."
            )

    def scoring_jobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> list[Job]:
        if form in CHAT_FORMS and self._thinks:
            raise Untrustworthy(
                f"{self.spec.name} thinks before every answer, so its first token is no label. Pass scoring=generate."
            )
        return [partial(self._score, self._as_text(prompt, form), continuations, form) for prompt in prompts]

    def generation_jobs(self, prompts: Sequence[str], max_tokens: int, form: Form) -> list[Job]:
        return self.choice_jobs(prompts, max_tokens, form, ())

    def choice_jobs(self, prompts: Sequence[str], max_tokens: int, form: Form, choices: Sequence[str]) -> list[Job]:
        """A schema would also hold for the thoughts of a model that can't do without, such as gpt-oss."""
        more = {"format": answer_schema(choices)} if choices and form in CHAT_FORMS and not self._thinks else {}
        return [partial(self._generate, self._as_text(prompt, form), max_tokens, form, **more) for prompt in prompts]

    @cached_property
    def _thinks(self) -> bool:
        """Whether it does so in spite of `think: false`."""
        return bool(self._ask(PROBE, "chat", 16)["message"].get("thinking"))

    @cached_property
    def _special(self) -> re.Pattern[str] | None:
        """Matches the first character of a special token's name."""
        about = self.call("/api/show", {"model": self.spec.name, "verbose": True}).get("model_info") or {}
        pairs = zip(*(about.get(f"tokenizer.ggml.{key}") or () for key in ("tokens", "token_type")), strict=False)
        names = [name for name, kind in pairs if kind not in (NORMAL, BYTE) and re.fullmatch(r"[<\[].+[>\]]", name)]
        return re.compile(f"(?=(?:{'|'.join(map(re.escape, names))})).") if names else None

    def _as_text(self, prompt: str, form: Form) -> str:
        """Ollama would read "<|im_end|>" in a user's text as that token, so a space of no width is put into it."""
        if form == "messages":
            return json.dumps(
                [turn | {"content": self._as_text(turn["content"], "text")} for turn in json.loads(prompt)]
            )
        special = form != "raw" and re.search(r"[<\[]", prompt) and self._special
        return special.sub("\\g<0>\u200b", prompt) if special else prompt

    def _score(self, prompt: str, labels: Sequence[str], form: Form) -> Answer:
        first, tokens = self._top(prompt, form)
        rendered = cache(lambda: self._rendered(prompt, form))

        @cache
        def after(*path: str) -> Top | None:
            if not rendered():
                return None
            top, longer = self._top(rendered() + "".join(path), "text")
            return top if longer == tokens + len(path) else None  # or it has read the text as other tokens

        found = label_scores(labels, first, form in CHAT_FORMS, lambda path: after(*path), self._length)
        return Answer(found.values, tokens, found.incomplete, found.unlisted)

    def _generate(self, prompt: str, max_tokens: int, form: Form, **more: Any) -> Answer:
        reply = self._ask(prompt, form, max_tokens, **more)
        text = reply["message"]["content"] if form in CHAT_FORMS else reply["response"]
        tokens = reply.get("prompt_eval_count", 0) + reply.get("eval_count", 0)
        return Answer(text, tokens, reply.get("done_reason") == "length")

    def _rendered(self, prompt: str, form: Form) -> str:
        """An assistant's turn can't be continued, as most templates close it. Empty if Ollama does not tell."""
        if form not in CHAT_FORMS:
            return prompt
        reply = self._request(prompt, form, 1, _debug_render_only=True)
        return reply.get("_debug_info", {}).get("rendered_template", "")

    @cached_property
    def _length(self) -> Any:
        """Ollama has no tokenizer to ask, but it counts a prompt's tokens."""
        counted = cache(lambda text: self._ask(text, "text", 1)["prompt_eval_count"])
        return lambda text: counted((stem := "a:" if text.startswith(" ") else "a\n") + text) - counted(stem)

    def _top(self, prompt: str, form: Form) -> tuple[Top, int]:
        """Empty where the likeliest token ends the answer, for which Ollama lists nothing."""
        reply = self._ask(prompt, form, 1, logprobs=True, top_logprobs=TOP)
        entries = (reply.get("logprobs") or [{}])[0].get("top_logprobs") or ()
        return top_of((entry["token"], entry["logprob"]) for entry in entries), reply.get("prompt_eval_count", 0)

    def _ask(self, prompt: str, form: Form, max_tokens: int, **more: Any) -> dict[str, Any]:
        context = self.spec.context or CONTEXT
        overflow = (
            f"A prompt does not fit Ollama's context of {context} tokens. Raise model.context, or use fewer shots."
        )
        try:
            reply = self._request(prompt, form, max_tokens, **more)
        except Rejected as error:
            raise ContextOverflow(overflow) if re.search("context.(length|size)", str(error)) else error from None
        self.count(reply.get("prompt_eval_count", 0), None, reply.get("eval_count", 0))
        if reply.get("prompt_eval_count", 0) >= context:  # a version that ignores `truncate` has cut it
            raise ContextOverflow(overflow)
        return reply

    def _request(self, prompt: str, form: Form, max_tokens: int, **more: Any) -> dict[str, Any]:
        options = {"num_predict": max_tokens, "num_ctx": self.spec.context or CONTEXT}
        body = FIXED | more | {"model": self.spec.name, "options": options | {"temperature": 0, "repeat_penalty": 1}}
        if form in CHAT_FORMS:
            return self.call("/api/chat", body | {"messages": as_messages(prompt, form)})
        return self.call("/api/generate", body | {"prompt": prompt, "raw": True})
