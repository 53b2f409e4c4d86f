"""Commands that read MLflow. Each first logs the records that it lacks."""

import gc
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from icl_bench.cli.options import OUTPUTS, Datasets, Metric, Models, OutputDir
from icl_bench.errors import InputError
from icl_bench.terminal import count, say

if TYPE_CHECKING:
    from icl_bench.tracking.runs import Run

FIRST_METRICS = ("accuracy", "f1_macro", "ece")


def report(
    output_dir: OutputDir = OUTPUTS, models: Models = None, datasets: Datasets = None, metric: Metric = "f1_macro"
) -> None:
    """Write one HTML page, with its figures and tables as files, and log it to MLflow."""
    from icl_bench.analysis.report import publish_report

    gc.set_threshold(100_000)  # MLflow builds an object for every param, and the default keeps walking them all
    print(publish_report(_chosen(output_dir, models, datasets, metric), output_dir, metric))


def export(output_dir: OutputDir = OUTPUTS) -> None:
    """Print CSV with a row for each run."""
    from icl_bench.sheets import write_csv
    from icl_bench.tracking.runs import AXES, NONE
    from icl_bench.tracking.store import Store
    from icl_bench.tracking.sync import synced_runs

    runs = sorted(synced_runs(Store(output_dir)), key=lambda run: (run.params["dataset"], run.name, run.id))
    metrics = sorted({name for run in runs for name in run.metrics} - {*FIRST_METRICS})
    params = sorted({key for run in runs for key in run.params} - {*AXES})
    header = ["run_id", *AXES, "status", *FIRST_METRICS, *metrics, *params, "error"]
    rows = (
        run.metrics
        | {key: value for key, value in run.params.items() if key not in AXES or value != NONE}
        | {"run_id": run.id, "status": run.status, "error": run.cause}
        for run in runs
    )
    write_csv(sys.stdout, [header, *([row.get(key) for key in header] for row in rows)])


def ui(output_dir: OutputDir = OUTPUTS, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI for this output folder's store, on loopback only."""
    from icl_bench.redact import redact
    from icl_bench.tracking.store import DEFAULTS, Store
    from icl_bench.tracking.sync import sync

    sync(store := Store(output_dir))
    if store.is_server:
        print(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {redact(store.uri)}")
        return
    if not store.exists():
        raise InputError(f"There are no runs in {output_dir}. Is --output-dir right?")
    print(f"The MLflow UI will be at http://127.0.0.1:{port}; Ctrl-C ends it.", flush=True)
    options = {"MLFLOW_BACKEND_STORE_URI": store.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    os.execve(sys.executable, [*command, "--no-serve-artifacts"], DEFAULTS | dict(os.environ) | options)


def refine(
    overrides: Annotated[list[str] | None, typer.Argument(help="For every command, as hydra/launcher=slurm.")] = None,
    output_dir: OutputDir = OUTPUTS,
    budget: Annotated[int, typer.Option(min=1, help="The most runs to add.")] = 100,
    launch: Annotated[bool, typer.Option("--launch", help="Start the runs, in place of printing commands.")] = False,
    models: Models = None,
    datasets: Datasets = None,
    metric: Metric = "f1_macro",
) -> None:
    """Add training sizes around each break-even point, and seeds where its interval is wide."""
    from icl_bench.analysis.curves import panels
    from icl_bench.analysis.refine import proposals
    from icl_bench.sweep.closing import run_commands
    from icl_bench.sweep.overrides import literal

    if not (
        found := [panel for panel in panels(_chosen(output_dir, models, datasets, metric), metric) if panel.comparisons]
    ):
        raise InputError("There is nothing to refine: no tuned method and prompting method have the same test rows.")
    steps, left = proposals(found, budget)
    commands = [[*step.arguments(), f"output_dir={literal(output_dir)}", *(overrides or ())] for step in steps]
    say(f"{count(sum(step.runs for step in steps), 'run')} within the budget of {budget:,}.")
    if left:
        say(f"The next step would need --budget {left}.")
    elif not steps:
        say("No crossing has a bracket to narrow or an interval to tighten.")
    if launch and commands and not run_commands(commands):
        raise typer.Exit(1)
    for arguments in () if launch else commands:
        print(shlex.join(["icl-bench", "run", *arguments]))


def _chosen(output_dir: Path, models: list[str] | None, datasets: list[str] | None, metric: str) -> list["Run"]:
    from icl_bench.analysis.cells import named_alike
    from icl_bench.analysis.curves import METRICS
    from icl_bench.tracking.store import Store
    from icl_bench.tracking.sync import synced_runs

    if metric not in METRICS:
        raise InputError(f"--metric is {metric!r}. Choose one of: {', '.join(METRICS)}.")
    if not (runs := synced_runs(store := Store(output_dir))):
        raise InputError(f"There are no runs in {store.uri}. Start some with `icl-bench run`, or check --output-dir.")
    runs = named_alike(runs)
    for axis, names in (("model", models), ("dataset", datasets)):
        known = sorted({run.params[axis] for run in runs})
        if strays := [name for name in names or () if name not in known]:
            raise InputError(f"No run has the {axis} {strays[0]!r}. There are: {', '.join(known)}.")
        runs = [run for run in runs if not names or run.params[axis] in names]
    return runs
