"""The packed records and the direct SQLite path, against plain records and MLflow's own client."""

import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_each_once, records, tracked
from hypothesis import given
from hypothesis import strategies as st

import icl_bench
from icl_bench.analysis.report import log_files
from icl_bench.api import runs_to_analyse
from icl_bench.errors import ServiceError
from icl_bench.tracking import new_runs, sqlite_runs
from icl_bench.tracking import store as store_module
from icl_bench.tracking import sync as sync_module
from icl_bench.tracking.packed_details import pack, unpack
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import Run
from icl_bench.tracking.store import Store

IDS = st.sampled_from(["train:7", "test:123456", "a:b:0", "train:007", "9", "train:٣", "x:12345678901"])


@given(st.lists(IDS, min_size=1, max_size=5), st.integers(1, 3), st.integers(2, 5), st.booleans(), st.integers(0, 99))
def test_details_unpack_to_what_was_packed(ids, kept, classes, generated, seed):
    random = np.random.RandomState(seed)
    details = {
        "test": ids,
        "labels": random.randint(0, classes, len(ids)).tolist(),
        "predicted": random.randint(-1, classes, (kept, len(ids))).tolist(),
        "probs": None if generated else random.dirichlet([0.2] * classes, (kept, len(ids))).round(7).tolist(),
        "prompt": "as it is",
    }
    assert unpack(pack(details)) == details


def test_a_run_on_all_of_sst2s_test_rows_is_small_and_whole(cli, out, data_dir):
    cli(f"run dataset=sst2 method=tfidf train_size=1000 data_dir={data_dir}")
    [record], files = records(out, details=True), [*out.glob("records/*"), *out.glob("artifacts/*/*/*")]
    assert record["format"] == 2 and sum(path.stat().st_size for path in files) < 350_000
    rows, table = (
        icl_bench.predictions(record["id"], out),
        pd.read_csv(next(out.glob("artifacts/*/*/predictions.csv.gz"))),
    )
    assert len(rows) == 13_646 and rows.correct.mean() == record["metrics"]["accuracy"]
    assert table.row.tolist() == rows.row_id.tolist() and np.allclose(
        table["p(positive)"], rows["p(positive)"], atol=6e-5
    )
    [local] = runs_to_analyse(out, "f1_macro", {})
    content = (path := Records(out).path(record["id"])).read_text()
    path.write_text(content[:-20_000] + "AAAAAAAA" + content[-19_992:])
    assert Records(out).read(record["id"], details=True) is None
    [remote] = runs_to_analyse(out, "f1_macro", {})
    assert all(map(np.array_equal, local.rows, remote.rows))


def contents(folder):
    """Every row about a run, with our run id in the place of MLflow's, and the artifacts."""
    with closing(sqlite3.connect(folder / "mlflow.db")) as connection:
        query = "SELECT run_uuid, value FROM tags WHERE key IN ('icl_bench.run_id', 'icl_bench.report')"
        names = dict(connection.execute(query))
        names |= dict(connection.execute("SELECT dataset_uuid, name FROM datasets"))
        names |= dict.fromkeys((own for (own,) in connection.execute("SELECT input_uuid FROM inputs")), "input")
        tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = [
            f"{table} {row}"
            for table in tables
            for row in connection.execute(f"SELECT * FROM {table}")
            if table != "experiments"
        ]
        query = (
            "SELECT experiment_id, name, artifact_location, lifecycle_stage, workspace FROM experiments WHERE name != ?"
        )
        rows += map(str, connection.execute(query, ["Default"]))
    rows += [f"{path} {path.read_text()}" for path in folder.glob("artifacts/*/*/*")]
    text = "\0".join(rows).replace(str(folder), "")
    for theirs, ours in names.items():
        text = text.replace(theirs, ours)
    return sorted(text.split("\0"))


def test_runs_that_go_straight_into_sqlite_are_those_that_the_client_logs(
    cli, out, probe, tiny, tmp_path, empty_store, monkeypatch
):
    cli(probe.line("seed=range(3) method.fail=[1]"), status=1)
    cli(f"run model.name={tiny('bert')} method=finetune train_size=12 test_size=4 method.validation_from=10")
    by_client, direct, interrupted = (tmp_path / name for name in ("client", "direct", "interrupted"))
    for folder, name, value in ((by_client, "WRITABLE", ()), (direct, "log_run", None), (interrupted, "BULK", 3)):
        shutil.copytree(out, folder, ignore=shutil.ignore_patterns("mlflow.*", "artifacts"))
        shutil.copy(empty_store, folder)
        with monkeypatch.context() as patch:
            patch.setattr(store_module if name == "WRITABLE" else sync_module, name, value)
            if folder == interrupted:
                with monkeypatch.context() as broken, pytest.raises(ServiceError):
                    broken.setattr(sqlite_runs, "write_files", None)
                    sync_module.sync(Store(folder))
                assert [run.info.status for run in tracked(folder)] == ["RUNNING"] * 3
            assert (sync_module.sync(Store(folder)), sync_module.sync(Store(folder))) == (4, 0)
    assert contents(direct) == contents(by_client) == contents(interrupted)
    runs = Store(direct).runs()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Store(by_client).uri)
    assert len(runs) == 4 and runs == Store(by_client).runs()


