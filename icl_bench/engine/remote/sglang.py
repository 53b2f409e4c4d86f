"""SGLang, through /generate. Asking only about the next token keeps its radix cache."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, ClassVar

from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.engine.remote.server import Description
from icl_bench.engine.remote.token_server import PLAIN_SAMPLING, TokenServer


class Sglang(TokenServer):
    title: ClassVar[str] = "SGLang"
    remedy: ClassVar[str] = "It ignores token_ids_logprob. Upgrade it, and turn off speculative decoding."

    def describe(self) -> Description:
        model, server = self.call("/get_model_info"), self.call("/server_info")
        weights = {"path": model["model_path"], "version": model.get("weight_version")}
        weights |= {"commit": server.get("revision")} | {key: server.get(key) for key in ("dtype", "quantization")}
        return Description(PurePath(model["model_path"]).name, weights, server["max_req_input_len"] - 1)

    def make_tokenizer(self, context: int | None) -> PromptTokenizer:
        def theirs(text: str) -> list[int]:
            return self.call("/tokenize", {"prompt": text, "add_special_tokens": False})["tokens"]

        return self.own_tokenizer(self.call("/get_model_info")["tokenizer_path"], context, theirs)

    def next_logprobs(self, prompt: list[int], tokens: list[int], absolute: bool) -> Mapping[int, float]:
        about = self._generation(prompt, 1, 1, return_logprob=True, token_ids_logprob=tokens)["meta_info"]
        return {token: value for value, token, *_ in (about.get("output_token_ids_logprobs") or [None])[0] or ()}

    def complete(self, prompt: list[int], max_tokens: int) -> tuple[str, int]:
        reply = self._generation(prompt, max_tokens, 0)
        return reply["text"], reply["meta_info"]["completion_tokens"]

    def _generation(self, prompt: list[int], max_tokens: int, temperature: float, **options: Any) -> dict[str, Any]:
        sampling = PLAIN_SAMPLING | {"max_new_tokens": max_tokens, "temperature": temperature}
        reply = self.call("/generate", {"input_ids": prompt, "sampling_params": sampling} | options)
        self.count(len(prompt), reply["meta_info"].get("cached_tokens"), reply["meta_info"]["completion_tokens"])
        return reply
