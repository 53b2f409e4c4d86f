"""Instruction-tuning, followed by prompting or in-context learning (Pecher et al. 2024)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from icl_bench.engine.label_ends import nesting
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.errors import require_at_least
from icl_bench.files import digest
from icl_bench.methods.base import Traits, with_labels
from icl_bench.methods.fitted import Fitted, Saved
from icl_bench.methods.prompting.icl import PAPER_SHOTS, SinglePrompt
from icl_bench.methods.prompting.prompter import Prompter, Shots
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.base import BATCH_SIZES, GroupTuning, Recipe, epoch
from icl_bench.methods.work import PADDING, Training, Work, prompting, template_tokens, text_tokens

if TYPE_CHECKING:
    from icl_bench.engine.training.instruction_tuning import AnswerTraining


class TunedBackend(LocalBackend):
    """Its answers are cached in a folder that goes when it does, never beside the frozen model's."""

    def __init__(self, base: LocalBackend, weights: Any) -> None:
        self._scratch = TemporaryDirectory(prefix="icl-bench-")
        super().__init__(base.spec, Path(self._scratch.name), weights)
        self.tokens = base.tokens


def _tokenised(prompter: Prompter, examples: Shots) -> tuple[list[list[int]], list[list[int]]]:
    """Each prompt, and the answer that it is taught, as the tokens that the test will meet."""
    tokens, template = prompter.backend.tokens, prompter.template
    assert tokens is not None
    prompts, labels = [prompter.prompt((), text) for text, _ in examples], [label for _, label in examples]
    if tokens.seq2seq:
        return tokens.encode(prompts, prompter.form), tokens.encode([template.label_words[at] for at in labels], "text")
    requests = tokens.requests(prompts, template.continuations, prompter.form)
    ends = prompter.setup.scoring == "generate" or nesting(requests[0].labels)  # or a shorter label would never stop
    end = [tokens.tokenizer.eos_token_id] if ends else []
    return [ids for ids, _ in requests], [words[at] + end for (_, words), at in zip(requests, labels, strict=True)]


