"""One damaged file blocks no other, and each error names its path and a remedy that works."""

import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from helpers import ICL_BENCH, assert_each_once, records, tracked, wait_for

from icl_bench.sweep.execution import progress
from icl_bench.tracking import records as records_module
from icl_bench.tracking.records import Records


def test_an_empty_launch_file_is_named_and_passed_over(cli, out):
    (path := out / "launches/empty.json").parent.mkdir()
    path.touch()
    assert f"{path} is damaged" in cli("run method=majority").err and "finished: 1" in cli("status").out


@pytest.mark.parametrize("scanned", [2**18, 4])
def test_a_record_with_zeros_in_it_blocks_no_other_and_is_computed_again(
    cli, out, tmp_path, empty_store, monkeypatch, scanned
):
    monkeypatch.setattr(records_module, "SCANNED", scanned)
    cli(line := "run -m method=majority seed=range(3)")
    path = Records(out).path(records(out)[0]["id"])
    path.write_bytes(path.read_bytes().replace(b'"labels"', bytes(8)))
    out = shutil.copytree(out, tmp_path / "unsynced", ignore=shutil.ignore_patterns("mlflow.*"))
    path, cli = out / "records" / path.name, partial(cli, folder=out)
    shutil.copy(empty_store, out)
    shown = cli("export")
    assert len(shown.rows) == 2 and f"{path} is damaged" in shown.err and "finished: 2" in cli("status").out
    assert "1 to do" in cli(line).err
    assert_each_once(out, range(3))


def test_a_failed_write_names_its_file_in_the_command_and_in_status(cli, out, data_dir):
    command = [*ICL_BENCH, "run", "method=majority", "dataset=mr", f"data_dir={data_dir}", f"output_dir={out}"]
    done = subprocess.run(["prlimit", "--fsize=6000", *command], capture_output=True, text=True)
    for shown in (done.stderr, cli("status").out):
        assert f"{out}/texts/" in shown and "can't be written: File too large" in shown and "memory" not in shown


def test_a_corrupt_store_gets_a_remedy_that_works(cli, out):
    (out / "mlflow.db").write_bytes(b"no database" * 1000)
    assert f"{out / 'mlflow.db'} is damaged. Delete it" in cli("run method=majority").err
    (out / "mlflow.db").unlink()
    assert len(cli("export").rows) == 1


def test_a_folder_as_the_tracking_uri_gets_a_remedy(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", str(tmp_path / "mlruns"))
    assert "Unset MLFLOW_TRACKING_URI" in cli("run method=majority").err


def test_an_output_folder_may_have_an_at_sign_and_a_space(cli, tmp_path):
    assert "Warning" not in cli("run method=tfidf", folder=tmp_path / "me@uni out").err
    assert len(tracked(tmp_path / "me@uni out")) == 1 and not list(tmp_path.glob("me%*"))


def test_a_server_that_never_answers_holds_up_no_worker_and_is_tried_again(cli, out, monkeypatch):
    cli("run method=majority")
    monkeypatch.setattr(progress, "SYNC_EVERY", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        silent.settimeout(120)
        with progress.watching(out, 9) as tick:
            time.sleep(0.02)
            tick(1)  # it returns, though nothing has been accepted yet
            first = silent.accept()[0]
            tick(1)
            first.close()
            with silent.accept()[0] as second:
                assert b"experiments/search" in second.recv(1000)


def test_two_overlapping_sweeps_compute_each_run_once(cli, out, probe):
    def release():
        try:
            wait_for(lambda: len(records(out)) == 2)
        finally:
            probe.release()

    first = probe.start("seed=range(3) method.hold=[0]")
    probe.holder(0)
    with ThreadPoolExecutor() as pool:
        released = pool.submit(release)
        said = cli(probe.line("seed=range(1,5) method.hold=[0]")).err
        assert {1, 2, 3, 4} <= {record["settings"]["seed"] for record in records(out)}  # so it waited for the first
    assert released.exception() is None and "Leaving 2 runs to another sweep" in said
    assert first.wait(120) == 0 and sorted(seed for seed, _ in probe.starts()) == [*range(5)]
