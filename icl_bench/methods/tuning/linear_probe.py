"""Logistic regression on frozen sentence embeddings."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load

from icl_bench.data.corpus import Text
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import prescribed_pooling
from icl_bench.engine.models.types import Model
from icl_bench.engine.windows import Ngrams
from icl_bench.errors import Incompatible, require_at_least
from icl_bench.methods.base import Inputs, Traits, without_prompt
from icl_bench.methods.fitted import WEIGHTS, Fitted, Predictions, Saved, labels_state, trained_on
from icl_bench.methods.identity import derived, neutral
from icl_bench.methods.kept_files import as_safetensors
from icl_bench.methods.label_heads import UNSEEN, balanced_regression, fit_label_heads
from icl_bench.methods.prompting.calibration import Array, probabilities
from icl_bench.methods.search import Searchable
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.gate import learn_gate
from icl_bench.methods.work import Work, embedding, some_labelled

if TYPE_CHECKING:
    from icl_bench.engine.embedding import Embedder, SentenceReader

BODY = "body."
"""Opens the names of a tuned encoder's weights."""


def fit_head(vectors: Array, labels: np.ndarray, classes: int, c: float, families: np.ndarray | None = None) -> Array:
    """Logistic regression with the classes weighted equally: [dimension + 1, class], with the biases last.

    With several labels a row, these are `fit_label_heads`, which holds `families` out together.
    """
    if labels.ndim == 2:
        return fit_label_heads(vectors, labels, c, families)
    head, seen = np.zeros((vectors.shape[1] + 1, classes), dtype=np.float32), np.unique(labels)
    head[-1, np.setdiff1d(np.arange(classes), seen)] = UNSEEN
    if len(seen) > 1:
        model = balanced_regression(vectors, labels, c)
        head[:, seen[-len(model.coef_) :]] = np.vstack([model.coef_.T, model.intercept_])  # of two, only the second
    return head


def apply_head(head: Array, vectors: Array) -> Array:
    return probabilities((vectors @ head[:-1] + head[-1]).astype(float))


def head_predictions(
    reader: "SentenceReader", texts: Sequence[Text], head: Array, state: dict[str, Any], ngrams: Ngrams | None = None
) -> Predictions:
    """Without a gate the head knows short texts, so a long one's sentences are classified one by one, and vote."""
    several, logits, total = bool(state.get("several")), [], 0.0
    if (gate := gate_in(state)) is not None:
        vectors, seconds = reader.timed(joined(texts), gate)
        logits, total = [(vectors @ head[:-1] + head[-1]).astype(float)], seconds.sum()
    else:
        for windows, vectors, seconds in reader.in_parts(joined(texts), "long"):
            logits.append(windows.voted((vectors @ head[:-1] + head[-1]).astype(float), several))
            total += seconds.sum()
    found, start = np.vstack(logits), time.perf_counter()
    if ngrams:
        found += ngrams.logits(list(map(reader.splitter.spelt, joined(texts))))
        total += time.perf_counter() - start
    return Predictions.from_logits(found, several, seconds_per_prediction=total / len(texts))


def gate_state(gate: Array | None) -> dict[str, Any]:
    return {} if gate is None else {"gate": gate.tolist()}


def gate_in(state: dict[str, Any]) -> Array | None:
    return np.array(state["gate"], dtype=np.float32) if "gate" in state else None


@dataclass(eq=False)
class FittedHead(Fitted):
    """A regression on the embeddings of the context's encoder. After long texts, its state has a `gate`."""

    context: Context
    head: Array
    ngrams: Ngrams | None = None  # whose logits are added
    body: Any = None  # a tuned copy of the encoder, which takes its place

    @classmethod
    def read(cls, saved: Saved, untrained: Callable[[], Any]) -> "FittedHead":
        """`untrained` makes the `body`, if there was one."""
        arrays, body = load(saved.weights), None
        if tuned := {name.removeprefix(BODY): arrays.pop(name) for name in list(arrays) if name.startswith(BODY)}:
            from icl_bench.engine.training.checkpoints import restore_tensors

            restore_tensors(body := untrained(), tuned)
        head = arrays.pop("head")
        return cls(saved.context, head, Ngrams(**arrays) if arrays else None, body, state=saved.state)

    @property
    def reader(self) -> "SentenceReader":
        if self.body is None:
            return embedder_of(self.context, self.state.get("layers", False))
        return reader_of(self.body, self.context)

    def predict(self, texts: Sequence[Text]) -> Predictions:
        return head_predictions(self.reader, texts, self.head, self.state, self.ngrams)

    def files(self) -> dict[str, bytes]:
        arrays = {"head": self.head} | (self.ngrams.arrays if self.ngrams else {})
        if self.body is not None:
            from icl_bench.engine.training.checkpoints import tensors_of

            arrays |= {BODY + name: own.numpy() for name, own in tensors_of(self.body).items()}
        return {WEIGHTS: as_safetensors(arrays)}

    def shift(self, offsets: np.ndarray) -> bool:
        self.head[-1] += offsets
        return True

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        ngrams = self.ngrams and replace(self.ngrams, weights=self.ngrams.weights / np.float32(temperature))
        reader = replace(self, body=copy.deepcopy(self.body)).reader  # saving moves it, and the last loss may hold it
        return save_encoder(reader, self.head / temperature, self.state, folder, ngrams)


