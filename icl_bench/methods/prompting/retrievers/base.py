"""What a retriever is, and the pool that it chooses from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from icl_bench.data.corpus import Text, text_key
from icl_bench.errors import InputError
from icl_bench.methods.identity import Part
from icl_bench.methods.task import Task

Embed = Callable[[Sequence[str]], np.ndarray]


class Pool:
    """A run's labelled rows. An example is known by its place in `texts`, and each label that is read is noted."""

    def __init__(self, task: Task, embedder: Callable[[], Embed] | None = None) -> None:
        self.task, self._embedder = task, embedder
        self.read = np.zeros(task.size, dtype=bool)

    def __len__(self) -> int:
        return len(self.read)

    @cached_property
    def texts(self) -> list[str]:
        return [" ".join(text) for text in self.task.texts(self.task.labelled)]

    def labels(self, places: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The classes of these examples, or of all, which then count in `labels_used`."""
        self.read[places] = True
        return self.task.corpus.labels[self.task.labelled[places]]

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """[text, dimension]: unit vectors from `method.embedder`."""
        if self._embedder is None:
            raise InputError("A retriever that uses embeddings must say so, with `embeds = True` in its class.")
        return self._embedder()(texts)

    @cached_property
    def vectors(self) -> np.ndarray:
        """[example, dimension]"""
        return self.embed(self.texts)

    def random(self) -> np.random.RandomState:
        """A new generator, from the run's seed for shots."""
        return self.task.random("shots")

    def places_of(self, text: Text) -> list[int]:
        """The examples with this text, whatever its letter case or spacing."""
        return self._places.get(text_key(text), [])

    @cached_property
    def _places(self) -> dict[bytes, list[int]]:
        places: dict[bytes, list[int]] = {}
        for place, text in enumerate(self.task.texts(self.task.labelled)):
            places.setdefault(text_key(text), []).append(place)
        return places


@dataclass(frozen=True, kw_only=True)
class Retriever(Part):
    """A subclass gives `scores`, and `pick` if it takes other examples than the top ones."""

    group = "retriever"
    sources: ClassVar[tuple[str, ...]] = ("shots",)
    embeds: ClassVar[bool] = False  # whether it uses `method.embedder`, which is then part of the run's id

    def scores(self, queries: Sequence[str], pool: Pool) -> Iterable[Sequence[float] | np.ndarray]:
        """For each query, a number for each example. Higher is nearer, and minus infinity is never taken."""
        raise NotImplementedError

    def pick(self, ranked: np.ndarray, scores: np.ndarray, pool: Pool, number: int) -> np.ndarray:
        """The ranks of the `number` examples that one query gets. `ranked` and its `scores` are nearest first."""
        return np.arange(number)

    def reach(self, size: int, number: int) -> int:
        """How many of a pool's `size` examples it may hand out over all queries, if each gets `number`."""
        return size

    def embedded(self, size: int) -> int:
        """How many of them it embeds, for the bill."""
        return size

    def retrieve(self, queries: Sequence[Text], pool: Pool, number: int) -> list[np.ndarray]:
        """Each query's examples, nearest first, with ties going to the earlier row. None has the query's own text."""
        found = []
        for query, given in zip(queries, self.scores([" ".join(query) for query in queries], pool), strict=True):
            scores = np.array(given, dtype=float)
            if scores.shape != (len(pool),) or np.isnan(scores).any():
                raise InputError(
                    f"{type(self).__name__}.scores must give each query {len(pool):,} numbers, one for each of "
                    f"pool.texts, and no NaN. It gave the shape {scores.shape}, with {np.isnan(scores).sum()} NaN."
                )
            scores[pool.places_of(query)] = -np.inf
            ranked = np.argsort(-scores, kind="stable")[: (scores > -np.inf).sum()]
            taken = min(number, len(ranked))
            found.append(ranked[np.sort(self.pick(ranked, scores[ranked], pool, taken)) if taken else []])
        return found
