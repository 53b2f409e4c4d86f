"""What a chat endpoint accepts. That differs by model and changes, so it is learnt from its refusals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from icl_bench.engine.models.api_model import ApiModel
from icl_bench.engine.remote.server import answer_schema
from icl_bench.engine.remote.top_tokens import TOP

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
FEWEST_TOKENS, ROOMY = 16, 256
"""A limit that every endpoint takes, and one above which it may be the limit that overflows a context."""
UNKNOWN = r"unsupported|not support|unrecogni|unknown|not permitted|not allowed|deprecated"
NO_ROOM = "output limit was reached"
OTHER = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


@dataclass(frozen=True)
class Limits:
    token_parameter: str
    temperature: bool  # whether one may be sent
    structured: bool  # whether a schema for the answer may be sent
    effort: str | None = None  # in place of the `reasoning_effort` of `model.extra`
    scoring_effort: str | None = None  # the same, where probabilities are asked for
    top: int = TOP
    fewest_tokens: int = 1
    most_tokens: int | None = None
    swapped: bool = False  # whether the other token parameter has been tried

    @classmethod
    def of(cls, spec: ApiModel) -> "Limits":
        structured = spec.structured and "response_format" not in (spec.extra or {})
        return cls(str(spec.token_parameter), spec.temperature is not None, structured)

    def request(self, spec: ApiModel, max_tokens: int, top: bool, choices: Sequence[str]) -> dict[str, Any]:
        """Its fields, beside the model and the messages."""
        tokens = max(self.fewest_tokens, min(max_tokens, self.most_tokens or max_tokens))
        fields: dict[str, Any] = {self.token_parameter: tokens}
        if self.temperature:
            fields["temperature"] = 1 if top else spec.temperature  # some endpoints scale the probabilities
        if top:
            fields |= {"logprobs": True, "top_logprobs": self.top}
        if choices and self.structured:
            schema = {"name": "answer", "strict": True, "schema": answer_schema(choices)}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        effort = (top and self.scoring_effort) or self.effort
        return fields | (spec.extra or {}) | ({"reasoning_effort": effort} if effort else {})

    def with_other_parameter(self) -> "Limits | None":
        return None if self.swapped else replace(self, token_parameter=OTHER[self.token_parameter], swapped=True)

    def after(self, refusal: str, sent: dict[str, Any]) -> "Limits | None":
        """The limits that the refusal of a request shows, in lower case. None if it shows none."""
        tokens, effort = sent[self.token_parameter], sent.get("reasoning_effort")
        most = re.search(r"(?:less than or equal to|at most|<=|between \d+ and|\[\d+, ?|> ) ?(\d+)", refusal)
        if "top_logprobs" in refusal and most and 1 < int(most[1]) < sent.get("top_logprobs", 0):
            return replace(self, top=int(most[1]))
        if "logprobs" in sent and ("logprobs" in refusal or (NO_ROOM in refusal and tokens >= FEWEST_TOKENS)):
            return None if effort else replace(self, scoring_effort="none")
        if effort in EFFORTS and (listed := refusal.partition("supported values")[2]):
            offered = [own for own in EFFORTS if f"'{own}'" in listed]
            if offered and effort not in offered and not ("logprobs" in sent and self.scoring_effort):
                return replace(
                    self, effort=min(offered, key=lambda own: abs(EFFORTS.index(own) - EFFORTS.index(effort)))
                )
        if "temperature" in refusal and "temperature" in sent and re.search(f"{UNKNOWN}|only", refusal):
            return replace(self, temperature=False)
        if "response_format" in sent and self.structured and re.search("response.format|schema|structured", refusal):
            return replace(self, structured=False)
        if self.token_parameter in refusal and re.search(UNKNOWN, refusal):
            return self.with_other_parameter()
        if tokens < FEWEST_TOKENS and (NO_ROOM in refusal or "below minimum" in refusal):
            return replace(self, fewest_tokens=FEWEST_TOKENS)
        if self.token_parameter in refusal and most and ROOMY <= int(most[1]) < tokens:
            return replace(self, most_tokens=int(most[1]))
        return None
