"""The commands. Each imports what it needs when it is called, so that `--help` is quick."""

import signal
import sys
from typing import Annotated

import typer

from icl_bench import __version__
from icl_bench.cli import advice, compare, predict, results, sweeps
from icl_bench.devices import require_posix
from icl_bench.errors import BenchError, Cancelled
from icl_bench.terminal import say

FOR_HYDRA = {"allow_extra_args": True, "ignore_unknown_options": True}

commands = typer.Typer(
    help="Which in-context examples in which order, and how many labels until a tuned model beats prompting.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for function in (sweeps.run, sweeps.plan, sweeps.prepare, sweeps.doctor, sweeps.prompt):
    commands.command(context_settings=FOR_HYDRA)(function)
for command in (sweeps.status, sweeps.cancel, results.report, results.export, results.ui, results.refine):
    commands.command()(command)
for more in (advice.advise, predict.predict, predict.onnx, compare.compare, results.delete, results.merge):
    commands.command()(more)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"icl-bench {__version__}")
        raise typer.Exit


@commands.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    require_posix()


def _interrupt(*_: object) -> None:
    say("Interrupted. Finished runs are kept, and repeating the command goes on from them.")
    raise KeyboardInterrupt


def app() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):  # `cancel` sends the second; a background job ignores the first
        signal.signal(stop, _interrupt)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        commands(prog_name="icl-bench")
    except Cancelled as error:
        say(str(error))
        sys.exit(130)
    except (BenchError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
