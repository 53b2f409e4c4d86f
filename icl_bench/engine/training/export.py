"""Classifiers as sentence-transformers folders, whose `encode` gives a logit for each class."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from torch import Tensor, nn

from icl_bench.engine import windows
from icl_bench.engine.models.hub_kernels import NO_HUB_KERNELS
from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.engine.training.adapters import merged
from icl_bench.engine.training.classifier import Classifier


def save_with_head(body: Any, head: np.ndarray, folder: Path) -> None:
    """`head` is [dimension + 1, class], with the biases last, and reads embeddings at unit length."""
    weights = torch.tensor(head, dtype=torch.float32)
    modules = [*body, Normalize(), _dense(weights[:-1].T, weights[-1], nn.Identity())]
    _save(modules, folder, prompts=body.prompts, default_prompt_name=body.default_prompt_name)


def save_classifier(
    model: Classifier, tokens: PromptTokenizer, max_length: int, temperature: float, folder: Path
) -> None:
    encoder = merged(model.encoder)
    layers = [_dense(model.head.weight / temperature, model.head.bias / temperature, nn.Identity())]
    if model.pooled:
        layers.insert(0, _dense(encoder.pooler.dense.weight, encoder.pooler.dense.bias, nn.Tanh()))
    with TemporaryDirectory() as scratch:
        encoder.save_pretrained(scratch)
        tokens.tokenizer.save_pretrained(scratch)
        limit = min(max_length, tokens.context or max_length)
        body = Transformer(scratch, max_seq_length=limit, model_kwargs=dict(NO_HUB_KERNELS))
        _save([body, Pooling(encoder.config.hidden_size, "cls"), *layers], folder)


def save_windows(about: dict[str, Any], folder: Path, ngrams: windows.Ngrams | None = None) -> dict[str, Any]:
    """The code that reads whole texts, for use without icl-bench, and its entry of classifier.json."""
    shutil.copyfile(windows.__file__, folder / "windows.py")
    if ngrams:
        np.savez(folder / windows.NGRAMS, **ngrams.arrays)
    return {"windows": about | ({"ngrams": True} if ngrams else {})}


def _dense(weight: Tensor, bias: Tensor, activation: nn.Module) -> Any:
    weight, bias = weight.detach().contiguous(), bias.detach().clone()
    return Dense(*weight.shape[::-1], activation_function=activation, init_weight=weight, init_bias=bias)


def _save(modules: list[Any], folder: Path, **options: Any) -> None:
    modules[0].tokenizer.init_kwargs["split_special_tokens"] = modules[0].tokenizer.split_special_tokens = True
    model = SentenceTransformer(modules=modules, device=str(next(modules[0].parameters()).device), **options)
    model.save(str(folder), create_model_card=False)
