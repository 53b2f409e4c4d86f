"""Commands on stored runs. Each first logs the records that MLflow lacks."""

import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from icl_bench import api
from icl_bench.api import OUTPUTS
from icl_bench.cli.options import Datasets, Metric, Models, OutputDir, Where, filters
from icl_bench.errors import BenchError, InputError
from icl_bench.redact import redact
from icl_bench.safe_csv import write_csv
from icl_bench.terminal import count, say

if TYPE_CHECKING:
    from icl_bench.tracking.store import Store

BUDGET = 100


def report(
    output_dir: OutputDir = OUTPUTS,
    models: Models = None,
    datasets: Datasets = None,
    metric: Metric = "f1_macro",
    where: Where = None,
    out: Annotated[Path | None, typer.Option(help="The report's folder. [default: OUTPUT_DIR/report]")] = None,
    label_price: Annotated[float | None, typer.Option(min=0, help="What one label costs.")] = None,
    predictions: Annotated[int | None, typer.Option(min=0, help="How many texts you will classify.")] = None,
    hour_price: Annotated[float | None, typer.Option(min=0, help="What an hour of the runs' machine costs.")] = None,
    token_price: Annotated[float | None, typer.Option(min=0, help="What a million API tokens cost.")] = None,
    watts: Annotated[float | None, typer.Option(min=0, help="The power that a run draws. [default: 250]")] = None,
    co2_per_kwh: Annotated[float | None, typer.Option(min=0, help="In kg, for your grid. [default: 0.432]")] = None,
) -> None:
    """Write one HTML page, with its figures and tables as files, and log it to MLflow."""
    gc.set_threshold(1_000_000)  # imports and runs are many objects that stay, and the default keeps walking them all
    from icl_bench.analysis.costs import Prices

    given: dict[str, Any] = {"label": label_price, "predictions": predictions, "hour": hour_price}
    given |= {"million_tokens": token_price, "watts": watts, "co2_per_kwh": co2_per_kwh}
    prices = Prices(**{name: value for name, value in given.items() if value is not None})
    print(api.report(output_dir, out=out, metric=metric, prices=prices, **filters(where, models, datasets)))
    gc.freeze()  # or the interpreter walks them once more as it exits


def export(output_dir: OutputDir = OUTPUTS, where: Where = None) -> None:
    """Print CSV with a row for each run."""
    table = api.results(output_dir, **filters(where)).astype(object)
    write_csv(sys.stdout, [list(table.columns), *table.where(table.notna(), None).itertuples(index=False)])


def ui(output_dir: OutputDir = OUTPUTS, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI for this output folder's store, on loopback, and on Linux to you alone."""
    from icl_bench.tracking.store import DEFAULTS, Store

    _prepare_browsing(store := Store(output_dir))
    if store.is_server:
        print(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {redact(store.uri)}")
        _print_links(store.uri.rstrip("/"), store)
        return
    print(f"The MLflow UI will be at http://127.0.0.1:{port}; Ctrl-C ends it.")
    _print_links(f"http://127.0.0.1:{port}", store)
    options = {"MLFLOW_BACKEND_STORE_URI": store.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    if Path("/proc/net/tcp").exists():
        command.append("--uvicorn-opts=--http=icl_bench.tracking.private_ui:OwnUserOnly")
    os.execve(sys.executable, [*command, "--no-serve-artifacts"], DEFAULTS | dict(os.environ) | options)


def _prepare_browsing(store: "Store") -> None:
    """Older runs get their texts, and the tables their links to a report of all runs, which only MLflow keeps."""
    from icl_bench.sweep.planning.spec import Corpora
    from icl_bench.sweep.prediction_table import keep_missing_texts
    from icl_bench.tracking.links import is_reported
    from icl_bench.tracking.records import Records
    from icl_bench.tracking.sync import synced_runs

    keep_missing_texts(Records(store.output_dir).finished(), store.output_dir, Corpora())
    runs = synced_runs(store)
    if not store.exists():
        raise InputError(f"There are no runs in {store.output_dir}. Is --output-dir right?")
    with store.opened():  # which upgrades it with a backup, before the server would without
        store.experiments()
    if runs and not is_reported(store, runs):
        from icl_bench.analysis.report import Report, log_files

        say(f"Drawing the learning curves and the report of {count(len(runs), 'run')}.")
        try:
            runs = api.runs_to_analyse(store.output_dir, "f1_macro", {})
            log_files(store, runs, Report(runs).files(), whole=True)
        except BenchError as error:
            say(f"Warning: there will be no link to a report. {error}")


def _print_links(address: str, store: "Store") -> None:
    from icl_bench.tracking.links import study_pages

    for title, page in study_pages(store).items() if address.startswith("http") else ():
        print(redact(f"  {title}: {address}{page}"), flush=True)


def refine(
    overrides: Annotated[list[str] | None, typer.Argument(help="For every command, as hydra/launcher=slurm.")] = None,
    output_dir: OutputDir = OUTPUTS,
    budget: Annotated[int, typer.Option(min=1, help="Without --until: the most runs to add.")] = BUDGET,
    launch: Annotated[bool, typer.Option("--launch", help="Start the runs, in place of printing commands.")] = False,
    models: Models = None,
    datasets: Datasets = None,
    metric: Metric = "f1_macro",
    where: Where = None,
    until: Annotated[
        str | None, typer.Option(help="Run until each interval's ends are within this factor, as 2x.")
    ] = None,
    hours: Annotated[float | None, typer.Option(help="The time for --until. [default: 1]")] = None,
) -> None:
    """Narrow each break-even point's interval with more sizes, seeds or test rows."""
    from icl_bench.analysis.cells import without_superseded
    from icl_bench.analysis.curves import Panel, curve_metric, panels
    from icl_bench.sweep.planning.overrides import literal
    from icl_bench.sweep.refining import FACTOR, factor_of, refine_once, refine_until

    metric = curve_metric(metric)

    def read() -> list[Panel]:
        runs = api.runs_to_analyse(output_dir, metric, filters(where, models, datasets))
        return panels(without_superseded(runs), metric)

    added = [f"output_dir={literal(output_dir)}", *(overrides or ())]
    if until is None and hours is None:
        succeeded = refine_once(read(), added, budget, launch)
    elif budget != BUDGET:
        raise InputError("--budget counts the runs of one round. With --until, the budget is --hours.")
    else:
        succeeded = refine_until(read, added, factor_of(until) if until else FACTOR, 1.0 if hours is None else hours)
    if not succeeded:
        raise typer.Exit(1)


def delete(
    where: Where = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
    output_dir: OutputDir = OUTPUTS,
) -> None:
    """Show the matching runs, and remove them and their weights from the records and from MLflow."""
    from icl_bench.sweep.summary import show_runs
    from icl_bench.tracking.housekeeping import runs_to_delete
    from icl_bench.tracking.store import Store

    if not (runs := runs_to_delete(Store(output_dir), filters(where))):
        print("No run matches.")
        return
    show_runs(runs)
    if not yes:
        typer.confirm(f"Delete {count(len(runs), 'run')}?", abort=True)
    print(f"Deleted {count(len(api.delete(output_dir, run_id=[run.id for run in runs])), 'run')}.")


def merge(
    folder: Annotated[Path, typer.Argument(help="Another output folder. It is not changed.")],
    output_dir: OutputDir = OUTPUTS,
) -> None:
    """Take in the finished runs of another output folder, with their saved weights."""
    merged = api.merge(folder, output_dir)
    print(f"Added {count(merged.added, 'run')}; {merged.present:,} were here already.")
    if merged.unreadable:
        raise typer.Exit(1)
