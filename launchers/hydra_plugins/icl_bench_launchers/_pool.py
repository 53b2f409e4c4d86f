"""Worker processes that take a group of items at a time. Run as a module, it is one of them.

loky's pool would not do: it replaces a worker whose memory has grown, as it does when a model loads.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from icl_bench.errors import BenchError

Work = Callable[[Sequence[Any], Path], Iterator[Any]]
"""Takes items and the path of its worker's log, and gives a result for each item as it ends."""
Retry = Callable[[Any, str, Path], bool]
"""Takes an item whose worker has died, the cause and the log, and says whether to try it again."""


class Slot:
    """A place for one worker, and the rest of the group that it works on."""

    def __init__(self, environment: dict[str, str], log: Path) -> None:
        self._environment, self._log = environment, log
        self.items: deque[Any] = deque()
        self.results: list[Any] = []
        self.process: subprocess.Popen[bytes] | None = None

    def send(self, work: Work) -> None:
        """Hand the worker all of `items`. It answers once for each."""
        if self.process is None:
            self.pipe, theirs = Pipe()
            with theirs, self._log.open("ab") as log:
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(self._log)],
                    env=os.environ | self._environment,
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C reaches only the parent, which stops them all
                )
        with suppress(OSError):  # `receive` meets the same death
            self.pipe.send((work, list(self.items)))

    def receive(self, retry: Retry | None) -> bool:
        """Take the worker's answer, or note its death, and say whether the item at hand is over."""
        try:
            result = self.pipe.recv()
        except (EOFError, OSError):
            status = self.stop()
            cause = f"Its worker died ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})."
            if retry and retry(self.items[0], cause, self._log):
                return False
            result = BenchError(f"{cause} See {self._log}")
        self.items.popleft()
        self.results.append(result)
        return True

    def stop(self) -> int:
        process, self.process = self.process, None
        if process is None:
            return 0
        self.pipe.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout=2)
        process.kill()
        return process.wait()


def run_pool(
    work: Work,
    groups: Sequence[Sequence[Any]],
    environments: Sequence[dict[str, str]],
    logs: Path,
    tick: Callable[[int], None],
    retry: Retry | None = None,
    fresh: bool = False,
) -> list[list[Any]]:
    """Each group's results, from a worker in each environment. With `fresh`, each group gets a new process."""
    logs.mkdir(parents=True, exist_ok=True)
    results: list[list[Any]] = [[] for _ in groups]
    waiting = deque(zip(map(deque, groups), results, strict=True))
    slots = [Slot(environment, logs / f"worker-{number}.log") for number, environment in enumerate(environments)]

    def feed(slot: Slot) -> None:
        if slot.items and slot.process:  # it is still at its group
            return
        if not slot.items and waiting:
            slot.items, slot.results = waiting.popleft()
        if fresh or not slot.items:
            slot.stop()
        if slot.items:
            slot.send(work)

    try:
        for slot in slots:
            feed(slot)
        while busy := {slot.pipe: slot for slot in slots if slot.items}:
            ready, ended = wait(list(busy), timeout=1), 0
            for slot in (slot for pipe, slot in busy.items() if pipe in ready):
                ended += slot.receive(retry)
                feed(slot)
            tick(ended)
    finally:
        for slot in slots:
            slot.stop()
    return results


def serve(pipe: Connection, log: Path) -> None:
    """A thread listens, so that the worker ends with its parent even in the middle of an item."""
    inbox: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                inbox.put(pipe.recv_bytes())
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        work, items = pickle.loads(inbox.get())
        for result in work(items, log):
            pipe.send(result)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