@dataclass(frozen=True, kw_only=True)
class InstructionTuning(GroupTuning, SinglePrompt):
    """Tunes an encoder-decoder to answer the prompt, and then prompts it."""

    schedule: Literal["fixed", "growing_batch", "shrinking", "epochs"] = "fixed"
    steps: int = 150
    epochs: int = 5

    id_keys = ("schedule", "steps", "epochs")
    needs = (Capability.SEQ2SEQ, Capability.TRAIN)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, "method.", steps=1, epochs=1, max_tokens=1)

    def resolve_defaults(self, setup: Setup) -> Setup:
        """The model learns to write a label word and no more."""
        shots = PAPER_SHOTS if setup.shots is None else setup.shots
        return super().resolve_defaults(with_labels(replace(setup, shots=shots, whole_replies=False), trains=True))

    def identity(self, setup: Setup) -> dict[str, Any]:
        """The key that `schedule` does not read counts only where a searched schedule does, away from its default."""
        by_epochs = self.schedule == "epochs"
        unread, searched = "steps" if by_epochs else "epochs", (self.search or {}).get("schedule", ())
        read = any((schedule == "epochs") != by_epochs for schedule in searched)
        counts = read and getattr(self, unread) != getattr(InstructionTuning, unread)
        return super().identity(setup) | ({} if counts else {unread: None})

    def traits(self, context: Context) -> Traits:
        """With few labels, several schedules give the same batches, and so the same weights."""
        seed, size = context.setup.seed, context.setup.train_size
        batches = self.steps_and_rows(size) if isinstance(size, int) and self.schedule != "epochs" else self.schedule
        return replace(super().traits(context), shares=["tuning", seed // self.group_size, size, self.lr, batches])

    def steps_and_rows(self, labels: int) -> tuple[int, int]:
        """The steps, and the rows of all their batches, under the four schedules of the paper's Figure 4."""
        size = (self.batch_size or BATCH_SIZES[0]) if self.schedule == "fixed" else self.batch_for(labels)
        if self.schedule == "epochs":
            return self.epochs * math.ceil(labels / size), self.epochs * labels
        steps = math.ceil(self.steps / max(1, math.log10(labels))) if self.schedule == "shrinking" else self.steps
        return steps, steps * size

    def batches(self, rows: np.ndarray, random: np.random.RandomState) -> list[np.ndarray]:
        if self.schedule == "epochs":
            return [batch for _ in range(self.epochs) for batch in epoch(rows, self.batch_for(len(rows)), random)]
        steps, total = self.steps_and_rows(len(rows))
        passes = [random.permutation(rows) for _ in range(math.ceil(total / len(rows)))]
        return list(np.concatenate(passes)[:total].reshape(steps, -1))

    def training(self, task: Task) -> Recipe:
        context = task.context
        batches, seed = self.batches(task.labelled, task.random("batches")), task.setup.seed_for("initialisation")

        def make() -> "AnswerTraining":
            from icl_bench.engine.training.instruction_tuning import AnswerTraining

            base, rows = self.base(context), np.unique(np.concatenate(batches))
            texts, prompter = task.texts(rows), Prompter.of(context, base, max_tokens=self.max_tokens)
            prompter.fit(lambda _: [((), texts)], 0)
            prompts, answers = _tokenised(prompter, task.examples(rows))
            places = [np.searchsorted(rows, batch) for batch in batches]
            model = self.trainable(base.weights, seed)
            return AnswerTraining(model, prompts, answers, places, self.lr, context.local.dtype, self.adapters)

        adapted = self.adapters and (self, task.setup.scoring == "generate")  # a decoder then learns to end its answer
        settings = repr((task.template, seed, task.setup.overflow, self.lr, context.model, adapted))
        return Recipe(digest([task.corpus.digest, settings, [batch.tolist() for batch in batches]]), make)

    def fit(self, task: Task, tuned: LocalBackend | None = None) -> Fitted:
        base, recipe, context = self.base(task.context), self.training(task), task.context
        self._within_context(task, self._asking(task, base), task.setup.shots or 0)  # to fail before the tuning
        run = context.model_cache.hold("tuned", recipe.key, lambda: recipe.trained(context))
        account = (fitted := super().fit(task, TunedBackend(base, run.model))).account
        account.examples["train"] = np.unique(np.concatenate(self.batches(task.labelled, task.random("batches"))))
        account.metrics["labels_used"] = len(np.union1d(account.examples["train"], account.examples["shots"]))
        account.metrics["train_seconds"] = run.seconds
        account.metrics["tokens"] += run.history.tokens
        account.curves = run.history.curves
        return fitted

    def load(self, saved: Saved, tuned: LocalBackend | None = None) -> Fitted:
        model = saved.restored(lambda: self.trainable(self.base(saved.context).weights, 0).eval())
        return super().load(saved, TunedBackend(self.base(saved.context), model))

    def work(self, task: Task) -> Iterator[Work]:
        setup, (steps, rows) = task.setup, self.steps_and_rows(task.size)
        opening, frame, word = template_tokens(task.model, task.template, len(task.corpus.texts[0]))
        tokens = rows * (opening + frame + text_tokens(task.model, task.corpus)) * PADDING
        tuning = None if self.adapters else (setup.seed, setup.seeds, task.size, task.template, steps, rows, self.lr)
        yield Training(tuning, steps, tokens, rows * (word + 1), self.adapters, self.group_size)
        yield replace(prompting(task, task.test, shots=setup.shots or 0, max_tokens=self.max_tokens), key=None)


@dataclass(frozen=True, kw_only=True)
class InstructionTuneIcl(InstructionTuning):
    """The shots come from the rows that were available for tuning."""

    id_name = "instruction_tune_icl"
    sources = ("split", "labels", "shots", "order", "init", "batches")


@dataclass(frozen=True, kw_only=True)
class InstructionTune(InstructionTuning):
    """Tested with no shots."""

    id_name = "instruction_tune"

    def resolve_defaults(self, setup: Setup) -> Setup:
        return replace(super().resolve_defaults(setup), shots=0)
