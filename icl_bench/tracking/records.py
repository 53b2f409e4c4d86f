"""A run's record: one JSON file, written atomically. docs/architecture.md gives the format.

All but `details` stands on the first line, so that thousands of summaries can be read without their predictions.
"""

import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.errors import InputError
from icl_bench.files import write_atomically
from icl_bench.terminal import say_once
from icl_bench.tracking.migrations import with_moved_targets
from icl_bench.tracking.packed_details import is_large, pack, unpack
from icl_bench.tracking.record_scores import current_metrics, lacks_scores
from icl_bench.tracking.record_types import Record, has_several_labels

FORMAT = 3
"""The newest that can be read. A record is written in the oldest that suits it: 3 is for several labels."""
SCANNED = 2**18
"""Bytes at each end of a record that are checked whenever it is counted. Damage between them shows when it is read."""


def plain(value: Any) -> Any:
    """JSON data, with null for a number that is not finite."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Records:
    """Failures have a folder of their own, so that a late one can never replace a result."""

    def __init__(self, output_dir: Path, repair: bool = True) -> None:
        """With `repair`, a record that can't be read is set aside, and so is computed again."""
        self._repair = repair
        self._output_dir = output_dir
        self._folders = {"finished": output_dir / "records", "failed": output_dir / "failures"}

    def path(self, run_id: str, status: str = "finished") -> Path:
        return self._folders[status] / f"{run_id}.json"

    def weights(self, run_id: str) -> Path:
        return self._output_dir / "weights" / f"{run_id}.safetensors"

    def write(self, record: Record) -> None:
        large = is_large(rows := record.get("details", {}))
        summary = {"format": 3 if has_several_labels(rows) else 2 if large else 1} | {
            key: value for key, value in record.items() if key not in ("format", "details")
        }
        head, details = (json.dumps(plain(part), allow_nan=False) for part in (summary, pack(rows) if large else rows))
        write_atomically(self.path(record["id"], record["status"]), f'{head[:-1]},\n"details": {details}}}\n')

    def status(self, run_id: str) -> str | None:
        return next((status for status in self._folders if _whole(self.path(run_id, status))), None)

    def statuses(self) -> dict[str, str]:
        """Every run that has a record."""
        return {
            path.stem: status
            for status in ("failed", "finished")
            for path in self._folders[status].glob("*.json")
            if _whole(path)
        }

    def finished(self) -> Iterator[Record]:
        """Without their details."""
        found = (self.read(run_id) for run_id, status in self.statuses().items() if status == "finished")
        return filter(None, found)

    def failures(self) -> Iterator[Record]:
        """Also of finished runs, where a repeat that was to save their weights failed."""
        paths = filter(_whole, self._folders["failed"].glob("*.json"))
        return filter(None, (self._read(path, details=False) for path in paths))

    def read(self, run_id: str, details: bool = False) -> Record | None:
        status = self.status(run_id)
        return self._read(self.path(run_id, status), details) if status else None

    def scored(self, run_id: str) -> Record | None:
        """With all of today's scores, for which an older record's details are read too."""
        record = self.read(run_id)
        return self.read(run_id, details=True) if record and lacks_scores(record.get("metrics", {})) else record

    def _read(self, path: Path, details: bool) -> Record | None:
        try:
            with path.open("rb") as file:
                record = json.loads(file.read() if details else file.readline()[:-2] + b"}")
            if details and record["format"] <= FORMAT and "packed" in record["details"]:
                record["details"] = unpack(record["details"])
        except FileNotFoundError:  # a failure that another command has just launched again
            return None
        except ValueError as error:
            if not self._repair:
                raise InputError(f"The record {path} is damaged.") from error
            with suppress(OSError):
                path.replace(path.with_suffix(".damaged"))
            say_once(f"Warning: the record {path} is damaged, and counts as missing. Repeat its command.")
            return None
        if record["format"] > FORMAT:
            raise InputError(f"{path} has format {record['format']}, from a newer icl-bench. Upgrade to read it.")
        record["config"] = with_moved_targets(record["config"])
        if details and "metrics" in record:
            record["metrics"] = current_metrics(record)
        return record

    def find(self, prefix: str) -> Record:
        """The finished run whose id begins so, with its details."""
        folder = self._folders["finished"]
        ids = [path.stem for path in folder.glob("*.json") if path.stem.startswith(prefix) and _whole(path)]
        if len(ids) != 1 or (record := self.read(ids[0], details=True)) is None:
            raise InputError(
                f"{len(ids) or 'No'} finished runs in {folder} have an id that begins with {prefix!r}. "
                "`icl-bench export` lists the ids."
            )
        return record

    def forget_failures(self, ids: Iterable[str], arguments: Iterable[Iterable[str]]) -> None:
        """Those of runs about to be tried again. A model that was not found had another id, and the same arguments."""
        again, commands = set(ids), set(map(tuple, arguments))
        for record in self.failures():
            if record["id"] in again or tuple(record["arguments"]) in commands:
                self.path(record["id"], "failed").unlink(missing_ok=True)

    def remove(self, run_id: str) -> None:
        for path in (self.weights(run_id), *(self.path(run_id, status) for status in self._folders)):
            path.unlink(missing_ok=True)


def _whole(path: Path) -> bool:
    """A file that a copy or a crashed file server cut short, or left with zeros in it, counts as missing."""
    try:
        with path.open("rb") as file:
            head = file.read(SCANNED)
            file.seek(max(len(head), os.fstat(file.fileno()).st_size - SCANNED))
            content = head + file.read()
    except OSError:
        return False
    if not (whole := content.endswith(b"}\n") and b"\0" not in content):
        say_once(f"Warning: the record {path} is damaged, and counts as missing. Repeat its command.")
    return whole