def save_encoder(
    reader: "SentenceReader", head: Array, state: dict[str, Any], folder: Path, ngrams: Ngrams | None = None
) -> dict[str, Any]:
    from icl_bench.engine.training.export import save_windows, save_with_head

    save_with_head(reader.model, head, folder)
    about: dict[str, Any] = {"split": "long"}
    about |= {"split": "all", "gate": state["gate"], "head": head.tolist()} if "gate" in state else {}
    about |= {"several": True} if state.get("several") else {}
    return {"library": "sentence-transformers"} | (save_windows(about, folder, ngrams) if reader.whole else {})


def joined(texts: Sequence[Text]) -> list[str]:
    return [" ".join(text) for text in texts]


def class_examples(class_texts: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The descriptions of the classes that have one, and those classes."""
    return [text for text in class_texts if text], np.flatnonzero([bool(text) for text in class_texts])


def pooling_of(model: Model | None) -> str | None:
    """For a run's id, as a folder's hash does not cover its subfolders."""
    return prescribed_pooling(model.name, model.revision) if isinstance(model, LocalModel) and model.kind else None


@dataclass(frozen=True, kw_only=True)
class Probe(Searchable):
    """A method that fits a head to a frozen encoder."""

    save: bool = neutral(False)
    pooling: str | None = derived(None)
    class_texts: tuple[str, ...] = derived(())  # what each class means

    id_keys: ClassVar[tuple[str, ...]] = ()
    role = "specialised"
    sources = ("split", "labels")
    needs = (Capability.ENCODE,)
    several_labels = True

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), shares="embeddings", saves=self.save)

    def check(self, task: Task) -> None:
        if isinstance(model := task.model, LocalModel) and model.quantization:
            raise Incompatible(f"method={self.id_name} embeds with whole weights. Pass model.quantization=null.")
        super().check(task)

    def load(self, saved: Saved) -> Fitted:
        if WEIGHTS not in saved.files:
            return super().load(saved)
        return FittedHead.read(saved, lambda: tunable(embedder_of(saved.context, saved.state["layers"])))


@dataclass(frozen=True, kw_only=True)
class LinearProbe(Probe):
    """A class's text, from `dataset.descriptions`, is a first example of it."""

    c: float = 10.0

    id_name = "linear_probe"
    id_keys = ("c",)

    def __post_init__(self) -> None:
        require_at_least(self, "method.", c=1e-9)

    def bind(self, given: Inputs) -> Self:
        texts = given.dataset.class_texts(given.corpus.classes)
        return replace(self, pooling=pooling_of(given.model), class_texts=texts)

    def resolve_defaults(self, setup: Setup) -> Setup:
        if setup.train_size == 0 and self.class_texts:
            if not all(self.class_texts):
                raise Incompatible("With train_size=0, method=linear_probe needs a description of every class.")
            return replace(without_prompt(replace(setup, train_size="full")), train_size=0)
        return without_prompt(setup)

    def fit(self, task: Task) -> Fitted:
        texts, described = class_examples(self.class_texts)
        embedder, own = embedder_of(task.context), joined(task.texts(task.labelled))
        gate = learn_gate(embedder, own, task.corpus.labels[task.labelled])
        vectors, seconds = embedder.timed([*own, *texts], gate)
        start, corpus = time.perf_counter(), task.corpus
        own_class = np.eye(len(corpus.classes), dtype=np.int64)[described] if corpus.several else described
        labels = np.concatenate([corpus.labels[task.labelled], own_class])
        families = np.append(task.families[task.labelled], [-1] * len(texts)) if corpus.several else None
        head, state = fit_head(vectors, labels, len(corpus.classes), self.c, families), gate_state(gate)
        return FittedHead(
            task.context, head, state=state | labels_state(corpus), account=trained_on(task, start, seconds.sum())
        )

    def work(self, task: Task) -> Iterator[Work]:
        yield embedding(task, task.model, np.concatenate([some_labelled(task), task.test]))


def tunable(frozen: "Embedder") -> Any:
    from icl_bench.engine.training.contrastive import with_trainable_layers

    return with_trainable_layers(frozen.model)


def reader_of(body: Any, context: Context) -> "SentenceReader":
    """For a tuned encoder, whose embeddings are not cached."""
    from icl_bench.engine.embedding import SentenceReader

    return SentenceReader(body, context.local.batch_tokens, context.setup.whole_texts)


def embedder_of(context: Context, layers: bool = False) -> "Embedder":
    context.model_cache.switch_to(context.local)
    return context.model_cache.embedder(context.local, context.setup.whole_texts, layers)
