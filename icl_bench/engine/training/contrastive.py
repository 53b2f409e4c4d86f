"""Tuning a sentence encoder on pairs of texts, so that those of one class lie close (Tunstall et al. 2022)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from icl_bench.engine.batching import sent
from icl_bench.engine.training.loop import Training
from icl_bench.engine.training.optimisation import vocabulary

PARTS = 2
"""A step's texts are sorted by length and encoded in this many batches, which halves the padding."""


def _likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.ndim == 1:
        return first == second
    return ((first * second).sum(axis=1) / np.sqrt(first.sum(axis=1) * second.sum(axis=1)).clip(1)).astype(np.float32)


class PairTraining(Training):
    """One step for each batch, [pair, 2], of text numbers. The loss is the squared error of each pair's cosine,
    against 1 within a class and 0 between classes. A text that several of a step's pairs hold is encoded once.

    With several labels a row, the target is the cosine of the two texts' rows of `labels`.
    """

    model: Any

    def __init__(
        self, model: Any, texts: Sequence[str], labels: np.ndarray, batches: Sequence[np.ndarray], lr: float, dtype: str
    ) -> None:
        super().__init__(model, model.transformers_model, batches, lr, dtype, scheduled=True)
        self.stackable, self.labels = False, labels
        self._features = model.preprocess(list(texts))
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
