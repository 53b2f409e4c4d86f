"""LoRA: fine-tuning or instruction-tuning in which only small adapters learn. On a 4-bit model it is QLoRA."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from icl_bench.engine.models.capabilities import Capability
from icl_bench.errors import Incompatible, InputError, require_at_least
from icl_bench.methods.base import Inputs, Method, Traits, with_labels, without_prompt
from icl_bench.methods.fitted import Fitted, Saved
from icl_bench.methods.identity import derived
from icl_bench.methods.prompting.base import Prompted
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.base import GroupTuning, Recipe, Tuning
from icl_bench.methods.tuning.finetune import Finetune
from icl_bench.methods.tuning.instruction_tune import InstructionTune
from icl_bench.methods.work import Work


@dataclass(frozen=True, kw_only=True)
class _Adapted(Tuning):
    """The weights stay as they were loaded, in 4 bits too, and are shared by all runs."""

    rank: int = 8
    alpha: float = 16.0
    adapter_dropout: float = 0.05

    adapters = True

    @property
    def trainable(self) -> Callable[[Any, int], Any]:
        from icl_bench.engine.training.adapters import with_adapters

        return partial(with_adapters, rank=self.rank, alpha=self.alpha, dropout=self.adapter_dropout)


@dataclass(frozen=True, kw_only=True)
class _AdaptedHead(_Adapted, Finetune):
    pass


@dataclass(frozen=True, kw_only=True)
class _AdaptedAnswers(_Adapted, InstructionTune):
    pass


@dataclass(frozen=True, kw_only=True)
class Lora(GroupTuning, Prompted):
    """An encoder learns a head, and a decoder or an encoder-decoder learns to answer the prompt with a label word."""

    lr: float = 5e-4
    rank: int = 8
    alpha: float = 16.0
    dropout: float = 0.05
    epochs: int = 3
    min_steps: int = 100
    max_tokens: int = 4
    learns: Literal["head", "label_words"] | None = derived(None)

    id_name = "lora"
    id_keys = ("rank", "alpha", "dropout", "epochs", "min_steps")
    needs = (Capability.ADAPT,)
    several_labels = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, "method.", rank=1, alpha=0, epochs=1, min_steps=0, max_tokens=1)
        if not 0 <= self.dropout < 1:
            raise InputError(f"method.dropout must be at least 0 and below 1, not {self.dropout}.")

    def bind(self, given: Inputs) -> Self:
        answers = given.model and Capability.SCORE in given.model.capabilities
        if answers and given.corpus.several:
            raise Incompatible("With several labels a row, method=lora needs an encoder, such as model=minilm.")
        return replace(self, learns="label_words" if answers else "head")

    def resolve_defaults(self, setup: Setup) -> Setup:
        if self.max_tokens != Lora.max_tokens and self.learns == "head":
            raise Incompatible("On an encoder, method=lora generates nothing. Leave method.max_tokens unset.")
        if self.learns == "head":
            return without_prompt(setup)
        setup = replace(with_labels(setup, trains=True), shots=0, dev_size=None, whole_replies=False)
        return replace(setup, scoring=setup.scoring or "direct", prompt=setup.prompt or "question")

    def traits(self, context: Context) -> Traits:
        traits = super().traits(context)
        return replace(traits, holds_out=traits.holds_out or self.learns == "head")

    def first_prompt(self, task: Task) -> tuple[str, Prompter]:
        if not isinstance(trainer := self.trainer(task.size), _AdaptedAnswers):
            raise Incompatible("On an encoder, method=lora has no prompt.")
        return trainer.first_prompt(task)

    def training(self, task: Task) -> Recipe:
        return self.trainer(task.size).training(task)

    def fit(self, task: Task) -> Fitted:
        return self.trainer(task.size).fit(task)

    def load(self, saved: Saved) -> Fitted:
        return self.trainer(1).load(saved)

    def work(self, task: Task) -> Iterator[Work]:
        return self.trainer(task.size).work(task)

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> tuple[Method, Task]:
        if self.learns == "head" and not self.search:
            return self.trainer(len(rows)).for_shipping(task, rows, texts)
        return super().for_shipping(task, rows, texts)

    def trainer(self, rows: int) -> _AdaptedHead | _AdaptedAnswers:
        """With few labels, epochs are added until there are `min_steps` steps."""
        epochs = max(self.epochs, math.ceil(self.min_steps / np.ceil(rows / self.batch_for(rows))))
        shared = ("lr", "batch_size", "save", "group_size", "rank", "alpha")
        keys: dict[str, Any] = {key: getattr(self, key) for key in shared}
        keys |= {"adapter_dropout": self.dropout, "epochs": epochs}
        if self.learns == "head":
            return _AdaptedHead(**keys, dropout=0.1, pooler=False)
        return _AdaptedAnswers(**keys, schedule="epochs", max_tokens=self.max_tokens)
