"""What a method's `fit` returns. The same object is scored, saved, and asked about new texts."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from icl_bench.data.corpus import Corpus, Text
from icl_bench.errors import InputError
from icl_bench.methods import pickling
from icl_bench.methods.task import Context, Task

WEIGHTS, PICKLE = "weights.safetensors", "model.pickle"
TOTALS = ("tokens", "tokens_computed", "prompts_computed")
"""The metrics that add up over a run's steps."""


@dataclass(frozen=True)
class Predictions:
    """`labels` is [text], with -1 for an answer that is no label. `probs` is [text, class].

    With several labels a row, `labels` is [text, class] of 0 and 1, and each class has a probability of its own.
    """

    labels: np.ndarray
    probs: np.ndarray | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)  # what they cost, and what went wrong
    sent: np.ndarray | None = None  # [text]: of a cascade, whether it is for the large model to answer
    replies: Sequence[str] | None = None  # [text]: what a model wrote, where its label was read from that
    unread: np.ndarray | None = None  # [text]: with several labels a row, whether it has none for want of an answer

    @property
    def answered(self) -> np.ndarray:
        """[text]"""
        if self.labels.ndim == 1:
            return self.labels >= 0
        return np.ones(len(self.labels), dtype=bool) if self.unread is None else ~self.unread

    @classmethod
    def of(cls, probs: np.ndarray, **metrics: float) -> "Predictions":
        return cls(probs.argmax(axis=-1), probs, metrics)

    @classmethod
    def each(cls, probs: np.ndarray, **metrics: float) -> "Predictions":
        """Several labels a row: each one that is likelier than not."""
        return cls((probs > 0.5).astype(np.int64), probs, metrics)

    @classmethod
    def from_logits(cls, logits: np.ndarray, several: bool, **metrics: float) -> "Predictions":
        if several:
            return cls.each(special.expit(logits), **metrics)
        return cls.of(special.softmax(logits, axis=-1), **metrics)

    def agrees_with(self, other: "Predictions", tolerance: float = 1e-8) -> bool:
        if self.probs is None or other.probs is None:
            return np.array_equal(self.labels, other.labels)
        return self.probs.shape == other.probs.shape and np.allclose(self.probs, other.probs, atol=tolerance)


@dataclass(kw_only=True)
class Account:
    """What a fit has read and cost, for the run's record."""

    examples: dict[str, np.ndarray] = field(default_factory=dict)  # the rows used, by role
    metrics: dict[str, float] = field(default_factory=dict)  # at least labels_used
    prompt: str | None = None
    candidates: list[dict[str, Any]] = field(default_factory=list)
    trials: list[dict[str, Any]] = field(default_factory=list)  # the settings that a search tried, best first
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    runtime_info: Callable[[], dict[str, Any]] = dict  # device, threads and scoring path, once the model has run


@dataclass(frozen=True)
class Saved:
    """What `Method.load` gets. Of a run, `files` has only the weights that `method.save=true` kept."""

    state: dict[str, Any] = field(repr=False)
    context: Context
    files: Mapping[str, bytes] = field(repr=False)
    read_task: Callable[[], Task] | None = field(default=None, repr=False)

    def task(self) -> Task:
        """The run's data, read again."""
        if self.read_task is None:
            raise InputError("A file of this saved model is missing, or its method has no `load` for its `files`.")
        return self.read_task()

    @property
    def weights(self) -> bytes:
        if WEIGHTS not in self.files:
            raise InputError("This run did not save its weights. Repeat its command with method.save=true.")
        return self.files[WEIGHTS]

    def restored(self, untrained: Callable[[], Any]) -> Any:
        """The torch module that `untrained` makes, with the weights from `weight_files`."""
        from icl_bench.engine.training.checkpoints import restore_weights

        weights = self.weights
        restore_weights(model := untrained(), weights)
        return model


def weight_files(model: Any) -> dict[str, bytes]:
    """The tuned parameters of a torch module."""
    from icl_bench.engine.training.checkpoints import weights_of

    return {WEIGHTS: weights_of(model)}


class Origin(NamedTuple):
    context: Context
    load: Callable[[Saved], "Fitted"]


@dataclass(kw_only=True, eq=False)
class Fitted:
    """A subclass is a dataclass that gives `predict`. Its `state` and its `files` are all that `Method.load` needs."""

    state: dict[str, Any] = field(default_factory=dict)  # JSON data, which the run's record holds too
    account: Account = field(default_factory=Account, repr=False)
    runners_up: Sequence["Fitted"] = ()  # further kept prompts, best first; a run's scores are the mean over all
    origin: Origin = field(init=False, repr=False)  # set by `fit_method` and `load_fitted`

    def __init_subclass__(cls) -> None:
        """`dataclass` leaves a class's own repr, and would write one that prints the training texts in its fields."""
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    @property
    def several(self) -> bool:
        """Whether it gives a text any number of labels."""
        return bool(self.state.get("several"))

    def predict(self, texts: Sequence[Text]) -> Predictions:
        """A text's answer must not depend on the other texts."""
        raise NotImplementedError

    def files(self) -> dict[str, bytes]:
        """What it has learnt beside `state`, by file name. By default a pickle of its own fields."""
        return {PICKLE: pickling.dumps(self, Fitted)}

    def shift(self, offsets: np.ndarray) -> bool:
        """Add these to its logits, [class], and say whether it could. If not, icl-bench adds them as it predicts."""
        return False

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        """Fill `folder`, and return entries for its classifier.json.

        One that saves itself for another `library` names that, and must divide its logits by `temperature` there.
        """
        for name, content in self.files().items():
            (folder / name).write_bytes(content)
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        """As it is saved, and so with no pretrained weights and no test row."""
        return self.origin.load, (Saved(self.state, self.origin.context, self.files()),)


def trained_on(task: Task, start: float, earlier: float = 0.0) -> Account:
    """Of a fit to all labelled rows, which began at `start` of `time.perf_counter`, and reused `earlier` seconds."""
    metrics = {"labels_used": task.size, "train_seconds": earlier + time.perf_counter() - start}
    return Account(examples={"train": task.labelled}, metrics=metrics)


def labels_state(corpus: Corpus) -> dict[str, Any]:
    """The entry of `Fitted.state` behind `Fitted.several`."""
    return {"several": True} if corpus.several else {}


def totals(*steps: Mapping[str, float]) -> dict[str, float]:
    return {name: sum(step.get(name, 0) for step in steps) for name in TOTALS if any(name in step for step in steps)}
