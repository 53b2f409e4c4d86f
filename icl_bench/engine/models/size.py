"""How large a model is and how it cuts up text, from its small files. No weights are read, and torch is not used."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import bare_tokenizer, read_json

BYTES_PER_TOKEN = 4.2
"""Of English, where there is no tokenizer."""
GATED = ("silu", "swish", "gated", "gelu_pytorch_tanh")
"""The activations of feed-forward layers that have three matrices."""


@dataclass(frozen=True)
class ModelSize:
    """The weights that a token passes through. Each costs two floating-point operations."""

    layers: int
    per_token: float  # of a prompt
    per_answer: float  # the output layer's and, in an encoder-decoder, the decoder's

    @classmethod
    def of(cls, model: LocalModel, billions: float | None = None) -> "ModelSize | None":
        """From its config or, where that can't be had, from `billions` of parameters."""
        with suppress(OSError, StopIteration):
            if model.kind:
                return cls.of_config(read_json(model.name, model.revision, "config.json"), model.kind)
        return cls(32, 0.97e9 * billions, 0.02e9 * billions) if billions else None

    @classmethod
    def of_config(cls, config: dict[str, Any], kind: str) -> "ModelSize":
        config = config.get("text_config") or config

        def value(keys: str, default: Any = None) -> Any:
            return next(filter(None, [*map(config.get, keys.split()), default]))

        width = value("hidden_size n_embd d_model dim")
        layers = value("num_hidden_layers n_layer num_layers n_layers encoder_layers")
        heads = value("num_attention_heads n_head num_heads n_heads encoder_attention_heads")
        channels = value("head_dim d_kv", width // heads)
        inner = value("intermediate_size n_inner d_ff ffn_dim hidden_dim encoder_ffn_dim", 4 * width)
        gated = value("hidden_act hidden_activation feed_forward_proj", "relu").startswith(GATED)
        attention = 2 * width * channels * (heads + value("num_key_value_heads", heads))
        body = layers * (attention + (3 if gated else 2) * width * inner * value("num_experts_per_tok", 1))
        output = width * value("vocab_size")
        if kind == "seq2seq":  # the decoder makes keys and values of every prompt token
            return cls(2 * layers, body + layers * attention / 2, body + layers * attention / 2 + output)
        return cls(layers, body, output if kind == "causal" else 0)


def token_ids(model: LocalModel, texts: Sequence[str]) -> list[list[int]] | None:
    """With no special tokens. None if the model's tokenizer can't be had."""
    tokenizer = _tokenizer(model.name, model.revision) if model.kind else None
    return tokenizer and [found.ids for found in tokenizer.encode_batch(list(texts), add_special_tokens=False)]


def has_unknown(model: LocalModel, texts: Sequence[str]) -> bool:
    """Whether any gets the unknown token. False if the model's tokenizer can't be had."""
    if not texts or not (found := token_ids(model, texts)):
        return False
    unknown = set(map(_tokenizer(model.name, model.revision).token_to_id, ("[UNK]", "<unk>")))
    return any(not unknown.isdisjoint(ids) for ids in found)


def mean_tokens(model: LocalModel | None, texts: Sequence[str], most: int | None = None) -> float:
    """By the model's tokenizer if it can be had. A text counts for at most `most`."""
    if model and (found := token_ids(model, texts)):
        lengths = [float(len(ids)) for ids in found]
    else:
        lengths = [len(text.encode()) / BYTES_PER_TOKEN for text in texts]
    return sum(min(length, most or length) for length in lengths) / len(lengths)


@lru_cache(maxsize=2)
def _tokenizer(name: str, revision: str | None) -> Any:
    with suppress(OSError):
        return bare_tokenizer(name, revision)
    return None
