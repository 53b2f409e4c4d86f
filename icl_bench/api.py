"""What the commands and notebooks both call.

Nothing here reads `sys.argv` or changes the working directory, and every error is an `icl_bench.errors.BenchError`
or an OSError. Each function imports what it needs when it is called, so that the command line starts quickly.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icl_bench.errors import InputError, SweepFailed

if TYPE_CHECKING:
    import pandas as pd

    from icl_bench.advice.result import Advice
    from icl_bench.analysis.costs import Prices
    from icl_bench.classifiers.classifier import Classifier
    from icl_bench.tracking.housekeeping import Merged
    from icl_bench.tracking.runs import Run

OUTPUTS = Path("outputs")


def run(*overrides: str, output_dir: Path | str | None = None, config_dir: Path | str | None = None) -> "pd.DataFrame":
    """Run the missing runs of a grid, as `icl-bench run -m` does, and log them to MLflow.

    Args:
        overrides: Hydra's overrides, such as "method=tfidf" or "seed=range(3)".
        output_dir: The folder of the records and of the MLflow store. By default the config's, `outputs`.
        config_dir: A folder of your own configs.

    Returns:
        A row for each of the grid's runs, whether it ran now or earlier, with the columns of `results`.

    Raises:
        InputError: No cell gives a run.
        SweepFailed: Some runs failed. The others are kept, and the error's `runs` is the table.
        Cancelled: `icl-bench cancel` stopped the sweep.

    Example:
        >>> runs = icl_bench.run("dataset=sample", "method=tfidf", "train_size=10,100", "seed=range(3)")
        >>> len(runs)
        6
    """
    from icl_bench.analysis.run_table import run_table
    from icl_bench.sweep.command import Command
    from icl_bench.sweep.summary import ended_runs, run_sweeps

    problems = run_sweeps([_arguments(overrides, output_dir, config_dir)], command := Command())
    runs = run_table(ended_runs(command))
    if problems:
        raise SweepFailed("\n".join(problems), runs)
    return runs


def plan(*overrides: str, output_dir: Path | str | None = None, config_dir: Path | str | None = None) -> "pd.DataFrame":
    """Say what `run` would do with the same arguments, and start nothing.

    Returns:
        A row for each run, with its `run_id`, its axes and its `status`: `finished`, `to do`, or `blocked` where
        its model was not found. A cell that gives no run has a row too, as `skipped` or `invalid`. `error` holds
        the cause, and `overrides` the cell.

    Example:
        >>> icl_bench.plan("method=tfidf", "train_size=20,9999").status.tolist()
        ['to do', 'skipped']
    """
    import pandas as pd

    from icl_bench.sweep.command import preview

    found, _ = preview(_arguments(overrides, output_dir, config_dir))
    return pd.DataFrame(found.rows()).convert_dtypes()


def results(output_dir: Path | str = OUTPUTS, **where: Any) -> "pd.DataFrame":
    """The stored runs, with the columns of `icl-bench export`.

    Args:
        output_dir: The output folder. MLFLOW_TRACKING_URI, if it is set, names its store.
        where: For any setting, a value or a list of values. Pass a dotted key as `**{"method.lr": 1e-4}`.

    Returns:
        A row for each run: `run_id`, the axes, `status`, the metrics as fractions, all other settings, and `error`.

    Example:
        >>> icl_bench.results("outputs", method="tfidf", seed=[0, 1]).train_size.tolist()
        [10, 10, 100, 100]
    """
    from icl_bench.analysis.run_table import run_table
    from icl_bench.tracking.filters import select
    from icl_bench.tracking.store import Store
    from icl_bench.tracking.sync import synced_runs

    return run_table(select(synced_runs(Store(Path(output_dir))), where))


def predictions(
    run_id: str, output_dir: Path | str = OUTPUTS, *, rank: int = 0, data: Path | str | None = None
) -> "pd.DataFrame":
    """A finished run's answer for each test row, with the row's text.

    Args:
        run_id: A run's id, or the start of it.
        output_dir: The folder that holds its record.
        rank: Which of the prompts that an ordering run kept; 0 is the best.
        data: The run's file or `data_dir`, if it no longer lies where the run read it.

    Returns:
        `row_id`, `text`, `label`, `predicted`, `confidence`, `correct`, and `p(<class>)` for each class. An answer
        that is no label has no `predicted`, and a generated one no probabilities.

    Example:
        >>> rows = icl_bench.predictions(icl_bench.results("outputs").run_id.iloc[0], "outputs")
        >>> rows[~rows.correct][["text", "label", "predicted"]].columns.tolist()
        ['text', 'label', 'predicted']
    """
    from icl_bench.sweep.prediction_table import prediction_table
    from icl_bench.tracking.records import Records

    folder = _absolute(output_dir)
    return prediction_table(Records(folder).find(run_id), folder, rank, _absolute(data) if data else None)


def report(
    output_dir: Path | str = OUTPUTS,
    *,
    out: Path | str | None = None,
    metric: str = "f1_macro",
    prices: "Prices | None" = None,
    **where: Any,
) -> Path:
    """Write the report as one HTML page, with its figures and tables beside it, and log it to MLflow.

    Args:
        output_dir: The output folder.
        out: The report's folder. By default `<output_dir>/report`, with the filter in its name if there is one.
        metric: What break-even compares: `f1_macro`, `f1_micro`, `accuracy`, `mcc`, `kappa` or `mae`.
        prices: What the figure of score against cost assumes.
        where: As in `results`, but a run stays if it has no such setting: `model="bert"` keeps `tfidf`.

    Returns:
        The page's path.

    Example:
        >>> icl_bench.report("outputs", out="tfidf-report", method="tfidf").name
        'index.html'
    """
    from icl_bench.analysis.curves import curve_metric
    from icl_bench.analysis.report import publish_report
    from icl_bench.files import digest

    metric = curve_metric(metric)
    folder, runs = _absolute(output_dir), runs_to_analyse(Path(output_dir), metric, where)
    if where and not out:
        words = re.sub(r"[^a-z0-9_.]+", "-", str(sorted(where.items())).lower()).strip("-")
        out = folder / f"report-{words[:60]}-{digest(str(sorted(where.items())))[:4]}"
    return publish_report(runs, folder, metric, out=_absolute(out) if out else None, prices=prices, whole=not where)


def delete(output_dir: Path | str = OUTPUTS, **where: Any) -> "pd.DataFrame":
    """Remove the matching runs, with their weights, from the records and from MLflow. It does not ask.

    Args:
        output_dir: The output folder.
        where: As in `results`. At least one is needed, and None is refused: "none" matches an unset axis.

    Returns:
        The runs that were removed, with the columns of `results`.

    Example:
        >>> len(icl_bench.delete("outputs", method="tfidf", seed=2))
        2
    """
    from icl_bench.analysis.run_table import run_table
    from icl_bench.sweep.execution.launches import forget_runs
    from icl_bench.tracking.housekeeping import delete_runs, runs_to_delete
    from icl_bench.tracking.store import Store

    store = Store(Path(output_dir))
    if runs := runs_to_delete(store, where):
        forget_runs(store.output_dir, ids := {run.id for run in runs})  # first, as a repeat would not find them
        delete_runs(store, ids)
    return run_table(runs)


def merge(source: Path | str, output_dir: Path | str = OUTPUTS) -> "Merged":
    """Take in the finished runs of another output folder, with their saved weights, and log them to MLflow.

    Args:
        source: The other folder, which is not changed.
        output_dir: This one. A run that it has finished already stays as it is.

    Returns:
        How many runs were `added`, `present` already, and `unreadable`.

    Example:
        >>> icl_bench.merge("outputs", "all-outputs").added
        4
    """
    from icl_bench.sweep.execution.progress import try_sync
    from icl_bench.tracking.housekeeping import merge_runs

    merged = merge_runs(_absolute(source), _absolute(output_dir))
    try_sync(_absolute(output_dir))
    return merged


def advise(
    data: "pd.DataFrame | Path | str",
    text: str | Sequence[str] = "text",
    label: str = "label",
    *,
    minutes: float = 3.0,
    output_dir: Path | str = OUTPUTS,
    test: "pd.DataFrame | Path | str | None" = None,
    prices: "Prices | None" = None,
    **options: Any,
) -> "Advice":
    """Label more, or just prompt? Test methods on labelled texts, decide, and save the best as a model.

    Args:
        data: A DataFrame, or a file. A DataFrame is copied into `output_dir`, where workers can read it.
        text: The text column, or several.
        label: The label column.
        minutes: The time budget. A larger one goes on from a smaller.
        output_dir: The folder for the runs, the model and the report.
        test: Test rows, in place of folds of `data`.
        prices: To compare costs, as `icl_bench.Prices(label=0.1, predictions=100_000)`.
        options: The command's other options, as `model`, `tuned_model`, `seeds`, `ship` and `point_value`; the lists
            `methods`, `classes` and `overrides`; and any key of `dataset=file`, as `group`, `clean` or `descriptions`,
            which is a file or a dict by label.

    Returns:
        The `decision` as a sentence, the `evidence` as a DataFrame, and the `model`, which is `load(advice.folder)`.

    Example:
        >>> import pandas as pd
        >>> rows = [(f"{word} {number}", word) for number in range(60) for word in ("good", "bad")]
        >>> advice = icl_bench.advise(pd.DataFrame(rows, columns=["body", "mood"]), "body", "mood", minutes=0)
        >>> advice.model.predict(["good 99"]).tolist()
        ['good']
    """
    from dataclasses import fields

    import pandas as pd

    from icl_bench.advice.advise import give_advice
    from icl_bench.advice.contenders.sweep_design import Choices
    from icl_bench.data.file_dataset import FileDataset
    from icl_bench.data.frames import frame_as_file, holds_text
    from icl_bench.sweep.planning.components import typed

    folder, own = _absolute(output_dir), [key.name for key in fields(Choices)]
    options = {key: str(value) if isinstance(value, Path) else value for key, value in options.items()}
    choices = typed(Choices, {key: options.pop(key) for key in own if key in options} | {"minutes": minutes})
    keys = {"text": [text] if isinstance(text, str | int) else list(text), "label": label} | options
    dataset = typed(FileDataset, keys, also=own)
    for key, rows in (("path", data), ("test_path", test)):
        if isinstance(rows, pd.DataFrame):
            rows = frame_as_file(rows, dataset.columns, folder / "data", dataset.label_columns)
            keys |= {"quote": '"'}
        elif not isinstance(rows, Path | str) and (key == "path" or rows is not None):
            raise InputError(f"advise takes a pandas DataFrame or a file's path, and not a {type(rows).__name__}.")
        keys[key] = rows and str(rows)
    texts = isinstance(data, pd.DataFrame) and (
        dataset.label_columns[1:] != () or holds_text(data, dataset.label_columns[0])
    )
    try:
        return give_advice(typed(FileDataset, keys).anchored(), choices, prices, folder, text_labels=texts)
    except InputError as error:
        raise InputError(re.sub(r"\bdataset\.(?=\w)", "", str(error))) from None


def load(source: Path | str, output_dir: Path | str = OUTPUTS) -> "Classifier":
    """A classifier with scikit-learn's `predict`, `predict_proba` and `classes_`.

    Args:
        source: A folder that `advise` or `Classifier.save` wrote, or a finished run's id or the start of it.
        output_dir: The folder that holds that run's record.

    Returns:
        The classifier. Its `save` writes a folder that MLflow can serve, as it can one from `advise`.

    Example:
        >>> model = icl_bench.load(icl_bench.results("outputs", method="tfidf").run_id.iloc[0], "outputs")
        >>> model.classes_.tolist(), model.predict_proba(["A delight.", "A chore."]).shape
        (['negative', 'positive'], (2, 2))
    """
    from icl_bench.classifiers import loading

    return loading.load(source, _absolute(output_dir), keep_cache=False)


def runs_to_analyse(output_dir: Path, metric: str, where: dict[str, Any]) -> list["Run"]:
    """What `report` and `refine` work on."""
    from icl_bench.analysis.cells import named_alike
    from icl_bench.analysis.curves import having
    from icl_bench.tracking.filters import select
    from icl_bench.tracking.row_results import loaded_with_rows
    from icl_bench.tracking.store import Store
    from icl_bench.tracking.sync import synced_runs

    def load() -> list["Run"]:
        if not (runs := synced_runs(Store(output_dir))):
            raise InputError(
                f"There are no runs in {output_dir}. Start some with `icl-bench run`, or check --output-dir."
            )
        if not (runs := select(named_alike(runs), where, keep_unset=True)):
            raise InputError("No run matches all of the filters at once.")
        return runs

    return having(loaded_with_rows(load, Store(output_dir)), metric)


def _absolute(path: Path | str) -> Path:
    return Path(path).expanduser().absolute()


def _arguments(overrides: Sequence[str], output_dir: Path | str | None, config_dir: Path | str | None) -> list[str]:
    from icl_bench.sweep.planning.overrides import literal

    if strays := [item for item in overrides if not isinstance(item, str) or item.startswith("-")]:
        raise InputError(f"Each override is a text of its own, such as 'seed=0,1', and {strays[0]!r} is not one.")
    folder = [f"output_dir={literal(_absolute(output_dir))}"] if output_dir else []
    return ["-m", *([f"--config-dir={_absolute(config_dir)}"] if config_dir else []), *overrides, *folder]
