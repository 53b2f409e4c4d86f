"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

OUTPUTS = Path("outputs")
OutputDir = Annotated[Path, typer.Option(help="The folder of the records and of mlflow.db.")]
OutputKey = Annotated[Path | None, typer.Option(help="The same as output_dir=PATH.")]
Models = Annotated[list[str] | None, typer.Option("--model", help="Only runs of this model. Can be repeated.")]
Datasets = Annotated[list[str] | None, typer.Option("--dataset", help="Only runs on this dataset. Can be repeated.")]
Metric = Annotated[str, typer.Option(help="What break-even compares: f1_macro or accuracy.")]
