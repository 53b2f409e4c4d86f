"""The pool of local workers."""

import os
import signal

import pytest
from helpers import alive, assert_each_once, records, wait_for

LOCAL = "hydra/launcher=local hydra.launcher.workers=2"


def test_each_worker_sees_one_of_the_inherited_gpus_and_a_killed_one_is_replaced(
    cli, out, probe, meanwhile, monkeypatch
):
    def kill_once():
        os.kill(probe.holder(0), signal.SIGKILL)
        probe.holder(0, attempt=2)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    with meanwhile(kill_once):
        cli(probe.line("seed=range(6) method.hold=[0] hydra/launcher=local"))
    assert len({pid for _, pid in probe.starts()}) == 3
    assert_each_once(out, range(6))
    seen = {(record["environment"]["pid"], record["environment"]["CUDA_VISIBLE_DEVICES"]) for record in records(out)}
    assert sorted(device for _, device in seen) == ["2", "5"]
    line = "plan -m method=majority seed=range(9) --tflops=1 hydra/launcher=local hydra.launcher.workers_per_gpu=2"
    assert cli(line).out.count("'5'") == 2


def test_a_run_that_kills_every_worker_fails_alone(cli, probe):
    result = cli(probe.line("seed=range(3) method.crash=[1] hydra/launcher=local hydra.launcher.workers=1"), status=1)
    assert "1 run failed: Its worker died (Killed)" in result.err and "worker-" in result.err
    assert "finished: 2" in cli("status").out and [seed for seed, _ in probe.starts()] == [0, 1, 1, 2]


@pytest.mark.parametrize("how", ["ctrl-c", "cancel"])
def test_stopping_ends_all_workers(cli, probe, how):
    command = probe.start(f"seed=range(4) method.hold=[0,1] {LOCAL}")
    workers = [probe.holder(0), probe.holder(1)]
    if how == "cancel":
        assert "Cancelled" in cli("cancel").out
    else:
        command.send_signal(signal.SIGINT)
    assert command.wait(60) == 130 and not any(map(alive, workers))


def test_two_sweeps_at_once_share_their_runs_and_make_one_store(cli, probe, meanwhile, tmp_path):
    def end_the_first():
        probe.holder(11)
        (own / "release").touch()
        wait_for(lambda: list(probe.out.glob("*.db")))  # so the second syncs while the first makes the store

    probe.out, own = tmp_path / "new", tmp_path / "first"
    own.mkdir()
    first = probe.start(f"seed=range(8) method.hold=[4] method.folder={own} hydra/launcher=local")
    wait_for((own / "held-4").exists)
    with meanwhile(end_the_first):
        said = cli(probe.line("seed=range(4,12) method.hold=[11]"), folder=probe.out).err
    assert first.wait(180) == 0 and "Leaving 4 runs to another sweep" in said
    assert [seed for seed, _ in probe.starts()] == [8, 9, 10, 11]
    assert_each_once(probe.out, range(12))
