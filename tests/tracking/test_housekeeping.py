"""Filtering, deleting, merging and moving runs."""

import io
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from helpers import TESTS, records, tracked
from made_up_runs import no_pictures

import icl_bench
from icl_bench.errors import InputError
from icl_bench.methods.tuning.finetune import Finetune
from icl_bench.tracking.records import Records
from icl_bench.tracking.store import Store

SWEEP = "run -m method=tfidf,majority train_size=10,20 seed=range(3)"


@no_pictures()
def counts(cli):
    """Of finished runs, by `status`, `export` and `report`."""
    page = Path(cli("report").out.strip()).read_text()
    shown = cli("status").out
    assert "stopped" not in shown
    return [int(shown.split()[1]), len(cli("export").rows), int(re.search(r"(\d+) finished", page)[1])]


def test_after_delete_all_counts_agree_and_the_runs_can_be_computed_again(cli, out, monkeypatch):
    cli(SWEEP)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    refused = cli("delete --where method=tfidf", status=1).out
    assert "tfidf" in refused and "majority" not in refused and "Delete 6 runs?" in refused and len(records(out)) == 12
    Store(out).client.delete_run(next(run for run in tracked(out) if run.data.params["seed"] == "0").info.run_id)
    assert "Deleted 8 runs" in cli("delete --where seed=0,2 --yes").out
    assert [*counts(cli), len(tracked(out)), len(list(out.glob("artifacts/*/*/predictions.csv")))] == [4] * 5
    assert "8 to do" in cli(SWEEP).err
    assert [*counts(cli), len(tracked(out))] == [12] * 4
    assert (
        "Say which runs" in cli("delete --yes", status=1).err and "No run matches" in cli("delete --where seed=9").out
    )


def test_runs_whose_records_were_removed_are_counted_nowhere(cli, out):
    cli(SWEEP)
    for record in records(out)[:3]:
        Records(out).path(record["id"]).unlink()
    assert cli("status").out.startswith("finished: 9\n")
    shown = cli("export")
    assert len(shown.rows) == 9 and "Left out 3 runs" in shown.err
    cli(shown.err.split("`")[1].removeprefix("icl-bench "), "--yes")
    assert [*counts(cli), len(tracked(out))] == [9] * 4


def test_merge_takes_in_a_colleagues_runs_and_weights_once(cli, out, tiny, tmp_path):
    theirs = shutil.copytree(out, tmp_path / "theirs")
    cli("run -m method=tfidf seed=0,1")
    cli("run -m method=tfidf seed=1,2,3", folder=theirs)
    cli(tuning := f"run model.name={tiny('bert')} method=finetune method.save=true test_size=2", folder=theirs)
    damaged = Records(theirs).path(icl_bench.results(theirs, seed=3).run_id.item())
    damaged.write_text(damaged.read_text().replace('"labels": [', '"labels": \0'))
    result = cli("merge", theirs, status=1)
    assert "Added 2 runs; 1 were here" in result.out and str(damaged) in result.err
    assert "0 to do" in cli(tuning).err and len(tracked(out)) == 4
    assert icl_bench.merge(theirs, out).added == 0 and "no finished runs" in cli("merge", tmp_path, status=1).err


def test_a_moved_folder_keeps_its_artifacts_in_it_and_lost_ones_come_back(cli, out, tmp_path):
    cli("run -m method=tfidf seed=0,1")
    moved = out.rename(tmp_path / "new place é")
    shutil.rmtree(next(moved.glob("artifacts/*")))
    cli("run -m method=tfidf seed=0,1,2", folder=moved)
    assert not out.exists() and len(list(moved.glob("artifacts/*/*/predictions.csv"))) == 3
    for run in tracked(moved):
        assert "predictions.csv" in {file.path for file in Store(moved).client.list_artifacts(run.info.run_id)}


@no_pictures()
def test_a_filtered_report_keeps_contenders_with_no_model_and_the_full_report(cli, out, tiny, tmp_path):
    cli(f"run -m model.name={tiny('gpt2')},{tiny('llama')} method=prompting,tfidf scoring=direct test_size=4")
    whole = (page := Path(cli("report").out.strip())).read_text()
    part = Path(cli("report --model llama").out.strip())
    assert page.read_text() == whole and part.parent.name.startswith("report-model-llama")
    assert "2 runs" in part.read_text() and "tfidf" in part.read_text() and "gpt2" not in part.read_text()
    assert cli("report --where method=tfidf --out", tmp_path / "mine").out.strip() == str(tmp_path / "mine/index.html")
    (tmp_path / "index.html").write_text("A site of my own")
    assert "would replace" in cli("report --out", tmp_path, status=1).err
    assert "There are: gpt2, llama" in cli("report --model lama", status=1).err


def test_a_failed_repeat_that_was_to_save_weights_is_not_hidden(cli, out, tiny):
    cli(line := f"run model.name={tiny('bert')} method=finetune test_size=2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Finetune, "fit", lambda *_: 1 / 0)
        assert "to save the weights, failed: ZeroDivisionError" in cli(line, "method.save=true", status=1).err
    shown = cli("status").out
    assert "finished: 1" in shown and "ZeroDivisionError" in shown
    cli(line, "method.save=true")
    assert "ZeroDivisionError" not in cli("status").out and len(list(out.glob("weights/*"))) == 1


def test_an_unset_variable_deletes_nothing(out):
    icl_bench.run("method=majority", output_dir=out)
    for value in (None, [None], ("gpt2", None)):
        with pytest.raises(InputError, match="model is None"):
            icl_bench.delete(out, model=value)
    assert len(records(out)) == 1 == len(icl_bench.delete(out, model="none"))


def test_delete_can_be_killed_at_any_moment(cli, out, tmp_path):
    """A child process is killed at a random one of the calls that delete makes, and the command is then repeated."""
    cli("run -m method=majority seed=range(5)")
    ids = icl_bench.results(out).run_id.tolist()
    Store(out).client.delete_run(next(run for run in tracked(out) if run.data.params["seed"] == "1").info.run_id)
    Records(out).path(ids[2]).unlink()
    script = [sys.executable, str(TESTS / "tracking/kill_delete.py"), str(out), str(tmp_path), *ids[:4]]
    assert subprocess.run(script, capture_output=True, text=True).stdout.split() == ["-9"] * 20
    for folder in (tmp_path / str(number) for number in range(20)):
        icl_bench.delete(folder, run_id=ids[:4])
        with closing(sqlite3.connect(folder / "mlflow.db")) as store:  # with any run that has lost its tags
            active = store.execute("SELECT run_uuid FROM runs WHERE lifecycle_stage = 'active'").fetchall()
        assert [record["id"] for record in records(folder)] == icl_bench.results(folder).run_id.tolist() == ids[4:]
        assert active == [(path.name,) for path in folder.glob("artifacts/*")] and len(active) == 1
        assert cli("status", folder=folder).out == "finished: 1\nrunning: 0\nqueued: 0\nfailed: 0\n"


def test_delete_leaves_a_colleagues_runs_in_a_shared_store(out, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{out}/mlflow.db")
    for seed, name in enumerate(("ours", "theirs")):
        icl_bench.run("method=majority", f"seed={seed}", output_dir=tmp_path / name)
    assert icl_bench.delete(tmp_path / "ours", method="majority").seed.tolist() == [0]
    assert icl_bench.results(tmp_path / "theirs").seed.tolist() == [1]
