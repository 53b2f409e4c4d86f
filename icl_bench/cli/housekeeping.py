"""Commands that remove runs from an output folder, or add a colleague's."""

from pathlib import Path
from typing import Annotated

import typer

from icl_bench import api
from icl_bench.api import OUTPUTS
from icl_bench.cli.options import OutputDir, Where, filters
from icl_bench.terminal import count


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
