"""From a retriever and an order to each query's shots, within the model's context."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.data.sampling import stream
from icl_bench.methods.prompting.orders.base import Judge, Judged, Order
from icl_bench.methods.prompting.prompter import CHUNK, Case, Prompter
from icl_bench.methods.prompting.retrievers.base import Pool, Retriever
from icl_bench.methods.task import Task
from icl_bench.methods.work import Reading, prompting, text_tokens


@dataclass
class ShotChoice:
    """A query's shots don't depend on the other queries, so they are the same in a test and in use."""

    retriever: Retriever
    order: Order
    pool: Pool
    prompter: Prompter
    queries: Sequence[Text]
    _proposed: dict[int, list[np.ndarray]] = field(default_factory=dict, init=False)  # by the number of shots

    def rows(self, shots: int) -> list[np.ndarray]:
        """For each query, rows of the corpus. It gets fewer than `shots` where the pool has no more for it."""
        candidates = self._candidates(shots)
        if self.order.choose is None or not shots:
            return [self.pool.task.labelled[own[0]] for own in candidates]
        with self.prompter.direct():
            places = self.order.choose(candidates, shots, Judge(self.prompter, self.pool, self.queries))
        return [self.pool.task.labelled[own] for own in places]

    def fit_candidates(self, shots: int) -> int:
        """Apply `overflow` before the model judges anything, and return the number of shots that stay."""
        with self.prompter.direct():
            return self.prompter.fit(self._candidate_cases, shots)

    def _candidates(self, shots: int) -> list[np.ndarray]:
        """The same retrieved examples give the same array, so that the model judges one fixed set only once."""
        if shots not in self._proposed:
            retrieved = self.retriever.retrieve(self.queries, self.pool, shots and self.order.retrieves(shots))
            distinct = {own.tobytes(): own for own in retrieved}
            proposed = {key: self._propose(own, min(shots, len(own))) for key, own in distinct.items()}
            self._proposed[shots] = [proposed[own.tobytes()] for own in retrieved]
        return self._proposed[shots]

    def _propose(self, retrieved: np.ndarray, shots: int) -> np.ndarray:
        if not shots:
            return retrieved[None]
        random = stream(self.pool.task.setup.seed_of("orderings"), f"orderings of {retrieved.tolist()}")
        return np.asarray(self.order.propose(retrieved, shots, random))

    def _candidate_cases(self, shots: int) -> list[Case]:
        task, groups = self.pool.task, dict[int, tuple[np.ndarray, list[Text]]]()
        for own, query in zip(self._candidates(shots), self.queries, strict=True):
            groups.setdefault(id(own), (own, []))[1].append(query)
        return [(task.examples(task.labelled[places]), texts) for own, texts in groups.values() for places in own]


def choice_work(
    task: Task, judged: Judged, retrieved: int, reach: int, drawn: Any, max_tokens: int
) -> Iterator[Reading]:
    """The prompts of a run in which each query gets `retrieved` of `reach` examples."""
    shots, scoring, sets = task.setup.shots or 0, task.setup.scoring, math.comb(reach, retrieved)
    direct = task.with_setup(scoring="direct")

    def prompts(kind: str, number: int, asked: Task, rows: np.ndarray, length: int = shots) -> Iterator[Reading]:
        """`number` for each row. The tree of a batch has only so many different examples at each depth."""
        queries = min(len(rows), math.ceil(CHUNK / max(1, number)))
        nodes = sum(
            min(math.perm(reach, depth), min(queries, sets) * min(number, math.perm(retrieved, depth)))
            for depth in range(1, length + 1)
        )
        for at in range(number):
            options: dict[str, Any] = {"drawn": (drawn, kind, at), "own_shots": nodes / (queries * number)}
            yield prompting(asked, rows, shots=length, shared=False, max_tokens=max_tokens, **options)

    calibrating = judged.content_free_probs or int(scoring in ("pmi", "contextual"))
    yield from prompts("content-free", calibrating, direct, task.test[: min(sets, len(task.test))])
    yield from prompts("labels", judged.label_probs, direct, task.test)
    for reading in prompts("queries", judged.query_logprobs, direct, task.test, length=1):
        yield replace(reading, answers=text_tokens(task.model, task.corpus))
    yield from prompts("labels", 1, task, task.test)  # which has a judged prompt's key, where it is one of those
