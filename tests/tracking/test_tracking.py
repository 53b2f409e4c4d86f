"""Records on their way into MLflow."""

import getpass
import os
import select
import shlex
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from helpers import (
    TESTS,
    assert_each_once,
    free_port,
    mlflow_server,
    tracked,
    write_rows,
)

from icl_bench.api import runs_to_analyse
from icl_bench.tracking import new_runs
from icl_bench.tracking import store as store_module
from icl_bench.tracking import sync as sync_module
from icl_bench.tracking.store import Store


@contextmanager
def relayed(port, to):
    """Only meanwhile does `port` lead to the server at `to`, which is slow to start again."""
    ends = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", to)) as far, suppress(OSError):
                ends.append(near := self.request)
                while data := (source := select.select([near, far], [], [])[0][0]).recv(2**16):
                    (far if source is near else near).sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = True

    with Server(("127.0.0.1", port), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            for end in ends:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


def test_a_server_that_goes_down_loses_nothing_and_alone_gives_the_same_report(
    cli, out, probe, tmp_path, empty_store, monkeypatch
):
    (home := tmp_path / "server").mkdir()
    shutil.copy(empty_store, home)
    line = "seed=range(4) train_size=10 method.hold=[2] hydra/launcher=local hydra.launcher.workers=1"
    with mlflow_server(home, own := free_port()):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{(port := free_port())}")
        with relayed(port, own):
            command = probe.start(line)
            probe.holder(2)
            assert len(cli("export").rows) == 2
        probe.release()
        assert command.wait(120) == 0 and "The results are safe" in (tmp_path / "command.log").read_text()
        with relayed(port, own):
            cli(probe.line(line))
            assert_each_once(out, range(4))
            cli("report")
            cli("report", folder=tmp_path / "colleague")
    assert len(probe.starts()) == 4 and len(list(home.glob("served/**/predictions.csv"))) == 4
    assert len(list(home.glob("served/**/index.html"))) == 1
    assert ["ICL_BENCH_UPLOAD_TEXTS" in path.read_text() for path in home.glob("served/**/mistakes.*")] == [True] * 4
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    cli("report")
    assert (out / "report/index.html").read_bytes() == (tmp_path / "colleague/report/index.html").read_bytes()


@pytest.mark.parametrize("few", [0, 100])
def test_a_sync_that_dies_half_way_is_completed_in_place(cli, out, probe, monkeypatch, few):
    monkeypatch.setattr(sync_module, "FEW", few)
    monkeypatch.setattr(store_module, "PAGE", 2)
    monkeypatch.setattr(store_module, "WRITABLE", ())
    with monkeypatch.context() as patch:
        patch.setattr(new_runs, "write_files", lambda *args: 1 / 0)
        cli(probe.line("seed=range(5)"))
    assert [run.info.status for run in tracked(out)] == ["RUNNING"]
    assert sync_module.sync(Store(out)) == 5
    (out / "mlflow.ledger").unlink()
    assert sync_module.sync(Store(out)) == 0
    assert_each_once(out, range(5))


def test_a_wiped_store_is_filled_again_and_a_deleted_experiment_stays_deleted(cli, out, probe, tmp_path):
    cli(probe.line("seed=0,1"))
    copy = shutil.copytree(
        out, tmp_path / "a copy, 100% of it?", ignore=shutil.ignore_patterns("mlflow.db", "artifacts")
    )
    assert len(cli("export", folder=copy).rows) == 2 and (copy / "mlflow.db").exists()
    Store(out).client.delete_experiment(tracked(out)[0].info.experiment_id)
    cli(probe.line("seed=2"))
    assert [row["seed"] for row in cli("export").rows] == ["2"]


def test_an_earlier_success_does_not_hide_a_later_failure_of_the_same_command(cli, probe, tmp_path):
    config = shutil.copytree(TESTS / "conf", tmp_path / "conf") / "method/probe.yaml"
    cli(line := probe.line("").replace(str(TESTS / "conf"), str(tmp_path / "conf")))
    config.write_text(config.read_text().replace("first", "second").replace("fail: []", "fail: [0]"))
    cli(line, status=1)
    assert sorted(row["status"] for row in cli("export").rows) == ["failed", "finished"]


def test_awkward_labels_and_a_long_template_are_logged(cli, out, tiny, tmp_path):
    labels = ["C++", "C#", "a, b", "=1+1"]
    path = write_rows(
        tmp_path / "it's `odd`.csv", [("text", "label"), *((f"row {row}", labels[row % 4]) for row in range(40))]
    )
    line = f"run model.name={tiny('gpt2')} method=prompting scoring=direct dataset=file"
    result = cli(line, f'dataset.path="{path}"', f"dataset.instruction='{'-' * 7000}'")
    [row] = cli("export").rows
    assert (
        "Warning" not in result.err and row["dataset"] == "it's `odd`" and row["prompt.instruction"].startswith("'---")
    )
    assert ",'=1+1," in next(out.glob("artifacts/**/predictions.csv")).read_text()


def test_a_refused_host_is_explained_without_the_password(cli, probe, monkeypatch):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_error(403)

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{server.server_port}")
        result = cli(probe.line(""))
        server.shutdown()
    assert "--allowed-hosts" in result.err and "hunter2" not in result.err


def test_telemetry_is_off_before_mlflow_is_imported(tmp_path):
    (tmp_path / "mlflow.py").write_text("import os\nprint(os.environ['MLFLOW_DISABLE_TELEMETRY'])")
    env = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW")}
    command = [sys.executable, "-c", "from icl_bench.tracking.store import import_mlflow; import_mlflow()"]
    assert subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout == "true\n"


def test_a_run_carries_its_dataset_its_user_and_the_command_that_repeats_it(cli, out):
    cli("run method=tfidf", "dataset.instruction='It is ```odd'")
    [run] = tracked(out)
    assert run.inputs.dataset_inputs[0].dataset.name == "sample" and run.info.user_id == getpass.getuser()
    assert (
        "1 finished, 0 to do" in cli("run", *shlex.split(run.data.tags["mlflow.note.content"].splitlines()[-1])[2:]).err
    )


def test_a_colleague_without_records_reads_the_same_rows_from_the_artifacts(cli, out, tiny, tmp_path):
    cli(f"run -m model.name={tiny('gpt2')} method=tfidf,prompting,pdo_u shots=3 dev_size=4 test_size=9")
    theirs = shutil.copytree(out, tmp_path / "theirs", ignore=shutil.ignore_patterns("records"))
    for ours, other in zip(*(runs_to_analyse(folder, "accuracy", {}) for folder in (out, theirs)), strict=True):
        assert all(map(np.array_equal, ours.rows, other.rows))


def test_a_record_from_a_newer_release_is_refused_by_name(cli, out, probe):
    cli(probe.line(""))
    [path] = (out / "records").iterdir()
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    assert "newer icl-bench" in cli(probe.line(""), status=1).err
