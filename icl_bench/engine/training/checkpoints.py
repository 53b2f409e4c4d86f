"""Tuned weights as the content of one safetensors file."""

from collections.abc import Mapping
from typing import Any

import torch
from safetensors.torch import load, save
from torch import nn

from icl_bench.errors import InputError


def tuned(model: nn.Module) -> dict[str, nn.Parameter]:
    """Only the adapters and the head, where the rest is frozen."""
    weights = dict(model.named_parameters())
    return {name: weight for name, weight in weights.items() if weight.requires_grad} or weights


def tensors_of(model: nn.Module) -> dict[str, torch.Tensor]:
    """The tuned parameters by name, a tied one once."""
    return {name: weight.detach().contiguous().cpu() for name, weight in tuned(model).items()}


def weights_of(model: nn.Module) -> bytes:
    return save(tensors_of(model))


def restore_weights(model: nn.Module, content: bytes) -> None:
    restore_tensors(model, load(content))


@torch.no_grad()
def restore_tensors(model: nn.Module, saved: Mapping[str, Any]) -> None:
    """From tensors or arrays."""
    own = tuned(model)
    if strays := sorted(saved.keys() ^ own.keys()):
        raise InputError(f"The saved weights don't fit their model: only one of them has {strays[0]}.")
    for name, weight in own.items():
        weight.copy_(torch.as_tensor(saved[name]))
