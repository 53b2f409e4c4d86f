"""In-context learning with shots for each query: `retriever` says which examples, and `order` in which order.

The defaults are those of Figure 3 of Pecher et al. 2024: the nearest by embedding, with the nearest last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.data.sampling import stream
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import prescribed_pooling
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.errors import Incompatible
from icl_bench.methods.base import Inputs, Method, Traits
from icl_bench.methods.fitted import Fitted, Saved
from icl_bench.methods.prompting.icl import SinglePrompt, require_label_scores
from icl_bench.methods.prompting.orders.base import Judge, Judged, Order
from icl_bench.methods.prompting.orders.similarity import NearestLast
from icl_bench.methods.prompting.prompter import CHUNK, Case, Prompter
from icl_bench.methods.prompting.query_shots import Asking, ShotRows
from icl_bench.methods.prompting.retrievers.base import Pool, Retriever
from icl_bench.methods.prompting.retrievers.embeddings import Embeddings
from icl_bench.methods.prompting.spending import Spending
from icl_bench.methods.prompting.text_scoring import require_text_scores
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Reading, Work, embedding, prompting, some_labelled, text_tokens

EMBEDDER_KEYS = ("embedder", "embedder_revision")


@dataclass(frozen=True, kw_only=True)
class IclSimilar(SinglePrompt):
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    embedder_revision: str | None = None
    retriever: Retriever = field(default_factory=Embeddings)
    order: Order = field(default_factory=NearestLast)

    id_name = "icl_similar"
    several_labels = True
    sources = ("split", "labels")
    id_keys = EMBEDDER_KEYS
    for_shipping = Method.for_shipping  # so that it retrieves from all labelled rows

    @cached_property
    def _pooling(self) -> str:
        return prescribed_pooling(self.embedder, self.embedder_revision) if self.retriever.embeds else "mean"

    @property
    def id_version(self) -> int:
        """Version 1 took the mean of the token states, whatever the embedder prescribes."""
        return (self._pooling != "mean") + self.retriever.id_version + self.order.id_version - 1

    @property
    def _encoder(self) -> LocalModel:
        return LocalModel(self.embedder, revision=self.embedder_revision, kind="encoder")

    def bind(self, given: Inputs) -> Self:
        if not self.retriever.embeds:
            return super().bind(given)
        encoder = given.pinned(self._encoder, "embedder")
        return replace(super().bind(given), embedder=encoder.name, embedder_revision=encoder.revision)

    def identity(self, setup: Setup) -> dict[str, Any]:
        """`id_version` tells the two common poolings apart. The default retriever and order are left out."""
        keys = super().identity(setup) | {"retriever": None, "order": None}
        if self.retriever.embeds:
            own = self._pooling not in ("mean", "cls") and Path(self.embedder).is_absolute()
            keys |= {"embedder": self._encoder.identity()["name"], "pooling": self._pooling if own else None}
        else:
            keys |= dict.fromkeys(EMBEDDER_KEYS)
        for part in (part for part in (self.retriever, self.order) if part not in (Embeddings(), NearestLast())):
            keys |= part.identity()
        return keys

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), helpers=[self._encoder] * self.retriever.embeds)

    def check(self, task: Task) -> None:
        setting, shots = f"method.order={self.order.identity()['order']}", task.setup.shots or 0
        if self.order.judges and task.corpus.several:
            raise Incompatible(f"{setting} weighs the classes against each other, and here a row has several labels.")
        if (self.order.work(shots, self.order.retrieves(shots)) or Judged()).query_logprobs:
            require_text_scores(setting, task.context)
        if self.order.judges:
            require_label_scores(setting, task.context)
        super().check(task)
        if shots > (reach := self.retriever.reach(task.size, shots)):
            raise Incompatible(f"shots={shots} is more than the {reach} rows that method.retriever chooses from.")

    def shots(self, task: Task, context: Asking, number: int) -> ShotRows:
        rows = self._choice(task, context).rows(number)
        return np.array(rows) if len(set(map(len, rows))) == 1 else rows

    def pool(self, task: Task) -> Pool:
        embedder = partial(task.context.model_cache.embedder, self._encoder, task.setup.whole_texts)
        return Pool(task, embedder if self.retriever.embeds else None)

    def load(self, saved: Saved, tuned: LocalBackend | None = None) -> Fitted:
        """Up to 0.2.0, a state had the first query's shots in place of their number."""
        return super().load(replace(saved, state={"number": len(saved.state["shots"])} | saved.state))

    def work(self, task: Task) -> list[Work] | None:
        setup, shots = task.setup, task.setup.shots or 0
        reach = self.retriever.reach(task.size, self.order.retrieves(shots))
        retrieved = min(reach, self.order.retrieves(shots))
        if (judged := self.order.work(shots, retrieved) if shots else Judged()) is None:
            return None
        rows = np.concatenate([some_labelled(task)[: self.retriever.embedded(task.size)], task.test])
        drawn = repr((setup.seed, setup.seeds, setup.train_size, shots, self.embedder, self.retriever, self.order))
        prompts = self._prompt_work(task, judged, retrieved, reach, drawn)
        return [embedding(task, self._encoder, rows), *prompts] if self.retriever.embeds else [*prompts]

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        first = task.with_rows(task.in_labelling_order, task.test[:1])
        return super().first_prompt(first if self.order.judges else task)

    def _within_context(self, task: Task, context: Asking, number: int) -> tuple[int, ShotRows]:
        """A model that judges gets candidates that fit, and after a cut it chooses again."""
        if not self.order.judges:
            return super()._within_context(task, context, number)
        prompter, number = context.prompter, self._choice(task, context).fit_candidates(number)
        while True:
            limit = prompter.limit
            number, rows = super()._within_context(task, context, number)
            if limit == prompter.limit:
                prompter.tokens, prompter.spent = 0, Spending()  # the test asks again, and its tokens count then
                return number, rows

    def _prompt_work(self, task: Task, judged: Judged, retrieved: int, reach: int, drawn: str) -> Iterator[Reading]:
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
                yield prompting(asked, rows, shots=length, shared=False, max_tokens=self.max_tokens, **options)

        calibrating = judged.content_free_probs or int(scoring in ("pmi", "contextual"))
        yield from prompts("content-free", calibrating, direct, task.test[: min(sets, len(task.test))])
        yield from prompts("labels", judged.label_probs, direct, task.test)
        for reading in prompts("queries", judged.query_logprobs, direct, task.test, length=1):
            yield replace(reading, answers=text_tokens(task.model, task.corpus))
        yield from prompts("labels", 1, task, task.test)  # which has a judged prompt's key, where it is one of those

    def _choice(self, task: Task, context: Asking) -> "ShotChoice":
        return ShotChoice(self.retriever, self.order, context.pool, context.prompter, task.texts(task.test))


@dataclass
class ShotChoice:
    """A query's shots don't depend on the other queries, so they are the same in a test and in use."""

    retriever: Retriever
    order: Order
    pool: Pool
    prompter: Prompter
    queries: Sequence[Text]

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
        retrieved = self.retriever.retrieve(self.queries, self.pool, shots and self.order.retrieves(shots))
        distinct = {own.tobytes(): own for own in retrieved}
        proposed = {key: self._propose(own, min(shots, len(own))) for key, own in distinct.items()}
        return [proposed[own.tobytes()] for own in retrieved]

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
