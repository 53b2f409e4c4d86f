"""`refine`: rounds of runs, through any launcher, until each interval is narrow enough or can't be."""

import math
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import count as counting

from icl_bench.analysis.curves import Panel
from icl_bench.analysis.refining.narrowing import Narrowing, Status, Step, arguments_of, by_runs, by_seconds, is_cut
from icl_bench.analysis.sentences import crossing_text, gap_sentence
from icl_bench.errors import InputError
from icl_bench.sweep.command import Command, RunFailed, preview
from icl_bench.sweep.execution.states import by_cause
from icl_bench.sweep.summary import run_commands
from icl_bench.terminal import count, say

FACTOR = 2.0
STOPS = {
    "reached": "The interval is as narrow as was asked.",
    "budget": "The next runs would not fit the time that is left. Repeat the command to go on.",
    "rows": "More runs will not help: the data has too few test rows for so narrow an interval.",
    "parallel": "More runs will not help: the curves are nearly parallel there.",
    "labels": "More runs will not help: it is still behind at the largest size that can be run.",
    "refused": "Nothing that can be run would narrow it.",
}
"""Why `refine` leaves a crossing."""


def factor_of(text: str) -> float:
    """From `2x`, or `2`."""
    with suppress(ValueError):
        if 1 < (factor := float(text.lower().removesuffix("x"))) < math.inf:
            return factor
    raise InputError(f"--until takes the ratio of an interval's ends, above 1, as in 2x or 1.5x, and not {text!r}.")


def refine_once(panels: Sequence[Panel], overrides: Sequence[str], budget: int, launch: bool) -> bool:
    """Print the commands for one round of at most `budget` runs, or start them. Says whether nothing failed."""
    statuses, steps, _ = Narrowing(FACTOR, by_runs).next_steps(panels, math.inf)
    if (whole := _runs(steps)) > budget:
        statuses, steps, _ = Narrowing(FACTOR, by_runs).next_steps(panels, budget)
    for status in statuses:
        hint = status.stop == "rows" and is_cut(status.panel.curves[0].example)
        say(_line(status, final=status.stop != "budget") + " Raise test_size if the file has more." * hint)
    rest = f" The whole round would need --budget {whole}." if whole > budget else ""
    say(f"{count(_runs(steps), 'run')} within the budget of {budget:,}.{rest}")
    if launch and steps:
        _launch(command := Command(owns_process=True), steps, overrides)
        return run_commands([], command)
    for step in steps:
        print(shlex.join(["icl-bench", "run", *step.arguments(), *overrides]))
    return True


def refine_until(read: Callable[[], list[Panel]], overrides: Sequence[str], factor: float, hours: float) -> bool:
    """`read` gives the stored runs, and `overrides` go to every command. Says whether nothing failed.

    A round starts only if it should end within `hours`, by the runs' recorded times and the pace of earlier rounds.
    """
    if not hours > 0:
        raise InputError(f"--hours must be above 0, and not {hours}.")
    command, end = Command(owns_process=True, quiet=True), time.monotonic() + 3600 * hours
    rows = cache(partial(_rows_at_hand, command))
    narrowing = Narrowing(factor, partial(by_seconds, lambda run: rows(*arguments_of(run), *overrides)))
    taken = foreseen = 0.0
    for number in counting(1):
        pace, panels = taken / foreseen if foreseen else 1.0, read()
        statuses, steps, seconds = narrowing.next_steps(panels, max(0, end - time.monotonic()) / pace)
        for status in statuses:
            print(_line(status, final=not steps), flush=True)
        if not steps:
            break
        say(f"Round {number}: {count(_runs(steps), 'run')}, about {pace * seconds:,.0f} s.")
        start = time.monotonic()
        _launch(command, steps, overrides)
        taken, foreseen = taken + time.monotonic() - start, foreseen + seconds
        if waiting := sum(state.status in ("queued", "running") for state in command.states().values()):
            say(f"{count(waiting, 'run')} queued or running. Repeat the command to go on from them.")
            break
    for line in (problems := by_cause(command.states())):
        say(line)
    return not problems


def _runs(steps: Sequence[Step]) -> int:
    return sum(len(step.sizes) * len(step.seeds) for step in steps)


def _line(status: Status, final: bool) -> str:
    result = status.result
    words = [f"{status.title}: {crossing_text(result)}."]
    if final and status.stop:
        words += [gap_sentence(result)] * (not math.isfinite(result.interval[1])) + [STOPS[status.stop]]
    return " ".join(words)


def _launch(command: Command, steps: Sequence[Step], overrides: Sequence[str]) -> None:
    """SLURM gets all of a round's commands before any is waited for."""
    for step in steps:
        sizes = "" if step.curve.flat else f" at {', '.join(f'{size:,}' for size in step.sizes)} labels"
        rows = f", with test_size={step.test_size}" if step.test_size else ""
        say(f"  {step.curve.title}: {count(len(step.seeds), 'seed')}{sizes}{rows}")
    queued = "hydra/launcher=slurm" in overrides and not any("hydra.launcher.wait=" in item for item in overrides)
    for more in [["hydra.launcher.wait=false"]] * queued + [[]]:
        for step in steps:
            planned = len(command.runs)
            try:
                command.execute([*step.arguments(), *overrides, *more])
            except RunFailed:  # from a sweeper that stops at a failure, whose record has the cause
                continue
            except InputError as error:
                if len(command.runs) > planned or set(step.sizes) & set(step.curve.sizes):
                    raise
                say(f"Leaving out a new size of {step.curve.title}. {error}")


def _rows_at_hand(command: Command, *arguments: str) -> int:
    plan, _ = preview(["-m", *arguments], command.corpora)
    return min(len(spec.task(command.corpora).split.test) for spec in plan.runs.values())
