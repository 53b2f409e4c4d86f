"""Wrote store.tar.xz, with commit d980834 installed. No later release may write it again."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from icl_bench.advice.held_out import HeldOut
from icl_bench.advice.predictors import of_folder
from icl_bench.advice.shipping import Winner, ship
from icl_bench.engine.model_cache import ModelCache
from icl_bench.sweep.planning.corpora import Corpora
from icl_bench.sweep.planning.spec import RunSpec
from icl_bench.tracking.records import Records

HERE, ROOT = Path(__file__).parent.absolute(), Path("/tmp/format-2")
FIRST = HERE.with_name("format_1")
TEXTS = [("A wonderful stay.",), ("It broke at once.",), ("Fine, I suppose",)]


def write_classifiers(records):
    """A folder of each kind, with its answers."""
    answers = {}
    for record in (records.find(run_id) for run_id in sorted(records.statuses())):
        if (name := record["names"]["method"]) in ("tfidf", "linear_probe", "finetune", "pdo_up", "prompt_ensemble"):
            task = (spec := RunSpec.of(record, ROOT / "outputs")).task(Corpora())
            result = HeldOut.of([record], {name: row for row, name in enumerate(task.corpus.ids)})
            ship(Winner(name, spec, task, result), ROOT / "shipped" / name, ModelCache(ROOT / "outputs"))
            answers[name] = list(zip(TEXTS, of_folder(ROOT / "shipped" / name, ROOT).answers(TEXTS), strict=True))
    (ROOT / "shipped/answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    with tarfile.open(FIRST / "store.tar.xz") as archive:
        archive.extractall(ROOT, [member for member in archive if member.name.startswith("models")], filter="data")
    shutil.copytree(HERE / "plugin", ROOT / "plugin")
    environment = os.environ | {"PYTHONPATH": f"{ROOT}/plugin{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}
    for line in [*(f"run -m {line}" for line in (HERE / "sweeps.txt").read_text().splitlines()), "export"]:
        command = [sys.executable, "-B", "-m", "icl_bench", *line.replace("$ROOT", str(ROOT)).split()]
        done = subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE)
    (ROOT / "export.csv").write_bytes(done.stdout)
    write_classifiers(Records(ROOT / "outputs"))
    shutil.rmtree(ROOT / "outputs/cache")
    with tarfile.open(HERE / "store.tar.xz", "w:xz") as archive:
        for name in ("models", "outputs", "shipped", "export.csv"):
            archive.add(ROOT / name, name)
