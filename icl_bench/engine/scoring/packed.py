"""The fast path for decoders: run a prefix tree through the model as one sequence, with no padding.

The model's own forward pass runs, with our attention function in place of its own. That function keeps the keys
and values itself, so nothing here depends on transformers' cache or mask classes.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface

from icl_bench.engine.batching import input_device
from icl_bench.engine.models.tokenizer import Request
from icl_bench.engine.scoring.prefix_tree import Tree, build_tree
from icl_bench.engine.scoring.reads import AnswerStates, LabelLogprobs
from icl_bench.interruption import checkpoint

ATTENTION = "icl_bench_tree"
# Larger blocks spend more on masked pairs; smaller ones launch more kernels.
BLOCK = {"cpu": 64, "gpu": 1024}
TOKENS_PER_READ = 8
"""Logits are as wide as the vocabulary, so a batch reads at most this share of its budget."""
# Parts of a layer that come after attention and treat each token alone.
TOKENWISE = ("mlp", "fc1", "fc2", "attn.c_proj", "attn.out_proj", "self_attn.o_proj", "self_attn.out_proj")


class BeyondWindow(NotImplementedError):
    """A prompt is longer than the model's sliding window, and its layers don't say which of them have one."""


class Walk:
    """One pass over a tree: a stack of keys and values for each layer, and the batch at hand."""

    def __init__(self, tree: Tree, layers: int, block: int) -> None:
        self.tree, self.layers, self.block = tree, layers, block
        self.height = int(tree.depths.max()) + min(block, len(tree.tokens))
        self.stacks: dict[int, Tensor] = {}
        self.cap: float | None = None  # Gemma 2's, on attention logits
        self.windowed = False  # whether a layer has named a sliding window

    def begin(self, start: int, stop: int, rows: np.ndarray) -> None:
        """Prepare for nodes start to stop, of which the last layer computes only `rows`."""
        self.start, self.size, self.layer = start, stop - start, 0
        self.rows = torch.from_numpy(rows)
        self.blocks = list(self.tree.blocks(start, stop, self.block))
        self._placed: dict[tuple[torch.device, int | None], list[tuple[Tensor, Tensor, Tensor]]] = {}

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None = None
    ) -> Tensor:
        """Inputs are [1, head, token, channel]; the result is [1, token, head, channel]."""
        self.windowed |= bool(window)
        if self.layer not in self.stacks:
            self.stacks[self.layer] = key.new_empty(2, 1, key.shape[1], self.height, key.shape[3])
        stack = self.stacks[self.layer]
        self.layer += 1
        final = self.layer == self.layers
        output = (query.new_zeros if final else query.new_empty)(1, self.size, query.shape[1], query.shape[3])
        for block, (bias, moved, read) in zip(self.blocks, self._on(query, window), strict=True):
            span = slice(block.start - self.start, block.stop - self.start)
            top = block.depth + block.stop - block.start
            stack[0, :, :, block.depth : top] = key[:, :, span]
            stack[1, :, :, block.depth : top] = value[:, :, span]
            rows = read if final else slice(None)
            if not final or len(read):
                attended = attention(query[:, :, span][:, :, rows], stack[:, :, :, :top], bias[rows], scale, self.cap)
                output[:, span][:, rows] = attended.transpose(1, 2)
            stack[:, :, :, block.kept : block.kept + len(moved)] = stack[:, :, :, moved]
        return output

    def _on(self, like: Tensor, window: int | None) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each block's mask, moved entries and read rows, made once for each window and each device with layers."""
        if (key := (like.device, window)) not in self._placed:
            self._placed[key] = []
            for block in self.blocks:
                visible, depths = block.visible, self.tree.depths[block.start : block.stop]
                if window:
                    visible = visible & (depths[:, None] - np.concatenate([np.arange(block.depth), depths]) < window)
                rows = self.rows - (block.start - self.start)
                rows = rows[(rows >= 0) & (rows < len(depths))]
                moved = torch.from_numpy(block.moved)
                self._placed[key].append((as_bias(visible, like), moved.to(like.device), rows.to(like.device)))
        return self._placed[key]


def as_bias(visible: np.ndarray, like: Tensor) -> Tensor:
    return like.new_zeros(visible.shape).masked_fill_(torch.from_numpy(~visible).to(like.device), -torch.inf)


def attention(query: Tensor, stack: Tensor, bias: Tensor, scale: float | None, cap: float | None) -> Tensor:
    """`stack` holds the keys and the values."""
    key, value = stack
    groups = query.shape[1] // key.shape[1]
    if groups > 1 and (cap or query.is_cuda):  # CUDA's fused kernels take a mask or grouped heads, not both
        key, value = key.repeat_interleave(groups, dim=1), value.repeat_interleave(groups, dim=1)
    if cap:
        logits = cap * torch.tanh(query @ key.mT * (scale or query.shape[-1] ** -0.5) / cap)
        return (logits + bias).softmax(-1, dtype=torch.float32).to(value.dtype) @ value
    grouped = key.shape[1] != query.shape[1]
    return F.scaled_dot_product_attention(query, key, value, attn_mask=bias, scale=scale, enable_gqa=grouped)


