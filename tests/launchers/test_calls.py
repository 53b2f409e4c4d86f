"""Work other than runs, through each launcher."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest
from filelock import FileLock
from helpers import wait_for

from icl_bench.errors import BenchError, InputError
from icl_bench.sweep.calls import Call, chosen_launcher, launch_calls
from icl_bench.sweep.execution.launches import read_launches

HOLDING = """
import sys
from functools import partial
from pathlib import Path
from icl_bench.sweep.calls import Call, chosen_launcher, launch_calls
out = Path(sys.argv[1])
hold = partial(exec, "import filelock, time\\nwith filelock.FileLock(path): time.sleep(120)", {"path": out / "held"})
launch_calls(chosen_launcher(sys.argv[2:], out), [Call(hold)], out, "same")
"""


@pytest.fixture(params=["local", "slurm"])
def launcher(request):
    if request.param == "slurm":
        request.getfixturevalue("cluster")
    return f"hydra/launcher={request.param}"


def test_results_and_causes_come_back_in_order_after_a_killed_commands_calls_have_ended(launcher, out, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", HOLDING, out, launcher]) as command:
        wait_for((out / "held").exists)
        command.kill()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    calls = [
        Call(partial(os.getenv, "CUDA_VISIBLE_DEVICES"), {"gpus_per_node": 1}),
        Call(partial(int, "x")),
        Call(partial(signal.raise_signal, signal.SIGKILL)),
    ]
    gpu, raised, died = launch_calls(chosen_launcher([launcher], out), calls, out, "same")
    with FileLock(out / "held", timeout=0):
        assert not read_launches(out)
    assert gpu in (("2",) if "local" in launcher else ("0", "1", "2", "3"))
    assert isinstance(raised, BenchError) and str(raised).startswith("ValueError: invalid literal")
    with open(str(raised).split()[-1]) as log:
        assert "Traceback" in log.read()
    assert isinstance(died, BenchError) and ("died" if "local" in launcher else "ended as FAILED on node") in str(died)


def test_no_local_call_gets_the_process_of_another(out):
    launcher = chosen_launcher(["hydra/launcher=local", "hydra.launcher.workers=1"], out)
    assert len(set(launch_calls(launcher, [Call(os.getpid)] * 2, out, "apart"))) == 2


def test_the_default_launcher_calls_in_this_process_and_other_settings_are_refused(out):
    assert launch_calls(chosen_launcher([], out), [Call(os.getpid)], out, "here") == [os.getpid()]
    for override, message in {"seed=1": "no setting of a launcher", "hydra/launcher=submitit_local": "needs"}.items():
        with pytest.raises(InputError, match=message):
            chosen_launcher([override], out)
