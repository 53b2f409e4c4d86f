"""Sentence embeddings at unit length, with the pooling that the model prescribes."""

import time
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers

from icl_bench.engine.backend import CACHE_VERSION
from icl_bench.engine.batching import Budget
from icl_bench.engine.cuts import EMBEDDED_TOKENS, counting_cuts, note_cuts, splitter_of
from icl_bench.engine.models.hub_kernels import NO_HUB_KERNELS
from icl_bench.engine.models.loading import one_device, speed_up, use_precision
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import prescribed_pooling
from icl_bench.engine.scoring.cache import ScoreCache
from icl_bench.engine.windows import Windows, may_be_too_long
from icl_bench.files import digest

FURTHER_WINDOWS = 50_000
"""So many beyond each text's first are held at once."""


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


def add_middle_layers(model: Any) -> bool:
    """Make its vector twice as long: the embedding, and then the mean token of the layers from 1/2 to 2/3 of its depth.

    An encoder's last layer is tuned to tell topics apart, and those before it keep more of tone and form. Only the
    library's own modules are used, so a saved model opens anywhere. One that has no such layers is left as it is.
    """
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, WeightedLayerPooling

    config, width = model.transformers_model.config, model.get_embedding_dimension()
    depth = getattr(config, "num_hidden_layers", 0)
    if depth < 2 or getattr(config, "hidden_size", None) != width:
        return False
    config.output_hidden_states = True
    layers = WeightedLayerPooling(width, depth, depth // 2)
    layers.layer_weights.requires_grad_(False)[2 * depth // 3 - depth // 2 + 1 :] = 0
    model.append(Normalize(module_output_name="cls_token_embeddings"))  # which `Pooling` takes for the first token
    model.append(layers.to(model.device))
    model.append(Normalize("token_embeddings"))
    model.append(Pooling(width, ("cls", "mean")))
    return True


def embed(model: Any, texts: Sequence[str], batch_tokens: int | None = None) -> np.ndarray:
    """[text, dimension], of one window of each, computed in batches of similar length."""
    tokenizer, limit = model.tokenizer, model.max_seq_length
    found = tokenizer(list(texts), truncation=True, max_length=limit + 1).input_ids
    note_cuts(tokenizer.name_or_path, limit, texts, (len(ids) > limit for ids in found))
    lengths = [min(len(ids), limit) for ids in found]

    def compute(batch: list[int]) -> torch.Tensor:
        own = [texts[index] for index in batch]
        return torch.from_numpy(model.encode(own, batch_size=len(own), normalize_embeddings=True))

    return Budget(model.device, batch_tokens).rows("Embedding", lengths, compute).astype(np.float32)


class SentenceReader:
    """A vector for each text. If it reads `whole` texts, that of a long one is pooled from its sentences'."""

    blocks = 1  # the parts of a vector

    def __init__(self, model: Any, batch_tokens: int | None = None, whole: bool = True) -> None:
        self.model, self.whole, self._batch_tokens = model, whole, batch_tokens
        self.splitter = splitter_of(model.tokenizer, model.max_seq_length, model.tokenizer.unk_token_id)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[text, dimension]"""
        return self.timed(texts)[0]

    def timed(self, texts: Sequence[str], gate: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The vectors, and the seconds that each took when it was computed. With a `gate`, all are read by sentence."""
        parts = []
        for windows, vectors, seconds in self.in_parts(texts, "long" if gate is None else "all"):
            parts.append((windows.pooled(vectors, windows.weights(vectors, gate)), seconds))
        return np.vstack([vectors for vectors, _ in parts]), np.concatenate([seconds for _, seconds in parts])

    def in_parts(self, texts: Sequence[str], split: str) -> Iterator[tuple[Windows, np.ndarray, np.ndarray]]:
        """Some texts' windows, their vectors and each text's seconds at a time, as long texts have many windows."""
        windows = self.windows(texts, split)
        cut = [False] * len(texts) if self.whole else self.too_long(texts)
        note_cuts(self.model.tokenizer.name_or_path, self.splitter.limit, texts, cut)
        firsts = 1 + np.flatnonzero(np.diff((windows.starts - np.arange(len(texts))) // FURTHER_WINDOWS))
        for counts, start in zip(np.split(windows.counts, firsts), [0, *windows.starts[firsts]], strict=True):
            vectors, seconds = self.vectors(part := Windows(windows.texts[start : start + counts.sum()], counts))
            yield part, vectors, part.sums(seconds)

    def windows(self, texts: Sequence[str], split: str) -> Windows:
        if not self.whole:
            return Windows([(text,) for text in texts], np.ones(len(texts), dtype=np.int64))
        long = None if split == "all" else self.too_long(texts)
        return self.splitter.windows([(self.splitter.spelt(text),) for text in texts], split, long)

    def too_long(self, texts: Sequence[str]) -> list[bool]:
        """For one window."""
        texts = list(map(self.splitter.spelt, texts)) if self.whole else texts
        doubtful = [text for text in texts if may_be_too_long(text, self.splitter.limit)]
        long = set(compress(doubtful, self._overflow(doubtful))) if doubtful else set()
        return [text in long for text in texts]

    def vectors(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """[window, dimension], and each one's seconds."""
        rows = self._embedded([text for [text] in windows.texts])
        return rows[:, :-1].astype(np.float32), rows[:, -1]

    def _overflow(self, texts: Sequence[str]) -> np.ndarray:
        return np.array(self.splitter.too_long([(text,) for text in texts]))

    def _embedded(self, texts: Sequence[str]) -> np.ndarray:
        start, places = time.perf_counter(), {text: at for at, text in enumerate(dict.fromkeys(texts))}
        with counting_cuts():  # they are noted with those of the cached texts
            vectors = embed(self.model, list(places), self._batch_tokens)[[places[text] for text in texts]]
        return np.column_stack([vectors, np.full(len(texts), (time.perf_counter() - start) / len(texts))])


class Embedder(SentenceReader):
    """Each window is embedded once, for all seeds, sizes and processes that share the folder `cache`."""

    def __init__(self, spec: LocalModel, cache: Path | None = None, layers: bool = False) -> None:
        super().__init__(load_sentence_model(spec), spec.batch_tokens)
        self.blocks = 2 if layers and add_middle_layers(self.model) else 1
        self._scratch = None if cache else TemporaryDirectory(prefix="icl-bench-")
        key = digest([CACHE_VERSION, spec.identity(), spec.context, prescribed_pooling(spec.name, spec.revision)])
        folder = (Path(self._scratch.name) if self._scratch else cache or Path()) / f"embeddings-{key}"
        width = self.model.get_embedding_dimension()
        self._plain = self._cache = ScoreCache(folder, width // self.blocks + 1)
        if self.blocks > 1:
            self._cache = ScoreCache(folder.with_name(f"layers-{key}"), width + 1)
        self._cut = ScoreCache(folder.with_name(f"cuts-{key}"), 1)

    def _overflow(self, texts: Sequence[str]) -> np.ndarray:
        """Cached too, as tokenising long texts again for each seed would take longer than the run."""
        compute = super()._overflow
        return self._cut.fetch(texts, lambda missing: compute([texts[at] for at in missing])[:, None])[:, 0]

    def _embedded(self, texts: Sequence[str]) -> np.ndarray:
        return self._cache.fetch(texts, lambda missing: self._computed([texts[at] for at in missing]))

    def _computed(self, texts: Sequence[str]) -> np.ndarray:
        """A pass that reads the middle layers gives the plain embeddings too, which are kept for other methods."""
        rows = super()._embedded(texts)
        if self.blocks > 1:
            plain = rows[:, : rows.shape[1] // self.blocks]
            plain = np.column_stack([plain / np.linalg.norm(plain, axis=1, keepdims=True).clip(1e-12), rows[:, -1]])
            self._plain.fetch(texts, lambda missing: plain[missing])
        return rows
