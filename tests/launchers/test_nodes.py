"""What a node lacks: a network, and the login node's own folders. `doctor` and `run` name each."""

import shutil
import tempfile

import huggingface_hub
import pytest
from helpers import pretrained, records

from icl_bench.doctor.node import own_gpus
from icl_bench.errors import BenchError

SLURM = "hydra/launcher=slurm"


def words(text):
    return " ".join(text.split())


@pytest.fixture
def login_only(cluster):
    with tempfile.TemporaryDirectory(dir=cluster / "login-only") as folder:
        yield folder


def test_an_offline_node_names_a_missing_model_and_runs_it_once_it_is_prepared(
    cli, out, cluster, tmp_path, monkeypatch
):
    pretrained("sentence-transformers/all-MiniLM-L6-v2")
    monkeypatch.setenv("HF_HUB_CACHE", cache := str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", cache)
    line = f"model=minilm model.device=cpu method=linear_probe train_size=8 test_size=8 {SLURM}"
    refused = cli(f"run {line}", status=1).err
    with monkeypatch.context() as here:  # `doctor` gives the same cause, and meets a real node below
        here.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        here.setattr("icl_bench.doctor.training_paths.check_training", lambda *_: None)
        page = cli(f"doctor {line.removesuffix(SLURM)}", status=1).out
    for said in (refused, page):
        assert f"has no weights of sentence-transformers/all-MiniLM-L6-v2 in {cache}, and can't reach" in words(said)
        assert "Run `icl-bench prepare`" in words(said)
    cli(f"prepare {line}")
    shown = cli(f"doctor {line}").out
    assert "model=minilm, on node" in shown and "batched embedding" in shown and "calibration" in shown
    assert "as `icl-bench doctor` timed it" in cli(f"plan {line}").out
    assert "as timed here" in cli(f"plan {line} hydra.launcher.partition=short").out
    cli(f"run {line}")
    assert records(out)[0]["environment"]["host"].startswith("node")
    assert not any("Retrying" in log.read_text() for log in out.glob("logs/*/*_log.out"))


def test_an_output_folder_that_nodes_cannot_see_is_named(cli, login_only, empty_store):
    shutil.copy(empty_store, login_only)
    assert f"does not see {login_only}" in words(
        cli(f"doctor method=majority {SLURM}", folder=login_only, status=1).out
    )
    assert "may not see this folder" in cli(f"run method=majority {SLURM}", folder=login_only, status=1).err


def test_so_is_a_models_folder(cli, login_only, tiny):
    folder = shutil.copytree(tiny("gpt2"), f"{login_only}/model")
    assert f"does not see {folder}. Move it" in cli(f"run model.name={folder} {SLURM}", status=1).err


def test_a_task_that_sees_more_gpus_than_it_was_given_fails_its_check(cluster, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "2,3")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert "sees 2 GPUs, and SLURM gave it 2" in own_gpus()
    monkeypatch.delenv("SLURM_JOB_GPUS")
    with pytest.raises(BenchError, match="gave it 0, so it may take another job's"):
        own_gpus()
