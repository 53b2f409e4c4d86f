"""A decision model behind /v1/systemone, such as TypeSafe's Jev. It scores options, and writes no text."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal

from icl_bench.engine.models.served_model import ServedModel
from icl_bench.engine.models.tokenizer import Form, as_messages
from icl_bench.engine.remote.server import Answer, Description, Job, Server, Untrustworthy
from icl_bench.errors import Incompatible, ServiceError

TYPESAFE, KEY = "https://api.typesafe.ai", "TYPESAFE_API_KEY"
MOST_OPTIONS = 255
ZERO = 0.0025
"""Probabilities are rounded to 0.01, so 0 is anything up to twice this."""
QUESTION = "Which label belongs at the end, as the answer about the last text?"


class SystemOne(Server):
    title: ClassVar[str] = "System One"
    health: ClassVar[str] = "/v1/models"
    concurrency: ClassVar[int] = 8
    unused_keys: ClassVar[tuple[str, ...]] = ("tokenizer", "reply_prefix", "context")

    def __init__(self, spec: ServedModel, *more: Any) -> None:
        """TypeSafe's key goes unasked to no other address."""
        own = spec.api_key_env or (KEY if spec.base_url == TYPESAFE else None)
        super().__init__(replace(spec, api_key_env=own), *more)

    def describe(self) -> Description:
        """An alias such as jev-latest moves on to new models, which their date tells apart."""
        dates = {model["name"]: model.get("release_date") for model in self.call("/v1/models")["models"]}
        if (name := self.spec.name) not in dates:
            raise ServiceError(f"The endpoint has no {name}. Pass one of these as model.name: {', '.join(dates)}.")
        return Description(name, {"model": name, "released": dates[name]})

    def usual_scoring(self, classes: int) -> Literal["direct"]:
        return "direct"

    def check(self) -> None:
        """Every answer is checked as it comes."""

    def scoring_jobs(self, prompts: Sequence[str], continuations: Sequence[str], form: Form) -> list[Job]:
        if len(continuations) > MOST_OPTIONS:
            raise Incompatible(f"A decision model takes {MOST_OPTIONS} classes at most, and not {len(continuations)}.")
        options = [label.strip() for label in continuations]
        states = ("\n\n".join(turn["content"] for turn in as_messages(prompt, form)) for prompt in prompts)
        return [partial(self._choose, state, options) for state in states]

    def generation_jobs(self, prompts: Sequence[str], max_tokens: int, form: Form) -> list[Job]:
        raise Incompatible("A decision model writes no text. Pass scoring=direct.")

    def _choose(self, state: str, options: list[str]) -> Answer:
        question = {"type": "choice", "instructions": QUESTION, "criteria": dict.fromkeys(options)}
        reply = self.call("/v1/systemone", {"model": self.spec.name, "state": state, "questions": {"label": question}})
        answer, usage = reply["answers"]["label"], reply["usage"]
        self.count(usage["input_tokens"], None, usage.get("output_tokens") or 0)
        probs, choice = [answer["probabilities"][option] for option in options], options.index(answer["choice"])
        if abs(sum(probs) - 1) > 0.01 + 2 * ZERO * len(probs):
            raise Untrustworthy(f"The probabilities of {self.spec.name} add up to {sum(probs):.2f}, and not to 1.")
        probs[choice] = max(probs[choice], ZERO) + ZERO * (probs.count(probs[choice]) > 1)  # rounding made that tie
        scores = [math.log(prob or ZERO) for prob in probs]
        return Answer(scores, usage["input_tokens"], unlisted=[not prob for prob in probs])
