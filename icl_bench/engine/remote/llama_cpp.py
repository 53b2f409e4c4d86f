"""llama.cpp's llama-server.

It reports only the likeliest tokens, so the wanted ones are lifted into that list by a `logit_bias`. Grammars would
do for one label at a time, but a grammar of token ids can crash the server.

Requests carry no `id_slot`. The server gives each the free slot whose cache is most like its prompt, whereas by
default it empties a named slot between two requests, and does not restore it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any, ClassVar

from icl_bench.engine.models.tokenizer import TEMPLATE_OPTIONS, PromptTokenizer
from icl_bench.engine.remote.connection import Rejected
from icl_bench.engine.remote.server import Description
from icl_bench.engine.remote.token_server import TokenServer, chat_version
from icl_bench.errors import InputError
from icl_bench.files import digest

BIAS, LEAD = 100.0, 20.0
"""What lifts any token above all the others, and what makes one of the lifted tokens certain to be drawn."""
PLAIN = {"samplers": [], "mirostat": 0, "backend_sampling": False, "grammar": "", "ignore_eos": False}
"""The default samplers, and temperature 0, drop most tokens from the list."""
FIELDS = ["completion_probabilities", "content", "timings", "truncated"]


class LlamaCpp(TokenServer):
    title: ClassVar[str] = "llama.cpp"
    unused_keys: ClassVar[tuple[str, ...]] = ("tokenizer",)
    remedy: ClassVar[str] = (
        "It ignores logit_bias or an empty list of samplers, or it gives zeros, as under speculative decoding. Use a "
        "recent build, with no draft model."
    )

    def describe(self) -> Description:
        props, meta = self.call("/props"), self.call("/v1/models")["data"][0]["meta"]
        weights = {
            "path": props["model_path"],
            "parameters": meta["n_params"],
            "bytes": meta["size"],
            "template": digest(props["chat_template"]),
            "adapters": [[lora["path"], lora["scale"]] for lora in self.call("/lora-adapters") if lora["scale"]]
            or None,
        }
        name, context = PurePath(props["model_path"]).stem, props["default_generation_settings"]["n_ctx"] - 1
        return Description(name, weights, context, props["total_slots"])

    def chat_version(self) -> int:
        if self.spec.command:  # which planning does not start
            return super().chat_version()
        alone, in_line = Vocabulary(self.call)(["a", "\na"], add_special_tokens=False)["input_ids"]
        return chat_version(self.call("/props")["chat_template"], alone[-1] != in_line[-1])

    def make_tokenizer(self, context: int | None) -> PromptTokenizer:
        return LlamaCppTokenizer(self.call, context, self.spec.reply_prefix or "")

    def next_logprobs(self, prompt: list[int], tokens: list[int], absolute: bool) -> Mapping[int, float]:
        """One request gives either a drawn token's own probability, or the ratios among lifted tokens."""
        whole = [token for token in tokens if self._is_whole(token)]
        if not absolute and whole == tokens:
            return self._lifted(prompt, dict.fromkeys(tokens, BIAS))
        anchor = whole[0] if whole else self._any_whole_token
        drawn = self._next(prompt, {anchor: BIAS}, n_probs=1)
        if drawn.get("id") != anchor or drawn.get("logprob") is None:
            return {}
        if tokens == [anchor]:
            return {anchor: drawn["logprob"]}
        # The server fails if it draws part of a character, so the anchor must win.
        lead = 0 if whole == tokens else LEAD - drawn["logprob"]
        ratios = self._lifted(prompt, dict.fromkeys(tokens, BIAS) | {anchor: BIAS + lead})
        if anchor not in ratios:
            return {}
        shift = drawn["logprob"] + lead - ratios[anchor]
        return {token: min(0.0, value + shift) for token, value in ratios.items()} | {anchor: drawn["logprob"]}

    def complete(self, prompt: list[int], max_tokens: int) -> tuple[str, int]:
        try:
            reply = self._completion(prompt, n_predict=max_tokens, samplers=["top_k"], top_k=1)
        except Rejected as error:
            if "Failed to parse input" not in str(error):  # which it says of an answer that is not UTF-8
                raise
            return "\ufffd", max_tokens
        return reply["content"], reply["timings"]["predicted_n"]

    def _lifted(self, prompt: list[int], biases: dict[int, float]) -> dict[int, float]:
        drawn = self._next(prompt, biases, n_probs=len(biases), post_sampling_probs=True)
        return {entry["id"]: math.log(entry["prob"]) for entry in drawn.get("top_probs", ()) if entry["prob"]}

    def _next(self, prompt: list[int], biases: dict[int, float], **options: Any) -> dict[str, Any]:
        reply = self._completion(prompt, n_predict=1, logit_bias=list(biases.items()), **options)
        return (reply.get("completion_probabilities") or [{}])[0]

    def _completion(self, prompt: list[int], **options: Any) -> dict[str, Any]:
        fixed = {"prompt": prompt, "cache_prompt": True, "response_fields": FIELDS}
        reply = self.call("/completion", PLAIN | fixed | options)
        self.count(len(prompt), reply["timings"].get("cache_n"), reply["timings"]["predicted_n"])
        return reply

    @cached_property
    def _is_whole(self) -> Any:
        return cache(lambda token: "\ufffd" not in self.tokens.decode([token]))

    @cached_property
    def _any_whole_token(self) -> int:
        return self.tokens.encode(["a"], "text")[0][-1]


class Vocabulary:
    """A GGUF file's tokenizer, which the server applies: as much of transformers' as `PromptTokenizer` uses."""

    pad_token_id = unk_token_id = None

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call, props = call, call("/props")
        self.bos_token_id, self.eos_token_id = (
            next(iter(self.ids(props.get(name) or "", False, False)), None) for name in ("bos_token", "eos_token")
        )

    def __call__(
        self, texts: str | list[str], add_special_tokens: bool = True, split_special_tokens: bool = False, **_: Any
    ) -> dict[str, Any]:
        if isinstance(texts, str):
            return {"input_ids": self.ids(texts, add_special_tokens, split_special_tokens)}
        return {"input_ids": [self.ids(text, add_special_tokens, split_special_tokens) for text in texts]}

    def ids(self, text: str, opening: bool, literal: bool) -> list[int]:
        body = {"content": text, "add_special": opening, "parse_special": not literal}
        return self._call("/tokenize", body)["tokens"]

    def decode(self, ids: list[int], **_: Any) -> str:
        return self._call("/detokenize", {"tokens": ids})["content"]


class LlamaCppTokenizer(PromptTokenizer):
    def __init__(self, call: Callable[..., Any], context: int | None, reply_prefix: str) -> None:
        self._call = call
        super().__init__(Vocabulary(call), context, reply_prefix=reply_prefix)

    def _templated(self, messages: list[dict[str, str]]) -> str:
        try:
            body = {"messages": messages, "chat_template_kwargs": TEMPLATE_OPTIONS}
            return self._call("/apply-template", body)["prompt"]
        except Rejected as error:  # as from a model that takes no system prompt
            raise InputError(f"The server's chat template refuses the prompt. {error}") from error

    def _holds_special(self, texts: Sequence[str]) -> bool:
        """The server does not list its special tokens."""
        joined = ["\n".join(texts)]
        return self._bare(joined) != self._bare(joined, literal=True)

    def _turns(self, messages: list[dict[str, str]]) -> list[int]:
        """llama.cpp takes the start token out of the template's text, to add it as it tokenises."""
        ids = super()._turns(messages)
        return ids if ids[: len(self._opening)] == self._opening else self._opening + ids
