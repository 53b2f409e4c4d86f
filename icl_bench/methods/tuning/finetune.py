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
from icl_bench.methods.fitted import Account, Fitted, Predictions, Saved, labels_state, weight_files
from icl_bench.methods.label_heads import UNSEEN, Cut
from icl_bench.methods.prompting.calibration import probabilities
from icl_bench.methods.search import threshold_rows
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
        scores, windowed, tokens = self.scores(texts)
        cost = {"tokens": tokens, "tokens_per_prediction": tokens / len(texts)}
        if self.several:
            return Predictions.from_logits(scores, True, **cost)
        return Predictions.of(probabilities(scores) if windowed else np.exp(scores), **cost)

    def scores(self, texts: Sequence[Text]) -> tuple[np.ndarray, bool, int]:
        """`Classifier.logprobs` of whole texts, whether any was read in windows, and the tokens that were read."""
        from icl_bench.engine.training.classifier import as_segments, encode

        encoded, windows = encode(self.base.tokens, given := as_segments(texts, self.splitter), self.max_length), None
        if self.splitter and any(long := [row.cut for row in encoded]):
            windows = self.splitter.windows(given, "halves", long)
            encoded = encode(self.base.tokens, windows.texts, self.max_length)
        else:
            self.note_cuts(texts, encoded)
        found = self.model.logprobs(encoded, self.base.spec.batch_tokens, self.several)
        tokens = sum(len(row.ids) for row in encoded)
        return windows.voted(found, self.several) if windows else found, bool(windows), tokens

    def set_thresholds(self, texts: Sequence[Text], labels: np.ndarray, seen: np.ndarray) -> None:
        """Of several labels, from held-out rows. `seen` is [class]: whether any labelled row has it."""
        layer = self.model.head
        head = np.vstack([layer.weight.detach().cpu().numpy().T, layer.bias.detach().cpu().numpy()])
        head = Cut.of(self.scores(texts)[0], labels).into(head) if texts else head
        head[-1, ~seen] = UNSEEN
        for weight, values in ((layer.weight, head[:-1].T), (layer.bias, head[-1])):
            weight.data = weight.new_tensor(values).contiguous()

    def note_cuts(self, texts: Sequence[Text], encoded: Sequence["Encoded"]) -> None:
        limit = min(self.max_length, self.base.tokens.context or self.max_length)
        note_cuts(self.base.spec.name, limit, texts, [row.cut for row in encoded])

    def files(self) -> dict[str, bytes]:
        return weight_files(self.model)

    def shift(self, offsets: np.ndarray) -> bool:
        self.model.head.bias.data += self.model.head.bias.new_tensor(offsets)
        return True

    def save(self, folder: Path, temperature: float) -> dict[str, Any]:
        from icl_bench.engine.training.export import save_classifier, save_windows

        save_classifier(self.model, self.base.tokens, self.max_length, temperature, folder)
        entries = (
            save_windows({"split": "halves"} | ({"several": True} if self.several else {}), folder)
            if self.splitter
            else {}
        )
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
    several_labels = True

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
            stopping = held if self._held_out(len(rows)) else 0  # or they serve only for thresholds
            options = (self.lr, context.local.dtype, range(stopping), self.patience, self.adapters)
            return ClassifierTraining(self._fresh(context), encoded, labels, epochs, *options)

        return Recipe(digest([repr((self, context.model, task.setup)), task.corpus.digest, rows.tolist()]), make)

    def fit(self, task: Task) -> Fitted:
        (rows, held), run = self._rows(task), self.training(task).trained(task.context)
        fitted, history = self._tuned(run.model, task.context, labels_state(task.corpus)), run.history
        if task.corpus.several:
            labels = task.corpus.labels[rows]
            fitted.set_thresholds(task.texts(rows[:held]), labels[:held], labels.any(axis=0))
        fitted.note_cuts(task.texts(rows), run.rows)
        fitted.account = Account(
            examples={"train": rows[held:], "validation": rows[:held]},
            metrics=history.kept | {"labels_used": len(rows), "train_seconds": run.seconds, "tokens": history.tokens},
            curves=history.curves,
            runtime_info=fitted.base.runtime_info,
        )
        return fitted

    def load(self, saved: Saved) -> Fitted:
        return self._tuned(saved.restored(lambda: self._fresh(saved.context)), saved.context, saved.state)

    def work(self, task: Task) -> Iterator[Work]:
        tokens = text_tokens(task.model, task.corpus) + 2
        held, epochs = self._held_out(task.size), self.epochs or EPOCHS
        steps = epochs * math.ceil((task.size - held) / self.batch_for(task.size))
        yield Training(None, steps, epochs * (task.size - held) * tokens, 0, self.adapters, self.group_size)
        yield Reading(None, task.test, tokens * (1 + epochs * held / len(task.test)))

    def for_shipping(self, task: Task, rows: np.ndarray, texts: np.ndarray) -> tuple[Method, Task]:
        return replace(self, validation_share=0), task.with_rows(rows, texts)

    def _tuned(self, model: "Classifier", context: Context, state: dict[str, Any]) -> TunedEncoder:
        pairs = len(context.columns) > 1
        return TunedEncoder(model, self.base(context), self.max_length, pairs, self._splitter(context), state=state)

    def _splitter(self, context: Context) -> Splitter | None:
        tokens = self.base(context).tokens
        limit = min(self.max_length, tokens.context or self.max_length)
        return splitter_of(tokens.as_text, limit, tokens.tokenizer.unk_token_id) if context.setup.whole_texts else None

    def _rows(self, task: Task) -> tuple[np.ndarray, int]:
        """The labelled rows, and how many of the first are for validation. Those are whole groups, and never all."""
        rows = task.draw(task.labelled, "validation")
        if task.corpus.several:
            held = threshold_rows(task)
            return np.append(held, rows[~np.isin(rows, held)]), len(held)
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
