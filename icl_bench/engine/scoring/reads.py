"""What is read off forward passes: the labels' log-probabilities, and the hidden states before the answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from icl_bench.engine.models.tokenizer import Request


class LabelLogprobs:
    """Sums token log-probabilities into [prompt, label]. A GPU is not waited for until `total`."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self._shape = (len(requests), len(requests[0].labels))
        self._values: list[torch.Tensor] = []
        self._slots: list[np.ndarray] = []

    def add(self, logits: torch.Tensor, rows: np.ndarray, tokens: np.ndarray, slots: np.ndarray) -> None:
        """Add log P(tokens[i]) under logits[rows[i]] to slots[i]. The softmax is in float32 at any precision."""
        self._values.append(logits.float().log_softmax(-1)[torch.as_tensor(rows), torch.as_tensor(tokens)])
        self._slots.append(slots)

    def total(self) -> np.ndarray:
        values = torch.cat(self._values).cpu().numpy()
        return np.bincount(np.concatenate(self._slots), weights=values).reshape(self._shape)


@contextmanager
def float32_label_logits(model: Any, requests: Sequence[Request]) -> Iterator[None]:
    """In half precision, a logit near 20 moves in steps of up to 1/8, so labels tie. Theirs are computed again."""
    head = model.get_output_embeddings()
    if head is None or head.weight.dtype not in (torch.float16, torch.bfloat16) or head.weight.is_meta:
        yield
        return
    wanted = sorted({token for request in requests for label in request.labels for token in label})
    tokens = torch.tensor(wanted, device=head.weight.device)
    weight, bias = head.weight[tokens].float(), None if head.bias is None else head.bias[tokens].float()

    def refine(module: Any, args: tuple[torch.Tensor, ...], logits: torch.Tensor) -> torch.Tensor:
        exact = F.linear(args[0].to(weight), weight, bias)
        return logits.float().index_copy_(-1, tokens.to(logits.device), exact.to(logits.device))

    with head.register_forward_hook(refine):
        yield


class AnswerStates:
    """Each prompt's last hidden state. The output layer reads it, so the pass that scores the labels gives it free."""

    def __init__(self) -> None:
        self._kept: list[tuple[np.ndarray, torch.Tensor]] = []

    @contextmanager
    def watching(self, model: Any) -> Iterator[None]:
        def note(module: Any, args: tuple[torch.Tensor, ...]) -> None:
            self._last = args[0]

        with model.get_output_embeddings().register_forward_pre_hook(note):
            yield

    def add(self, prompts: np.ndarray, rows: np.ndarray, positions: np.ndarray) -> None:
        """Keep the latest pass's state at [rows[i], positions[i]] of its logits for prompts[i], unless it has one."""
        self._kept.append((prompts, self._last[torch.as_tensor(rows), torch.as_tensor(positions)]))

    def total(self) -> np.ndarray:
        """[prompt, dimension]"""
        prompts, states = zip(*self._kept, strict=True)
        firsts = np.unique(np.concatenate(prompts), return_index=True)[1]
        return torch.cat(states).float().cpu().numpy()[firsts]
