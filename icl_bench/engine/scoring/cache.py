"""Scores and replies on disk, found by content.

A process appends to a file of its own and reads everyone's, so there are no locks and few files. A record that a
kill cut short is ignored.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from icl_bench.files import hidden_now, unwritable

KEY = "S16"
_passing: ContextVar[ExitStack | None] = ContextVar("passing", default=None)


@contextmanager
def without_keeping_scores() -> Iterator[None]:
    """Inside, what a ScoreCache is given stays in memory only, and is dropped at the end."""
    with ExitStack() as stack:
        stack.callback(_passing.reset, _passing.set(stack))
        yield


def keys_of(prompts: Sequence[str]) -> np.ndarray:
    return np.array([hashlib.sha256(prompt.encode()).digest()[:16] for prompt in prompts], dtype=KEY)


class Shards:
    """The append-only files of one folder."""

    def __init__(self, folder: Path) -> None:
        self._own = folder / f"{uuid.uuid4().hex}.shard"
        self._hidden = 0
        self._offsets: dict[Path, int] = {}

    def append(self, data: bytes) -> None:
        self._own.parent.mkdir(parents=True, exist_ok=True)
        if hidden_now() & ~self._hidden:  # what comes of private texts goes to a file that is private too
            self._own, self._hidden = self._own.with_stem(uuid.uuid4().hex), hidden_now()
        try:
            with self._own.open("ab") as file:
                file.write(data)
        except OSError as error:  # a full disk may have left half a record, after which nothing can follow
            self._own = self._own.with_stem(uuid.uuid4().hex)
            raise unwritable(self._own.parent, error) from error

    def news(self, width: int | None) -> Iterator[bytes]:
        """Whole records of `width` bytes, or whole lines, that other processes added since the last call."""
        for path in sorted(self._own.parent.glob("*.shard")):
            offset = self._offsets.get(path, 0)
            if path != self._own and os.access(path, os.R_OK) and path.stat().st_size > offset:
                with path.open("rb") as file:
                    file.seek(offset)
                    data = file.read()
                data = data[: len(data) - len(data) % width if width else data.rfind(b"\n") + 1]
                self._offsets[path] = offset + len(data)
                yield data


class ScoreCache:
    """Rows of float32 by prompt, held as one sorted array: 20 bytes and the values for each prompt."""

    def __init__(self, folder: Path, width: int) -> None:
        self._shards = Shards(folder)
        self._rows = np.zeros(0, dtype=[("key", KEY), ("values", "<f4", (width,)), ("check", "<u4")])
        self._keys = np.zeros(0, dtype=KEY)

    def refresh(self) -> None:
        rows = np.frombuffer(b"".join(self._shards.news(self._rows.itemsize)), dtype=self._rows.dtype)
        if len(rows):
            self._insert(rows[rows["check"] == _checksum(rows)])

    def get(self, keys: np.ndarray) -> np.ndarray:
        """[key, value], with NaN in the rows that are not cached."""
        values = np.full((len(keys), self._rows["values"].shape[1]), np.nan)
        if len(self._keys):
            places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
            found = self._keys[places] == keys
            values[found] = self._rows["values"][places[found]]
        return values

    def put(self, keys: np.ndarray, values: np.ndarray) -> None:
        rows = np.zeros(len(keys), dtype=self._rows.dtype)
        rows["key"], rows["values"] = keys, values
        rows["check"] = _checksum(rows)
        if (passing := _passing.get()) is None:
            self._shards.append(rows.tobytes())
        else:
            passing.callback(self._drop, keys)
        self._insert(rows)

    def fetch(self, inputs: Sequence[str], compute: Callable[[list[int]], np.ndarray]) -> np.ndarray:
        """[input, value]. `compute` gets the places of the distinct inputs that no process has computed."""
        keys = keys_of(inputs)
        self.refresh()
        if len(missing := np.flatnonzero(np.isnan(self.get(keys)[:, 0]))):
            missing = missing[np.unique(keys[missing], return_index=True)[1]]
            self.put(keys[missing], compute(missing.tolist()))
        return self.get(keys)

    def _drop(self, keys: np.ndarray) -> None:
        kept = ~np.isin(self._keys, keys)
        self._rows, self._keys = self._rows[kept], self._keys[kept]

    def _insert(self, rows: np.ndarray) -> None:
        rows = rows[np.argsort(rows["key"], kind="stable")]
        places = np.searchsorted(self._keys, rows["key"], side="right")
        self._rows = np.insert(self._rows, places, rows)
        self._keys = np.insert(self._keys, places, rows["key"])


def _checksum(rows: np.ndarray) -> np.ndarray:
    """Catches the zeros that a crashed file server leaves in place of data."""
    words = rows.view("<u4").reshape(len(rows), -1)[:, :-1]
    return words.sum(axis=1, dtype=np.uint32) + np.uint32(1)


class ReplyCache:
    """A JSON list for each prompt."""

    def __init__(self, folder: Path) -> None:
        self._shards = Shards(folder)
        self._replies: dict[str, Any] = {}

    def missing(self, prompts: Sequence[str]) -> list[str]:
        """The distinct prompts that no process has answered."""
        for line in b"".join(self._shards.news(None)).splitlines():
            try:
                key, reply = json.loads(line)
            except ValueError:
                continue
            if len(reply) > len(self._replies.get(key, ())):  # the first stands, unless a later one says more
                self._replies[key] = reply
        return [prompt for prompt in dict.fromkeys(prompts) if self.get(prompt) is None]

    def get(self, prompt: str) -> Any:
        return self._replies.get(self._key(prompt))

    def put(self, replies: dict[str, Any]) -> None:
        keyed = {self._key(prompt): reply for prompt, reply in replies.items()}
        self._shards.append("".join(json.dumps(item) + "\n" for item in keyed.items()).encode())
        self._replies |= keyed

    @staticmethod
    def _key(prompt: str) -> str:
        return hashlib.sha256(prompt.encode()).hexdigest()[:32]
