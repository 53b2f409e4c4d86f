"""A classifier on an encoder that also uses what costs no label: its middle layers, the classes' names, character
n-grams, unlabelled texts and a short tuning."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from icl_bench.data.dataset import Dataset
from icl_bench.data.descriptions import by_class
from icl_bench.engine.cuts import EMBEDDED_TOKENS
from icl_bench.errors import Incompatible, require_at_least
from icl_bench.methods.base import Inputs, Traits, without_prompt
from icl_bench.methods.fitted import Fitted, labels_state, trained_on
from icl_bench.methods.identity import derived
from icl_bench.methods.pool import pool_of, with_unlabelled
from icl_bench.methods.prompting.calibration import Array
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.discriminant import Discriminant, Names, fit_discriminant
from icl_bench.methods.tuning.gate import learn_gate
from icl_bench.methods.tuning.label_ridge import fit_label_ridge
from icl_bench.methods.tuning.linear_probe import (
    FittedHead,
    Probe,
    embedder_of,
    gate_state,
    joined,
    pooling_of,
    reader_of,
    tunable,
)
from icl_bench.methods.tuning.ngrams import fit_ngrams, ngram_features, with_weights
from icl_bench.methods.tuning.short_tuning import (
    FEWEST_TUNED,
    Schedule,
    softened,
    suits_tuning,
    surplus,
    tune,
    tuned_rows,
    worth_tuning,
)
from icl_bench.methods.work import (
    PADDING,
    SAMPLED_TEXTS,
    VECTOR_BYTES,
    Reading,
    Training,
    Work,
    embedding,
    some_labelled,
    tokens_of,
)

TUNING_TOKENS = 100_000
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
    tuning_tokens: int | None = 0  # `bind` fills in a None
    pool: str | None = derived(None)  # a hash of the file's rows that have no label

    id_name = "strong_probe"
    id_keys = ("layers", "names", "ngrams", "unlabelled")

    def __post_init__(self) -> None:
        require_at_least(self, "method.", unlabelled=0, tuning_tokens=0)

    @property
    def sources(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*Probe.sources, "batches") if self.tuning_tokens else Probe.sources

    def bind(self, given: Inputs) -> Self:
        corpus = given.corpus
        pool = with_unlabelled(corpus).digest if corpus.unlabelled and self.unlabelled and not corpus.several else None
        if (tokens := self.tuning_tokens) is None:
            tokens = TUNING_TOKENS if suits_tuning(corpus) and not given.as_student else 0
        texts = meanings(given.dataset, corpus.classes)
        return replace(self, pooling=pooling_of(given.model), class_texts=texts, pool=pool, tuning_tokens=tokens)

    def traits(self, context: Context) -> Traits:
        traits = super().traits(context)
        return replace(traits, shares=None) if self.tuning_tokens and context.setup.train_size else traits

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
        if task.corpus.several and self.tuning_tokens:
            raise Incompatible("With several labels a row, strong_probe tunes no encoder. Take method=setfit for that.")
        super().check(task)

    def fit(self, task: Task) -> Fitted:
        corpus, labels, pool = task.corpus, task.corpus.labels[task.labelled], self._pool(task)
        embedder, own = embedder_of(task.context, self.layers), joined(task.texts(task.labelled))
        names = self.class_texts if self.names and self.class_texts else ("",) * len(corpus.classes)
        others, gate = joined([with_unlabelled(corpus).texts[row] for row in pool]), learn_gate(embedder, own, labels)
        schedule = self._schedule(task) if gate is None else None
        found, seconds = embedder.timed([*own, *names, *(() if schedule else others)], gate)
        start, metrics = time.perf_counter(), {"unlabelled_used": float(len(pool))}
        spelt, given = list(map(embedder.splitter.spelt, [*own, *names])), np.array(list(map(bool, names)))
        families, body, curves = task.families[task.labelled], None, {}

        def learn(found: Array, frozen: Discriminant | None = None) -> Discriminant:
            vectors, named, unlabelled = np.split(found, [len(own), len(spelt)])
            return fit_discriminant(vectors, labels, Names(named, given), unlabelled, embedder.blocks, families, frozen)

        if corpus.several:
            table, counted = ngram_features(spelt)
            found[len(own) :] *= given[:, None]
            head, weights = fit_label_ridge(found, counted * self.ngrams, labels, families)
            ngrams = with_weights(table, weights) if self.ngrams else None
        else:
            rows = (learnt := learn(found)).rows
            if schedule and not worth_tuning(labels, learnt.skill):
                return replace(self, tuning_tokens=0).fit(task)
            ngrams = fit_ngrams([spelt[row] for row in rows], labels[rows], learnt.left_out) if self.ngrams else None
            if schedule:
                kept = tuned_rows(labels, task.random("batches"))
                named = np.flatnonzero(given & (learnt.name_rows > 0))
                texts = [spelt[at] for at in np.append(kept, len(own) + named)]
                body, soft = tunable(embedder), softened(learnt.head, found[: len(own)], labels)
                curves = tune(body, texts, np.append(labels[kept], named), soft, schedule, task)
                learnt = learn(reader_of(body, task.context)([*own, *names, *others]), learnt)
            head, metrics = learnt.head, metrics | {"name_rows": learnt.name_rows, "ridge": learnt.ridge}
        account = replace(trained_on(task, start, seconds.sum()), curves=curves)
        account.metrics |= metrics | {"tuning_steps": schedule.steps if schedule else 0}
        account.examples |= {"dev": pool[pool < len(corpus.texts)]} if len(pool) else {}
        state = gate_state(gate) | labels_state(corpus) | {"layers": self.layers}
        return FittedHead(task.context, head, ngrams, body, state=state, account=account)

    def work(self, task: Task) -> Iterator[Work]:
        rows = np.concatenate([labelled := some_labelled(task), task.test, self._pool(task, labelled)])
        plain = embedding(task, task.model, rows)
        frozen = replace(plain, key="layers", cached=2 * VECTOR_BYTES) if self.layers else plain
        if plain.tokens < EMBEDDED_TOKENS and (schedule := self._schedule(task)):
            yield replace(frozen, rows=labelled)
            yield Training(None, schedule.steps, schedule.steps * schedule.batch_size * plain.tokens * PADDING)
            yield Reading(None, rows, plain.tokens)
        else:
            yield frozen

    def _schedule(self, task: Task) -> Schedule | None:
        if not self.tuning_tokens or (rows := task.size - surplus(task.corpus.labels[task.labelled])) < FEWEST_TUNED:
            return None
        texts = task.texts(task.labelled[:: 1 + task.size // SAMPLED_TEXTS])
        tokens = tokens_of(task.model, texts, EMBEDDED_TOKENS) + 2
        schedule = Schedule.of(rows, len(task.corpus.classes), tokens, self.tuning_tokens)
        return schedule if schedule.steps else None

    def _pool(self, task: Task, labelled: np.ndarray | None = None) -> np.ndarray:
        """Rows of `with_unlabelled` of which it reads the texts alone."""
        corpus = task.corpus
        if not self.unlabelled or corpus.several or task.size >= ENOUGH_LABELS * len(corpus.classes):
            return task.test[:0]
        labelled, rows = task.labelled if labelled is None else labelled, pool_of(task, self.unlabelled + task.size)
        return rows[~np.isin(rows, labelled)][: self.unlabelled]
