"""A round trip through the output folder, with the two kinds of file by which workers share their results."""

import platform
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from icl_bench.engine.scoring.cache import ScoreCache, keys_of
from icl_bench.errors import BenchError
from icl_bench.files import write_atomically
from icl_bench.sweep.execution.slurm import appears

OFFER, REPLY = "from the submitting machine", "from the node"
SCORE = -0.5


@dataclass(frozen=True)
class SharedFolder:
    path: Path

    @classmethod
    def offer(cls, path: Path) -> "SharedFolder":
        (folder := cls(path))._put(OFFER)
        return folder

    def reply(self) -> str:
        """On the node."""
        if not appears(lambda: self._has(OFFER)):
            raise BenchError(
                f"{platform.node()} does not see what was written to {self.path}. Choose an output folder on a file "
                "system that the nodes share."
            )
        self._put(REPLY)
        start = time.perf_counter()
        write_atomically(self.path / "record", bytes(30_000))
        return f"{self.path.parents[1]} is shared; writing a record takes {1e3 * (time.perf_counter() - start):.1f} ms"

    def read_reply(self, host: str) -> str:
        if not appears(lambda: self._has(REPLY) and (self.path / "record").exists()):
            raise BenchError(f"What {host} wrote to {self.path} has not arrived here.")
        return "each machine reads the scores that the other has cached"

    def _put(self, prompt: str) -> None:
        ScoreCache(self.path, 1).put(keys_of([prompt]), np.array([[SCORE]]))

    def _has(self, prompt: str) -> bool:
        (cache := ScoreCache(self.path, 1)).refresh()
        return bool(cache.get(keys_of([prompt])).item() == SCORE)
