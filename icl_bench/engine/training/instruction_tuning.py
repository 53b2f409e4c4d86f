"""Teaching a language model to answer prompts. The loss is on the answer's tokens alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_bench.engine.batching import input_device, padded
from icl_bench.engine.scoring.packed import sliding_window
from icl_bench.engine.training.loop import IGNORED, Padded, Training, mean_loss, on_device
from icl_bench.engine.training.optimisation import vocabulary


class AnswerTraining(Training):
    """One step for each batch of row numbers. `scheduled` warms the rate up and down, and damps large losses."""

    def __init__(
        self,
        model: Any,
        prompts: Sequence[list[int]],
        answers: Sequence[list[int]],
        batches: Sequence[np.ndarray],
        lr: float,
        dtype: str = "float32",
        scheduled: bool = False,
    ) -> None:
        super().__init__(model, model, batches, lr, dtype, scheduled)
        self.prompts, self.answers, self.damped = prompts, answers, scheduled
        self.pad = model.config.pad_token_id or 0
        self.start = getattr(model.config, "decoder_start_token_id", None) or self.pad
        self.used = vocabulary([*prompts, *answers], self.pad, self.start)

    def loss(self, batch: np.ndarray) -> Tensor:
        model, device = self.body, input_device(self.body)
        if model.config.is_encoder_decoder:
            asked, wanted = [self.prompts[index] for index in batch], [self.answers[index] for index in batch]
            labels = padded(wanted, IGNORED, device)["input_ids"]
            return model(**padded(asked, self.pad, device), labels=labels, use_cache=False).loss
        return self.stacked_loss(on_device(self.inputs(batch), device))

    def inputs(self, batch: np.ndarray) -> dict[str, Padded]:
        """Padding is on the right, where no real token of a decoder can see it."""
        asked, wanted = [self.prompts[index] for index in batch], [self.answers[index] for index in batch]
        inputs = {"labels": _grid(wanted, "answer tokens", IGNORED)}
        if self.body.config.is_encoder_decoder:
            inputs["input_ids"] = _grid(asked, "tokens", self.pad)
            inputs["lengths"] = Padded(np.array(list(map(len, asked))), ("rows",), 1)
            fed = [[self.start, *answer] for answer in wanted]
            return inputs | {"answer_ids": _grid(fed, "answer tokens", self.pad, cut=1)}
        pairs = list(zip(asked, wanted, strict=True))
        inputs["input_ids"] = _grid([prompt + answer[:-1] for prompt, answer in pairs], "tokens", self.pad)
        places = [range(len(prompt) - 1, len(prompt) - 1 + len(answer)) for prompt, answer in pairs]
        return inputs | {"places": _grid(places, "answer tokens", 0)}

    def stacked_loss(self, inputs: dict[str, Tensor]) -> Tensor:
        model, ids, labels = self.body, inputs["input_ids"], inputs["labels"]
        if model.config.is_encoder_decoder:
            seen = (torch.arange(ids.shape[1], device=ids.device) < inputs["lengths"][:, None])[:, None, None]
            mask = torch.where(seen, 0.0, torch.finfo(model.dtype).min).to(model.dtype)
            answers = inputs["answer_ids"]
            logits = model(input_ids=ids, attention_mask=mask, decoder_input_ids=answers, use_cache=False).logits
            return mean_loss(logits, labels)

        def at_answers(head: Any, args: tuple[Tensor, ...]) -> tuple[Tensor]:
            places = inputs["places"].to(args[0].device)[..., None]
            return (args[0].gather(1, places.expand(-1, -1, args[0].shape[-1])),)

        # Given no mask, transformers would look in the positions for packed sequences, and so wait for the device.
        mask = torch.full((1, 1, ids.shape[1], ids.shape[1]), -torch.inf, dtype=model.dtype, device=ids.device).triu(1)
        window = sliding_window(model.config) or ids.shape[1]
        causal = mask + mask.new_full(mask.shape, -torch.inf).tril(-window) if self.stackable else torch.ones_like(ids)
        with model.get_output_embeddings().register_forward_pre_hook(at_answers):
            return mean_loss(model(input_ids=ids, attention_mask=causal, use_cache=False).logits, labels)

    def stepped(self, steps: int, loss: Tensor) -> bool:
        self.history.tokens += sum(len(self.prompts[at]) + len(self.answers[at]) for at in self.batches[steps - 1])
        return super().stepped(steps, loss)


def _grid(rows: Sequence[Sequence[int]], axis: str, fill: int, cut: int = 0) -> Padded:
    """[row, token], without the last `cut` columns."""
    width = max(map(len, rows))
    return Padded(np.array([[*row, *[fill] * (width - len(row))][: width - cut] for row in rows]), ("rows", axis), fill)
