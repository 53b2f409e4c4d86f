"""A student that needs no pass through a network: a ridge regression from a text's tokens to its teacher's outputs.

It reads tokens, pairs of tokens, and the mean of the tokens' static embeddings, which lets it guess at a word that no
lesson had. Those are the teacher's own input embeddings. Passing each token through the teacher, as model2vec does,
was hardly better. The constants were chosen on CLINC150's validation file, AG News and MR.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file
from scipy import linalg, sparse

from icl_bench.classifiers.fast.choices import STUDENT
from icl_bench.data.corpus import Text
from icl_bench.engine.models.model_files import bare_tokenizer, find_file
from icl_bench.files import write_atomically
from icl_bench.methods.kept_files import as_safetensors

PENALTY, STEPS = 0.4, 15
"""Of the regression, and of the conjugate gradients that solve it."""
PAIR_WEIGHT, STATIC_WEIGHT = 0.7, 1.5
WIDEST = 1024
"""Dimensions of the embeddings that are read."""


@dataclass(frozen=True)
class Vocabulary:
    tokenizer: Any
    vectors: np.ndarray  # [token, dimension]

    @classmethod
    def of(cls, name: str, revision: str | None = None) -> "Vocabulary":
        """That of a model with a tokenizer.json. Unless its weights are in one file, there are no dimensions."""
        tokenizer = bare_tokenizer(name, revision)
        tokenizer.encode_special_tokens, size = True, tokenizer.get_vocab_size()
        with suppress(OSError), safe_open(find_file(name, revision, "model.safetensors") or "", "pt") as weights:
            shapes = {key: weights.get_slice(key).get_shape() for key in weights.keys()}  # noqa: SIM118
            tables = [(shape[0], key) for key, shape in shapes.items() if len(shape) == 2 and shape[0] >= size]
            if tables:
                return cls(tokenizer, weights.get_slice(min(tables)[1])[:size, :WIDEST].float().contiguous().numpy())
        return cls(tokenizer, np.zeros((size, 0), dtype=np.float32))

    def terms(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each token of them all: its text's number, its id, and a higher id for it with the token before."""
        found = self.tokenizer.encode_batch_fast(list(map(" ".join, texts)), add_special_tokens=False)
        each, size = [own.ids for own in found], len(self.vectors)
        rows = np.arange(len(texts)).repeat(list(map(len, each)))
        tokens = np.fromiter(chain.from_iterable(each), np.int64, len(rows))
        before = np.where(np.diff(rows, prepend=-1), size, np.roll(tokens, 1))
        return rows, tokens, (before + 1) * size + tokens


@dataclass(frozen=True)
class Student:
    vocabulary: Vocabulary
    rarity: np.ndarray  # [token]: its inverse document frequency
    terms: np.ndarray  # [term]: the sorted ids of the tokens and pairs that have weights
    weights: np.ndarray  # [term + dimension + 1, output], with the biases last

    @classmethod
    def taught(cls, vocabulary: Vocabulary, texts: Sequence[Text], outputs: np.ndarray) -> "Student":
        """`outputs` is [text, output]."""
        rows, tokens, pairs = found = vocabulary.terms(texts)
        holders = np.bincount(np.unique(tokens * len(texts) + rows) // len(texts), minlength=len(vocabulary.vectors))
        rarity = np.log((len(texts) + 2) / (holders + 1)).astype(np.float32)
        pairs, uses = np.unique(pairs, return_counts=True)
        terms = np.concatenate([np.flatnonzero(holders), pairs[uses > 1]])
        blank = cls(vocabulary, rarity, terms, outputs[:0])
        return cls(vocabulary, rarity, terms, ridge(*blank._features(len(texts), *found), outputs.astype(np.float32)))

    def save(self, folder: Path) -> None:
        write_atomically(
            folder / STUDENT, as_safetensors({key: getattr(self, key) for key in ("rarity", "terms", "weights")})
        )

    @classmethod
    def read(cls, folder: Path, vocabulary: Vocabulary) -> "Student":
        return cls(vocabulary, **load_file(folder / STUDENT))

    def __call__(self, texts: Sequence[Text]) -> np.ndarray:
        """[text, output]"""
        counted, static = self._features(len(texts), *self.vocabulary.terms(texts))
        return counted @ self.weights[: len(self.terms)] + static @ self.weights[len(self.terms) :]

    def _features(self, texts: int, rows: np.ndarray, tokens: np.ndarray, pairs: np.ndarray) -> tuple[Any, np.ndarray]:
        """[text, term], and [text, dimension + 1]."""
        bag = sparse.csr_array((self.rarity[tokens], (rows, tokens)), shape=(texts, len(self.rarity)))
        static = bag @ self.vocabulary.vectors
        static *= STATIC_WEIGHT / np.linalg.norm(static, axis=1, keepdims=True).clip(1e-9)
        norms, lengths = np.sqrt((bag * bag).sum(axis=1)), np.bincount(rows)
        values = np.concatenate([self.rarity[tokens] / norms[rows], PAIR_WEIGHT / np.sqrt(lengths[rows])])
        places = np.searchsorted(self.terms, ids := np.concatenate([tokens, pairs]))
        known = np.append(self.terms, -1)[places] == ids
        cells = values[known].astype(np.float32), (np.tile(rows, 2)[known], places[known])
        counted = sparse.csr_array(cells, shape=(texts, len(self.terms)))
        return counted, np.pad(static, [(0, 0), (0, 1)], constant_values=1)


def ridge(counted: Any, dense: np.ndarray, targets: np.ndarray, steps: int = STEPS) -> np.ndarray:
    """The weights of the sparse features, and then of the dense ones. Those are solved for exactly at each step."""
    gram = (dense.T @ dense).astype(float) + PENALTY * np.eye(dense.shape[1])
    inverse, turned = linalg.inv(gram).astype(np.float32), counted.T.tocsr()

    def dense_weights(left: np.ndarray) -> np.ndarray:
        return inverse @ (dense.T @ left)

    def pulled(left: np.ndarray) -> np.ndarray:
        return turned @ (left - dense @ dense_weights(left))

    direction = residual = pulled(targets)
    weights, size = np.zeros_like(residual), np.square(residual).sum(axis=0) + 1e-20
    for _ in range(steps):
        pull = pulled(counted @ direction) + PENALTY * direction
        step = size / ((direction * pull).sum(axis=0) + 1e-20)
        weights, residual = weights + step * direction, residual - step * pull
        before, size = size, np.square(residual).sum(axis=0) + 1e-20
        direction = residual + size / before * direction
    return np.vstack([weights, dense_weights(targets - counted @ weights)])
