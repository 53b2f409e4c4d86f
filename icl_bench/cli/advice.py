"""Commands for a user's own file. They need no knowledge of Hydra."""

import inspect
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from icl_bench.api import OUTPUTS
from icl_bench.cli.options import OutputDir
from icl_bench.cli.predict import Delimiter, Encoding, Header, Quote, Sheet, as_options
from icl_bench.errors import InputError


def advise(
    file: Annotated[Path, Argument(help="CSV, TSV, JSON, Parquet or a workbook.")],
    overrides: Annotated[list[str] | None, Argument(help="For every run, as hydra/launcher=slurm.")] = None,
    text: Annotated[list[str] | None, Option(help="The text column. Repeat it for several. [default: text]")] = None,
    label: Annotated[
        list[str] | None, Option(help="The label column. Repeat it where each label has its own. [default: label]")
    ] = None,
    group: Annotated[str | None, Option(help="A column whose equal values stay on one side of the split.")] = None,
    test_file: Annotated[Path | None, Option(help="Test rows, in place of folds of FILE.")] = None,
    instruction: Annotated[str | None, Option(help="What the prompt asks. By default it lists the labels.")] = None,
    encoding: Encoding = "utf-8-sig",
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    seeds: Annotated[int, Option(min=1, help="Folds to test on. Five test every row once.")] = 5,
    model: Annotated[str | None, Option(help="The model to prompt: a hub id or a folder.")] = None,
    tuned_model: Annotated[str | None, Option(help="The encoder to train on: a hub id or a folder.")] = None,
    api_model: Annotated[str | None, Option(help="Also prompt this model of an API, which gets your texts.")] = None,
    base_url: Annotated[str | None, Option(help="The address of --api-model.")] = None,
    label_price: Annotated[float | None, Option(min=0, help="What one label costs.")] = None,
    predictions: Annotated[int | None, Option(min=0, help="How many texts you will classify.")] = None,
    hour_price: Annotated[float, Option(min=0, help="What an hour of this machine costs.")] = 1.0,
    token_price: Annotated[float | None, Option(min=0, help="What a million API tokens cost.")] = None,
    output_dir: OutputDir = OUTPUTS,
    header: Header = None,
    quote: Quote = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Only these rows, as answer=accept.")
    ] = None,
    minutes: Annotated[float, Option(min=0, help="The time budget. A larger one goes on from a smaller.")] = 3.0,
    classes: Annotated[
        list[str] | None,
        Option(
            metavar="A,B,C",
            help="The classes, for a file with no labels yet. Or repeat it for each, as 'refund: Wants money back.'",
        ),
    ] = None,
    batch: Annotated[int, Option(min=1, max=1000, help="How many unlabelled rows to propose for labelling.")] = 50,
    method: Annotated[
        list[str] | None,
        Option(metavar="'NAME [KEY=VALUE]'", help="A further method to test, such as a method of your own."),
    ] = None,
    config_dir: Annotated[Path | None, Option(help="A folder of your own configs.")] = None,
    ship: Annotated[
        Literal["best", "cheaper"],
        Option(help="Which to save, where a cheaper model is within the best's interval."),
    ] = "best",
    server: Annotated[
        str, Option(help="What serves --api-model: openai, llama_cpp, vllm, sglang or ollama.")
    ] = "openai",
    descriptions: Annotated[
        Path | None, Option(help="A YAML or CSV file with a name and a sentence for each class.")
    ] = None,
    clean: Annotated[
        bool | None, Option(help="Remove markup and shared boilerplate. By default: unless they help.")
    ] = None,
    point_value: Annotated[
        float | None, Option(help="What a point of score is worth, to weigh against --label-price.")
    ] = None,
    missing: Annotated[
        str | None, Option(metavar="A,B", help="The labels that mark rows with no label, as NA. '' for none.")
    ] = None,
    fill_down: Annotated[bool | None, Option(help="Whether an empty label cell has the label above it.")] = None,
    bins: Annotated[str | None, Option(metavar="X,Y", help="Where to cut scores into classes, as 2.5,3.5.")] = None,
    labels: Annotated[
        Literal["one", "several"] | None, Option(help="How many classes a cell names, where the file does not show it.")
    ] = None,
    separator: Annotated[str | None, Option(help="What stands between the labels of one cell.")] = None,
    empty: Annotated[
        Literal["none", "unlabelled"] | None, Option(help="With several labels a row: what an empty cell means.")
    ] = None,
    answer: Annotated[str | None, Option(help="A column of your large model's answers, to judge and build on.")] = None,
    answer_confidence: Annotated[str | None, Option(help="A column of its confidence in each, from 0 to 1.")] = None,
    tolerance: Annotated[
        float, Option(help="With --answer: the points of accuracy that a cheaper model may lose to your large one.")
    ] = 1.0,
    find: Annotated[str | None, Option(metavar="CLASS", help="Say which rows to read to find this class.")] = None,
    recall: Annotated[float | None, Option(help="With --find: the share of its rows to find. [default: 0.9]")] = None,
    none: Annotated[str | None, Option(metavar="LABEL", help="The label of rows that are of no class.")] = None,
    sample: Annotated[
        list[Path] | None, Option(help="A labelled sample that predict wrote. The last one alone is tested.")
    ] = None,
) -> None:
    """Label more, or just prompt? Compares methods on a file, gives the decision, and saves the best as a model."""
    arguments = _arguments(locals())
    from icl_bench.advice.advise import give_advice
    from icl_bench.advice.contenders.sweep_design import Choices
    from icl_bench.advice.decision.verdict import prices_of
    from icl_bench.advice.labelling.class_list import split_classes
    from icl_bench.classifiers.review import advice_note
    from icl_bench.data.file_dataset import FileDataset
    from icl_bench.files import as_private_as, write_atomically
    from icl_bench.tracking.filters import parse_where

    dataset = FileDataset(
        path=str(file),
        test_path=str(test_file) if test_file else None,
        text=tuple(text or ["text"]),
        label=tuple(label) if label and label[1:] else (label or ["label"])[0],
        group=group,
        instruction=instruction,
        encoding=encoding,
        delimiter=delimiter,
        sheet=sheet,
        header=header,
        quote=quote,
        clean=clean,
        answer=answer,
        answer_confidence=answer_confidence,
        missing=None if missing is None else tuple(filter(None, map(str.strip, missing.split(",")))),
        fill_down=fill_down,
        bins=None if bins is None else _numbers(bins),
        labels=labels,
        none=none,
        separator=separator,
        empty=empty,
        where={column: tuple(values) for column, values in parse_where(where).items()} if where else None,
    )
    names = split_classes(classes) if classes else ()
    choices = Choices(seeds, model, tuned_model, api_model, base_url, tuple(overrides or ()), minutes, names, batch)
    folder = str(config_dir.expanduser().absolute()) if config_dir else None
    choices = replace(choices, methods=tuple(method or ()), config_dir=folder, ship=ship, server=server)
    choices = replace(choices, point_value=point_value, tolerance=tolerance, find=find, recall=recall)
    choices = replace(choices, sample=tuple(map(str, sample or ())))
    prices = prices_of(label_price, predictions, hour_price, token_price, bool(api_model or answer))
    with as_options():
        dataset = replace(dataset, descriptions=descriptions).anchored()
        advice = give_advice(dataset, choices, prices, output_dir, partial(print, sep="\n", flush=True))
    if advice.folder and "@" not in f"{base_url} {overrides}":  # which may follow a password
        with as_private_as(dataset.own_files(), advice.folder.parent.parent):
            write_atomically(advice_note(advice.folder), json.dumps(arguments))
    if not advice.complete:
        raise typer.Exit(1)


def _arguments(given: dict[str, Any]) -> list[str]:
    """Those that repeat `advise` in any folder, but for the test file, whose place a sample takes."""
    words = []
    for name, own in inspect.signature(advise).parameters.items():
        value, option = given[name], name.replace("_", "-")
        if name == "test_file" or (value == own.default and name != "output_dir"):
            continue
        for one in value if isinstance(value, list) else [value]:
            one = one.expanduser().absolute() if isinstance(one, Path) else one
            if isinstance(one, bool):
                words.append(f"--{'' if one else 'no-'}{option}")
            else:
                words.append(str(one) if name in ("file", "overrides") else f"--{option}={one}")
    return words


def _numbers(bins: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, bins.strip("[]").split(",")))
    except ValueError:
        raise InputError(f"--bins takes the numbers at which to cut the scores, as 2.5,3.5, not {bins!r}.") from None