def test_older_runs_get_the_same_additions_through_sql_as_through_the_client(cli, out, tmp_path, monkeypatch):
    cli("run method=tfidf train_size=10")
    [run], [record] = tracked(out), records(out)
    Store(out).client.update_run(run.info.run_id, name=Run.of(record).name)
    with closing(sqlite3.connect(out / "mlflow.db")) as connection, connection:
        for table in ("tags", "metrics", "latest_metrics"):
            connection.execute(f"DELETE FROM {table} WHERE key IN ('mcc', 'icl_bench.mistakes')")
    monkeypatch.setattr(new_runs, "time", SimpleNamespace(time=lambda: 0))
    for name, value in (("WRITABLE", ()), ("log_run", None)):
        shutil.copytree(out, tmp_path / name, ignore=shutil.ignore_patterns("mistakes.*", "*.ledger"))
        with monkeypatch.context() as patch:
            patch.setattr(store_module if name == "WRITABLE" else sync_module, name, value)
            sync_module.sync(Store(tmp_path / name))
    [added] = tracked(tmp_path / "log_run")
    assert contents(tmp_path / "WRITABLE") == contents(tmp_path / "log_run")
    assert (added.data.tags, added.data.metrics) == (run.data.tags, run.data.metrics)


def test_a_report_is_logged_and_linked_through_sql_as_through_the_client(cli, out, tmp_path, monkeypatch):
    def log(folder):
        log_files(store := Store(folder), store.runs(), {"index.html": b"A page", "page.md": b"More"}, whole=True)

    cli("run method=tfidf train_size=10")
    direct, by_client, interrupted = (shutil.copytree(out, tmp_path / name) for name in ("a", "b", "c"))
    monkeypatch.setattr(sync_module, "time", SimpleNamespace(time=lambda: 1))
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "import_mlflow", None)
        log(direct), log(direct)
        patch.setattr(sqlite_runs, "write_files", None)
        with pytest.raises(ServiceError):
            log(interrupted)
    log(interrupted)
    monkeypatch.setattr(store_module, "WRITABLE", ())
    log(by_client)
    assert contents(direct) == contents(by_client) == contents(interrupted)
    assert any("[Report]" in row for row in contents(direct))


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


@pytest.fixture
def older(cli, out, tmp_path):
    """A folder with two runs, whose store lacks MLflow's newest table. MLflow would add that with no backup."""
    from alembic.command import downgrade
    from mlflow.store.db.utils import _get_alembic_config

    cli("run -m method=majority seed=0,1")
    folder = shutil.copytree(out, tmp_path / "older 100%")  # where this process has no open store

    def tables():
        return sum(line.startswith("CREATE TABLE") for line in dump(folder / "mlflow.db"))

    current = tables()
    while tables() >= current:
        downgrade(_get_alembic_config(Store(folder).uri), "-1")
    Store(folder).listed_experiments()
    return folder


def test_an_older_store_is_backed_up_and_upgraded_and_a_failed_upgrade_changes_nothing(cli, older, monkeypatch):
    import mlflow.db

    before, upgrade = dump(older / "mlflow.db"), mlflow.db.upgrade.callback
    with monkeypatch.context() as patch:
        patch.setattr(mlflow.db.upgrade, "callback", lambda uri: (upgrade(uri), 1 / 0))
        assert "division by zero" in cli("run -m method=majority seed=2", folder=older).err
    assert dump(older / "mlflow.db") == before
    monkeypatch.setattr(sync_module, "log_run", None)
    said = cli("run -m method=majority seed=range(4)", folder=older).err
    [backup] = older.glob("*mlflow.db.*")
    assert backup.name in said and dump(backup) == before
    assert_each_once(older, range(4))


def test_a_store_that_is_newer_or_not_ours_is_left_alone_with_the_step_to_take(older, monkeypatch):
    with closing(sqlite3.connect(older / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'unknown'")
    before = dump(older / "mlflow.db")
    for step in ("newer MLflow .* `pip install --upgrade mlflow`", "back the database up, and run `mlflow db upgrade"):
        with pytest.raises(ServiceError, match=step), (store := Store(older)).opened():
            store.experiments()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    assert dump(older / "mlflow.db") == before and not list(older.glob("*mlflow.db.*"))


def test_tables_that_the_sql_writer_has_not_met_are_left_to_the_client(cli, out, monkeypatch):
    monkeypatch.setattr(store_module, "WRITABLE", ())
    monkeypatch.setattr(sync_module, "insert_runs", None)
    cli("run -m method=majority seed=0,1")
    assert_each_once(out, range(2))
