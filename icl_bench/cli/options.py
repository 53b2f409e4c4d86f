"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from icl_bench.errors import InputError

OutputDir = Annotated[Path, typer.Option(help="The folder of the records and of mlflow.db.")]
OutputKey = Annotated[Path | None, typer.Option(help="The same as output_dir=PATH.")]
Models = Annotated[list[str] | None, typer.Option("--model", help="Only runs of this model. Can be repeated.")]
Datasets = Annotated[list[str] | None, typer.Option("--dataset", help="Only runs on this dataset. Can be repeated.")]
Metric = Annotated[str, typer.Option(help="What break-even compares: f1_macro, f1_micro, accuracy, mcc, kappa or mae.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Only runs with this setting, as method=finetune,tfidf. Can be repeated."),
]


def filters(where: Where, models: Models = None, datasets: Datasets = None) -> dict[str, Any]:
    from icl_bench.tracking.filters import parse_where

    found = parse_where(where or ())
    if strays := found.keys() & {"output_dir", "out", "metric"}:
        raise InputError(f"{min(strays)} is no setting of a run. Pass it as an option of its own.")
    return found | {
        key: [*names, *found.get(key, ())] for key, names in (("model", models), ("dataset", datasets)) if names
    }
