"""A saved sentence-transformers classifier, tokenised once and run in batches of equal length in tokens."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize
from torch import Tensor, nn

from icl_bench.classifiers.nearness import CENTRES, note_nearness
from icl_bench.data.corpus import Text
from icl_bench.engine.batching import Budget, by_length
from icl_bench.engine.cuts import note_cuts, segments, splitter_of, truncated
from icl_bench.engine.models.hub_kernels import NO_HUB_KERNELS
from icl_bench.engine.models.loading import default_device, speed_up
from icl_bench.engine.windows import NGRAMS, read_ngrams, whole_logits

SMALLEST_BATCH = 256
"""In tokens. Below it a pass costs more than its padding."""
INPUTS = ("input_ids", "attention_mask", "token_type_ids")
Tokens = dict[str, list[list[int]]]
"""Each of a model's inputs, by text, with no padding."""


def open_encoder(folder: Path, manifest: dict[str, Any], dtype: str = "float32") -> "Encoder":
    """On the first GPU if there is one. Pooling and the head are in float32 under any `dtype`."""
    encoder = Encoder(folder, manifest, default_device())
    encoder.model[0].to(getattr(torch, dtype))
    speed_up(encoder.model)
    return encoder


class Encoder(nn.Module):
    """`forward` takes the tokenizer's `inputs`, [text, token] each, and gives logits, [text, class]. A model with
    a gate pools its windows before its head, so it gives embeddings. With `centres`, a last column has the nearness.

    A model that prepares its texts in another way, as by a chat template, has no `inputs`, and runs through `encode`.
    """

    def __init__(self, folder: Path, manifest: dict[str, Any], device: str) -> None:
        super().__init__()
        transformers.logging.disable_progress_bar()
        options = {"dtype": torch.float32, **NO_HUB_KERNELS}
        self.model = SentenceTransformer(str(folder), device=device, model_kwargs=options)
        self.pairs, self.name = manifest["pairs"], (manifest.get("base_model") or {}).get("name", "the model")
        self.limit, self.prompt = self.model.max_seq_length, self.model.prompts.get(self.model.default_prompt_name, "")
        self.windows = copy.copy(manifest.get("windows"))  # without it, a text's end is lost
        self.ngrams = read_ngrams(folder / NGRAMS) if self.windows and self.windows.pop("ngrams", False) else None
        if self.gated:
            del self.model[-1]
        tokenizer = self.model.tokenizer
        self.splitter = splitter_of(tokenizer, self.limit, getattr(tokenizer, "unk_token_id", None))
        self.example: Text = ("An Example, of sorts.",) * len(manifest["columns"])
        theirs = self.model.preprocess(self._segments([self.example], ""), prompt=self.prompt or None)
        self.inputs = [key for key in INPUTS if key in theirs and self.model.transformers_model is not None]
        self._constants = {key: value for key, value in theirs.items() if not isinstance(value, Tensor)}
        tensors = {key: value.tolist() for key, value in theirs.items() if isinstance(value, Tensor)}
        if self.inputs and self.tokenised([self.example]) != tensors:
            self.inputs = []
        own = self.inputs and (manifest.get("nearness") or {}).get("own")
        self.centres = torch.tensor(np.load(folder / CENTRES).T, device=device) if own else None
        self.eval().requires_grad_(False)

    @property
    def gated(self) -> bool:
        return "gate" in (self.windows or ())

    def forward(self, *inputs: Tensor) -> Tensor:
        body, *head = self.model
        features, nearness = body(dict(zip(self.inputs, inputs, strict=True)) | self._constants), list[Tensor]()
        features["token_embeddings"] = features["token_embeddings"].float()
        for layer in head:
            features = layer(features)
            if isinstance(layer, Normalize) and self.centres is not None and not nearness:
                nearness.append((features["sentence_embedding"] @ self.centres).amax(dim=1, keepdim=True))
        return torch.cat([features["sentence_embedding"], *nearness], 1) if nearness else features["sentence_embedding"]

    def tokenised(self, texts: Sequence[Text]) -> Tokens:
        """Of one window of each."""
        return self._tokenised(texts)[0]

    def windows_of(self, texts: Sequence[Text]) -> Sequence[Text]:
        """All that the model is given of them."""
        return self.splitter.windows(self._spelt(texts), self.windows["split"]).texts if self.windows else texts

    def padded(self, tokens: Tokens, batch: Sequence[int]) -> dict[str, np.ndarray]:
        width, pad = max(len(tokens["input_ids"][at]) for at in batch), self.model.tokenizer.pad_token_id or 0
        return {
            key: np.array([rows[at] + [pad * (key == "input_ids")] * (width - len(rows[at])) for at in batch], np.int64)
            for key, rows in tokens.items()
        }

    def logits(self, texts: Sequence[Text], run: Callable[[Tokens], np.ndarray] | None = None) -> np.ndarray:
        """[text, class]. `run` stands in for `outputs`."""
        found = self._encoded(texts, run or self.outputs)
        return found + self.ngrams.logits([text for [text] in self._spelt(texts)]) if self.ngrams else found

    def _encoded(self, texts: Sequence[Text], run: Callable[[Tokens], np.ndarray]) -> np.ndarray:
        nearness = list[np.ndarray]()

        def without_nearness(found: np.ndarray) -> np.ndarray:
            if self.centres is None:
                return found
            nearness.append(found[:, -1])
            return found[:, :-1]

        def of_windows(windows: Sequence[Text]) -> np.ndarray:
            distinct = list(places := {window: at for at, window in enumerate(dict.fromkeys(windows))})
            found = run(self.tokenised(distinct)) if self.inputs else self.model.encode(self._segments(distinct, ""))
            return without_nearness(found[[places[window] for window in windows]].astype(float))

        given = self._spelt(texts) if self.windows else texts
        if not self.gated:
            tokens, cut = self._tokenised(given)
            if not self.windows:
                note_cuts(self.name, self.limit, texts, cut)
            if not self.windows or not cut.any():
                found = without_nearness(run(tokens)) if self.inputs else of_windows(given)
                if nearness:
                    note_nearness(texts, nearness[0].tolist())
                return found
        found = whole_logits(given, self.splitter, self.windows or {}, of_windows)
        if nearness and self.windows:
            windows = self.splitter.windows(given, self.windows["split"])
            note_nearness(texts, (windows.sums(nearness[0]) / windows.counts).tolist())
        return found

    def outputs(self, tokens: Tokens) -> np.ndarray:
        """`forward` for each text."""

        def compute(batch: list[int]) -> Tensor:
            return self(*(torch.from_numpy(grid).to(self.model.device) for grid in self.padded(tokens, batch).values()))

        budget, lengths = Budget(self.model.device), list(map(len, tokens["input_ids"]))
        if self.model.device.type == "cpu":  # where a few texts in one batch would be largely padding
            budget.tokens = min(budget.tokens, max(SMALLEST_BATCH, sum(lengths) // 4))
        return budget.rows("Encoding", lengths, compute, remedy="")

    def _tokenised(self, texts: Sequence[Text]) -> tuple[Tokens, np.ndarray]:
        if self.model.transformers_model is None:  # static embeddings read any length
            return {}, np.zeros(len(texts), dtype=bool)
        found, cut = truncated(self.model.tokenizer, self._segments(texts, self.prompt), self.limit)
        return {key: found.get(key) for key in self.inputs}, cut

    def _spelt(self, texts: Sequence[Text]) -> list[Text]:
        return [tuple(map(self.splitter.spelt, text)) for text in self._joined(texts)]

    def _joined(self, texts: Sequence[Text]) -> list[Text]:
        """With `pairs`, a text's first column is one segment, and the others are the second."""
        return [(text[0], " ".join(text[1:])) if self.pairs else (" ".join(text),) for text in texts]

    def _segments(self, texts: Sequence[Text], prompt: str) -> list[Any]:
        return segments([(prompt + first, *others) for first, *others in self._joined(texts)])


def batches_of(tokens: Tokens, budget: int) -> list[list[int]]:
    return list(by_length(list(map(len, tokens["input_ids"])), budget))
