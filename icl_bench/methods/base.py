"""What a method is. docs/extending.md shows how to write one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from icl_bench.data.corpus import Corpus
from icl_bench.data.dataset import Dataset
from icl_bench.data.sampling import Sampling
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.types import Model
from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.asked_wordings import Asked
from icl_bench.methods.estimators import as_fitted
from icl_bench.methods.fitted import Fitted, Saved
from icl_bench.methods.identity import Component, declared_values
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.work import Work

DEFAULT_SHOTS = 8
ROLES = ("general", "specialised", "combined", "baseline", "none")


class Inputs(NamedTuple):
    """What a method is bound to."""

    model: Model | None
    dataset: Dataset
    corpus: Corpus
    memo: Path  # a folder for the digests of model folders
    as_student: bool = False  # whether it is a part of a combined method, which may fit it many times

    def pinned(self, model: LocalModel, key: str) -> LocalModel:
        """A further model that the method's `key` names, at its present revision."""
        try:
            return model.resolve(self.memo)
        except OSError as error:
            raise InputError(f"method.{key}: {error}") from error


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What the planner must know of a run, and can be told with no model loaded."""

    asked: Sequence[Asked] = ()  # the wordings in which it asks its models
    chat: bool = False  # whether any of its prompts goes into the model's chat template
    helpers: Sequence[LocalModel] = ()  # further models that it loads
    shares: Any = None  # JSON data that is equal among runs that reuse each other's work
    holds_out: bool = False  # whether it may make a choice on labelled rows that it holds out
    saves: bool = False  # whether its weights are kept beside its record
    reads_answers: bool = False  # whether what it has fitted reads the stored answer of each new row


@dataclass(frozen=True, kw_only=True)
class Method(Component):
    """A subclass's fields are the keys of its config. It must give `role`, `resolve_defaults` and `fit`."""

    role: ClassVar[str] = ""  # its side in a break-even report: one of ROLES
    needs: ClassVar[tuple[Capability, ...]] = ()  # of its model; with none, it gets no model
    several_labels: ClassVar[bool] = False  # whether it can serve data with several labels a row
    study: ClassVar[str] = "break-even"  # or "ordering"
    sources: ClassVar[tuple[str, ...]] = ("split", "labels", "shots", "order", "init", "batches")

    def bind(self, given: Inputs) -> Self:
        """Fill in the keys that follow from the model, the data or the hub."""
        return self

    def resolve_defaults(self, setup: Setup) -> Setup:
        """Fill in this method's defaults, and set what it ignores to None, so that equal runs have equal ids."""
        raise NotImplementedError

    def identity(self, setup: Setup) -> dict[str, Any]:
        """The keys that can change a result."""
        return declared_values(self)

    def traits(self, context: Context) -> Traits:
        model, setup = context.model, context.setup
        asked = [Asked(model, context.template, setup)] if model and setup.prompt else []
        return Traits(asked=asked, chat=context.chat, holds_out=setup.objective == "validation")

    def check(self, task: Task) -> None:
        """Refuse a task that the data or the model can't serve. Nothing has been loaded yet."""
        if task.size > (rows := len(task.split.train)):
            raise Incompatible(f"train_size={task.size} is more than the {rows:,} training rows. Use train_size=full.")
        if (task.setup.shots or 0) > task.size:
            shots = f"shots={task.setup.shots} is more than"
            if task.setup.train_size == "full":
                raise InputError(f"{shots} the {rows:,} training rows.")
            raise Incompatible(f"{shots} train_size={task.size}.")

    def work(self, task: Task) -> Iterable[Work] | None:
        """What a run will compute, for the bill. With None, its finished runs are timed instead."""
        return None

    def fit(self, task: Task) -> Any:
        """A `Fitted`, a fitted scikit-learn estimator, or a function from texts to probabilities.

        Of `task.test` it may read the texts, to fit them into a context or to calibrate on them, and never a label.
        """
        raise NotImplementedError

    def load(self, saved: Saved) -> Fitted:
        """What `fit` gave, from its `state` and its own `files`. By default it is fitted again."""
        return as_fitted(self.fit(task := saved.task()), task)

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> "tuple[Method, Task]":
        """What `advise` fits and ships, after tests such as `task`. It may label `rows`, and calibrate on `texts`."""
        return self, task.with_rows(rows, texts)


def require_needs(method: Method, name: str, model: Model) -> None:
    if missing := [need for need in method.needs if need not in model.capabilities]:
        found = "has none" if missing[0] is Capability.TRAIN else f"is {model.description}"
        raise Incompatible(f"method={name} needs {missing[0].value}, and {model.name} {found}.")


def with_labels(setup: Setup, trains: bool, sampling: Sampling = "balanced") -> Setup:
    """Fill in `train_size` and `sampling`."""
    if setup.train_size == 0:
        raise Incompatible("train_size=0 is for prompt_probe and distill. Other methods that read labels need some.")
    size = setup.train_size or ((DEFAULT_SHOTS if setup.shots is None else setup.shots) if trains else "full")
    if size == 0:
        raise Incompatible("A method that trains needs labels, and shots=0 gives it none. Pass train_size.")
    return replace(setup, train_size=size, sampling=None if size == "full" else setup.sampling or sampling)


def with_optional_labels(setup: Setup) -> Setup:
    """`with_labels`, for a method that can also do with none."""
    if setup.train_size == 0 or (setup.train_size is None and setup.shots == 0):
        return replace(setup, train_size=0, sampling=None)
    return with_labels(setup, trains=True)


def without_prompt(setup: Setup) -> Setup:
    """The setup of a method that trains and has no prompt."""
    return replace(with_labels(setup, trains=True), scoring=None, shots=None, dev_size=None, prompt=None, overflow=None)
