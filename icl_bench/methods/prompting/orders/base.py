"""What an order is, and what it may ask the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.errors import InputError, require_at_least
from icl_bench.methods.identity import Part
from icl_bench.methods.prompting.calibration import Array, probabilities
from icl_bench.methods.prompting.prompter import Case, Prompter, Shots
from icl_bench.methods.prompting.retrievers.base import Pool

MAX_PER_QUERY = 10_000
Candidates = Sequence[np.ndarray]
"""For each query, [candidate, shot]: places in the pool, as they stand in the prompt."""


@dataclass(frozen=True)
class Judge:
    """The run's model, uncalibrated. Each answer has an entry for each query, whose candidates are scored together."""

    prompter: Prompter
    pool: Pool
    queries: Sequence[Text]

    def label_probs(self, candidates: Candidates) -> list[Array]:
        """[candidate, label]: p(label | candidate, query)."""
        return _by_query(probabilities(self.prompter.label_scores(self._cases(candidates))), candidates)

    def content_free_probs(self, candidates: Candidates) -> list[Array]:
        """[candidate, label]: the mean of p(label | candidate, input) over the content-free inputs."""
        distinct = {own.tobytes(): own for own in candidates}
        scores = self.prompter.scores([self._shots(places) for own in distinct.values() for places in own], [])[1]
        found = dict(zip(distinct, _by_query(probabilities(scores).mean(axis=1), [*distinct.values()]), strict=True))
        return [found[own.tobytes()] for own in candidates]

    def query_logprobs(self, candidates: Candidates) -> list[Array]:
        """[candidate]: log p(query | candidate), which only a decoder that runs here gives."""
        return _by_query(self.prompter.query_scores(self._cases(candidates)), candidates)

    def _shots(self, places: np.ndarray) -> Shots:
        self.pool.labels(places)
        return self.pool.task.examples(self.pool.task.labelled[places])

    def _cases(self, candidates: Candidates) -> list[Case]:
        pairs = zip(candidates, self.queries, strict=True)
        cases: list[Case] = [(self._shots(places), [query]) for own, query in pairs for places in own]
        if self.prompter.setup.overflow == "truncate":  # a new text may be longer than any that the run met
            return [(shots, self.prompter.fitting(shots, texts)) for shots, texts in cases]
        return cases


def _by_query(values: Array, candidates: Candidates) -> list[Array]:
    return np.split(values, np.cumsum([len(own) for own in candidates])[:-1])


@dataclass(frozen=True, kw_only=True)
class Judged:
    """For the bill: how many of one query's candidates go through each of the judge's methods."""

    label_probs: int = 0
    content_free_probs: int = 0
    query_logprobs: int = 0  # of one example each


@dataclass(frozen=True, kw_only=True)
class Order(Part):
    """A subclass gives `propose`. One that asks the model also gives `choose` and `work`."""

    group = "order"
    sources: ClassVar[tuple[str, ...]] = ("order",)
    choose: ClassVar[Any] = None
    """`choose(candidates, shots, judge)` gives each query's examples as they stand in its prompt. Without it, a
    query gets its first candidate."""

    def retrieves(self, shots: int) -> int:
        """How many examples it wants for each query."""
        return shots

    def propose(self, retrieved: np.ndarray, shots: int, random: np.random.RandomState) -> np.ndarray:
        """One query's candidates, [candidate, shot], from its `retrieved` examples, which are nearest first."""
        raise NotImplementedError

    def work(self, shots: int, retrieved: int) -> Judged | None:
        """With None, its finished runs are timed instead."""
        return None if self.judges else Judged()

    @property
    def judges(self) -> bool:
        return self.choose is not None


def require_counts(order: Order, *keys: str) -> None:
    """Check keys that count one query's examples or candidates."""
    require_at_least(order, "method.order.", **dict.fromkeys(keys, 1))
    for key in (key for key in keys if getattr(order, key) > MAX_PER_QUERY):
        raise InputError(f"method.order.{key} is {getattr(order, key):,}, and the limit is {MAX_PER_QUERY:,}.")
