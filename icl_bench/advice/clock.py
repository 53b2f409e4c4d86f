"""The time budget of `advise`, and lines that tell what is left of it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.model_files import is_downloaded
from icl_bench.engine.models.types import Model
from icl_bench.errors import Cancelled
from icl_bench.interruption import interruptible
from icl_bench.terminal import say

QUIET = 7.0
"""Seconds after which the last line is said again."""
FIRST_DECISION = 20.0
"""Seconds after which a provisional decision is said, even if a better one is near."""


class OutOfTime(Cancelled):
    """Ends the run at hand without a record."""


class Clock:
    def __init__(self, minutes: float) -> None:
        self.budget = 60 * minutes
        self._end = time.monotonic() + self.budget
        self._doing, self._said = "Reading the file", time.monotonic()
        self._paused: float | None = None
        self._offered = ""
        self._saying, self.decided = threading.Lock(), False

    @property
    def left(self) -> float:
        return self._end - (self._paused or time.monotonic())

    def tell(self, message: str) -> None:
        minutes, seconds = divmod(max(0, round(self.left)), 60)
        say(f"[{minutes}:{seconds:02} left] {message}")
        self._said = time.monotonic()

    def begin(self, doing: str) -> None:
        self._doing = doing
        self.tell(f"{doing}.")

    def offer(self, decision: str, now: bool) -> None:
        """One is said: the latest when FIRST_DECISION has passed, or else the one that is due `now`."""
        self._offered = decision
        self._say_offered(now)

    def _say_offered(self, now: bool = False) -> None:
        with self._saying:
            if self._offered and not self.decided and (now or self.budget - self.left > FIRST_DECISION):
                self.decided = True
                self.tell(self._offered)

    @contextmanager
    def running(self) -> Iterator["Clock"]:
        """A thread speaks, because importing a library or loading a model can't."""
        ended = threading.Event()

        def repeat() -> None:
            while not ended.wait(0.25):
                self._say_offered()
                if time.monotonic() - self._said > QUIET:
                    self.tell(f"{self._doing}...")

        (thread := threading.Thread(target=repeat, daemon=True)).start()
        try:
            yield self
        finally:
            ended.set()
            thread.join()

    def download(self, *models: Model | None) -> None:
        """Those that are not here yet. The clock stops meanwhile."""
        for model in models:
            if isinstance(model, LocalModel) and not is_downloaded(model.name, model.revision):
                from icl_bench.engine.models.loading import fetch_model

                self.begin(f"Downloading {model.name}, with the clock stopped")
                self._paused = time.monotonic()
                fetch_model(model)
                self._end, self._paused = self._end + time.monotonic() - self._paused, None

    @contextmanager
    def leaving(self, seconds: float) -> Iterator[None]:
        """Work inside is ended by OutOfTime when only `seconds` are left."""

        def check() -> None:
            if self.left < seconds:
                raise OutOfTime("The time is up.")

        with interruptible(check):
            yield
