"""Fine-tuning an encoder (Pecher et al. 2024). Unlike the paper, validation rows count towards `train_size`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from icl_bench.data.corpus import Text
from icl_bench.engine.cuts import note_cuts, splitter_of
from icl_bench.engine.models.capabilities import Capability
from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.engine.windows import Splitter
from icl_bench.errors import InputError, require_at_least
from icl_bench.files import digest
from icl_bench.methods.base import Inputs, Method, Traits, without_prompt
from icl_bench.methods.fitted import Account, Fitted, Predictions, Saved, weight_files
from icl_bench.methods.prompting.calibration import probabilities
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.methods.tuning.base import GroupTuning, Recipe, epoch
from icl_bench.methods.work import Reading, Training, Work, text_tokens

if TYPE_CHECKING:
    from icl_bench.engine.training.classifier import Classifier, ClassifierTraining, Encoded

EPOCHS = 5


@dataclass(eq=False)
class TunedEncoder(Fitted):
    model: "Classifier"
    base: LocalBackend
    max_length: int
    pairs: bool
    splitter: Splitter | None  # None where it reads only a text's start

    def predict(self, texts: Sequence[Text]) -> Predictions:
        from icl_bench.engine.training.classifier import as_segments, encode

        encoded, windows = encode(self.base.tokens, given := as_segments(texts, self.splitter), self.max_length), None
        if self.splitter and any(long := [row.cut for row in encoded]):
            windows = self.splitter.windows(given, "halves", long)
            encoded = encode(self.base.tokens, windows.texts, self.max_length)
        else:
            self.note_cuts(texts, encoded)
        logprobs = self.model.logprobs(encoded, self.base.spec.batch_tokens)
        probs = probabilities(windows.voted(logprobs)) if windows else np.exp(logprobs)
        tokens = sum(len(row.ids) for row in encoded)
        return Predictions.of(probs, tokens=tokens, tokens_per_prediction=tokens / len(texts))

    def note_cuts(self, texts: Sequence[Text], encoded: Sequence["Encoded"]) -> None:
        limit = min(self.max_length, self.base.tokens.context or self.max_length)
        note_cuts(self.base.spec.name, limit, texts, [row.cut for row in encoded])

    def files(self) -> dict[str, bytes]:
        return weight_files(self.model)

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        from icl_bench.engine.training.export import save_classifier, save_windows

        save_classifier(self.model, self.base.tokens, self.max_length, temperature, folder)
        entries = save_windows({"split": "halves"}, folder) if self.splitter else {}
        return {"library": "sentence-transformers", "pairs": self.pairs} | entries


@dataclass(frozen=True, kw_only=True)
class Finetune(GroupTuning):
    epochs: int | None = None
    dropout: float = 0.3
    patience: int = 2
    validation_share: float = 0.1
    validation_from: int = 250
    max_length: int = 512
    pooler: bool | None = None

    id_name = "finetune"
    id_keys = ("epochs", "dropout", "patience", "validation_share", "validation_from", "max_length")
    needs = (Capability.ENCODE, Capability.TRAIN)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, "method.", epochs=1, patience=1, max_length=8)
        for key in ("dropout", "validation_share"):
            if not 0 <= getattr(self, key) < 1:
                raise InputError(f"method.{key} must be at least 0 and below 1, not {getattr(self, key)}.")

    def resolve_defaults(self, setup: Setup) -> Setup:
        return without_prompt(setup)

    def bind(self, given: Inputs) -> Self:
        return replace(self, epochs=self.epochs or given.dataset.epochs or EPOCHS)

    def traits(self, context: Context) -> Traits:
        traits = super().traits(context)
        return replace(traits, holds_out=traits.holds_out or self.validation_share > 0)

    def training(self, task: Task) -> Recipe:
        (rows, held), context = self._rows(task), task.context

        def make() -> "ClassifierTraining":
            from icl_bench.engine.training.classifier import ClassifierTraining, encode, encode_ends

            tokens, texts, splitter = self.base(context).tokens, task.texts(rows), self._splitter(context)
            encoded = encode_ends(tokens, texts, splitter) if splitter else encode(tokens, texts, self.max_length)
            labels = task.corpus.labels[rows]
            random, size = task.random("batches"), self.batch_for(len(rows))
            epochs = [epoch(np.arange(held, len(rows)), size, random) for _ in range(self.epochs or EPOCHS)]
            options = (self.lr, context.local.dtype, range(held), self.patience, self.adapters)
            return ClassifierTraining(self._fresh(context), encoded, labels, epochs, *options)

        return Recipe(digest([repr((self, context.model, task.setup)), task.corpus.digest, rows.tolist()]), make)

    def fit(self, task: Task) -> Fitted:
        (rows, held), run = self._rows(task), self.training(task).trained(task.context)
        fitted, history = self._tuned(run.model, task.context), run.history
        fitted.note_cuts(task.texts(rows), run.rows)
        fitted.account = Account(
            examples={"train": rows[held:], "validation": rows[:held]},
            metrics=history.kept | {"labels_used": len(rows), "train_seconds": run.seconds, "tokens": history.tokens},
            curves=history.curves,
            runtime_info=fitted.base.runtime_info,
        )
        return fitted

    def load(self, saved: Saved) -> Fitted:
        return self._tuned(saved.restored(lambda: self._fresh(saved.context)), saved.context)

    def work(self, task: Task) -> Iterator[Work]:
        tokens = text_tokens(task.model, task.corpus) + 2
        held, epochs = self._held_out(task.size), self.epochs or EPOCHS
        steps = epochs * math.ceil((task.size - held) / self.batch_for(task.size))
        yield Training(None, steps, epochs * (task.size - held) * tokens, 0, self.adapters, self.group_size)
        yield Reading(None, task.test, tokens * (1 + epochs * held / len(task.test)))

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> tuple[Method, Task]:
        return replace(self, validation_share=0), task.with_rows(rows, texts)

    def _tuned(self, model: "Classifier", context: Context) -> TunedEncoder:
        return TunedEncoder(
            model, self.base(context), self.max_length, len(context.columns) > 1, self._splitter(context)
        )

    def _splitter(self, context: Context) -> Splitter | None:
        tokens = self.base(context).tokens
        limit = min(self.max_length, tokens.context or self.max_length)
        return splitter_of(tokens.as_text, limit, tokens.tokenizer.unk_token_id) if context.setup.whole_texts else None

    def _rows(self, task: Task) -> tuple[np.ndarray, int]:
        """The labelled rows, and how many of the first are for validation. Those are whole groups, and never all."""
        rows = task.draw(task.labelled, "validation")
        if not (wanted := self._held_out(len(rows))):
            return rows, 0
        families = task.family_turns(rows)
        ends = np.bincount(families).cumsum()[:-1]
        return rows[np.argsort(families, kind="stable")], int(ends[np.abs(ends - wanted).argmin()]) if len(ends) else 0

    def _held_out(self, rows: int) -> int:
        return int(self.validation_share * rows) if rows >= self.validation_from else 0

    def _fresh(self, context: Context) -> "Classifier":
        from icl_bench.engine.training.classifier import Classifier

        base, seed = self.base(context), context.setup.seed_for("initialisation")
        classes = len(context.template.label_words)
        return Classifier(base.weights, classes, self.dropout, base.tokens.pad, seed, self.pooler, self.trainable)
