"""The cluster of .ci/local-slurm, and a way to disturb a command that runs in this process."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import lacking
from hydra_plugins.icl_bench_launchers import _arrays

from icl_bench.sweep.execution import launches


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(_arrays, "POLL", (0.2, 1.0))


@pytest.fixture
def cluster(out, quick_polls):
    """Its folder. Tests share it, so each looks only at its own jobs."""
    folder = Path(os.environ.get("SLURM_CONF", "")).parent
    if not (folder / "login-only").is_dir() or subprocess.run(["sinfo"], capture_output=True).returncode:
        lacking('SLURM; as root, eval "$(.ci/local-slurm start DIR)" starts one')
    yield folder
    launches.cancel(out)


@pytest.fixture
def meanwhile(probe):
    """Runs a function beside a block, and then releases the held runs. A command in a process of its own would take
    seconds to import MLflow."""

    @contextmanager
    def beside(function):
        with ThreadPoolExecutor(1) as thread:
            (future := thread.submit(function)).add_done_callback(lambda _: probe.release())
            try:
                yield future
            finally:
                future.result()

    return beside
