"""In-context learning with shots for each query: `retriever` says which examples, and `order` in which order.

The defaults are those of Figure 3 of Pecher et al. 2024: the nearest by embedding, with the nearest last.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import prescribed_pooling
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.errors import Incompatible
from icl_bench.methods.base import Inputs, Traits
from icl_bench.methods.fitted import Fitted, Saved
from icl_bench.methods.prompting.icl import SinglePrompt, require_label_scores
from icl_bench.methods.prompting.orders.base import Judged, Order
from icl_bench.methods.prompting.orders.similarity import NearestLast
from icl_bench.methods.prompting.query_shots import Asking, ShotRows
from icl_bench.methods.prompting.retrievers.base import Pool, Retriever
from icl_bench.methods.prompting.retrievers.embeddings import Embeddings
from icl_bench.methods.prompting.shot_choice import ShotChoice, choice_work
from icl_bench.methods.prompting.text_scoring import require_text_scores
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Work, embedding, some_labelled

EMBEDDER_KEYS = ("embedder", "embedder_revision")


@dataclass(frozen=True, kw_only=True)
class IclSimilar(SinglePrompt):
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    embedder_revision: str | None = None
    retriever: Retriever = field(default_factory=Embeddings)
    order: Order = field(default_factory=NearestLast)

    id_name = "icl_similar"
    sources = ("split", "labels")
    id_keys = EMBEDDER_KEYS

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
            return self
        encoder = given.pinned(self._encoder, "embedder")
        return replace(self, embedder=encoder.name, embedder_revision=encoder.revision)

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
        return Pool(task, partial(task.context.model_cache.embedder, self._encoder) if self.retriever.embeds else None)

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
        return [
            *(embedding(task, embedder, rows) for embedder in [self._encoder] * self.retriever.embeds),
            *choice_work(task, judged, retrieved, reach, drawn, self.max_tokens),
        ]

    @property
    def _judges(self) -> bool:
        return self.order.judges

    def _most_shots(self, task: Task, context: Asking) -> int:
        shots = task.setup.shots or 0
        return self._choice(task, context).fit_candidates(shots) if self.order.judges else shots

    def _choice(self, task: Task, context: Asking) -> ShotChoice:
        return ShotChoice(self.retriever, self.order, context.pool, context.prompter, task.texts(task.test))
