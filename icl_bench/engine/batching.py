"""Batches by token budget, and a budget that shrinks when memory runs out."""

import gc
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from icl_bench.errors import NonFinite
from icl_bench.terminal import progress

log = logging.getLogger(__name__)
T = TypeVar("T")
ATTENTION_KERNELS = [
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
    SDPBackend.OVERRIDEABLE,
]
"""All but cuDNN's, which an H100 prefers. It builds a plan for every new shape, and our batches' shapes all differ."""
NO_MEMORY = ("allocate memory", "MPS backend out of memory", "Invalid buffer size")
"""The CPU and Apple's GPU raise a plain RuntimeError. The last is for one tensor that is too large."""
IN_FLOAT32 = "Try model.dtype=float32."


def by_length(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indices of similar length, longest first, that fill at most `budget` tokens with their padding."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size


def padded(rows: Sequence[list[int]], pad: int, device: torch.device, side: str = "right") -> dict[str, torch.Tensor]:
    """`input_ids` and `attention_mask`. The mask comes from lengths, as the pad id may be a real token."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=pad, padding_side=side)
    mask = pad_sequence([torch.ones_like(row) for row in tensors], batch_first=True, padding_side=side)
    return {"input_ids": sent(ids, device), "attention_mask": sent(mask, device)}


def sent(values: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """On `device`. Only CUDA is not waited for: Apple's GPU would read the host's memory after it has been freed."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")


class Budget:
    """Tokens in one forward pass."""

    def __init__(self, device: torch.device, tokens: int | None = None) -> None:
        self.tokens = tokens or (1024 if device.type == "cpu" else 8192)

    def run(self, work: Callable[[int], T]) -> T:
        """Call `work(tokens)` without gradients, halving the budget for good each time that memory runs out."""
        while True:
            try:
                with torch.inference_mode(), sdpa_kernel(ATTENTION_KERNELS):
                    return work(self.tokens)
            except (RuntimeError, MemoryError) as error:
                if not out_of_memory(error) or self.tokens == 1:
                    raise
            # Outside the handler, where the traceback no longer holds the failed batch's tensors.
            release_memory()
            self.tokens //= 2
            log.warning("Out of memory: going on with %d tokens a batch.", self.tokens)

    def rows(
        self, title: str, lengths: Sequence[int], compute: Callable[[list[int]], torch.Tensor], remedy: str = IN_FLOAT32
    ) -> np.ndarray:
        """A row for each text of these `lengths`. `compute` gets a batch of their numbers. A GPU is waited for once."""

        def work(tokens: int) -> np.ndarray:
            batches, found = list(by_length(lengths, tokens)), []
            with progress(title, len(lengths)) as advance:
                for batch in batches:
                    found.append(compute(batch))
                    advance(len(batch))
            return in_order(torch.cat(found).cpu().float().numpy(), batches, remedy)

        return self.run(work)


def in_order(rows: np.ndarray, batches: list[list[int]], remedy: str = "") -> np.ndarray:
    """From the order of `batches` to that of the texts, in float64."""
    if not np.isfinite(rows).all():
        raise NonFinite(f"The model gave a non-finite score. {remedy}".strip())
    return rows[np.argsort(np.concatenate(batches))].astype(float)


def out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(words in str(error) for words in NO_MEMORY)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()


def input_device(model: Any) -> torch.device:
    """Where token ids go. Weights that accelerate has offloaded report `meta`, and its hooks move the input."""
    device = model.get_input_embeddings().weight.device
    return torch.device("cpu") if device.type == "meta" else device
