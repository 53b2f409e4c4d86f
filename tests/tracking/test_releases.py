"""What the releases 45d5590, d980834 and a42e888 stored opens whole, and predicts as it did."""

import csv
import io
import json
import shutil
import sys
import tarfile
from pkgutil import resolve_name

import pandas as pd
import pytest
from helpers import TESTS, records, tracked, write_rows

import icl_bench
from icl_bench.files import digest
from icl_bench.methods.identity import declared_name
from icl_bench.sweep.execution.worker import Worker
from icl_bench.tracking.migrations import FORMAT_1_TARGETS

RUNS = {1: 36, 2: 14, 3: 11}


@pytest.fixture(params=RUNS)
def release(request):
    return request.param


@pytest.fixture
def root(tmp_path, monkeypatch, release):
    """The store in a new place. Its models and its file have moved with it, so the records get their new paths."""
    with tarfile.open(TESTS / f"format_{release}/store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in [*tmp_path.glob("outputs/records/*.json"), *tmp_path.glob("shipped/*/classifier.json")]:
        path.write_text(path.read_text().replace(f"/tmp/format-{release}", str(tmp_path)))
    monkeypatch.syspath_prepend(plugin := shutil.copytree(TESTS / f"format_{release}/plugin", tmp_path / "plugin"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for path in plugin.glob("*.py"):
        sys.modules.pop(path.stem, None)
    yield tmp_path
    for path in plugin.glob("*.py"):
        sys.modules.pop(path.stem, None)


def sweeps(root, release):
    """The texts of marked.csv differ in a number, so by default its run is computed again."""
    lines = (TESTS / f"format_{release}/sweeps.txt").read_text().replace("$ROOT", str(root))
    return lines.replace("dataset.clean=true", "dataset.clean=true duplicates=exact").splitlines()


def was_right(run):
    """Of a line or a record. In one run, a plugin's probabilities lacked a class."""
    return "three.csv" not in str(run)


def test_repeating_its_sweeps_computes_nothing_and_its_runs_are_reported(cli, root, release, monkeypatch):
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a finished run was started again"))
    for line in filter(was_right, sweeps(root, release)):
        assert " 0 to do" in cli(f"run -m {line}", folder=root / "outputs").err
    then = list(csv.DictReader(io.StringIO((root / "export.csv").read_text())))
    now = cli("export", folder=root / "outputs").rows
    assert all(row.pop("mcc") and (release > 1 or row.pop("classes_missing") == "0.0") for row in now)
    assert {row["run_id"]: row for row in now} == {row["run_id"]: row for row in then}
    assert len(then) == len(tracked(root / "outputs")) == RUNS[release]
    assert release > 1 or {row["method"] for row in then} > {
        resolve_name(new).id_name for new in FORMAT_1_TARGETS.values() if ".methods." in new
    }
    assert f"{len(then)} runs: {len(then)} finished" in icl_bench.report(root / "outputs").read_text()


def test_each_of_its_runs_predicts_as_it_did(cli, root):
    for record in filter(was_right, records(root / "outputs")):
        rows = icl_bench.predictions(record["id"], root / "outputs")
        if record["names"]["model"] != "mock":  # whose endpoint is gone
            path = write_rows(root / "new.csv", [["text"], *zip(rows.text)])
            found = pd.read_csv(cli(f"predict {record['id']}", path, folder=root / "outputs").out.strip())
            assert found.label.tolist() == rows.predicted.tolist(), record["names"]
            assert found.confidence.tolist() == pytest.approx(rows.confidence.tolist(), abs=1e-3), record["names"]


def test_computing_its_sweeps_again_gives_its_ids_and_results(cli, root, release, out):
    """In a new folder, a plugin's source is part of its ids."""
    for line in (line for line in filter(was_right, sweeps(root, release)) if "openai" not in line):
        cli(f"run -m {line}", *["dataset.edition=1"] * ("dataset=file" not in line))
    then = {record["id"]: record["metrics"] for record in records(root / "outputs")}
    assert len(records(out)) == RUNS[release] - (release != 2)
    for record in records(out):
        settings = {key: value for key, value in record["settings"].items() if key != "method.source"}
        old = then[digest([1, settings]) if "method.source" in record["settings"] else record["id"]]
        for name in ("accuracy", "f1_macro", "labels_used"):
            assert record["metrics"][name] == pytest.approx(old[name]), record["names"]


@pytest.mark.parametrize("release", [2, 3])
def test_its_shipped_folders_answer_as_they_did(root):
    for name, answers in json.loads((root / "shipped/answers.json").read_text()).items():
        model, texts = icl_bench.load(root / "shipped" / name), [text for (text,), _ in answers]
        assert model.predict(texts).tolist() == [label for _, (label, _) in answers], name
        assert model.predict_proba(texts).max(axis=1) == pytest.approx([sure for _, (_, sure) in answers], abs=1e-3)
        assert model.held_out and (model.save(root / "copies" / name) / "MLmodel").exists()


@pytest.mark.parametrize("release", [3])
def test_a_plugins_runs_that_lacked_a_class_are_computed_again_and_so_are_those_of_edited_code(cli, root, release):
    def repeat(line):
        return cli(f"run -m {line}", folder=root / "outputs").err

    *_, whole, _, lacking = sweeps(root, release)
    [wrong] = (record for record in records(root / "outputs") if record["names"]["dataset"] == "three")
    assert "1 to do" in repeat(lacking) and " 0 to do" in repeat(whole)
    [right] = icl_bench.results(root / "outputs", dataset="three").query("run_id != @wrong['id']").accuracy
    assert (wrong["metrics"]["accuracy"], right) == pytest.approx((1 / 6, 2 / 3))
    (source := root / "plugin/char_ngrams.py").write_text(source.read_text().replace("C=100", "C=1"))
    del sys.modules["char_ngrams"]
    assert "1 finished, 1 to do" in repeat(whole)


@pytest.mark.parametrize("release", [3])
def test_its_round_of_labelling_goes_on(cli, root, release):
    proposed, models = (root / "outputs/to-label.csv").read_bytes(), f"--tuned-model={root}/models/bert"
    rounds = (root / "outputs/rounds.json").read_bytes()
    again = cli(f"advise {root}/unlabelled.csv --batch=12 --model={root}/models/t5 {models}", folder=root / "outputs")
    assert "to-label.csv" in again.out and (root / "outputs/to-label.csv").read_bytes() == proposed
    assert (root / "outputs/rounds.json").read_bytes() == rounds


def test_every_old_path_leads_to_a_class_and_a_moved_method_keeps_its_name_in_ids():
    classes = {old: resolve_name(new) for old, new in FORMAT_1_TARGETS.items()}
    assert all(declared_name(cls) == old for old, cls in classes.items() if ".methods." in old) and len(classes) == 21
