"""Format 2: a record's per-row details as compressed integer arrays. They unpack to exactly what was packed."""

import base64
import io
import lzma
from typing import Any

import numpy as np

from icl_bench.tracking.record_types import has_several_labels

PACKED_FROM = 2000
"""Answers, over all kept prompts, from which a record is packed. A smaller one stays plain JSON, in format 1."""
SCALE = 10**7
"""Probabilities have seven decimals."""


def is_large(details: Any) -> bool:
    """With several labels a row, each class's yes or no is an answer."""
    each = len(details["classes"]) if has_several_labels(details) else 1
    return each * sum(map(len, details.get("predicted", ()))) > PACKED_FROM


def pack(details: Any) -> dict[str, Any]:
    packed = dict(details) | {"packed": [key for key in ("labels", "predicted", "families") if key in details]}
    parts, _, lines = zip(*(name.rpartition(":") for name in details["test"]), strict=True)
    if all(
        part and line.isdecimal() and line == str(int(line)) and len(line) < 10
        for part, line in zip(parts, lines, strict=True)
    ):
        names, codes = np.unique(parts, return_inverse=True)
        packed |= {"test": [codes, list(map(int, lines))], "parts": names.tolist()}
        packed["packed"].append("test")
    if details["probs"] and np.array_equal((probs := np.array(details["probs"])).round(7), probs) and probs.max() <= 1:
        whole = np.moveaxis((probs * SCALE).round().astype(np.int64), -1, 0)
        if not has_several_labels(details):
            whole[-1] = SCALE - whole.sum(axis=0)  # what rounding left over, which is nearly always 0
        packed["probs"] = whole
        packed["packed"].append("probs")
    return packed | {key: _encoded(np.array(packed[key])) for key in packed["packed"]}


def unpack(packed: dict[str, Any]) -> dict[str, Any]:
    details = {key: value for key, value in packed.items() if key not in ("packed", "parts")}
    arrays = {key: _decoded(packed[key]) for key in packed["packed"]}
    if "test" in arrays:
        details["test"] = [f"{packed['parts'][code]}:{line}" for code, line in arrays.pop("test").T.tolist()]
    if "probs" in arrays:
        if arrays["labels"].ndim == 1:
            arrays["probs"][-1] = SCALE - arrays["probs"].sum(axis=0)
        arrays["probs"] = np.moveaxis(arrays["probs"], 0, -1) / SCALE
    return details | {key: array.tolist() for key, array in arrays.items()}


def _encoded(array: np.ndarray) -> str:
    """Each byte of a 32-bit value goes with its like, as the high ones barely vary."""
    np.save(file := io.BytesIO(), np.moveaxis(array.astype("<i4")[..., None].copy().view(np.uint8), -1, 0).copy())
    return base64.b64encode(lzma.compress(file.getvalue(), preset=1)).decode()


def _decoded(text: str) -> np.ndarray:
    try:
        planes = np.load(io.BytesIO(lzma.decompress(base64.b64decode(text))))
    except lzma.LZMAError as error:
        raise ValueError(error) from error
    return np.moveaxis(planes, 0, -1).copy().view("<i4")[..., 0].astype(np.int64)
