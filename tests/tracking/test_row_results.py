"""Reading the runs and their rows quickly."""

import subprocess
import sys

import numpy as np

import icl_bench
from icl_bench.tracking import row_results
from icl_bench.tracking.records import Records
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import synced_runs


def test_rows_read_ahead_equal_those_read_in_turn_and_damage_falls_back_to_mlflow(out, monkeypatch):
    icl_bench.run("dataset=sample", "method=tfidf", "train_size=10", "seed=range(3)", output_dir=out)
    runs = synced_runs(store := Store(out))
    expected, path = row_results.with_rows(runs, store), Records(out).path(runs[0].id)
    path.write_text(path.read_text().replace('"details": {', '"details": ['))
    assert row_results._recorded_rows(out, [run.id for run in runs]).keys() == {run.id for run in runs[1:]}
    assert path.exists()
    monkeypatch.setattr(row_results, "AHEAD_FROM", 1)
    found = row_results.loaded_with_rows(lambda: runs, store)
    for ours, theirs in zip(found, expected, strict=True):
        assert all(map(np.array_equal, ours.rows, theirs.rows))


def test_the_default_store_is_read_and_reported_without_importing_mlflow(out):
    icl_bench.run("dataset=sample", "method=tfidf", "train_size=10", output_dir=out)
    (store := Store(out)).client.delete_experiment(store.experiment("gone").experiment_id)
    listed = store.listed_experiments()
    fields = [tuple(getattr(own, name) for name in listed[0]._fields) for own in store.experiments()]
    assert len(listed) == 2 and sorted(listed) == sorted(fields)
    code = "import sys, pathlib, icl_bench.tracking.store as s; print(len(s.Store(pathlib.Path(sys.argv[1])).runs()))"
    code += "; import icl_bench; icl_bench.report(sys.argv[1])"
    command = [sys.executable, "-c", f"{code}; print('mlflow' in sys.modules)", out]
    assert subprocess.check_output(command, text=True).split() == ["1", "False"]
