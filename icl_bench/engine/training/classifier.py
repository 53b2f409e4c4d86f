"""An encoder with the break-even paper's head: its pooled first token, dropout, and a linear layer."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from icl_bench.engine.batching import Budget, input_device, padded, sent
from icl_bench.engine.cuts import ends_that_fit, segments, truncated
from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.engine.training.checkpoints import tuned
from icl_bench.engine.training.loop import IGNORED, Padded, Training, mean_loss, on_device
from icl_bench.engine.training.optimisation import trainable_copy, vocabulary
from icl_bench.engine.windows import Splitter, Text
from icl_bench.errors import InputError, NonFinite
from icl_bench.metrics import accuracy, f1_macro

PACKABLE = {"bert", "distilbert", "roberta", "xlm-roberta"}
"""Encoders whose tokens meet only through attention, at the positions that they are given."""
POOLED = {"bert", "roberta", "xlm-roberta"}
"""Encoders whose head reads the pooler by default, as in the paper. Changing this changes results."""
ROW = 256
"""Tokens in a row of a packed batch, beyond which masked attention costs more than padding."""
RAREST = 0.02
"""A label of fewer rows is weighted as if it had this share of them, or its rows would swamp their batches."""


class Encoded(NamedTuple):
    ids: list[int]
    segments: list[int] | None
    cut: bool


def as_segments(texts: Sequence[Text], splitter: Splitter | None = None) -> list[Text]:
    """The first column is one segment, and any others are the second. A `splitter` spells what has no token."""
    given: list[Text] = [(text[0], " ".join(text[1:])) if len(text) > 1 else (text[0],) for text in texts]
    return [tuple(map(splitter.spelt, text)) for text in given] if splitter else given


def encode(tokens: PromptTokenizer, texts: Sequence[Text], max_length: int) -> list[Encoded]:
    """Where a text does not fit, its longer segment loses its end."""
    if not texts:
        return []
    given = segments(as_segments(texts))
    batch, cut = truncated(tokens.as_text, given, min(max_length, tokens.context or max_length))
    return list(map(Encoded, batch["input_ids"], batch.get("token_type_ids") or [None] * len(texts), cut.tolist()))


def encode_ends(tokens: PromptTokenizer, texts: Sequence[Text], splitter: Splitter) -> list[Encoded]:
    """Where a text does not fit, it loses its middle."""
    encoded = encode(tokens, texts := as_segments(texts, splitter), splitter.limit)
    for at in (at for at, row in enumerate(encoded) if row.cut):
        encoded[at] = encode(tokens, [ends_that_fit(splitter, texts[at])], splitter.limit)[0]._replace(cut=True)
    return encoded


class Classifier(nn.Module):
    def __init__(
        self,
        frozen: Any,
        classes: int,
        dropout: float,
        pad: int,
        seed: int,
        pooler: bool | None = None,
        trainable: Callable[[Any, int], Any] = trainable_copy,
    ) -> None:
        """`trainable` makes the encoder that is trained, from the frozen one and the seed."""
        super().__init__()
        has_pooler = getattr(frozen, "pooler", None) is not None
        if pooler and not has_pooler:
            raise InputError(f"A {frozen.config.model_type} model has no pooler. Leave method.pooler unset.")
        self.pooled = has_pooler and frozen.config.model_type in POOLED if pooler is None else pooler
        self.encoder, self.pad = trainable(frozen, seed), pad
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(frozen.config.hidden_size, classes)
        if trainable is trainable_copy and getattr(frozen, "untrained_pooler", False):
            # RoBERTa's was drawn at loading, outside any seed.
            for layer in (part for part in self.encoder.pooler.modules() if isinstance(part, nn.Linear)):
                nn.init.normal_(layer.weight, std=frozen.config.initializer_range)
                nn.init.zeros_(layer.bias)
        self.head.to(input_device(frozen))

    def forward(self, batch: Sequence[Encoded]) -> Tensor:
        """Logits, [example, class]."""
        if self.training and self.encoder.config.model_type in PACKABLE:
            return self.of_packed(on_device(self.packed(batch), self.head.weight.device))
        output = self.encoder(**self._inputs(batch))
        first = output.pooler_output if self.pooled else output.last_hidden_state[:, 0]
        return self.head(self.dropout(first.to(self.head.weight.dtype)))

    def of_packed(self, inputs: dict[str, Tensor]) -> Tensor:
        """Logits, [example, class], of what `packed` made."""
        owners = inputs["owners"]
        mask = torch.where(owners[:, None, :, None] != owners[:, None, None, :], -torch.inf, 0.0).to(self.encoder.dtype)
        given = {name: part for name, part in inputs.items() if name.endswith("_ids")}
        first = self.encoder(**given, attention_mask=mask).last_hidden_state[inputs["rows"], inputs["starts"]]
        first = self.encoder.pooler(first[:, None]) if self.pooled else first
        return self.head(self.dropout(first.to(self.head.weight)))  # a spread model's pooler is on another device

    def _inputs(self, batch: Sequence[Encoded]) -> dict[str, Tensor]:
        device = self.head.weight.device
        inputs = padded([row.ids for row in batch], self.pad, device)
        if batch[0].segments is not None:
            inputs["token_type_ids"] = padded([row.segments or [] for row in batch], 0, device)["input_ids"]
        return inputs

    def packed(self, batch: Sequence[Encoded]) -> dict[str, Padded]:
        """Rows of examples laid end to end, each of which sees only itself."""
        lengths = [len(row.ids) for row in batch]
        rows: list[list[int]] = [[] for _ in range(max(1, sum(lengths) // max(ROW, *lengths)))]
        starts = [(0, 0)] * len(batch)
        for index in sorted(range(len(batch)), key=lambda index: -lengths[index]):
            row = min(range(len(rows)), key=lambda row: len(rows[row]))
            starts[index] = (row, len(rows[row]))
            rows[row] += [index] * lengths[index]
        ids, segments, positions, owners = np.zeros((4, len(rows), max(map(len, rows))), dtype=np.int64)
        ids += self.pad
        offset = getattr(self.encoder.embeddings, "padding_idx", -1) + 1  # RoBERTa counts from its pad id
        for index, (row, start) in enumerate(starts):
            span = (row, slice(start, start + lengths[index]))
            ids[span], segments[span] = batch[index].ids, batch[index].segments or 0
            positions[span], owners[span] = offset + np.arange(lengths[index]), index + 1
        grids = {"input_ids": ids, "position_ids": positions, "owners": owners}
        grids |= {} if batch[0].segments is None else {"token_type_ids": segments}
        inputs = {name: Padded(grid, ("rows", "tokens"), self.pad * (grid is ids)) for name, grid in grids.items()}
        inputs["rows"], inputs["starts"] = (Padded(own, ("example rows",)) for own in np.array(starts).T)
        return inputs

    def logprobs(self, rows: Sequence[Encoded], batch_tokens: int | None = None, several: bool = False) -> np.ndarray:
        """[example, class], computed in batches of similar length. With `several` labels, each one's log odds."""

        def compute(batch: list[int]) -> Tensor:
            logits = self([rows[index] for index in batch])
            return logits if several else logits.log_softmax(-1)

        if not rows:
            return np.empty((0, self.head.out_features))
        self.eval()
        budget = Budget(self.head.weight.device, batch_tokens)
        return budget.rows("Predicting", [len(row.ids) for row in rows], compute, "Try a lower method.lr.")


