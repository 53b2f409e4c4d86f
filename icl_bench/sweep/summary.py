"""Finish a sweep: sync to MLflow, then print results and failures."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from icl_bench.analysis.cells import summary_table
from icl_bench.errors import ServiceError
from icl_bench.sweep.command import Command, RunFailed
from icl_bench.sweep.execution.progress import try_sync
from icl_bench.sweep.execution.states import by_cause
from icl_bench.sweep.prediction_table import keep_missing_texts
from icl_bench.sweep.published import show_published
from icl_bench.terminal import count, say, show_table
from icl_bench.tracking.links import study_pages
from icl_bench.tracking.record_types import Record
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import Run, warning_lines
from icl_bench.tracking.store import Store

MOST_ROWS, MOST_LINKS = 100, 5
LOCAL_UI = "http://127.0.0.1:5000"


def run_commands(commands: Sequence[Sequence[str]], command: Command) -> bool:
    """Each is the arguments of an `icl-bench run` on the same output folder. Says whether nothing failed."""
    problems = run_sweeps(commands, command)
    show_runs(runs := finished_runs(command))
    show_published(runs)
    if len(runs) == len(command.runs) == 1:
        print(f"Run id: {runs[0].id}")
    for line in problems:
        say(line)
    return not problems


def run_sweeps(commands: Sequence[Sequence[str]], command: Command) -> list[str]:
    """Run the commands, sync to MLflow, and return lines about all that failed."""
    problems = []
    for arguments in commands:
        try:
            command.execute(arguments)
        except RunFailed as error:  # from a sweeper that stops at a failure
            problems.append(f"The sweeper stopped: {error}")
    if (folder := command.output_dir) is None:  # as after --cfg
        return problems
    runs = finished_runs(command)
    if shortened := sum(map(_shortened, runs)):
        say(f"Texts or shots were cut to fit in {count(shortened, 'run')}: see truncated_share and shots_used.")
    for line in [*_cut_lines(runs), *warning_lines(runs)]:
        say(line)
    complete = len(runs) == len(command.runs) and not any(spec.traits.saves for spec in command.runs.values())
    states = {} if complete else command.states()
    if waiting := sum(state.status in ("queued", "running") for state in states.values()):
        say(f"{count(waiting, 'run')} queued or running: `icl-bench status` follows them.")
    problems += by_cause(states)
    if command.invalid:
        problems.append(f"{count(command.invalid, 'cell')} had bad input, as listed at the start.")
    records = list(filter(None, map(Records(folder).read, command.runs)))
    keep_missing_texts(records, folder, command.corpora)
    if try_sync(folder) and runs:
        _say_links(Store(folder), records)
    return problems


def _say_links(store: Store, records: Sequence[Record]) -> None:
    address = store.uri.rstrip("/") if store.uri.startswith("http") else LOCAL_UI
    start = f"run `icl-bench ui --output-dir {shlex.quote(str(store.output_dir))}`, and " if address == LOCAL_UI else ""
    with suppress(ServiceError):
        pages = study_pages(store, records)
        say(f"To browse the study's runs, {start}open:")
        for title, page in [*pages.items()][:MOST_LINKS]:
            say(f"  {title}: {address}{page}")


def show_runs(runs: Sequence[Run]) -> None:
    header, rows = summary_table(runs)
    show_table(header, rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        print(f"And {count(len(rows) - MOST_ROWS, 'more row')}: see `icl-bench report` or `icl-bench export`.")


def ended_runs(command: Command) -> list[Run]:
    """Finished or failed, under the names that this command gave them."""
    runs = []
    for spec in command.runs.values():
        if record := Records(spec.output_dir).scored(spec.id):
            record["names"] = spec.names
            runs.append(Run.of(record))
    return runs


def finished_runs(command: Command) -> list[Run]:
    return [run for run in ended_runs(command) if run.status == "finished"]


def _cut_lines(runs: Sequence[Run]) -> list[str]:
    """For each dataset and model, of the run that cut most."""
    ordered = sorted((run for run in runs if "cuts" in run.about), key=lambda run: run.metrics["truncated_share"])
    worst = {(run.params["dataset"], run.params["model"]): run.about["cuts"] for run in ordered}
    return [f"  In a run on {dataset}, {line}" for (dataset, _), lines in sorted(worst.items()) for line in lines]


def _shortened(run: Run) -> bool:
    used, asked = run.metrics.get("shots_used"), run.params["shots"]
    return run.metrics.get("truncated_share", 0) > 0 or (used is not None and asked.isdecimal() and used < int(asked))
