"""How near a text is to those that a model learnt from: the cosine of its embedding with the nearest class's centre.

A folder holds the centres, and no text or embedding of one row. The encoder is a frozen one, as tuning pulls all
texts toward the classes. Where the model has just embedded a text with it, that work is not done again.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from icl_bench.data.corpus import Corpus, Text
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.windows import Windows
from icl_bench.errors import InputError
from icl_bench.methods.tuning.linear_probe import joined

if TYPE_CHECKING:
    from icl_bench.engine.embedding import SentenceReader

CENTRES = "centres.npy"
FEWEST_ROWS = 3
"""Behind a centre. Smaller classes share one."""
PARTS = 10
"""A held-out row is measured against the centres of all parts of the families but its own."""
FAMILIAR = 1.0
_noted: ContextVar[dict[Text, float] | None] = ContextVar("nearness", default=None)


def note_nearness(texts: Sequence[Text], values: Sequence[float]) -> None:
    """For a model that comes by it as it answers."""
    if (noted := _noted.get()) is not None:
        noted.update(zip(texts, values, strict=True))


@contextmanager
def noting_nearness() -> Iterator[dict[Text, float]]:
    token = _noted.set(noted := dict[Text, float]())
    try:
        yield noted
    finally:
        _noted.reset(token)


def centres_of(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[centre, dimension], at unit length. With several labels a row, rows that have none are a class too."""
    members = (
        np.column_stack([labels, ~labels.any(axis=1)]) if labels.ndim == 2 else labels[:, None] == np.unique(labels)
    )
    members = members[:, members.sum(axis=0) >= FEWEST_ROWS].astype(bool)
    if (rest := ~members.any(axis=1)).sum() >= FEWEST_ROWS or not members.size:
        members = np.column_stack([members, rest])
    sums = members.T.astype(np.float32) @ vectors
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)


def learn_centres(
    reader: "SentenceReader", split: str, corpus: Corpus, trained: np.ndarray, tested: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the rows `trained`, and the nearness that each of the rows `tested` would have as a new one."""
    parts = _embedded(reader, split, [corpus.texts[row] for row in trained])
    vectors = np.vstack([windows.pooled(own, windows.weights(own, None)) for windows, own in parts])
    labels, part_of, nearness = corpus.labels[trained], corpus.near_families % PARTS, np.zeros(len(tested))
    for part in np.unique(part_of[tested]):
        others, own = part_of[trained] != part, part_of[tested] == part
        texts = [corpus.texts[row] for row in tested[own]]
        nearness[own] = nearness_to(centres_of(vectors[others], labels[others]), reader, split, texts)
    return centres_of(vectors, labels), nearness


def nearness_to(centres: np.ndarray, reader: "SentenceReader", split: str, texts: Sequence[Text]) -> np.ndarray:
    """[text]. That of a long one is the mean over its windows."""
    parts = _embedded(reader, split, texts)
    return np.concatenate([windows.sums((own @ centres.T).max(axis=1)) / windows.counts for windows, own in parts])


def _embedded(reader: "SentenceReader", split: str, texts: Sequence[Text]) -> Iterator[tuple[Windows, np.ndarray]]:
    """Of a vector that holds middle layers too, the first block is the embedding."""
    for windows, vectors, _ in reader.in_parts(joined(texts), split):
        own = vectors[:, : vectors.shape[1] // reader.blocks]
        yield windows, own / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-12)


def known_nearness(nearness: np.ndarray, answers: np.ndarray, about: Mapping[str, Any]) -> np.ndarray:
    """To be far from all classes is no news where the answer is the one that `about` has for `none` of these."""
    if about.get("none") in about["classes"] and answers.ndim == 1:
        nearness = np.where(answers == list(about["classes"]).index(about["none"]), FAMILIAR, nearness)
    return nearness.astype(float).round(4)


@dataclass(frozen=True)
class Nearness:
    """Of a folder, whose classifier.json has the entry `about`."""

    folder: Path
    about: Mapping[str, Any]

    def __call__(self, texts: Sequence[Text], noted: Mapping[Text, float]) -> np.ndarray:
        """[text]"""
        found = np.array([noted.get(text, np.nan) for text in texts])
        if left := np.flatnonzero(np.isnan(found)).tolist():
            with counting_cuts():  # they are not those of the model that answers
                found[left] = nearness_to(self.centres, self.reader, self.about["split"], [texts[at] for at in left])
        return found

    @cached_property
    def centres(self) -> np.ndarray:
        return np.load(self.folder / CENTRES)

    @cached_property
    def reader(self) -> "SentenceReader":
        from icl_bench.engine.embedding import SentenceReader, load_sentence_model

        try:
            return SentenceReader(load_sentence_model(LocalModel(**self.about["encoder"])), whole=self.about["whole"])
        except OSError as error:
            raise InputError(
                f"To find texts unlike its training texts, this model needs {self.about['encoder']['name']}, "
                "which did not load. Make it available, or label the rows without that: predict --no-review."
            ) from error
