"""`icl_bench.run` and its neighbours, as a notebook calls them."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
import threading

import hydra
import pytest
from helpers import TESTS, pretrained, records, wait_for, write_rows
from hydra.core.global_hydra import GlobalHydra

import icl_bench
from icl_bench import api
from icl_bench.analysis.statistics import crossing
from icl_bench.errors import Cancelled, InputError, SweepFailed
from icl_bench.sweep.command import Command
from icl_bench.sweep.execution.launches import cancel

GRID = ("method=tfidf,majority", "train_size=10,full", "seed=0,1")


def test_a_sweep_leaves_the_process_and_its_hydra_alone(out, tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    monkeypatch.setattr(sys, "argv", argv := ["notebook", "--foreign"])
    seen, plan = [], Command.plan
    monkeypatch.setattr(Command, "plan", lambda *args: seen.append(list(sys.argv)) or plan(*args))
    with hydra.initialize_config_dir(str(TESTS / "conf"), version_base="1.3"):
        theirs = GlobalHydra.instance().hydra
        assert set(icl_bench.plan(*GRID, output_dir=out).status) == {"to do"}
        runs = icl_bench.run(*GRID, output_dir=out)
        assert GlobalHydra.instance().hydra is theirs
    assert (
        seen[0] == ["notebook", "--foreign"]
        and sys.argv is argv
        and os.getcwd() == str(empty)
        and not list(empty.iterdir())
    )
    assert len(runs) == 8 and set(icl_bench.plan(*GRID, output_dir=out).status) == {"finished"}
    assert runs.equals(icl_bench.results(out, train_size=[10, "full"]))


def test_results_are_typed_and_filtered_and_have_the_columns_of_export(cli, out):
    icl_bench.run(*GRID, output_dir=out)
    runs = icl_bench.results(out, method="tfidf", seed=1, **{"method.c": 10})
    assert runs.train_size.tolist() == [10, "full"] and runs.seed.tolist() == [1, 1] and runs.model.isna().all()
    shown = cli("export --where method=tfidf --where seed=1").rows
    assert list(shown[0]) == list(runs.columns) and [float(row["f1_macro"]) for row in shown] == runs.f1_macro.tolist()
    assert icl_bench.results(out, seed=7).empty
    with pytest.raises(InputError, match="Did you mean seed"):
        icl_bench.results(out, sed=1)


def test_errors_are_typed_and_a_failed_sweep_keeps_its_table(out, tmp_path):
    with pytest.raises(InputError, match="Did you mean seed"):
        icl_bench.run("sedd=1", output_dir=out)
    with pytest.raises(InputError, match="--cfg"):
        icl_bench.run("--cfg", output_dir=out)
    overrides = ("method=probe", f"method.folder={tmp_path}", "method.fail=[1]", "seed=0,1")
    with pytest.raises(SweepFailed, match="ZeroDivisionError") as caught:
        icl_bench.run(*overrides, output_dir=out, config_dir=TESTS / "conf")
    assert caught.value.runs.status.tolist() == ["finished", "failed"]


def test_predictions_hold_each_rows_own_text_and_follow_a_moved_file(out, tmp_path):
    table = [(f"title {row}", f"{'good' if row % 3 else 'bad'} body", "up" if row % 3 else "down") for row in range(40)]
    path = write_rows(tmp_path / "rows.csv", [("title", "body", "label"), *table])
    line = ("dataset=file", f"dataset.path={path}", "dataset.text=[title,body]", "method=majority", "train_size=full")
    [run] = icl_bench.run(*line, output_dir=out).itertuples()
    rows = icl_bench.predictions(run.run_id, out)
    lines = [table[int(name.partition(":")[2]) - 2] for name in rows.row_id]
    assert list(zip(rows["text.title"], rows["text.body"], rows.label, strict=True)) == lines
    assert rows.correct.mean() == run.accuracy and (rows.confidence == rows["p(up)"]).all()
    moved = path.rename(tmp_path / "moved.csv")
    with pytest.raises(InputError, match="data="):
        icl_bench.predictions(run.run_id, out)
    assert icl_bench.predictions(run.run_id, out, data=moved).equals(rows)


@pytest.mark.parametrize("launcher", ["basic", "local"])
def test_cancelling_raises_in_the_caller_and_does_not_end_it(out, probe, launcher):
    def stop():
        probe.holder(1)
        assert cancel(out)
        if launcher == "basic":  # the held run shows no progress, so it is left to end
            probe.release()

    (canceller := threading.Thread(target=stop)).start()
    overrides = ["method=probe", f"method.folder={probe.folder}", "method.hold=[1]", "seed=range(4)"]
    overrides += ["hydra/launcher=local", "hydra.launcher.workers=1"] if launcher == "local" else []
    with pytest.raises(Cancelled):
        icl_bench.run(*overrides, output_dir=out, config_dir=TESTS / "conf")
    canceller.join()
    assert [seed for seed, _ in probe.starts()] == [0, 1] and {run["status"] for run in records(out)} == {"finished"}
    probe.release()
    assert wait_for(lambda: len(icl_bench.run(*overrides, output_dir=out, config_dir=TESTS / "conf"))) == 4


def test_the_examples_in_the_docstrings_hold(out, tmp_path, monkeypatch, pytestconfig):
    if pytestconfig.getoption("quick"):  # doctest would take a later skip for a failure
        pytest.skip("loads pretrained weights")
    pretrained("sentence-transformers/all-MiniLM-L6-v2")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(out, "all-outputs")
    shutil.copytree(out, "outputs")
    runner, order = (
        doctest.DocTestRunner(),
        ("run", "plan", "results", "predictions", "report", "delete", "merge", "load", "advise"),
    )
    for function in (*(getattr(api, name) for name in order), crossing.break_even):
        [test] = doctest.DocTestFinder().find(function, globs={"icl_bench": icl_bench})
        assert runner.run(test).failed == 0 and test.examples


def test_the_example_script_runs(out, tmp_path, monkeypatch, capsys):
    pretrained("distilbert/distilgpt2"), pretrained("sentence-transformers/all-MiniLM-L6-v2")
    shutil.copytree(out, tmp_path / "outputs")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(TESTS.parent / "examples/break_even.py"), run_name="__main__")
    shown = capsys.readouterr().out
    assert re.search(
        r"\w+ (negative +positive|positive +negative) +0\.\d+", shown.replace(".  ", " ").replace(". ", " ")
    )
    assert re.search(r"Break-even: (\d+|inf) labels", shown)


def test_the_version_is_shown():
    shown = subprocess.run([sys.executable, "-m", "icl_bench", "--version"], capture_output=True, text=True).stdout
    assert shown == f"icl-bench {icl_bench.__version__}\n"
    assert f"version: {icl_bench.__version__}\n" in (TESTS.parent / "CITATION.cff").read_text()
