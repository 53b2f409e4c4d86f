"""A method without a model that notes each start, and that tests can hold, fail or crash by seed."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from icl_bench.methods.baselines import Majority, Tfidf


@dataclass(frozen=True, kw_only=True)
class Probe(Majority):
    folder: str
    hold: tuple[int, ...] = ()  # until `folder` has a file named release
    fail: tuple[int, ...] = ()
    crash: tuple[int, ...] = ()
    mark: str = "first"

    def identity(self, setup):
        return {"mark": self.mark}

    def fit(self, task):
        seed, folder = task.setup.seed, Path(self.folder)
        with (folder / "starts").open("a") as file:
            file.write(f"{seed} {os.getpid()}\n")
        deadline = time.monotonic() + 180
        if seed in self.hold:
            with (folder / f"held-{seed}").open("w"):  # by which a test finds this process on a node
                while not (folder / "release").exists() and time.monotonic() < deadline:
                    time.sleep(0.05)
        if seed in self.crash:
            os.kill(os.getpid(), signal.SIGKILL)
        if seed in self.fail:
            raise (KeyError("even") if seed % 2 == 0 else ZeroDivisionError("odd"))
        return super().fit(task)


class LearningProbe(Probe):
    """Its answers differ from seed to seed."""

    def fit(self, task):
        super().fit(task)
        return Tfidf().fit(task)
