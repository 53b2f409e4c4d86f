"""Running commands to their end: MLflow catches up, and the results and the failures are shown."""

import shlex
from collections import Counter
from collections.abc import Sequence

from icl_bench.analysis.cells import summary_table
from icl_bench.sweep.command import Command, RunFailed
from icl_bench.sweep.launches import by_cause, survey
from icl_bench.sweep.watch import catch_up
from icl_bench.terminal import count, say, show_table
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import Run

MOST_ROWS = 100


def run_commands(commands: Sequence[Sequence[str]], command: Command | None = None, titles: Sequence[str] = ()) -> bool:
    """Each is the arguments of an `icl-bench run` on the same output folder. Says whether nothing failed."""
    command, sound = command or Command(), True
    try:
        for step, arguments in enumerate(commands):
            if titles:
                say(f"Step {step + 1} of {len(titles)}: {titles[step]}")
            try:
                command.execute(arguments)
            except RunFailed as error:  # from a sweeper that stops at a failure
                say(f"The sweeper stopped: {error}")
                sound = False
    except KeyboardInterrupt:
        say("Interrupted. Finished runs are kept, and repeating the command goes on from them.")
        raise SystemExit(130) from None
    if (folder := command.output_dir) is None:  # as after --cfg
        return True
    runs = finished_runs(command)
    header, rows = summary_table(runs)
    show_table(header, rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        print(f"And {count(len(rows) - MOST_ROWS, 'more row')}: see `icl-bench report` or `icl-bench export`.")
    if len(runs) == len(command.runs) == 1:
        print(f"Run id: {runs[0].id}")
    if shortened := sum(map(_shortened, runs)):
        say(f"Texts or shots were cut to fit in {count(shortened, 'run')}: see truncated_share and shots_used.")
    states = {} if len(runs) == len(command.runs) else survey(folder)
    states = {run_id: state for run_id, state in states.items() if run_id in command.runs}
    counts = Counter(state.status for state in states.values())
    if waiting := counts["queued"] + counts["running"]:
        say(f"{count(waiting, 'run')} queued or running: `icl-bench status` follows them.")
    for line in (failures := by_cause(states)):
        say(line)
    if command.invalid:
        say(f"{count(command.invalid, 'cell')} had bad input, as listed at the start.")
    if catch_up(folder) and runs:
        say(f"To browse the runs: icl-bench ui --output-dir {shlex.quote(str(folder))}")
    return sound and not failures and not command.invalid


def finished_runs(command: Command) -> list[Run]:
    """Under the names that this command gave them."""
    runs = []
    for spec in command.runs.values():
        record = Records(spec.output_dir).read(spec.id)
        if record and record["status"] == "finished":
            runs.append(Run.of(record | {"names": spec.names}))
    return runs


def _shortened(run: Run) -> bool:
    used = run.metrics.get("shots_used")
    return run.metrics.get("truncated_share", 0) > 0 or (used is not None and used < int(run.params["shots"]))