class ClassifierTraining(Training):
    """Trains on each epoch's batches of row numbers. Validation rows end it at the epoch of their lowest loss.

    With several labels a row, `labels` is [row, class], and each label's yes weighs as much as its no.
    """

    model: Classifier

    def __init__(
        self,
        model: Classifier,
        rows: Sequence[Encoded],
        labels: np.ndarray,
        epochs: Sequence[Sequence[np.ndarray]],
        lr: float,
        dtype: str = "float32",
        validation: Sequence[int] = (),
        patience: int = 2,
        scheduled: bool = False,
    ) -> None:
        super().__init__(model, model.encoder, [batch for own in epochs for batch in own], lr, dtype, scheduled)
        self.rows, self.labels, self.validation, self.patience = rows, labels, list(validation), patience
        self.used = vocabulary((rows[index].ids for batch in epochs[0] for index in batch), model.pad)
        self._epoch_ending = {steps: at for at, steps in enumerate(accumulate(map(len, epochs)), start=1)}
        self._best_weights: dict[str, Tensor] = {}
        if labels.ndim == 2:
            self.stackable, self.why_alone = False, "their rows have several labels"
            shares = labels.mean(axis=0).clip(RAREST, 1 - RAREST)
            self._weights = (0.5 / np.where(labels, shares, 1 - shares)).astype(np.float32)

    def loss(self, batch: np.ndarray) -> Tensor:
        logits = self.model([self.rows[index] for index in batch])
        if self.labels.ndim == 2:
            truth, weights = (
                sent(own[batch].astype(np.float32), logits.device) for own in (self.labels, self._weights)
            )
            return F.binary_cross_entropy_with_logits(logits.float(), truth, weights)
        return F.cross_entropy(logits, sent(self.labels[batch], logits.device))

    def inputs(self, batch: np.ndarray) -> dict[str, Padded]:
        labels = Padded(self.labels[batch], ("example rows",), IGNORED)
        return self.model.packed([self.rows[index] for index in batch]) | {"labels": labels}

    def stacked_loss(self, inputs: dict[str, Tensor]) -> Tensor:
        return mean_loss(self.model.of_packed(inputs), inputs["labels"])

    def stepped(self, steps: int, loss: Tensor) -> bool:
        self.history.tokens += sum(len(self.rows[index].ids) for index in self.batches[steps - 1])
        going = super().stepped(steps, loss)
        if self.validation and steps in self._epoch_ending:
            going &= self._validate(steps, self._epoch_ending[steps])
        return going

    def finish(self) -> None:
        self.model.load_state_dict(self._best_weights, strict=False)
        self._best_weights = {}
        super().finish()

    def _validate(self, steps: int, epoch: int) -> bool:
        """Whether to go on."""
        try:
            scores = self.model.logprobs([self.rows[index] for index in self.validation], several=self.labels.ndim == 2)
        except NonFinite as error:  # which must not end the others of its group
            self.error = error
            return False
        self.model.train()
        if (truth := self.labels[self.validation]).ndim == 2:
            said, losses = scores > 0, np.logaddexp(0, (1 - 2 * truth) * scores)
            value = float((self._weights[self.validation] * losses).mean())
        else:
            said, value = scores.argmax(axis=1), -float(scores[np.arange(len(truth)), truth].mean())
        self.history.curves.setdefault("validation_loss", []).append((steps, value))
        if value < self.history.kept.get("validation_loss", np.inf):
            metrics = {"validation_accuracy": accuracy(truth, said), "validation_f1_macro": f1_macro(truth, said)}
            self.history.kept = {"kept_epoch": epoch, "validation_loss": value} | metrics
            self._best_weights = {name: weight.detach().clone() for name, weight in tuned(self.model).items()}
        return epoch - self.history.kept["kept_epoch"] < self.patience
