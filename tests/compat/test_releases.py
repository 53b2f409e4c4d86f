"""What the releases 45d5590 and d980834 stored, and what programs written for them import, keeps working."""

import csv
import dataclasses
import importlib
import inspect
import io
import json
import subprocess
import sys
import tarfile
from pkgutil import resolve_name

import pandas as pd
import pytest
from helpers import TESTS, records, tracked, write_rows
from icl_bench.compat.old_names import RENAMED_ARGUMENTS, RENAMED_MEMBERS

import icl_bench
from icl_bench.methods.identity import FORMAT_1_METHODS
from icl_bench.sweep.execution.worker import Worker

NAMES = {number: json.loads((TESTS / f"format_{number}/names.json").read_text()) for number in (1, 2)}
RUNS = {1: 36, 2: 14}


@pytest.fixture(params=NAMES)
def release(request):
    return request.param


@pytest.fixture
def root(tmp_path, monkeypatch, release):
    """The store in a new place. Its models and its file have moved with it, so the records get their new paths."""
    with tarfile.open(TESTS / f"format_{release}/store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in [*tmp_path.glob("outputs/records/*.json"), *tmp_path.glob("shipped/*/classifier.json")]:
        path.write_text(path.read_text().replace(f"/tmp/format-{release}", str(tmp_path)))
    monkeypatch.syspath_prepend(TESTS / f"format_{release}/plugin")
    return tmp_path


def sweeps(root, release):
    kept = TESTS / f"format_{release}"
    text = (kept / "sweeps.txt").read_text().replace("$ROOT/plugin", str(kept / "plugin"))
    return text.replace("$ROOT", str(root)).splitlines()


def test_repeating_its_sweeps_computes_nothing_and_its_runs_are_reported(cli, root, release, monkeypatch):
    monkeypatch.setattr(Worker, "run", lambda *_: pytest.fail("a finished run was started again"))
    for line in sweeps(root, release):
        assert " 0 to do" in cli(f"run -m {line}", folder=root / "outputs").err
    then = list(csv.DictReader(io.StringIO((root / "export.csv").read_text())))
    now = cli("export", folder=root / "outputs").rows
    assert {row["run_id"]: row for row in now} == {row["run_id"]: row for row in then}
    assert len(then) == len(tracked(root / "outputs")) == RUNS[release]
    assert release > 1 or {row["method"] for row in then} > {*FORMAT_1_METHODS}
    assert f"{len(then)} runs: {len(then)} finished" in icl_bench.report(root / "outputs").read_text()


def test_each_of_its_runs_predicts_as_it_did(cli, root):
    for record in records(root / "outputs"):
        rows = icl_bench.predictions(record["id"], root / "outputs")
        if record["names"]["model"] != "mock":  # whose endpoint is gone
            path = write_rows(root / "new.csv", [["text"], *zip(rows.text)])
            found = pd.read_csv(cli(f"predict {record['id']}", path, folder=root / "outputs").out.strip())
            assert found.label.tolist() == rows.predicted.tolist(), record["names"]
            assert found.confidence.tolist() == pytest.approx(rows.confidence.tolist(), abs=1e-3), record["names"]


def test_computing_its_sweeps_again_gives_its_ids_and_results(cli, root, release, out):
    for line in (line for line in sweeps(root, release) if "openai" not in line):
        cli(f"run -m {line}")
    then = {record["id"]: record["metrics"] for record in records(root / "outputs")}
    assert len(records(out)) == RUNS[release] - (release == 1)
    for record in records(out):
        for name in ("accuracy", "f1_macro", "labels_used"):
            assert record["metrics"][name] == pytest.approx(then[record["id"]][name]), record["names"]


@pytest.mark.parametrize("release", [2])
def test_its_shipped_folders_answer_as_they_did(root):
    for name, answers in json.loads((root / "shipped/answers.json").read_text()).items():
        model, texts = icl_bench.load(root / "shipped" / name), [text for (text,), _ in answers]
        assert model.predict(texts).tolist() == [label for _, (label, _) in answers], name
        assert model.predict_proba(texts).max(axis=1) == pytest.approx([sure for _, (_, sure) in answers], abs=1e-3)
        assert model.held_out and (model.save(root / "copies" / name) / "MLmodel").exists()


def test_every_module_of_either_release_can_be_a_programs_first_import():
    """Each import is in a fork of an interpreter that has other libraries loaded, and nothing of icl-bench."""
    script = """
import importlib, os, sys
import hydra, matplotlib.figure, openai, pandas, peft, pydantic, rich.progress, scipy.optimize, sentence_transformers
import gc, omegaconf, sklearn.linear_model, submitit, typer; gc.freeze()
for name in sys.argv[1:]:
    if not (child := os.fork()):
        importlib.import_module(name)
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        print(name, flush=True)
"""
    modules = sorted({*NAMES[1], *NAMES[2]})
    done = subprocess.run([sys.executable, "-c", script, *modules], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [], done.stderr


@pytest.mark.parametrize(("number", "module"), [(number, module) for number in NAMES for module in NAMES[number]])
def test_its_public_names_and_arguments_remain(number, module):
    tables = (*RENAMED_MEMBERS.values(), *RENAMED_ARGUMENTS.values())
    renamed = {old: new for table in tables for names in table.values() for old, new in names.items()}
    found = importlib.import_module(module)
    for name, then in NAMES[number][module].items():
        if name in ("Hashable", "Template") and module.endswith("workload"):  # annotations that were taken for names
            continue
        value = getattr(found, name)
        if arguments := then.get("arguments"):
            now = inspect.signature(value).parameters
            kept = [key if key in now else renamed.get(key) for key in arguments]
            assert set(kept) <= set(now), name
            ordered = [key for key, part in now.items() if part.kind != part.KEYWORD_ONLY]
            assert [key for key in kept if key in ordered] == ordered[: len(set(kept) & set(ordered))], name
            added = (part for key, part in now.items() if key not in kept and part.kind != part.VAR_KEYWORD)
            assert all(part.default is not part.empty for part in added), name
        own = {key.name for key in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
        assert not [key for key in then.get("attributes", ()) if not hasattr(value, key) and key not in own], name


@pytest.mark.parametrize("name", FORMAT_1_METHODS)
def test_its_targets_name_todays_classes(name):
    assert resolve_name(FORMAT_1_METHODS[name]).id_name == name


def test_a_plugin_can_import_all_that_the_two_plugin_modules_held():
    held = {
        "base": "Text Sampling SplitName Template Model Workbench LocalModel Incompatible InputError Setup Task",
        "selection": "SplitName Incompatible InputError require_at_least DEFAULT_SHOTS Context Outcome Predictions "
        "with_labels Array bias probabilities best Prompted prompt_state Case Prompter Setup Task",
    }
    for module, names in held.items():
        found = importlib.import_module(f"icl_bench.methods.{module}")
        assert not [name for name in names.split() if not hasattr(found, name)]


def test_old_fields_can_be_read_set_and_replaced():
    from icl_bench.methods.base import Outcome

    outcome = Outcome(predictions=None, examples={}, metrics={}, facts={"a": 1})
    assert outcome.facts == outcome.runtime_info == {"a": 1}
    outcome.facts = {"b": 2}
    assert outcome.runtime_info == {"b": 2} and dataclasses.replace(outcome, facts={}).runtime_info == {}
