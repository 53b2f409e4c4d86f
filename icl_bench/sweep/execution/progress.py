"""What the submitting process does while runs go on: it shows progress, and keeps MLflow close behind."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from icl_bench.errors import ServiceError
from icl_bench.terminal import console, progress, say
from icl_bench.tracking.background_sync import background_sync
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import sync

SYNC_EVERY = 60.0
LINE_EVERY = 10.0
"""Seconds between lines of progress, where there is no terminal for a bar."""

Tick = Callable[[int], None]
"""Takes the number of runs that ended since the last call."""


def try_sync(output_dir: Path) -> bool:
    """Whether tracking works. That it doesn't is never a run's failure."""
    try:
        sync(Store(output_dir))
    except ServiceError as error:
        say(
            f"Warning: {error}\nThe results are safe in {output_dir}, and any later command logs them once that is "
            "mended."
        )
        return False
    return True


@contextmanager
def watching(output_dir: Path, total: int) -> Iterator[Tick]:
    done, line_due, sync_due = 0, time.monotonic() + LINE_EVERY, time.monotonic() + SYNC_EVERY
    with progress("Runs", total) as advance, background_sync(output_dir, SYNC_EVERY) as start_syncing:

        def tick(ended: int) -> None:
            nonlocal done, line_due
            done += ended
            advance(ended)
            if ended and not console.is_terminal and time.monotonic() > line_due:
                say(f"{done:,} of {total:,} runs have ended.")
                line_due = time.monotonic() + LINE_EVERY
            if done < total and time.monotonic() > sync_due:
                start_syncing()

        yield tick
