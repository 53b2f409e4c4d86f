"""Messages and progress bars on standard error, and tables on standard output."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from icl_bench.interruption import checkpoint
from icl_bench.redact import redact

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    console=console,
    transient=True,
    redirect_stdout=False,
    disable=not console.is_terminal,
)


def say(message: str) -> None:
    console.print(redact(message))


say_once = cache(say)


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As wide as it needs to be, so that no name or figure is cut."""
    if rows:
        table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in rows:
            table.add_row(*map(str, row))
        Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


def one_line(text: str, longest: int = 10_000) -> str:
    """A user's text with no line break or control character, and cut if need be."""
    line = " ".join(CONTROLS.sub(" ", text).split())
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar, below any that are open, and the function that advances it."""
    task = _bars.add_task(description, total=total)

    def advance(steps: int) -> None:
        _bars.advance(task, steps)
        checkpoint()

    _bars.start()
    try:
        yield advance
    finally:
        _bars.remove_task(task)
        if not _bars.tasks and not _bars.disable:
            _bars.stop()
