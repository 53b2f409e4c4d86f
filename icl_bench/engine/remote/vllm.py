"""vLLM, through /v1/completions. `logprob_token_ids` keeps its prefix cache, which `prompt_logprobs` would bypass."""

from collections.abc import Mapping
from typing import Any, ClassVar

from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.engine.remote.server import Description
from icl_bench.engine.remote.token_server import PLAIN_SAMPLING, TokenServer
from icl_bench.errors import ServiceError

MOST_TOKENS = 128
"""In one request's `logprob_token_ids`."""


class Vllm(TokenServer):
    title: ClassVar[str] = "vLLM"
    remedy: ClassVar[str] = (
        "It ignores logprob_token_ids, and gives its top 20. Upgrade it, or use model=openai model.logprobs=true."
    )

    def describe(self) -> Description:
        cards = {card["id"]: card for card in self.call("/v1/models")["data"]}
        if (card := cards.get(self.spec.name)) is None:
            raise ServiceError(f"vLLM serves no {self.spec.name}. Pass one of these as model.name: {', '.join(cards)}.")
        base = cards.get(card.get("parent"), card)  # of a LoRA adapter
        weights = {"path": base["root"], "adapter": None if base is card else card["root"]}
        return Description(self.spec.name, weights, base["max_model_len"] - 1)

    def make_tokenizer(self, context: int | None) -> PromptTokenizer:
        def theirs(text: str) -> list[int]:
            body = {"model": self.spec.name, "prompt": text, "add_special_tokens": False}
            return self.call("/tokenize", body)["tokens"]

        return self.own_tokenizer(self.description.weights["path"], context, theirs)

    def next_logprobs(self, prompt: list[int], tokens: list[int], absolute: bool) -> Mapping[int, float]:
        found: dict[str, float] = {}
        for start in range(0, len(tokens), MOST_TOKENS):
            wanted = {"logprob_token_ids": tokens[start : start + MOST_TOKENS], "return_tokens_as_token_ids": True}
            reply = self._completion(prompt, max_tokens=1, temperature=1, logprobs=1, **wanted)
            found |= ((reply["choices"][0].get("logprobs") or {}).get("top_logprobs") or [{}])[0]
        return {token: found[key] for token in tokens if (key := f"token_id:{token}") in found}

    def complete(self, prompt: list[int], max_tokens: int) -> tuple[str, int]:
        reply = self._completion(prompt, max_tokens=max_tokens, temperature=0)
        return reply["choices"][0]["text"], reply["usage"]["completion_tokens"]

    def _completion(self, prompt: list[int], **options: Any) -> dict[str, Any]:
        reply = self.call("/v1/completions", {"model": self.spec.name, "prompt": prompt} | PLAIN_SAMPLING | options)
        details = reply["usage"].get("prompt_tokens_details") or {}  # with --enable-prompt-tokens-details
        self.count(len(prompt), details.get("cached_tokens"), reply["usage"]["completion_tokens"])
        return reply