_walk: ContextVar[Walk] = ContextVar("walk")


def _tree_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float | None = None, **more: Any
) -> tuple[Tensor, None]:
    if more.get("s_aux") is not None:
        raise NotImplementedError("it has attention sinks")
    window = more.get("sliding_window")
    return _walk.get().attend(query.to(value.dtype), key.to(value.dtype), value, scaling, window), None


AttentionInterface.register(ATTENTION, _tree_attention)


def _take_rows(module: nn.Module, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (args[0].index_select(-2, _walk.get().rows.to(args[0].device)), *args[1:])


def _restore_rows(module: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Tensor:
    walk = _walk.get()
    whole = output.new_zeros(*output.shape[:-2], walk.size, output.shape[-1])
    return whole.index_copy_(-2, walk.rows.to(output.device), output)


@contextmanager
def walking(model: Any, walk: Walk) -> Iterator[None]:
    """Swap in tree attention, and confine the last layer to the rows that are read."""
    config = model.config
    if config._attn_implementation != "sdpa":  # which leaves the cap out
        walk.cap = getattr(config, "attn_logit_softcapping", None)
    with ExitStack() as undo:
        undo.callback(_walk.reset, _walk.set(walk))
        undo.callback(setattr, config, "_attn_implementation", config._attn_implementation)
        config._attn_implementation = ATTENTION
        layers = next(part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == walk.layers)
        for name, part in layers[-1].named_modules():
            if name in TOKENWISE:
                undo.enter_context(part.register_forward_pre_hook(_take_rows))
                undo.enter_context(part.register_forward_hook(_restore_rows))
        yield


def block_size(model: Any, budget: int) -> int:
    return min(budget, BLOCK["cpu" if input_device(model).type == "cpu" else "gpu"])


def forward(model: Any, walk: Walk, tokens: np.ndarray, depths: np.ndarray) -> Tensor:
    """The logits of `walk.rows`, inside `walking`."""
    checkpoint()
    device = input_device(model)
    logits = model(
        input_ids=torch.from_numpy(tokens[None]).to(device),
        position_ids=torch.from_numpy(depths[None]).to(device),
        logits_to_keep=walk.rows.numpy(),  # accelerate would move a tensor to the first GPU, away from the last layer
        use_cache=False,
    ).logits[0]
    if walk.layer != walk.layers or len(logits) != len(walk.rows):
        raise NotImplementedError("its layers don't all use transformers' attention interface")
    if (window := sliding_window(model.config)) and depths.max() >= window and not walk.windowed:
        raise BeyondWindow("it has a sliding window")
    return logits


def read_tree(model: Any, walk: Walk, budget: int) -> Iterator[tuple[Tensor, np.ndarray, slice]]:
    """For each batch: logits, the row of them for each of its reads, and which of the tree's reads those are."""
    tree = walk.tree
    for start, stop in tree.batches(budget, max(1, budget // TOKENS_PER_READ)):
        wanted = slice(*np.searchsorted(tree.read_nodes, [start, stop]))
        rows, row_of_read = np.unique(tree.read_nodes[wanted] - start, return_inverse=True)
        walk.begin(start, stop, rows if len(rows) else np.zeros(1, dtype=np.int64))
        yield forward(model, walk, tree.tokens[start:stop], tree.depths[start:stop]), row_of_read, wanted


def score_packed(
    model: Any, requests: Sequence[Request], budget: int, states: AnswerStates | None = None
) -> np.ndarray:
    """Summed log-probabilities, [prompt, label]."""
    tree, reads = build_tree(requests), LabelLogprobs(requests)
    with walking(model, walk := Walk(tree, model.config.num_hidden_layers, block_size(model, budget))):
        for logits, rows, wanted in read_tree(model, walk, budget):
            reads.add(logits, rows, tree.read_tokens[wanted], tree.read_slots[wanted])
            if states:  # reads are sorted by node, so a prompt's first is at its own last token
                prompts, firsts = np.unique(tree.read_slots[wanted] // len(requests[0].labels), return_index=True)
                states.add(prompts, np.zeros_like(firsts), rows[firsts])
    return reads.total()


def sliding_window(config: Any) -> int | None:
    """The tokens that some of its layers look back over."""
    kinds = getattr(config, "layer_types", None)
    return getattr(config, "sliding_window", None) if not kinds or "sliding_attention" in kinds else None


def rotation_switch(config: Any) -> float:
    """The length beyond which LongRoPE rotates all positions of a batch in another way."""
    rope = getattr(config, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else np.inf


def obstacle(config: Any) -> str | None:
    """Why packing would be wrong for this architecture in a way that a short probe can't see."""
    if kinds := set(getattr(config, "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        return f"it has {', '.join(sorted(kinds))} layers"
    if getattr(config, "alibi", False) or config.model_type in ("bloom", "mpt"):
        return "it uses ALiBi"
    return None
