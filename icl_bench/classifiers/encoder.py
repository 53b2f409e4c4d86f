"""A saved sentence-transformers classifier, tokenised once and run in batches of equal length in tokens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn

from icl_bench.data.corpus import Text
from icl_bench.engine.batching import Budget, by_length
from icl_bench.engine.cuts import counting_cuts, note_cuts, truncated
from icl_bench.engine.models.hub_kernels import NO_HUB_KERNELS
from icl_bench.engine.models.loading import FIRST_GPU, cuda_works, speed_up

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
Tokens = dict[str, list[list[int]]]
"""Each of a model's inputs, by text, with no padding."""


def open_encoder(folder: Path, manifest: dict[str, Any], dtype: str = "float32") -> "Encoder":
    """On the first GPU if there is one. Pooling and the head are in float32 under any `dtype`."""
    encoder = Encoder(folder, manifest, FIRST_GPU if cuda_works() else "cpu")
    encoder.model[0].to(getattr(torch, dtype))
    speed_up(encoder.model)
    return encoder


class Encoder(nn.Module):
    """`forward` takes the tokenizer's `inputs`, [text, token] each, and gives logits, [text, class].

    A model that prepares its texts in another way, as by a chat template, has no `inputs`, and runs through `encode`.
    """

    def __init__(self, folder: Path, manifest: dict[str, Any], device: str) -> None:
        super().__init__()
        transformers.logging.disable_progress_bar()
        options = {"dtype": torch.float32, **NO_HUB_KERNELS}
        self.model = SentenceTransformer(str(folder), device=device, model_kwargs=options)
        self.pairs, self.name = manifest["pairs"], (manifest.get("base_model") or {}).get("name", "the model")
        self.limit, self.prompt = self.model.max_seq_length, self.model.prompts.get(self.model.default_prompt_name, "")
        self.example: Text = ("An Example, of sorts.",) * len(manifest["columns"])
        theirs = self.model.preprocess(self._segments([self.example], ""), prompt=self.prompt or None)
        self.inputs = [key for key in INPUTS if key in theirs and self.model.transformers_model is not None]
        self._constants = {key: value for key, value in theirs.items() if not isinstance(value, Tensor)}
        tensors = {key: value.tolist() for key, value in theirs.items() if isinstance(value, Tensor)}
        with counting_cuts():
            if self.inputs and self.tokenised([self.example]) != tensors:
                self.inputs = []
        self.eval().requires_grad_(False)

    def forward(self, *inputs: Tensor) -> Tensor:
        body, *head = self.model
        features = body(dict(zip(self.inputs, inputs, strict=True)) | self._constants)
        features["token_embeddings"] = features["token_embeddings"].float()
        for layer in head:
            features = layer(features)
        return features["sentence_embedding"]

    def tokenised(self, texts: Sequence[Text]) -> Tokens:
        found, cut = truncated(self.model.tokenizer, self._segments(texts, self.prompt), self.limit)
        note_cuts(self.name, self.limit, texts, cut)
        return {key: found.get(key) for key in self.inputs}

    def padded(self, tokens: Tokens, batch: Sequence[int]) -> dict[str, np.ndarray]:
        width, pad = max(len(tokens["input_ids"][at]) for at in batch), self.model.tokenizer.pad_token_id or 0
        return {
            key: np.array([rows[at] + [pad * (key == "input_ids")] * (width - len(rows[at])) for at in batch], np.int64)
            for key, rows in tokens.items()
        }

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[text, class]"""
        if not self.inputs:
            if self.model.transformers_model is not None:
                self.tokenised(texts)  # to count the cuts
            return self.model.encode(self._segments(texts, "")).astype(float)
        tokens = self.tokenised(texts)

        def compute(batch: list[int]) -> Tensor:
            return self(*(torch.from_numpy(grid).to(self.model.device) for grid in self.padded(tokens, batch).values()))

        return Budget(self.model.device).rows("Encoding", list(map(len, tokens["input_ids"])), compute, remedy="")

    def _segments(self, texts: Sequence[Text], prompt: str) -> list[Any]:
        """With `pairs`, a text's first column is one segment, and the others are the second."""
        return [(prompt + text[0], " ".join(text[1:])) if self.pairs else prompt + " ".join(text) for text in texts]


def batches_of(tokens: Tokens, budget: int) -> list[list[int]]:
    return list(by_length(list(map(len, tokens["input_ids"])), budget))
