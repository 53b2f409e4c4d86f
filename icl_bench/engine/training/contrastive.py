"""Tuning a sentence encoder so that the texts of one class lie close: to each other, or to their class's centre."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from icl_bench.engine.batching import sent
from icl_bench.engine.training.loop import Training
from icl_bench.engine.training.optimisation import trainable_copy, vocabulary

PARTS = 2
"""A step's texts are sorted by length and encoded in this many batches, which halves the padding."""
RATE, SIZE = 1.5e-4, 384 * 6**0.5
"""The learning rate of a short tuning, and MiniLM's width times the root of its depth, beyond which the rate falls."""
LEFT_OUT_WORDS = 0.1


def _features(model: Any, texts: Sequence[str]) -> dict[str, Any]:
    """With the model's own prompt, as `encode` adds it."""
    return model.preprocess(list(texts), model.prompts.get(model.default_prompt_name))


def _likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.ndim == 1:
        return first == second
    return ((first * second).sum(axis=1) / np.sqrt(first.sum(axis=1) * second.sum(axis=1)).clip(1)).astype(np.float32)


class PairTraining(Training):
    """One step for each batch, [pair, 2], of text numbers (Tunstall et al. 2022). The loss is the squared error of a
    pair's cosine, against 1 within a class and 0 between classes. A text in several of a step's pairs is encoded once.

    With several labels a row, the target is the cosine of the two texts' rows of `labels`.
    """

    model: Any

    def __init__(
        self, model: Any, texts: Sequence[str], labels: np.ndarray, batches: Sequence[np.ndarray], lr: float, dtype: str
    ) -> None:
        super().__init__(model, model.transformers_model, batches, lr, dtype, scheduled=True)
        self.stackable, self.labels = False, labels
        self._features = _features(model, texts)
        self._lengths = self._features["attention_mask"].sum(dim=1).numpy()
        self.used = vocabulary(self._features["input_ids"].tolist())

    def loss(self, batch: np.ndarray) -> Tensor:
        rows = np.unique(batch)
        rows = rows[np.argsort(self._lengths[rows], kind="stable")]
        places = np.zeros(len(self._lengths), dtype=np.int64)
        places[rows] = np.arange(len(rows))
        vectors = torch.cat([self._encoded(part) for part in np.array_split(rows, min(PARTS, len(rows)))])
        first, second = self._placed(torch.from_numpy(places[batch.T]))
        same = self._placed(torch.from_numpy(_likeness(*self.labels[batch.T])))
        self.history.tokens += int(self._lengths[rows].sum())
        return F.mse_loss(F.cosine_similarity(vectors[first], vectors[second]), same.float())

    def _encoded(self, rows: np.ndarray) -> Tensor:
        width = slice(self._lengths[rows].max() if self.model.tokenizer.padding_side == "right" else None)
        inputs = {
            key: self._placed(value[rows, width]) if torch.is_tensor(value) else value
            for key, value in self._features.items()
        }
        return self.model(inputs)["sentence_embedding"]

    def _placed(self, values: Tensor) -> Tensor:
        return sent(values, self.device)


def with_trainable_layers(frozen: Any) -> Any:
    """A copy of a sentence encoder, whose tables of embeddings and whose pooling stay as they are."""
    model = trainable_copy(frozen, 0).requires_grad_(False)
    for part in model.transformers_model.requires_grad_(True).modules():
        if isinstance(part, nn.Embedding):
            part.requires_grad_(False)
    return model


def short_rate(model: Any) -> float:
    config = model.transformers_model.config
    return RATE * min(1, SIZE / config.hidden_size / config.num_hidden_layers**0.5)


class CentreTraining(Training):
    """One step for each batch of text numbers. The loss is the cross-entropy of a `head` that stays fixed,
    [dimension + 1, class], so each text is drawn to its class's centre and away from the others. Classes weigh alike.

    Words are left out at random in place of dropout, which is slow on a CPU.
    """

    model: Any

    def __init__(
        self,
        model: Any,
        texts: Sequence[str],
        labels: np.ndarray,
        head: np.ndarray,
        batches: Sequence[np.ndarray],
        dtype: str,
        random: np.random.RandomState,
    ) -> None:
        super().__init__(model, model.transformers_model, batches, short_rate(model), dtype, scheduled=True)
        self.stackable = self.dropout = False
        self._texts, self.labels, self._random = texts, labels, random
        self._head = sent(head.astype(np.float32), self.device)
        self._weights = sent(1 / np.bincount(labels, minlength=head.shape[1]).clip(1).astype(np.float32), self.device)

    def loss(self, batch: np.ndarray) -> Tensor:
        features = _features(self.model, [self._thinned(self._texts[row]) for row in batch])
        self.history.tokens += int(features["attention_mask"].sum())
        placed = {key: sent(own, self.device) if torch.is_tensor(own) else own for key, own in features.items()}
        vectors = self.model(placed)["sentence_embedding"]
        with torch.autocast(self.device.type, enabled=False):
            logits = F.normalize(vectors.float()) @ self._head[:-1] + self._head[-1]
        return F.cross_entropy(logits, sent(self.labels[batch], self.device), self._weights)

    def _thinned(self, text: str) -> str:
        words = text.split()
        return " ".join(compress(words, self._random.rand(len(words)) > LEFT_OUT_WORDS)) or text
