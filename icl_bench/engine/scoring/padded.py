"""Scoring and greedy generation in padded batches: for decoders that can't be packed, and for encoder-decoders."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig
from transformers.modeling_outputs import BaseModelOutput

from icl_bench.engine.batching import by_length, input_device, padded
from icl_bench.engine.models.tokenizer import PromptTokenizer, Request
from icl_bench.engine.scoring.prefix_tree import stems
from icl_bench.engine.scoring.reads import AnswerStates, LabelLogprobs
from icl_bench.errors import NonFinite
from icl_bench.interruption import checkpoint


def score_padded(
    model: Any, requests: Sequence[Request], budget: int, states: AnswerStates | None = None
) -> np.ndarray:
    """Summed log-probabilities, [prompt, label]. Padding is on the right, where no real token can see it."""
    sequences = stems(requests)
    device = input_device(model)
    reads = LabelLogprobs(requests)
    for batch in by_length([len(ids) for ids, _ in sequences], budget):
        checkpoint()
        inputs = padded([sequences[index][0] for index in batch], 0, device)
        rows, positions, tokens, slots = np.array(
            [(row, *read) for row, index in enumerate(batch) for read in sequences[index][1]]
        ).T
        width = inputs["input_ids"].shape[1]
        logits = model(**inputs, use_cache=False, logits_to_keep=int(width - positions.min())).logits
        chosen = logits[torch.as_tensor(rows), torch.as_tensor(positions - width)]
        reads.add(chosen, np.arange(len(rows)), tokens, slots)
        if states:  # a sequence's first read is at its prompt's last token
            prompts, firsts = np.unique(slots // len(requests[0].labels), return_index=True)
            states.add(prompts, rows[firsts], positions[firsts] - width)
    return reads.total()


def score_seq2seq(
    model: Any, requests: Sequence[Request], budget: int, states: AnswerStates | None = None
) -> np.ndarray:
    """Summed log-probabilities, [prompt, label]. Each prompt is encoded once for all its labels."""
    device = input_device(model)
    labels = requests[0].labels
    decodings = stems([Request([model.config.decoder_start_token_id], labels)])
    reads = LabelLogprobs(requests)
    for batch in by_length([len(request.prompt) for request in requests], budget):
        checkpoint()
        inputs = padded([requests[index].prompt for index in batch], 0, device)
        encoded = BaseModelOutput(last_hidden_state=model.get_encoder()(**inputs).last_hidden_state)
        for ids, wanted in decodings:
            checkpoint()
            logits = model(
                encoder_outputs=encoded,
                attention_mask=inputs["attention_mask"],
                decoder_input_ids=torch.tensor([ids] * len(batch), device=device),
                use_cache=False,
            ).logits
            rows, tokens, slots = np.array(
                [
                    (row * len(ids) + position, token, index * len(labels) + label)
                    for row, index in enumerate(batch)
                    for position, token, label in wanted
                ]
            ).T
            reads.add(logits.flatten(0, 1), rows, tokens, slots)
        if states:
            states.add(np.array(batch), np.arange(len(batch)), np.zeros(len(batch), dtype=np.int64))
    return reads.total()


def require_finite(logits: torch.Tensor) -> torch.Tensor:
    """An argmax over NaN would pass for a wrong answer."""
    if not logits.amax(-1).isfinite().all():
        raise NonFinite("The model gave a non-finite score while generating. Try model.dtype=float32.")
    return logits


def end_tokens(model: Any, tokens: PromptTokenizer) -> list[int]:
    own = model.generation_config.eos_token_id
    ends = {*(own if isinstance(own, list) else [own]), tokens.tokenizer.eos_token_id}
    return [token for token in ends if token is not None]


def generate_greedily(
    model: Any, tokens: PromptTokenizer, prompts: Sequence[list[int]], max_tokens: int, budget: int
) -> list[list[int]]:
    """Each answer's tokens, up to its end token. Batches are sorted by length and stop when all have ended."""
    own, ends = model.generation_config, end_tokens(model, tokens)
    # Replaced, not overridden: a checkpoint's own penalties and sampling would fill any key left unset.
    model.generation_config = GenerationConfig(
        do_sample=False,
        max_new_tokens=max_tokens,
        eos_token_id=ends or None,
        pad_token_id=tokens.pad,
        decoder_start_token_id=own.decoder_start_token_id,
    )
    answers: list[list[int]] = [[] for _ in prompts]
    side = "right" if tokens.seq2seq else "left"
    for batch in by_length([len(prompt) for prompt in prompts], budget):
        checkpoint()
        inputs = padded([prompts[index] for index in batch], tokens.pad, input_device(model), side)
        output = model.generate(**inputs, logits_processor=[lambda _, logits: require_finite(logits)])
        start = 1 if tokens.seq2seq else inputs["input_ids"].shape[1]
        for index, ids in zip(batch, output[:, start:].tolist(), strict=True):
            answers[index] = ids[: next((at + 1 for at, token in enumerate(ids) if token in ends), None)]
    return answers
