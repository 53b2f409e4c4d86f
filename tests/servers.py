"""Real inference servers for tests, and a stand-in for those that need a GPU or a key. All listen on loopback."""

import json
import os
import shutil
import sys
from functools import cache, lru_cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from helpers import SMOLLM2, alive, free_port, lacking, pretrained, serving

from benchmarks.loopback import Refusal, serving_routes
from benchmarks.to_gguf import convert

EXACT = "-ctk f32 -ctv f32 -fa off"
"""With a float32 file, llama.cpp then computes what transformers does."""
SMALL = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "initializer_range": 0.2}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2}


def program(name):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=path) or lacking(f"{name}; `make servers` installs it")


def smollm2_gguf(tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "smollm2.gguf"
    return path if path.exists() else convert(pretrained(SMOLLM2), path)


def small_smollm2(tmp_path_factory):
    """A folder and a GGUF file of one small random model, with SmolLM2's tokenizer and chat template."""
    import torch
    import transformers as tf
    from huggingface_hub import snapshot_download

    folder = tmp_path_factory.getbasetemp() / "small-smollm2"
    if not (gguf := folder.with_suffix(".gguf")).exists():
        real = Path(snapshot_download(pretrained(SMOLLM2), allow_patterns="*.json"))
        config = json.loads((real / "config.json").read_bytes()) | SMALL
        torch.manual_seed(0)
        tf.LlamaForCausalLM(tf.LlamaConfig(**config)).float().save_pretrained(folder)
        (folder / "config.json").write_text(json.dumps(config))
        for path in real.glob("token*.json"):
            shutil.copy(path, folder)
        with patch("huggingface_hub.snapshot_download", return_value=folder):
            convert(SMOLLM2, gguf)
    return folder, gguf


def llama_command(gguf, flags=""):
    return f"{program('llama-server')} -m {gguf} --host 127.0.0.1 --port {{port}} -t 1 -c 2048 {flags}".strip()


def llama_server(gguf, flags="", port=None):
    """Gives its address."""
    port = port or free_port()
    return serving(llama_command(gguf, flags).format(port=port).split(), port)


def processes_with(word):
    """Those that have this word in their command line."""
    found = (process for process in psutil.process_iter(["cmdline"]) if str(word) in (process.info["cmdline"] or ()))
    return [process for process in found if alive(process.pid)]


@cache
def _smollm2():
    import torch
    import transformers as tf

    name = pretrained(SMOLLM2)
    return tf.AutoTokenizer.from_pretrained(name), tf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


@lru_cache(512)
def next_logprobs(ids):
    """SmolLM2's log-probabilities of the next token, by a plain forward pass."""
    import torch

    with torch.no_grad():
        return _smollm2()[1](torch.tensor([ids]), logits_to_keep=1).logits[0, -1].double().log_softmax(-1).numpy()


def _normalised(scores):
    return scores - np.logaddexp.reduce(scores)


class Protocols:
    """The routes of llama.cpp, vLLM, SGLang, Ollama and OpenAI, as their documentation has them, over SmolLM2.

    `faults` names what it does wrong. Like llama.cpp, it always ignores `echo`.
    """

    def __init__(self, faults):
        self.faults, self.requests, self.weights, self.context = set(faults), [], SMOLLM2, 2048
        self.tokenizer, self._last = _smollm2()[0], []

    def answer(self, path, body):
        self.requests.append((path, body))
        card = {"id": "smol", "root": self.weights, "parent": None, "max_model_len": self.context}
        settings = {"n_ctx": self.context, "params": {}}
        fixed = {
            "/health": {},
            "/api/version": {},
            "/lora-adapters": [],
            "/v1/models": {"data": [card | {"meta": {"n_params": 1, "size": 4}}]},
            "/props": {"model_path": self.weights, "chat_template": "", "total_slots": 2}
            | {"default_generation_settings": settings},
            "/get_model_info" if "old" in self.faults else "/model_info": {
                "model_path": self.weights,
                "tokenizer_path": SMOLLM2,
                "weight_version": "default",
            },
            "/server_info": {"max_req_input_len": self.context, "dtype": "float32"},
            "/api/tags": {"models": [{"name": "smol:latest", "digest": self.weights}]},
        }
        if not (path in fixed or hasattr(self, name := path[1:].replace("/", "_"))):
            raise Refusal("Not Found", 404)
        return fixed[path] if path in fixed else getattr(self, name)(body)

    def tokenize(self, body):
        text = body.get("content", body.get("prompt"))
        return {"tokens": self._ids(text.upper() if "other tokenizer" in self.faults else text)}

    def detokenize(self, body):
        return {"content": self.tokenizer.decode(body["tokens"])}

    def completion(self, body):
        raw = self._scores(ids := body["prompt"])
        biased = raw.copy()
        for token, bias in () if "no bias" in self.faults else body["logit_bias"]:
            biased[token] += bias
        probs, drawn = np.exp(_normalised(biased)), int(biased.argmax())
        if "default samplers" in self.faults:
            probs[probs < 0.05 * probs.max()] = 0
        if "zeros" in self.faults:
            probs[:] = 0
        top = [{"id": int(token), "prob": probs[token]} for token in np.argsort(-biased)[: body["n_probs"]]]
        logprob = (_normalised(biased) if "renormalises" in self.faults else raw)[drawn]
        entry = {"id": drawn} | ({"top_probs": top} if body.get("post_sampling_probs") else {"logprob": logprob})
        return {"completion_probabilities": [entry], "timings": {"cache_n": self._cached(ids), "predicted_n": 1}}

    def v1_completions(self, body):
        ids, wanted = body["prompt"], body.get("logprob_token_ids")
        usage = {"prompt_tokens_details": {"cached_tokens": self._cached(ids)}, "completion_tokens": body["max_tokens"]}
        if not body.get("logprobs"):
            return {"choices": [{"text": self._greedy(ids, body["max_tokens"])}], "usage": usage}
        if len(wanted) > 128:
            raise Refusal("logprob_token_ids holds too many")
        listed = self._listed(ids, None if "top 20" in self.faults else wanted)
        name = "token_id:{}".format if body.get("return_tokens_as_token_ids") else self.tokenizer.decode
        return {"choices": [{"logprobs": {"top_logprobs": [{name(t): v for t, v in listed}]}}], "usage": usage}

    def generate(self, body):
        if "token_ids_logprob" in body:
            raise Refusal("'list' object has no attribute 'tolist'", 500)
        return [self._generated(ids, body) for ids in body["input_ids"]]

    def _generated(self, ids, body):
        tokens, start = body["sampling_params"]["max_new_tokens"], body.get("logprob_start_len", len(ids) - 1)
        about = {"cached_tokens": min(self._cached(ids), start), "completion_tokens": tokens}
        if body.get("return_logprob"):
            later = [self._listed(ids[:at], [ids[at]])[0] for at in range(start + 1, len(ids))]
            values = [[None if "null" in self.faults else value, token, None] for token, value in later]
            about["input_token_logprobs"] = [[None, ids[start], None], *values]
        return {"text": self._greedy(ids, tokens), "meta_info": about}

    def api_generate(self, body):
        ids, context = self._ids(body["prompt"]), body["options"]["num_ctx"]
        if len(ids) > context and "0.30" in self.faults:
            raise Refusal(f"request ({len(ids)} tokens) exceeds the available context size ({context} tokens)")
        ids = ids[-context:]  # as a version does that knows no `truncate`
        reply = {"response": self._greedy(ids, 1), "prompt_eval_count": len(ids), "eval_count": 1}
        return reply | ({"logprobs": [{"top_logprobs": top}]} if (top := self._top(ids, body)) else {})

    def api_chat(self, body):
        """As gpt-oss, which thinks whatever it is told."""
        done = body["options"]["num_predict"] > 100
        message = {"thinking": "Let me see.", "content": "positive" * done}
        return {"message": message, "done_reason": "stop" if done else "length", "prompt_eval_count": 9}

    def api_show(self, body):
        return {"model_info": {}}

    def v1_chat_completions(self, body):
        ids = self._ids(
            self.tokenizer.apply_chat_template(body["messages"], add_generation_prompt=True, tokenize=False)
        )
        choice = {"finish_reason": "length", "message": {"content": self._greedy(ids, 1)}}
        if top := self._top(ids, body):
            choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        usage = {"prompt_tokens": len(ids), "completion_tokens": 1, "total_tokens": len(ids) + 1}
        usage["prompt_tokens_details"] = {"cached_tokens": self._cached(ids)}
        return {"model": "smol", "choices": [choice], "usage": usage}

    def _ids(self, text):
        return self.tokenizer(text, add_special_tokens=False)["input_ids"]

    def _scores(self, ids):
        return next_logprobs(tuple(ids))

    def _cached(self, ids):
        same, self._last = [ours == theirs for ours, theirs in zip(ids[:-1], self._last, strict=False)], ids
        return [*same, False].index(False)

    def _greedy(self, ids, tokens):
        answer = []
        for _ in range(tokens):
            answer.append(int(self._scores(ids + answer).argmax()))
        return self.tokenizer.decode(answer)

    def _listed(self, ids, wanted):
        scores = self._scores(ids)
        tokens = np.argsort(-scores)[:20].tolist() if wanted is None else wanted
        values = _normalised(scores[tokens]) if "renormalises" in self.faults else scores[tokens]
        return list(zip(tokens, (0 * values if "zeros" in self.faults else values).tolist(), strict=True))

    def _top(self, ids, body):
        if "no logprobs" in self.faults or not body.get("logprobs"):
            return []
        top = [{"token": self.tokenizer.decode(token), "logprob": value} for token, value in self._listed(ids, None)]
        kept = 1 if "temperature 0" in self.faults else 2 if "-9999" in self.faults else 20
        return top[:kept] + [entry | {"logprob": -9999.0} for entry in top[kept:]]


def stand_in(*faults, port=0):
    return serving_routes(Protocols(faults), port)


def overrides(kind, url):
    """Those that select a server at this address, whose model is called smol."""
    more = "/v1 model.logprobs=true" if kind == "openai" else ""
    return f"model={kind} model.name=smol model.base_url={url}{more}"
