"""Which runs from before `whole_replies` were right without it. A folder goes on with those, so they stay finished."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.metrics import one_class_share
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records, plain

UNREAD = 0.005
"""The share of answers that may have been lost."""


class StoredReplies:
    def __init__(self, output_dir: Path) -> None:
        self._records = Records(output_dir)
        self._leaning: dict[str, bool] = {}

    @cached_property
    def curves(self) -> dict[str, list[Record]]:
        found: dict[str, list[Record]] = {}
        for record in self._records.finished():
            if "whole_replies" not in record["config"] and record["settings"].get("scoring") == "generate":
                found.setdefault(_curve(record["settings"]), []).append(record)
        return found

    def were_right(self, settings: dict[str, Any], could_calibrate: bool) -> bool:
        """Whether such runs exist, at any seed and size, and their answers were read and were not all one class."""
        if not (records := self.curves.get(key := _curve(settings))):
            return False
        lost = [_lost(record["metrics"]) for record in records]
        if could_calibrate and key not in self._leaning:
            details = (self._records.read(records[0]["id"], details=True) or records[0]).get("details")
            rows = details and (np.array(details["labels"]), np.array(details["predicted"][0]))
            self._leaning[key] = not rows or bool(one_class_share(*rows))
        return sum(lost) / len(lost) <= UNREAD and not (could_calibrate and self._leaning[key])


def _lost(metrics: dict[str, float]) -> float:
    if calls := metrics.get("teacher_calls"):
        return 1 - metrics["teacher_labels"] / calls
    return metrics["unparsed_share"]


def _curve(settings: dict[str, Any]) -> str:
    kept = {key: value for key, value in settings.items() if not key.startswith(("seed", "train_size", "sampling"))}
    return json.dumps(plain(kept), sort_keys=True)
