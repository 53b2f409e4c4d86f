"""Failures and resuming, through the launchers that need no cluster."""

import pytest
from helpers import alive, assert_each_once, records, tracked, wait_for

from icl_bench.cli import commands
from icl_bench.tracking.records import Records

LOCAL = "hydra/launcher=local hydra.launcher.workers=1"


@pytest.mark.parametrize("launcher", ["hydra.sweeper.max_batch_size=2", LOCAL])
def test_failures_are_listed_by_cause_and_only_they_run_again(cli, out, probe, launcher):
    result = cli(probe.line(f"seed=range(6) method.fail=[1,2,4] {launcher}"), status=1)
    assert "2 runs failed: KeyError: 'even'" in result.err and "1 run failed: ZeroDivisionError: odd" in result.err
    assert sorted(row["status"] for row in cli("export").rows) == ["failed"] * 3 + ["finished"] * 3
    assert "failed: 3\n2 runs failed: KeyError" in cli("status").out
    cli(probe.line(f"seed=range(6) {launcher}"))
    assert sorted(seed for seed, _ in probe.starts()[6:]) == [1, 2, 4]
    assert_each_once(out, range(6))


def test_a_model_that_is_not_found_fails_only_its_own_runs(cli, tiny, tmp_path):
    line = f"run -m model.name={tmp_path}/late,{tiny('gpt2')} method=prompting scoring=direct test_size=2"
    assert "is not a folder" in cli(line, status=1).err
    assert sorted(row["status"] for row in cli("export").rows) == ["failed", "finished"]


def test_a_record_cut_short_counts_as_missing(cli, out, probe):
    cli(probe.line("seed=0,1"))
    path = Records(out).path(records(out)[0]["id"])
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    cli(probe.line("seed=0,1"))
    assert len(probe.starts()) == 3 and len(records(out)) == 2
    assert_each_once(out, [0, 1])


@pytest.mark.parametrize("launcher", ["hydra/launcher=basic", LOCAL])
def test_killing_the_submitter_loses_only_the_run_in_flight(cli, out, probe, launcher):
    command = probe.start(line := f"seed=range(5) method.hold=[2] {launcher}")
    worker = probe.holder(2)
    assert cli("status").out == "finished: 2\nrunning: 1\nqueued: 2\nfailed: 0\n"
    command.kill()
    wait_for(lambda: not alive(worker) and not alive(command.pid))
    assert "1 run failed: It was stopped while it ran" in cli("status").out
    probe.release()
    cli(probe.line(line))
    assert [seed for seed, _ in probe.starts()] == [0, 1, 2, 2, 3, 4]
    assert_each_once(out, range(5))


@pytest.mark.parametrize("launcher", ["basic", "local"])
def test_another_sweeper_gets_each_runs_main_metric(cli, out, monkeypatch, launcher):
    from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
    from hydra.core.plugins import Plugins

    returned, sweeper = [], Plugins.instance().class_name_to_class[f"{BasicSweeper.__module__}.BasicSweeper"]
    sweep = sweeper.sweep
    monkeypatch.setattr(sweeper, "sweep", lambda self, arguments: returned.extend(sweep(self, arguments)[0]))
    cli(f"run -m method=majority test_size=11,20 hydra/sweeper=basic hydra/launcher={launcher}")
    assert sorted(job.return_value for job in returned) == sorted(run.data.metrics["f1_macro"] for run in tracked(out))
    assert len(returned) == len({job.return_value for job in returned}) == 2


def test_hydras_own_options_work_and_leave_no_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("run", "plan"):
        assert not commands([name, "--cfg", "job", "shots=3"], standalone_mode=False)
        assert "shots: 3" in capsys.readouterr().out and not list(tmp_path.iterdir())


def test_a_launch_file_of_release_0_2_is_followed(cli, out):
    (path := out / "launches/icl-0101-120000-3fa2c1.json").parent.mkdir()
    path.write_text(
        '{"tasks": [["a", "b"]], "on_slurm": false, "job": null, "name": "icl-0101-120000-3fa2c1", '
        '"created": 1767268800.0, "host": "login", "pid": 4711, "closed": true, "owns_process": true}'
    )
    assert "2 runs stopped: Its launch ended before it started." in cli("status").out
