"""A classifier on a frozen encoder that also uses what costs no label: its middle layers, the classes' names,
character n-grams and unlabelled texts."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from icl_bench.data.dataset import Dataset
from icl_bench.data.descriptions import by_class
from icl_bench.errors import Incompatible, require_at_least
from icl_bench.methods.base import Inputs, without_prompt
from icl_bench.methods.fitted import Fitted, labels_state, trained_on
from icl_bench.methods.identity import derived
from icl_bench.methods.pool import pool_of, with_unlabelled
from icl_bench.methods.task import Setup, Task
from icl_bench.methods.tuning.discriminant import Names, fit_discriminant
from icl_bench.methods.tuning.gate import learn_gate
from icl_bench.methods.tuning.label_ridge import fit_label_ridge
from icl_bench.methods.tuning.linear_probe import (
    FittedHead,
    Probe,
    embedder_of,
    gate_state,
    joined,
    pooling_of,
)
from icl_bench.methods.tuning.ngrams import fit_ngrams, ngram_features, with_weights
from icl_bench.methods.work import VECTOR_BYTES, Work, embedding, some_labelled

ENOUGH_LABELS = 16
"""With so many a class on average, unlabelled texts no longer help, and are not read."""


def meanings(dataset: Dataset, classes: tuple[str, ...]) -> tuple[str, ...]:
    """For each class its name in plain words, and any description. Names such as c1 and c2 are left out."""
    names = [plain_words(word) for word in dataset.wording("question", classes).label_words]
    coded = len({re.sub(r"\b[a-z]\b|\W", "", re.sub(r"\d", " ", name.lower())) for name in names}) < 2
    sentences = [entry["description"] for entry in by_class(dataset.descriptions, classes)]
    texts = [": ".join(filter(None, ["" if coded else name, own])) for name, own in zip(names, sentences, strict=True)]
    return tuple(texts) if sum(map(bool, texts)) > 1 else ()


def plain_words(name: str) -> str:
    """As "card arrival" for card_arrival, CARD_ARRIVAL or cardArrival."""
    return " ".join(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).lower().split())


@dataclass(frozen=True, kw_only=True)
class StrongProbe(Probe):
    layers: bool = True
    names: bool = True
    ngrams: bool = True
    unlabelled: int = 1000
    pool: str | None = derived(None)  # a hash of the file's rows that have no label

    id_name = "strong_probe"
    id_keys = ("layers", "names", "ngrams", "unlabelled")

    def __post_init__(self) -> None:
        require_at_least(self, "method.", unlabelled=0)

    def bind(self, given: Inputs) -> Self:
        corpus = given.corpus
        pool = with_unlabelled(corpus).digest if corpus.unlabelled and self.unlabelled and not corpus.several else None
        return replace(
            self, pooling=pooling_of(given.model), class_texts=meanings(given.dataset, corpus.classes), pool=pool
        )

    def resolve_defaults(self, setup: Setup) -> Setup:
        if setup.train_size != 0:
            return replace(without_prompt(setup), whole_texts=True)
        if not (self.names and self.class_texts and all(self.class_texts)):
            raise Incompatible(
                "With train_size=0, method=strong_probe needs a name or a description that tells what each class "
                "means. Pass dataset.descriptions."
            )
        return replace(self.resolve_defaults(replace(setup, train_size="full")), train_size=0)

    def check(self, task: Task) -> None:
        if task.corpus.several and not task.size:
            raise Incompatible("Names alone don't tell how many labels a row has. Raise train_size, or prompt a model.")
        super().check(task)

    def fit(self, task: Task) -> Fitted:
        corpus, labels, pool = task.corpus, task.corpus.labels[task.labelled], self._pool(task)
        embedder, own = embedder_of(task.context, self.layers), joined(task.texts(task.labelled))
        names = self.class_texts if self.names and self.class_texts else ("",) * len(corpus.classes)
        others = joined([with_unlabelled(corpus).texts[row] for row in pool])
        gate = learn_gate(embedder, own, labels)
        found, seconds = embedder.timed([*own, *names, *others], gate)
        vectors, named, unlabelled = np.split(found, [len(own), len(own) + len(names)])
        start, metrics = time.perf_counter(), {"unlabelled_used": float(len(pool))}
        if corpus.several:
            table, counted = ngram_features(list(map(embedder.splitter.spelt, [*own, *names])))
            every = np.vstack([vectors, named * np.array(list(map(bool, names)))[:, None]])
            head, weights = fit_label_ridge(every, counted * self.ngrams, labels, task.families[task.labelled])
            ngrams = with_weights(table, weights) if self.ngrams else None
        else:
            given = Names(named, np.array(list(map(bool, names))))
            learnt = fit_discriminant(vectors, labels, given, unlabelled, embedder.blocks, task.families[task.labelled])
            head, metrics = learnt.head, metrics | {"name_rows": learnt.name_rows, "ridge": learnt.ridge}
            spelt = [embedder.splitter.spelt(own[row]) for row in learnt.rows]
            ngrams = fit_ngrams(spelt, labels[learnt.rows], learnt.left_out) if self.ngrams else None
        account = trained_on(task, start, seconds.sum())
        account.metrics |= metrics
        account.examples |= {"dev": pool[pool < len(corpus.texts)]} if len(pool) else {}
        state = gate_state(gate) | labels_state(corpus) | {"layers": self.layers}
        return FittedHead(task.context, head, ngrams, state=state, account=account)

    def work(self, task: Task) -> Iterator[Work]:
        rows = np.concatenate([some_labelled(task), task.test, self._pool(task, some_labelled(task))])
        plain = embedding(task, task.model, rows)
        yield replace(plain, key="layers", cached=2 * VECTOR_BYTES) if self.layers else plain

    def _pool(self, task: Task, labelled: np.ndarray | None = None) -> np.ndarray:
        """Rows of `with_unlabelled` of which it reads the texts alone."""
        corpus = task.corpus
        if not self.unlabelled or corpus.several or task.size >= ENOUGH_LABELS * len(corpus.classes):
            return task.test[:0]
        labelled, rows = task.labelled if labelled is None else labelled, pool_of(task, self.unlabelled + task.size)
        return rows[~np.isin(rows, labelled)][: self.unlabelled]
