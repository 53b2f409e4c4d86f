"""Systems that are only pretended here: a Mac with its GPU, Windows, and a cluster with no slurm.conf."""

import os
import platform
import sys
import tomllib
from types import SimpleNamespace

import pytest
import torch
import transformers
from helpers import TESTS
from packaging.requirements import Requirement

import icl_bench
from icl_bench import devices
from icl_bench.engine.batching import Budget
from icl_bench.engine.models import loading
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.training.optimisation import training_on
from icl_bench.errors import BenchError
from icl_bench.sweep.execution.slurm import submitting


@pytest.fixture
def mac(monkeypatch):
    """Gives a list, which grows whenever the GPU's cache is emptied."""
    monkeypatch.setattr(devices, "sys", SimpleNamespace(**vars(sys) | {"platform": "darwin"}))
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(loading, "cuda_works", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 2**33)
    emptied = []
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: emptied.append(True))
    return emptied


def test_apples_gpu_takes_a_model_that_fits_unless_it_is_hidden(tiny, mac, monkeypatch):
    def placed(**keys):
        return loading._placement(LocalModel(folder, **keys), transformers.AutoModelForCausalLM, torch.float32)

    folder = str(tiny("gpt2"))
    assert (placed(), placed(device="cpu"), placed(quantization="nf4")) == ("mps", "cpu", "cpu")
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 1000)
    assert (placed(), loading.default_device()) == ("cpu", "mps")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert loading.default_device() == "cpu"


@pytest.mark.parametrize("message", ["MPS backend out of memory (MPS allocated: 9 GiB)", "Invalid buffer size: 9 GB"])
def test_batches_shrink_when_apples_gpu_is_full(mac, message):
    def work(tokens):
        if tokens > 2048:
            raise RuntimeError(message)
        return tokens

    assert Budget(torch.device("mps")).run(work) == 2048 and len(mac) == 2


def test_training_asks_apples_gpu_for_no_deterministic_kernels():
    for device, strict in (("mps", False), ("cuda", True)):
        with training_on(torch.device(device)):
            assert torch.are_deterministic_algorithms_enabled() == strict


def test_local_workers_share_apples_gpu_as_they_would_any(cli, mac):
    line = "plan -m method=majority seed=range(9) --tflops=1 hydra/launcher=local hydra.launcher."
    assert cli(f"{line}workers_per_gpu=2").out.count("'CUDA_VISIBLE_DEVICES': '0'") == 2
    assert "'CUDA_VISIBLE_DEVICES': ''" in cli(f"{line}gpus_per_worker=0").out


def test_windows_is_told_to_use_wsl_before_anything_is_written(cli, out, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    for line in ("run method=majority hydra/launcher=local", "ui"):
        assert "wsl --install" in cli(line, status=1).err
    with pytest.raises(BenchError, match="Use WSL"):
        icl_bench.run("method=majority", output_dir=out)
    assert not (out / "records").exists()


def test_bitsandbytes_is_required_only_where_it_has_a_build():
    needs = map(Requirement, tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]["dependencies"])
    [marker] = (need.marker for need in needs if need.name == "bitsandbytes")
    systems = ["linux x86_64", "linux aarch64", "darwin arm64", "darwin x86_64", "linux ppc64le"]
    wanted = [marker.evaluate({"sys_platform": own[0], "platform_machine": own[1]}) for own in map(str.split, systems)]
    assert wanted == [True, True, True, False, False]


def test_sbatch_still_finds_a_controller_that_no_file_names(monkeypatch):
    for name in ("SLURM_CONF_SERVER", "SLURM_JOB_ID"):
        monkeypatch.setenv(name, "1")
    with submitting(()):
        assert "SLURM_CONF_SERVER" in os.environ and "SLURM_JOB_ID" not in os.environ
