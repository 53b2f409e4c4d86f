"""A training run, described so that it can take its steps alone or in a group, and the loop for one alone."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from icl_bench.engine.batching import sent
from icl_bench.engine.training.dropout import DrawnDropout, draw_alone
from icl_bench.engine.training.optimisation import History, adam, only_used_rows, training_on, warm_then_decay
from icl_bench.errors import NonFinite
from icl_bench.terminal import progress

IGNORED = -100
"""A label that the loss passes over."""
STACKABLE = {"bert", "distilbert", "roberta", "xlm-roberta", "t5", "gpt2", "llama", "mistral"}
"""The architectures that are tested to learn in a group as they do alone."""
CHECK_EVERY = 200
"""Steps after which a GPU is waited for, to read the losses."""


class Padded(NamedTuple):
    """An input of a step. A group pads those axes that have the same name to the same size, with `fill`."""

    values: np.ndarray
    axes: tuple[str, ...]  # names that end in "rows" or "tokens"
    fill: int = 0


def on_device(inputs: dict[str, Padded], device: torch.device) -> dict[str, Tensor]:
    return {name: sent(part.values, device) for name, part in inputs.items()}


class Training:
    """A subclass gives `loss` for the run alone, and `inputs` with `stacked_loss` for a group."""

    def __init__(
        self, model: nn.Module, body: Any, batches: Sequence[np.ndarray], lr: float, dtype: str, scheduled: bool
    ) -> None:
        """`body` is the transformers model in `model`. Dropout goes on from torch's random state as it is now."""
        self.model, self.body, self.batches, self.lr, self.dtype = model, body, batches, lr, dtype
        self.scheduled, self.damped, self.dropout = scheduled, False, True
        self.history, self.seconds = History(), 0.0
        self.used: set[int] = set()  # the tokens that it trains on
        self.device = next(weight for weight in model.parameters() if weight.requires_grad).device
        cpu, backend = self.device.type == "cpu", torch.get_device_module(self.device)
        self.random_state = torch.get_rng_state() if cpu else backend.get_rng_state(self.device)
        self.why_alone = _why_alone(model, body.config.model_type)
        self.stackable = not self.why_alone
        self.error: Exception | None = None
        self._losses: list[Tensor] = []

    def scale(self, step: int) -> float:
        """The share of the learning rate at `step`, from 0."""
        return warm_then_decay(step, len(self.batches)) if self.scheduled else 1

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == "bfloat16")

    def objective(self, loss: Tensor) -> Tensor:
        """If `damped`, a loss above 1 gives the gradient of its logarithm. Like clipping, which needs all gradients at
        once, that keeps a few large first steps from shrinking all of Adam's later ones."""
        return loss / loss.detach().clamp(min=1) if self.damped else loss

    def loss(self, batch: np.ndarray) -> Tensor:
        raise NotImplementedError

    def inputs(self, batch: np.ndarray) -> dict[str, Padded]:
        raise NotImplementedError

    def stacked_loss(self, inputs: dict[str, Tensor]) -> Tensor:
        """Of one run's padded inputs, with no branch on their values."""
        raise NotImplementedError

    def stepped(self, steps: int, loss: Tensor) -> bool:
        """Note the loss of step `steps`, from 1, and say whether to go on."""
        self._losses.append(loss)
        return steps < len(self.batches)

    def read_losses(self) -> None:
        """Wait for the device, and add the losses since the last call to the history."""
        curve = self.history.curves.setdefault("train_loss", [])
        curve += enumerate(torch.stack(self._losses).tolist() if self._losses else (), start=len(curve) + 1)
        self._losses.clear()

    def finish(self) -> None:
        self.read_losses()
        self.model.eval()

    def check(self) -> None:
        """Raises if the run has failed, as far as its losses have been read."""
        if self.error:
            raise self.error
        _require_finite(sum(loss for _, loss in self.history.curves["train_loss"]))


def _require_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise NonFinite("The training loss is not finite. Try a lower method.lr.")


def _why_alone(model: nn.Module, architecture: str) -> str | None:
    """What keeps a model's runs out of groups, if anything."""
    if architecture not in STACKABLE:
        return f"{architecture} is not among the architectures that can share a step: {', '.join(sorted(STACKABLE))}"
    if len({weight.device for weight in model.parameters()}) > 1:
        return "the model is spread over several devices"
    return None if all(weight.is_floating_point() for weight in model.parameters()) else "the model is quantised"


def mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy over the labels that are not IGNORED."""
    chosen = logits.float().log_softmax(-1).gather(-1, labels.clamp(min=0)[..., None])[..., 0]
    return -torch.where(labels == IGNORED, 0, chosen).sum() / (labels != IGNORED).sum()


def train(run: Training) -> Training:
    start, cpu = time.perf_counter(), run.device.type == "cpu"
    if cpu:
        torch.set_rng_state(run.random_state)
    else:
        torch.get_device_module(run.device).set_rng_state(run.random_state, run.device)
    masks = nullcontext() if cpu or not run.stackable else DrawnDropout(draw_alone)
    with (
        only_used_rows(run.model, run.body.get_input_embeddings(), run.used),
        adam(run.model) as descend,
        training_on(run.device),
        progress("Training", len(run.batches)) as advance,
    ):
        run.model.train(run.dropout)
        for number, batch in enumerate(run.batches):
            with run.precision(), masks:
                loss = run.loss(batch)
            if cpu:  # a GPU is not waited for, so its losses are checked when they are read
                _require_finite(loss.item())
            descend(run.objective(loss), run.lr * run.scale(number))
            going = run.stepped(number + 1, loss.detach())
            advance(1)
            if not going:
                break
            if (number + 1) % CHECK_EVERY == 0:
                run.read_losses()
                run.check()
        run.finish()
    run.seconds = time.perf_counter() - start
    run.check()
    return run
