"""Stand-ins for two kinds of layer, which compute the same function sooner.

GPT-2's and T5's GELU is eight tensor operations in transformers, and fewer and faster ones here.

Torch sends float32 products to MKL, which reaches less than half of oneDNN's rate on AMD processors with AVX-512.
There, linear layers go through oneDNN. `torch.backends.mkldnn.enabled = False` turns that off.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

LINEAR, CUBIC = 2 * math.sqrt(2 / math.pi), 2 * math.sqrt(2 / math.pi) * 0.044715
FEWEST_ROWS = 8
"""A smaller product waits for memory, whichever library computes it."""


class TanhGelu(nn.GELU):
    """On a CPU, torch's tanh is several times slower than its sigmoid, and (1 + tanh u) / 2 = sigmoid 2u."""

    def __init__(self) -> None:
        super().__init__(approximate="tanh")

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not input.is_cpu or input.dtype != torch.float32:
            return super().forward(input)
        return torch.addcmul(input.new_tensor(LINEAR), input, input, value=CUBIC).mul_(input).sigmoid_().mul_(input)


def fuse_activations(model: Any) -> Any:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(parent, name, TanhGelu())
    return model


def onednn_is_faster() -> bool:
    processor = torch.cpu.get_capabilities()
    return bool(processor.get("avx512_f")) and "AMD" in processor["cpu_name"] and torch.backends.mkldnn.is_available()


def through_onednn(model: Any) -> Any:
    """Only the layers' classes change, so weights keep their names and their memory."""
    for part in model.modules():
        part.__class__ = {nn.Linear: _Linear, Conv1D: _Conv1D}.get(type(part), type(part))
    return model


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """inputs @ weight.T + bias, with no gradient."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        rows = gradient.flatten(0, -2)
        return (
            product(gradient, weight.T) if ctx.needs_input_grad[0] else None,
            product(rows.T, inputs.flatten(0, -2).T) if ctx.needs_input_grad[1] else None,
            rows.sum(0) if ctx.needs_input_grad[2] else None,
        )


def _suits(inputs: Tensor) -> bool:
    plain = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return plain and inputs.shape[:-1].numel() >= FEWEST_ROWS and bool(torch.backends.mkldnn.enabled)


class _Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return _Product.apply(inputs, self.weight, self.bias) if _suits(inputs) else super().forward(inputs)


class _Conv1D(Conv1D):
    """GPT-2's linear layer, whose weight is transposed."""

    def forward(self, inputs: Tensor) -> Tensor:
        return _Product.apply(inputs, self.weight.T, self.bias) if _suits(inputs) else super().forward(inputs)
