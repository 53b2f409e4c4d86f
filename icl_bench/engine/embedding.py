"""Sentence embeddings: an encoder's mean token state, at unit length."""

from collections.abc import Sequence

import numpy as np
from torch.nn import functional as F

from icl_bench.engine.batching import Budget, by_length, padded
from icl_bench.engine.classifier import encode
from icl_bench.engine.loading import load_tokens, load_weights
from icl_bench.engine.local_model import LocalModel
from icl_bench.engine.reads import input_device

MAX_LENGTH = 256


class Embedder:
    """Remembers each text, as the subsets of a sweep are nested."""

    def __init__(self, spec: LocalModel) -> None:
        self._tokens, self._model = load_tokens(spec), load_weights(spec)
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[text, dimension]"""
        missing = [text for text in dict.fromkeys(texts) if text not in self._known]
        rows = [row.ids for row in encode(self._tokens, [(text,) for text in missing], MAX_LENGTH)]
        device = input_device(self._model)

        def work(budget: int) -> None:
            for batch in by_length([len(row) for row in rows], budget):
                inputs = padded([rows[index] for index in batch], self._tokens.pad, device)
                states = self._model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
                vectors = F.normalize(states.sum(1), dim=-1).cpu().numpy()
                self._known.update(zip((missing[index] for index in batch), vectors, strict=True))

        Budget(device).run(work)
        return np.array([self._known[text] for text in texts])
