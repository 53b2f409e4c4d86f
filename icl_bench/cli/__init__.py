"""The commands. Each imports what it needs when it is called, so that `--help` is quick."""

import signal
import sys

import typer

from icl_bench.cli import own_data, results, sweeps
from icl_bench.errors import BenchError
from icl_bench.terminal import say

FOR_HYDRA = {"allow_extra_args": True, "ignore_unknown_options": True}

commands = typer.Typer(
    help="Which in-context examples in which order, and how many labels until a tuned model beats prompting.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for function in (sweeps.run, sweeps.plan, sweeps.prepare, sweeps.prompt):
    commands.command(context_settings=FOR_HYDRA)(function)
for command in (sweeps.status, sweeps.cancel, results.report, results.export, results.ui, results.refine):
    commands.command()(command)
commands.command()(own_data.advise)
commands.command()(own_data.predict)


def app() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # `cancel` sends the second; a background job ignores the first
        signal.signal(stop, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        commands(prog_name="icl-bench")
    except (BenchError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
