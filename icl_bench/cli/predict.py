"""Commands that apply a saved classifier."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from icl_bench.api import OUTPUTS
from icl_bench.cli.options import OutputDir
from icl_bench.errors import InputError

Encoding = Annotated[str, Option(help="Of a text file, as cp1252 or utf-16.")]
Delimiter = Annotated[str | None, Option(help="Of a CSV file, where the header leaves it open.")]
Header = Annotated[bool | None, Option(help="Whether the first row names the columns. Either allows column numbers.")]
Quote = Annotated[str | None, Option(help="The quote character of a CSV file, or none.")]
Sheet = Annotated[str | None, Option(help="Of a workbook, where several have the columns.")]


def predict(
    run: Annotated[str, Argument(help="A folder that advise wrote, or a run's id or its start.")],
    file: Annotated[Path, Argument(help="Rows to label: CSV, TSV, JSON, Parquet or a workbook.")],
    out: Annotated[Path | None, Option("--out", "-o", help="[default: FILE with .predicted before its ending]")] = None,
    text: Annotated[list[str] | None, Option(help="The text columns, if they have other names than the run's.")] = None,
    encoding: Encoding = "utf-8-sig",
    delimiter: Delimiter = None,
    sheet: Sheet = None,
    output_dir: OutputDir = OUTPUTS,
    header: Header = None,
    quote: Quote = None,
    target_accuracy: Annotated[
        float | None, Option(help="Mark rows for review, so that the others reach this, as 0.95.")
    ] = None,
    review: Annotated[bool, Option(help="Mark the rows that are unlike those that the model learnt from.")] = True,
    sample: Annotated[
        Path | None, Option(help="A labelled random sample of FILE, to promise --target-accuracy from.")
    ] = None,
    draw: Annotated[int | None, Option(min=15, help="Write so many random rows of FILE as a sample to label.")] = None,
    apostrophes: Annotated[bool, Option(help="In CSV, put one before a text that would pass for a formula.")] = True,
    overrides: Annotated[
        list[str] | None, Argument(help="A launcher and its settings, as hydra/launcher=slurm.")
    ] = None,
    shards: Annotated[int | None, Option(min=1, help="How many tasks of the launcher share the work.")] = None,
    precision: Annotated[
        Literal["auto", "float32", "int8", "bfloat16"],
        Option(help="Of an encoder. A lower one is first checked against float32."),
    ] = "auto",
    clean: Annotated[
        bool | None, Option(help="Remove boilerplate that most of FILE's texts share. By default: if long.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace --out even if someone made or edited it.")] = False,
    answer: Annotated[
        str | None, Option(help="The column of your large model's answers, if it has a new name.")
    ] = None,
    answer_confidence: Annotated[str | None, Option(help="Likewise for its confidences.")] = None,
    student: Annotated[
        bool, Option(help="In a large file, let a fast student answer the rows on which it is shown to agree.")
    ] = True,
    tolerance: Annotated[
        float | None,
        Option(
            min=0.1, max=20, help="The percentage of labels that it may change. [default: 1, or 1.5 in a short file]"
        ),
    ] = None,
    find: Annotated[
        str | None,
        Option(metavar="CLASS", help="Rank the rows by this class, and mark those to read. [default: advise's]"),
    ] = None,
    recall: Annotated[
        float | None, Option(help="The share of that class's rows to find. [default: advise's, or 0.9]")
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Write each class's probability.")] = False,
) -> None:
    """Label a file's rows with a saved model or a run, and write a copy with label and confidence."""
    from icl_bench.data.formats.base import ReadOptions
    from icl_bench.predict.command import predict_file
    from icl_bench.predict.streaming import Options

    with as_options():
        reading = ReadOptions(encoding=encoding, delimiter=delimiter, sheet=sheet, header=header, quote=quote)
        options = Options(precision, clean, shards, overrides or (), target_accuracy, apostrophes, overwrite)
        options = replace(options, answer=answer, answer_confidence=answer_confidence, student=student)
        options = replace(options, tolerance=tolerance)
        options = replace(options, review=review, sample=sample and sample.expanduser(), draw=draw)
        options = replace(options, find=find, recall=recall, probabilities=probabilities)
        print(predict_file(run, file, out, text, reading, output_dir.expanduser().absolute(), options))


def onnx(
    folder: Annotated[Path, Argument(help="An encoder that advise saved.")],
    out: Annotated[Path | None, Option("--out", "-o", help="A new folder. [default: FOLDER/onnx]")] = None,
) -> None:
    """Export a saved encoder as ONNX, with its tokenizer and the code that runs them."""
    from icl_bench.classifiers.onnx_model import export_folder

    print(export_folder(folder.expanduser().absolute(), out))


@contextmanager
def as_options() -> Iterator[None]:
    """Errors name config keys, which these commands take as options."""
    try:
        yield
    except InputError as error:
        text = str(error).replace("dataset.header=true or false", "--header or --no-header")
        text = text.replace("dataset.header=false", "--no-header")
        text = text.replace("dataset.clean=true", "--clean")
        text = re.sub(r"dataset\.where=\{(\w+):\[?([\w,]+)\]?\}", r"--where \1=\2", text)
        text = text.replace("dataset.fill_down=true", "--fill-down")
        text = text.replace("dataset.fill_down=false", "--no-fill-down")
        text = re.sub(r"dataset\.bins=\[(.*?)\]", r"--bins=\1", text)
        text = re.sub(
            r'"dataset\.missing=\[(.*?)\]"', lambda found: "--missing=" + repr(found[1].replace("'", "")), text
        )
        text = re.sub(r"dataset\.answer_confidence(=?)", lambda found: f"--answer-confidence{found[1] and ' '}", text)
        keys = r"dataset\.(answer|bins|text|labels?|group|encoding|delimiter|sheet|quote|where|descriptions)\b(=?)"
        text = re.sub(r'"dataset\.separator=(.*?)"', r"--separator \1", text).replace("dataset.empty=", "--empty ")
        raise InputError(re.sub(keys, lambda found: f"--{found[1]}{found[2] and ' '}", text)) from None
