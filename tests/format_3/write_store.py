"""Wrote store.tar.xz, with commit a42e888 installed. No later release may write it again."""

import csv
import json
import os
import shutil
import sys
import tarfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import icl_bench
from icl_bench.advice.held_out import HeldOut
from icl_bench.advice.shipping import Winner, ship
from icl_bench.cli import app
from icl_bench.engine.model_cache import ModelCache
from icl_bench.sweep.planning.corpora import Corpora
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.records import Records

HERE, ROOT = Path(__file__).parent.absolute(), Path("/tmp/format-3")
TEXTS = [("A wonderful stay.",), ("<b>It broke</b> at once.",), ("Fine, I suppose",)]
WORDS = {"bad": "broke awful", "fair": "fine okay", "good": "wonderful great"}


def command(line):
    sys.argv = ["icl-bench", *line.replace("$ROOT", str(ROOT)).split()]
    with suppress(SystemExit):
        app()


def write_rows(name, rows):
    with (ROOT / name).open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def write_classifiers(records):
    """For each method, the folder that `advise` ships and the one that `Classifier.save` writes, with their answers."""
    answers = {}
    for record in (records.find(run_id) for run_id in sorted(records.statuses())):
        if (name := record["names"]["method"]) in answers or record["names"]["dataset"] == "three":
            continue
        task = (spec := RunSpec.of(record, ROOT / "outputs")).task(Corpora())
        result = HeldOut.of([record], {name: row for row, name in enumerate(task.corpus.ids)})
        ship(Winner(name, spec, task, result), ROOT / "shipped" / name, ModelCache(ROOT / "outputs"))
        icl_bench.load(record["id"]).save(ROOT / "shipped" / f"{name}-run")
        for own in (name, f"{name}-run"):
            answers[own] = list(zip(TEXTS, icl_bench.load(ROOT / "shipped" / own).answers(TEXTS), strict=True))
    (ROOT / "shipped/answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    with tarfile.open(HERE.with_name("format_1") / "store.tar.xz") as archive:
        archive.extractall(ROOT, [member for member in archive if member.name.startswith("models")], filter="data")
    sys.path.insert(0, str(shutil.copytree(HERE / "plugin", ROOT / "plugin")))
    os.chdir(ROOT)
    rows = [(f"{word} {row}", label) for row in range(8) for label in WORDS for word in WORDS[label].split()]
    write_rows("marked.csv", [(f"<p>It was <b>{text}</b></p>", label) for text, label in rows])
    write_rows("three.csv", [row for row in rows if row[1] != "bad"])
    write_rows("unlabelled.csv", [(text, "") for text, _ in rows])
    for line in (HERE / "sweeps.txt").read_text().splitlines():
        command(f"run -m {line}")
    with (ROOT / "export.csv").open("w") as file, redirect_stdout(file):
        command("export")
    write_classifiers(Records(ROOT / "outputs"))
    command("advise unlabelled.csv --batch 12 --model $ROOT/models/t5 --tuned-model $ROOT/models/bert")
    shutil.rmtree(ROOT / "outputs/cache")
    with tarfile.open(HERE / "store.tar.xz", "w:xz") as archive:
        for name in ("models", "outputs", "shipped", *(path.name for path in ROOT.glob("*.csv"))):
            archive.add(ROOT / name, name)
