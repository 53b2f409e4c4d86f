"""Greedy generation over a prefix tree: what prompts share is computed once, and every answer attends to it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_bench.engine.batching import input_device
from icl_bench.engine.models.tokenizer import Request
from icl_bench.engine.scoring.packed import Walk, as_bias, attention, block_size, forward, read_tree, walking
from icl_bench.engine.scoring.padded import require_finite
from icl_bench.engine.scoring.prefix_tree import Tree, build_tree, shared_length

KEPT_BATCHES = 4
"""Keys and values are held for this many batches of tokens. Each such part computes its shared prefix again."""
ANSWERS_AT_ONCE = {"cpu": 16, "gpu": 256}
"""Neighbouring answers that attend together, to the keys that any of them can see."""


class Decoding(Walk):
    """A walk that keeps every node's keys and values, followed by room for each answer's."""

    def __init__(self, tree: Tree, layers: int, block: int, room: int, together: int) -> None:
        super().__init__(tree, layers, block)
        self.leaves = tree.read_nodes[np.argsort(tree.read_slots)]  # each prompt's last node
        self._room, self._together, self._kept = room, together, dict[int, Tensor]()
        self._answers: np.ndarray | None = None
        nodes, leaves = np.arange(len(tree.tokens)), self.leaves[:, None]
        own = np.eye(len(leaves), dtype=bool).repeat(room, axis=1)
        self._belongs = np.hstack([(nodes <= leaves) & (leaves < tree.ends), own])  # [prompt, entry]
        self._depths = np.concatenate([tree.depths, (tree.depths[leaves] + 1 + np.arange(room)).ravel()])

    def step(self, answers: np.ndarray, number: int) -> np.ndarray:
        """Prepare to feed in token `number`, from 0, of each of `answers`. Returns those tokens' positions."""
        self._answers, self.size, self.layer = answers, len(answers), 0
        self._entries = len(self.tree.tokens) + answers * self._room + number
        self.rows = torch.arange(len(answers))
        self._views: dict[tuple[torch.device, int | None], tuple[Tensor, list[tuple[slice, Tensor, Tensor]]]] = {}
        return self._depths[self._entries]

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None = None
    ) -> Tensor:
        if self.layer not in self._kept:
            self._kept[self.layer] = key.new_empty(2, 1, key.shape[1], len(self._depths), key.shape[3])
        kept, new = self._kept[self.layer], torch.stack([key, value])
        if self._answers is None:
            kept[:, :, :, self.start : self.start + self.size] = new
            return super().attend(query, key, value, scale, window)
        self.layer += 1
        if (query.device, window) not in self._views:
            entries = torch.from_numpy(self._entries).to(query.device)
            self._views[query.device, window] = entries, list(self._seen_by(self._answers, query, window))
        entries, views = self._views[query.device, window]
        kept.index_copy_(3, entries, new)
        parts = [
            attention(query[:, :, span], kept.index_select(3, seen), bias, scale, self.cap)
            for span, seen, bias in views
        ]
        return torch.cat(parts, dim=2).transpose(1, 2).contiguous()

    def _seen_by(self, answers: np.ndarray, like: Tensor, window: int | None) -> Iterator[tuple[slice, Tensor, Tensor]]:
        for start in range(0, len(answers), self._together):
            span = slice(start, start + self._together)
            behind = self._depths[self._entries[span], None] - self._depths
            visible = self._belongs[answers[span]] & (behind >= 0) & (behind < (window or np.inf))
            seen = np.flatnonzero(visible.any(axis=0))
            yield span, torch.from_numpy(seen).to(like.device), as_bias(visible[:, seen], like)


def generate_packed(
    model: Any, prompts: Sequence[list[int]], max_tokens: int, ends: Collection[int], budget: int
) -> list[list[int]]:
    """Each answer's tokens, up to the first of `ends`."""
    answers: list[list[int]] = [[] for _ in prompts]
    together = ANSWERS_AT_ONCE["cpu" if input_device(model).type == "cpu" else "gpu"]
    for part in _parts(prompts, max_tokens, budget):
        tree = build_tree([Request(prompts[index], [[0]]) for index in part])
        walk = Decoding(tree, model.config.num_hidden_layers, block_size(model, budget), max_tokens - 1, together)
        going, last = np.arange(len(part)), np.zeros(len(part), dtype=np.int64)
        with walking(model, walk):
            last[tree.read_slots] = np.concatenate(
                [_best(logits)[rows] for logits, rows, _ in read_tree(model, walk, budget)]
            )
            for number in range(max_tokens):
                for place, token in zip(going, last.tolist(), strict=True):
                    answers[part[place]].append(token)
                going, last = going[open_ := ~np.isin(last, list(ends))], last[open_]
                if not len(going) or number + 1 == max_tokens:
                    break
                last = _best(forward(model, walk, last, walk.step(going, number)))
    return answers


def _best(logits: Tensor) -> np.ndarray:
    return require_finite(logits).argmax(-1).cpu().numpy()


def _parts(prompts: Sequence[list[int]], max_tokens: int, budget: int) -> Iterator[list[int]]:
    """Prompts in sorted order, in parts whose trees and answers fit in memory."""
    part: list[int] = []
    size = 0
    for index in sorted(range(len(prompts)), key=prompts.__getitem__):
        if size >= KEPT_BATCHES * budget + (len(prompts[part[0]]) if part else 0) or len(part) > budget // 4:
            yield part
            part, size = [], 0
        shared = shared_length(prompts[part[-1]] if part else (), prompts[index])
        size += len(prompts[index]) - shared + max_tokens
        part.append(index)
    if part:
        yield part
