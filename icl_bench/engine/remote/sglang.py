"""SGLang, through /generate. Each token is scored as the last of a prompt, whose start comes from the radix cache.

`token_ids_logprob` would score all in one, but ends the server if another client's request shares its batch.
"""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, ClassVar

from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.engine.remote.connection import Rejected
from icl_bench.engine.remote.server import Description
from icl_bench.engine.remote.token_server import PLAIN_SAMPLING, TokenServer


class Sglang(TokenServer):
    title: ClassVar[str] = "SGLang"
    remedy: ClassVar[str] = "It ignores logprob_start_len. Upgrade it."

    def describe(self) -> Description:
        model, server = self._model_info(), self.call("/server_info")
        weights = {"path": model["model_path"], "version": model.get("weight_version")}
        weights |= {"commit": server.get("revision")} | {key: server.get(key) for key in ("dtype", "quantization")}
        return Description(PurePath(model["model_path"]).name, weights, server["max_req_input_len"] - 1)

    def make_tokenizer(self, context: int | None) -> PromptTokenizer:
        def theirs(text: str) -> list[int]:
            return self.call("/tokenize", {"prompt": text, "add_special_tokens": False})["tokens"]

        return self.own_tokenizer(self._model_info()["tokenizer_path"], context and context - 1, theirs)

    def next_logprobs(self, prompt: list[int], tokens: list[int], absolute: bool) -> Mapping[int, float]:
        prompts = [[*prompt, token] for token in tokens]
        replies = self._generation(prompts, 0, 1, return_logprob=True, logprob_start_len=len(prompt) - 1)
        return {
            token: value for reply in replies for value, token, *_ in reply["meta_info"]["input_token_logprobs"][-1:]
        }

    def complete(self, prompt: list[int], max_tokens: int) -> tuple[str, int]:
        [reply] = self._generation([prompt], max_tokens, 0)
        return reply["text"], reply["meta_info"]["completion_tokens"]

    def _model_info(self) -> dict[str, Any]:
        try:
            return self.call("/model_info")
        except Rejected as error:
            if error.status != 404:
                raise
            return self.call("/get_model_info")  # its name in older versions

    def _generation(self, prompts: list[list[int]], max_tokens: int, temperature: float, **options: Any) -> list[Any]:
        sampling = PLAIN_SAMPLING | {"max_new_tokens": max_tokens, "temperature": temperature}
        replies = self.call("/generate", {"input_ids": prompts, "sampling_params": sampling} | options)
        cached, generated = (
            sum(reply["meta_info"].get(key) or 0 for reply in replies) for key in ("cached_tokens", "completion_tokens")
        )
        self.count(sum(map(len, prompts)), cached, generated)
        return replies
