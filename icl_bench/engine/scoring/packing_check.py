"""Choosing a decoder's scoring path, by checking packing against plain forward passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from icl_bench.engine.batching import input_device
from icl_bench.engine.models.tokenizer import Request
from icl_bench.engine.scoring.packed import obstacle, score_packed
from icl_bench.errors import NonFinite

# The largest mean difference in log-probability that rounding explains.
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.25}
PROBE = "the packed probe"
"""A reason that begins so may be a fault, and not a property of the architecture."""


def score_plain(model: Any, requests: Sequence[Request]) -> np.ndarray:
    """One unbatched forward pass for each prompt and label."""

    def score(prompt: list[int], label: list[int]) -> float:
        ids = torch.tensor([prompt + label[:-1]], device=input_device(model))
        logits = model(input_ids=ids, use_cache=False).logits[0, len(prompt) - 1 :]
        return logits.float().log_softmax(-1)[range(len(label)), label].sum().item()

    return np.array([[score(prompt, label) for label in labels] for prompt, labels in requests])


@torch.inference_mode()
def why_not_packed(model: Any, text: list[int]) -> str | None:
    """The reason to use padded batches, or None. `text` is at least twelve tokens of ordinary prose."""
    if reason := obstacle(model.config):
        return reason
    labels = [text[9:12]]
    requests = [Request(prompt, labels) for prompt in (text[:9], text[:3] + text[6:9], text[:1] + text[4:9])]
    expected = score_plain(model, requests)
    if not np.isfinite(expected).all():
        raise NonFinite(f"The model gives non-finite scores in {model.dtype}. Try model.dtype=float32.")
    try:
        found = score_packed(model, requests, budget=16)
    except NotImplementedError as error:
        return str(error)
    except Exception as error:  # an unknown architecture can fail in any way
        return f"{PROBE} failed: {error}"
    difference = float(np.abs(found - expected).mean()) / len(labels[0])
    tf32 = model.dtype == torch.float32 and model.device.type == "cuda" and torch.backends.cuda.matmul.allow_tf32
    tolerance = TOLERANCE[torch.float16 if tf32 else model.dtype]
    return None if difference <= tolerance else f"{PROBE} was off by {difference:.2g}"
