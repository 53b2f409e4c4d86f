"""Adam steps that cost no more than they must, and give the weights that a plain loop would."""

import copy
import gc
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import sdpa_kernel
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS as MASK_FUNCTIONS

from icl_bench.engine.batching import ATTENTION_KERNELS
from icl_bench.engine.models.loading import offloaded
from icl_bench.errors import InputError


@dataclass
class History:
    """Curves as (step, value) pairs, and the tokens trained on."""

    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    tokens: int = 0
    kept: dict[str, float] = field(default_factory=dict)  # the validation scores of the epoch that was kept


def trainable_copy(frozen: Any, seed: int) -> Any:
    """Float32 weights that share nothing with `frozen`, and a random state that owes nothing to earlier runs."""
    require_in_memory(frozen)
    if hasattr(frozen, "model_card_data"):  # a sentence encoder refers to itself, so earlier copies would pile up
        gc.collect()
    torch.manual_seed(seed)
    return copy.deepcopy(frozen).float().requires_grad_(True)


def require_in_memory(frozen: Any) -> None:
    """accelerate copies an offloaded weight in afresh for each pass, so no update would reach it."""
    if offloaded(frozen):
        raise InputError(
            "The model does not fit in GPU memory, so it can't be trained. Ask for more GPUs, or use method=lora "
            "with model.quantization=nf4."
        )


class UsedRows(nn.Module):
    """Stands in for an embedding table, of which it trains only the rows in `ids`.

    Without weight decay, Adam never moves a row whose gradient is always zero, so the result is exact.
    """

    def __init__(self, table: nn.Embedding, ids: Iterable[int]) -> None:
        super().__init__()
        self._table = table.weight.detach()
        self._ids = torch.tensor(sorted(set(ids)), device=table.weight.device)
        self._places = torch.full((len(self._table),), -1, device=table.weight.device)
        self._places[self._ids] = torch.arange(len(self._ids), device=table.weight.device)
        padding = -1 if table.padding_idx is None else int(self._places[table.padding_idx])
        self._padding = None if padding < 0 else padding
        self.weight = nn.Parameter(self._table[self._ids])

    def forward(self, ids: Tensor) -> Tensor:
        if self.training:
            return F.embedding(self._places[ids], self.weight, self._padding)
        return F.embedding(ids, self._table)

    def train(self, mode: bool = True) -> "UsedRows":
        """Evaluation may meet any token, so it reads the whole table, brought up to date."""
        if not mode:
            self._table[self._ids] = self.weight.detach()
        return super().train(mode)


@contextmanager
def only_used_rows(model: nn.Module, table: nn.Module, ids: Iterable[int]) -> Iterator[None]:
    """Swap `table` for its used rows, unless it is more than a plain lookup, as when an output head shares it."""
    users = [
        (parent, name, child)
        for parent in model.modules()
        for name, child in parent._modules.items()
        if getattr(child, "weight", None) is table.weight
    ]
    with ExitStack() as undo:
        if (
            isinstance(table, nn.Embedding)
            and table.weight.requires_grad
            and all(type(child) is nn.Embedding for *_, child in users)
        ):
            rows = UsedRows(table, ids)
            undo.callback(rows.eval)
            for parent, name, child in users:
                setattr(parent, name, rows)
                undo.callback(setattr, parent, name, child)
        yield


@contextmanager
def adam(model: nn.Module) -> Iterator[Callable[[Tensor, float], None]]:
    """Gives `descend(loss, lr)`, which updates the model once.

    A CPU updates each tensor as soon as its gradient is complete, while both are still in the processor's cache,
    and never holds all gradients at once. A GPU is faster with one fused update.
    """
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    cpu = weights[0].device.type == "cpu"
    optimisers = [torch.optim.Adam(own, fused=True) for own in ([[weight] for weight in weights] if cpu else [weights])]

    def descend(loss: Tensor, lr: float) -> None:
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = lr
        loss.backward()
        if not cpu:
            _update(optimisers[0])

    with ExitStack() as undo:
        for weight, own in zip(weights, optimisers, strict=True) if cpu else ():
            undo.enter_context(weight.register_post_accumulate_grad_hook(lambda _, own=own: _update(own)))
        yield descend


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """Makes a GPU's steps repeatable, and keeps transformers from waiting for it to see whether a batch is padded.

    A CPU's kernels already are repeatable. With `warn_only`, the backward pass of a GPU's fused attention would not be.
    A plugin whose operators have no deterministic kernel can choose `warn_only` itself, and that choice stays.
    Apple's GPU has none for the backward pass of indexing, and would refuse to train, so its last digits may vary.
    """
    with ExitStack() as undo:
        if device.type != "cpu":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            undo.callback(torch.set_deterministic_debug_mode, chosen := torch.get_deterministic_debug_mode())
            if device.type != "mps":
                torch.set_deterministic_debug_mode(chosen or "error")
            undo.enter_context(sdpa_kernel(ATTENTION_KERNELS))
            for name in ("sdpa", "eager"):
                MASK_FUNCTIONS[name] = partial(_always_a_mask, MASK_FUNCTIONS[name])
                undo.callback(MASK_FUNCTIONS.pop, name)
        yield


def _always_a_mask(make: Callable[..., Tensor], **options: Any) -> Tensor:
    return make(**options | {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False})


def _update(optimiser: torch.optim.Optimizer) -> None:
    optimiser.step()
    for weight in optimiser.param_groups[0]["params"]:
        weight.grad = None


def vocabulary(sequences: Iterable[Sequence[int]], *more: int) -> set[int]:
    return {token for sequence in sequences for token in sequence} | set(more)


def warm_then_decay(step: int, steps: int) -> float:
    """The share of the learning rate at `step`, from 0: it rises over a tenth of the steps, and then falls to 0."""
    warm = max(1, round(steps / 10))
    return min((step + 1) / warm, (steps - step) / max(1, steps - warm))
