"""In-context learning with shots for each query: `retriever` says which examples, and `order` in which order.

The defaults are those of Figure 3 of Pecher et al. 2024: the nearest by embedding, with the nearest last.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import prescribed_pooling
from icl_bench.engine.models.types import Model
from icl_bench.errors import Incompatible
from icl_bench.methods.base import Context, Outcome, Predictions
from icl_bench.methods.helper_model import pinned
from icl_bench.methods.prompting.base import apply_prompt
from icl_bench.methods.prompting.icl import SinglePrompt
from icl_bench.methods.prompting.orders.base import Judged, Order
from icl_bench.methods.prompting.orders.similarity import NearestLast
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.prompting.retrievers.base import Pool, Retriever
from icl_bench.methods.prompting.retrievers.embeddings import Embeddings
from icl_bench.methods.prompting.shot_choice import ShotChoice, choice_work
from icl_bench.methods.prompting.text_scoring import require_text_scores
from icl_bench.methods.task import Setup, Task
from icl_bench.methods.work import Work, embedding, some_labelled

EMBEDDER_KEYS = ("embedder", "embedder_revision")


@dataclass(frozen=True, kw_only=True)
class IclSimilar(SinglePrompt):
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    embedder_revision: str | None = None
    retriever: Retriever = field(default_factory=Embeddings)
    order: Order = field(default_factory=NearestLast)

    id_name: ClassVar[str] = "icl_similar"
    sources: ClassVar[tuple[str, ...]] = ("split", "labels")
    id_keys: ClassVar[tuple[str, ...]] = EMBEDDER_KEYS
    parts: ClassVar[tuple[str, ...]] = ("retriever", "order")

    @cached_property
    def _pooling(self) -> str:
        return prescribed_pooling(self.embedder, self.embedder_revision) if self.retriever.embeds else "mean"

    @property
    def id_version(self) -> int:
        """Version 1 took the mean of the token states, whatever the embedder prescribes."""
        return (self._pooling != "mean") + self.retriever.id_version + self.order.id_version - 1

    def helpers(self) -> list[LocalModel]:
        return [LocalModel(self.embedder, revision=self.embedder_revision, kind="encoder")] * self.retriever.embeds

    def resolve(self, dataset: str, memo: Path) -> Self:
        if not self.retriever.embeds:
            return self
        model = pinned(self.helpers()[0], "embedder", memo)
        return replace(self, embedder=model.name, embedder_revision=model.revision)

    def identity(self, setup: Setup) -> dict[str, Any]:
        """`id_version` tells the two common poolings apart. The default retriever and order are left out."""
        keys = super().identity(setup) | {"retriever": None, "order": None}
        if self.retriever.embeds:
            own = self._pooling not in ("mean", "cls") and Path(self.embedder).is_absolute()
            keys |= {"embedder": self.helpers()[0].identity()["name"], "pooling": self._pooling if own else None}
        for part in (part for part in (self.retriever, self.order) if part not in (Embeddings(), NearestLast())):
            keys |= part.identity()
        return keys

    def ignored(self, setup: Setup) -> tuple[str, ...]:
        return (*super().ignored(setup), *(() if self.retriever.embeds else EMBEDDER_KEYS))

    def check_model(self, name: str, model: Model, setup: Setup) -> None:
        super().check_model(name, model, setup)
        setting, shots = f"method.order={self.order.identity()['order']}", setup.shots or 0
        if (self.order.work(shots, self.order.retrieves(shots)) or Judged()).query_logprobs:
            require_text_scores(setting, model, self.uses_chat(model, setup))
        if self.order.judges and Capability.SCORE not in model.capabilities:
            raise Incompatible(f"{setting} takes label probabilities: pass model.logprobs=true for a chat endpoint.")

    def check(self, task: Task) -> None:
        super().check(task)
        if (shots := task.setup.shots or 0) > (reach := self.retriever.reach(task.size, shots)):
            raise Incompatible(f"shots={shots} is more than the {reach} rows that method.retriever chooses from.")

    def shots(self, task: Task, context: Context, number: int) -> np.ndarray:
        return np.array(self._choice(task, context, self.prompter(context), task.texts(task.test)).rows(number))

    def first_prompt(self, task: Task, context: Context) -> tuple[str, Prompter]:
        if self._has_own_shots:
            return super().first_prompt(task, context)
        choice = self._choice(task, context, prompter := self.prompter(context), task.texts(task.test))
        shots, first = choice.fit_candidates(task.setup.shots or 0), replace(choice, queries=choice.queries[:1])
        [(examples, [query])] = first.cases(first.fit_chosen(shots))
        return prompter.prompt(examples, query), prompter

    def evaluate(self, task: Task, context: Context, prompter: Prompter) -> Outcome:
        if self._has_own_shots:
            return super().evaluate(task, context, prompter)
        choice = self._choice(task, context, prompter, task.texts(task.test))
        rows = choice.rows(choice.fit_chosen(choice.fit_candidates(task.setup.shots or 0)))
        outcome = self._tested(task, prompter, rows)
        read = np.union1d(outcome.examples["shots"], task.labelled[choice.pool.read])
        if len(read) > len(outcome.examples["shots"]):
            outcome.examples["pool"], outcome.metrics["labels_used"] = read, len(read)
        if self.order.judges:  # a prediction costs all of its query's candidates
            outcome.metrics["seconds_per_prediction"] = prompter.spent.seconds / len(rows)
            outcome.metrics["tokens_per_prediction"] = prompter.spent.tokens / len(rows)
        return outcome

    def predict(
        self, texts: Sequence[Text], state: dict[str, Any], context: Context, task: Callable[[], Task]
    ) -> Predictions:
        prompter = replace(self.prompter(context), limit=state["limit"])
        return apply_prompt(prompter, self._choice(task(), context, prompter, texts).cases(len(state["shots"])), state)

    def work(self, task: Task, model: Model | None) -> list[Work] | None:
        setup, shots = task.setup, task.setup.shots or 0
        reach = self.retriever.reach(task.size, self.order.retrieves(shots))
        retrieved = min(reach, self.order.retrieves(shots))
        if (judged := self.order.work(shots, retrieved) if shots else Judged()) is None:
            return None
        rows = np.concatenate([some_labelled(task)[: self.retriever.embedded(task.size)], task.test])
        drawn = repr((setup.seed, setup.seeds, setup.train_size, shots, self.embedder, self.retriever, self.order))
        return [
            *(embedding(task, embedder, rows) for embedder in self.helpers()),
            *choice_work(task, model, judged, retrieved, reach, drawn, self.max_tokens),
        ]

    @property
    def _has_own_shots(self) -> bool:
        """Whether a subclass overrides `shots`, which then gives its examples."""
        return type(self).shots is not IclSimilar.shots

    def _choice(self, task: Task, context: Context, prompter: Prompter, queries: Sequence[Text]) -> ShotChoice:
        embedder = (lambda: context.model_cache.embedder(self.helpers()[0])) if self.retriever.embeds else None
        return ShotChoice(self.retriever, self.order, Pool(task, embedder), prompter, queries)
