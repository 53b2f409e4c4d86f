"""Tuned weights as the content of one safetensors file."""

import torch
from safetensors.torch import load, save
from torch import nn

from icl_bench.errors import InputError


def tuned(model: nn.Module) -> dict[str, nn.Parameter]:
    """Only the adapters and the head, where the rest is frozen."""
    weights = dict(model.named_parameters())
    return {name: weight for name, weight in weights.items() if weight.requires_grad} or weights


def weights_of(model: nn.Module) -> bytes:
    """The tuned parameters by name, a tied one once."""
    return save({name: weight.detach().contiguous().cpu() for name, weight in tuned(model).items()})


@torch.no_grad()
def restore_weights(model: nn.Module, content: bytes) -> None:
    saved, own = load(content), tuned(model)
    if strays := sorted(saved.keys() ^ own.keys()):
        raise InputError(f"The saved weights don't fit their model: only one of them has {strays[0]}.")
    for name, weight in own.items():
        weight.copy_(saved[name])
