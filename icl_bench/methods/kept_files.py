"""A fitted object's files as the one file that `method.save=true` keeps beside a run's record."""

from collections.abc import Mapping

import numpy as np
from safetensors.numpy import load, save

from icl_bench.methods.fitted import WEIGHTS

MARK = "icl_bench.files"
"""Opens the header of a file whose tensors are the bytes of other files."""


def as_one_file(files: Mapping[str, bytes]) -> bytes:
    if files.keys() == {WEIGHTS}:
        return files[WEIGHTS]
    return save({name: np.frombuffer(content, np.uint8) for name, content in files.items()}, {MARK: "1"})


def from_one_file(content: bytes) -> dict[str, bytes]:
    if MARK.encode() not in content[:64]:
        return {WEIGHTS: content}
    return {name: own.tobytes() for name, own in load(content).items()}


def as_safetensors(arrays: Mapping[str, np.ndarray]) -> bytes:
    """The library writes an array's memory as it lies, and would scramble one that is stored by columns."""
    return save({name: np.asarray(own, order="C") for name, own in arrays.items()})
