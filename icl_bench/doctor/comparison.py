"""Timing a fast path, and holding it to its plain reference."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch

from icl_bench.errors import BenchError

T = TypeVar("T")
WORST = 10
"""One value may be off by this many tolerances."""


def timed(work: Callable[[], T]) -> tuple[float, T]:
    def now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        elif torch.backends.mps.is_available():
            torch.mps.synchronize()
        return time.perf_counter()

    start, result = now(), work()
    return now() - start, result


def compare(reference: str, found: Any, expected: Any, tolerance: float, speedup: float) -> str:
    """Raises unless the fast path's values agree with those of the reference."""
    errors = np.abs(np.subtract(found, expected))
    if not (errors.mean() <= tolerance and errors.max() <= WORST * tolerance):
        raise BenchError(
            f"It differs from {reference} by {errors.mean():.2g} on average and {errors.max():.2g} at most, where "
            f"rounding explains {tolerance:g}. Do not trust this machine's results, and report this page."
        )
    return f"{speedup:.1f}x as fast as {reference}, and within {errors.max():.1g}"
