"""Dropout whose masks we draw, so that a run gets the same ones alone and in a group."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from icl_bench.engine.batching import sent

Draw = Callable[[Tensor, float], Tensor]
"""Takes a tensor and the share to keep, and gives a mask of ones and zeros in its shape."""


class DrawnDropout(TorchFunctionMode):
    """On a CPU, `draw_alone` gives the masks of torch's own dropout. A GPU draws those inside its fused kernels."""

    def __init__(self, draw: Draw) -> None:
        super().__init__()
        self._draw = draw

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        own: dict[Any, Any] = {F.dropout: self._dropout, F.scaled_dot_product_attention: self._attention}
        return own.get(func, func)(*args, **kwargs or {})

    def _dropout(self, values: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        return values * (self._draw(values, 1 - p) / (1 - p)).to(values.dtype) if training and p else values

    def _attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        if (groups := query.shape[1] // key.shape[1]) > 1:
            key, value = key.repeat_interleave(groups, dim=1), value.repeat_interleave(groups, dim=1)
        scores = query @ key.mT * (scale or query.shape[-1] ** -0.5)
        if is_causal:
            attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            scores = scores.masked_fill(~attn_mask, torch.finfo(scores.dtype).min)
        elif attn_mask is not None:
            scores = scores + attn_mask
        return self._dropout(scores.softmax(-1), dropout_p).to(value.dtype) @ value


def draw_alone(values: Tensor, keep: float) -> Tensor:
    return torch.empty(values.shape, device=values.device).bernoulli_(keep)


class GroupMasks:
    """Under vmap, each run's mask comes from its own generator, in the shape that it has without the group's padding.

    `sizes` gives, for each padded size, the runs' own, by the kind of axis: "rows" or "tokens".
    A step's axes of one kind are padded to sizes that differ, so that they can be told apart.
    """

    def __init__(self, generators: Sequence[torch.Generator], sizes: Mapping[tuple[str, int], Sequence[int]]) -> None:
        self._generators, self._sizes = generators, sizes
        self._layouts: dict[tuple[int, ...], tuple[list[int], Tensor]] = {}

    def __call__(self, values: Tensor, keep: float, run: Tensor) -> Tensor:
        """`run` is any tensor that vmap maps."""
        return _PerRun.apply(run, lambda: self._masks(tuple(values.shape), keep, values.device))

    def _masks(self, shape: tuple[int, ...], keep: float, device: torch.device) -> Tensor:
        if shape not in self._layouts:
            self._layouts[shape] = self._layout(shape, device)
        counts, inside = self._layouts[shape]
        drawn = torch.empty(sum(counts), device=device)
        for part, generator in zip(drawn.split(counts), self._generators, strict=True):
            part.bernoulli_(keep, generator=generator)
        return drawn.new_zeros(len(counts), *shape).masked_scatter_(inside, drawn)

    def _layout(self, shape: tuple[int, ...], device: torch.device) -> tuple[list[int], Tensor]:
        """How many values each run draws, and where they go."""
        axes = {2: ("rows", None), 3: ("rows", "tokens", None), 4: ("rows", None, "tokens", "tokens")}[len(shape)]
        runs = len(self._generators)
        inside, counts = np.ones((runs,) + (1,) * len(shape), dtype=bool), np.ones(runs, dtype=np.int64)
        for at, (axis, size) in enumerate(zip(axes, shape, strict=True)):
            own = np.array(self._sizes[axis, size]) if axis else np.full(runs, size)
            counts *= own
            if axis:
                view = [size if other == at else 1 for other in range(len(shape))]
                inside = inside & (np.arange(size) < own[:, None]).reshape(runs, *view)
        return counts.tolist(), sent(inside, device)


class _PerRun(torch.autograd.Function):
    """Brings into vmap a tensor with an entry for each run, made outside it."""

    @staticmethod
    def forward(run: Tensor, make: Callable[[], Tensor]) -> Tensor:
        return make()[0]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def vmap(info: Any, in_dims: Any, run: Tensor, make: Callable[[], Tensor]) -> tuple[Tensor, int]:
        return make(), 0
