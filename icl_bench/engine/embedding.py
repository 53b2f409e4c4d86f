"""Sentence embeddings at unit length, with the pooling that the model prescribes."""

import time
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers

from icl_bench.engine.backend import CACHE_VERSION
from icl_bench.engine.batching import Budget
from icl_bench.engine.cuts import EMBEDDED_TOKENS, counting_cuts, may_be_too_long, note_cuts, too_long
from icl_bench.engine.models.hub_kernels import NO_HUB_KERNELS
from icl_bench.engine.models.loading import one_device, speed_up, use_precision
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import prescribed_pooling
from icl_bench.engine.scoring.cache import ScoreCache
from icl_bench.files import digest


def load_sentence_model(spec: LocalModel) -> Any:
    """A frozen SentenceTransformer. An encoder that prescribes no pooling gets the mean."""
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    options = {"dtype": use_precision(spec), **NO_HUB_KERNELS}
    model = SentenceTransformer(spec.name, revision=spec.revision, device=one_device(spec), model_kwargs=options)
    config = model.transformers_model.config
    limits = (EMBEDDED_TOKENS, spec.context, getattr(config, "max_position_embeddings", None))
    model.max_seq_length = min(filter(None, limits))
    model.tokenizer.split_special_tokens = True  # "[SEP]" in a user's text is text
    return speed_up(model).eval().requires_grad_(False)


def embed(model: Any, texts: Sequence[str], batch_tokens: int | None = None) -> np.ndarray:
    """[text, dimension], computed in batches of similar length."""
    tokenizer, limit = model.tokenizer, model.max_seq_length
    found = tokenizer(list(texts), truncation=True, max_length=limit + 1).input_ids
    note_cuts(tokenizer.name_or_path, limit, texts, (len(ids) > limit for ids in found))
    lengths = [min(len(ids), limit) for ids in found]

    def compute(batch: list[int]) -> torch.Tensor:
        own = [texts[index] for index in batch]
        return torch.from_numpy(model.encode(own, batch_size=len(own), normalize_embeddings=True))

    return Budget(model.device, batch_tokens).rows("Embedding", lengths, compute).astype(np.float32)


class Embedder:
    """Each text is embedded once, for all seeds, sizes and processes that share the folder `cache`."""

    def __init__(self, spec: LocalModel, cache: Path | None = None) -> None:
        self.model, self._batch_tokens = load_sentence_model(spec), spec.batch_tokens
        self._scratch = None if cache else TemporaryDirectory(prefix="icl-bench-")
        key = digest([CACHE_VERSION, spec.identity(), spec.context, prescribed_pooling(spec.name, spec.revision)])
        folder = (Path(self._scratch.name) if self._scratch else cache or Path()) / f"embeddings-{key}"
        self._cache = ScoreCache(folder, self.model.get_embedding_dimension() + 1)
        self._cut = ScoreCache(folder.with_name(f"cuts-{key}"), 1)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[text, dimension]"""
        return self.timed(texts)[0]

    def timed(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The vectors, and the seconds that each took when it was computed."""

        def compute(missing: list[int]) -> np.ndarray:
            start = time.perf_counter()
            with counting_cuts():  # they are noted below, with those of the cached texts
                vectors = embed(self.model, [texts[place] for place in missing], self._batch_tokens)
            return np.column_stack([vectors, np.full(len(missing), (time.perf_counter() - start) / len(missing))])

        rows = self._cache.fetch(texts, compute)
        self._note_cuts(texts)
        return rows[:, :-1].astype(np.float32), rows[:, -1]

    def _note_cuts(self, texts: Sequence[str]) -> None:
        """Cached too, as tokenising long texts again for each seed would take longer than the run."""
        tokenizer, limit = self.model.tokenizer, self.model.max_seq_length
        doubtful = [text for text in texts if may_be_too_long(text, limit)]
        found = self._cut.fetch(
            doubtful, lambda missing: np.array(too_long(tokenizer, [doubtful[at] for at in missing], limit))[:, None]
        )
        long = set(compress(doubtful, found[:, 0]))
        note_cuts(tokenizer.name_or_path, limit, texts, (text in long for text in texts))
