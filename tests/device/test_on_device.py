"""The product on a pretend GPU, which lives in one child process, against the CPU in this one."""

import csv
import gc
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pretend_device
import pytest
import torch
import transformers
import yaml
from helpers import records, write_rows
from small_models import write_models

import icl_bench
from icl_bench.classifiers.folders import run_entries, save_fitted
from icl_bench.cli import commands
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.engine.embedding import embed, load_sentence_model
from icl_bench.engine.models import loading
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.scoring import scorer
from icl_bench.engine.scoring.packing_check import why_not_packed
from icl_bench.errors import InputError
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.command import CONF
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.spec import Corpora, RunSpec

ROWS = 30
"""Of the test set and of new texts. No line may read as often as this."""
TEXTS = [text for text, _ in csv.reader(SAMPLE.read_text().splitlines())][-ROWS:]
METHODS = sorted(path.stem for path in (CONF / "method").glob("[!_]*.yaml") if path.stem != "stored_answers")
SMALL = {"orderings": 3, "top": 2, "steps": 3, "max_steps": 3, "min_steps": 3, "epochs": 1, "pool_size": ROWS}
SMALL |= {"lr": 0.003, "tolerance": 0.45, "save": "true", "embedder": "{models}/bert", "student_model": "{models}/bert"}
"""For whichever methods have these keys."""
LAYOUTS = {
    "llama": {"model.embed_tokens": 0, "model.rotary_emb": 0, "model.layers.0": 0}
    | {"model.layers.1": 1, "model.norm": 1, "lm_head": 1},
    "gpt2": {"transformer.wte": 0, "transformer.wpe": 0, "transformer.h.0": 0, "lm_head": 0}  # the head is tied
    | {"transformer.h.1": 1, "transformer.ln_f": 1},
    "t5": {"shared": 0, "encoder": 0, "decoder.embed_tokens": 0, "decoder.block.0": 0, "lm_head": 0}
    | {"decoder.block.1": 1, "decoder.final_layer_norm": 1},
    "bert": {"embeddings": 0, "encoder": 1, "pooler": 1},
    "modernbert": {"embeddings": 0, "rotary_emb": 0, "layers.0": 0, "layers.1": 1, "final_norm": 1},
}
PROBED = {}


def start_device():
    pretend_device.install()
    transformers.PreTrainedModel.set_use_kernels = refuse_hub_kernels
    scorer.why_not_packed = probed_once
    gc.freeze()


def probed_once(model, text):
    """The same model is loaded for many tests, and would be probed the same way in each."""
    layers = frozenset((name, weight.device, weight.dtype) for name, weight in model.named_parameters())
    if (key := (model.name_or_path, layers)) not in PROBED:
        PROBED[key] = why_not_packed(model, text)
    return PROBED[key]


def refuse_hub_kernels(model, use_kernels, *_, **__):
    assert not use_kernels, "A model was loaded without NO_HUB_KERNELS"


def watched(job, *args, layout=None):
    with pretend_device.watching() as usage, ExitStack() as undo:
        if layout:
            undo.enter_context(patch.object(loading, "_placement", lambda *_: layout))
        result = job(*args)
    gc.freeze()
    return result, usage


@pytest.fixture(scope="module")
def device():
    """Calls a function of this module there, and gives its result and its use of the device."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_device) as child:
        yield lambda job, *args, **options: child.submit(watched, job, *args, **options).result()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("small"))


@pytest.fixture(autouse=True)
def no_real_gpu(monkeypatch):
    monkeypatch.setattr(loading, "cuda_works", lambda: False)
    monkeypatch.setattr(loading, "has_apple_gpu", lambda: False)


def copy_to_device(dtype, non_blocking):
    return torch.ones(2, dtype=dtype).to("sim:0", non_blocking=non_blocking).tolist()


def test_the_device_refuses_what_apples_would_get_wrong(device):
    assert device(copy_to_device, torch.float32, False)[0] == [1, 1]
    for dtype, non_blocking, words in ((torch.float64, False, "float64"), (torch.float32, True, "non_blocking")):
        with pytest.raises((TypeError, RuntimeError), match=words):
            device(copy_to_device, dtype, non_blocking)


def keys_of(method):
    config = yaml.safe_load((CONF / "method" / f"{method}.yaml").read_text())
    return set(config).union(*(keys_of(name) for name in config.get("defaults", ()) if name != "_self_"))


@pytest.fixture
def specs(plan, models):
    def make(method, line="", kinds="llama bert t5 nli"):
        """On the first of `kinds` that the method can use."""
        small = " ".join(f"method.{key}={SMALL[key]}" for key in keys_of(method) & set(SMALL)).format(models=models)
        common = f"-m method={method} test_size={ROWS} dev_size={ROWS} train_size=12 shots=2 {small} {line}"
        *first, last = (f"model.name={models / kind}" for kind in kinds.split())
        for model in first:
            with suppress(InputError):
                return plan(common, model).pending
        return plan(common, last).pending

    return make


def run_all(specs, folder, predict=True):
    """Each run's record, and what the first says of new texts: by its id, and from the folder that it exports."""
    specs, worker, said = [replace(spec, output_dir=folder) for spec in specs], Worker(folder), []
    if not all(worker.run_group(specs)):
        raise AssertionError(next(record["error"]["traceback"] for record in records(folder) if "error" in record))
    if predict and (spec := specs[0]).setup.scoring != "generate":
        said.append(icl_bench.load(spec.id, folder).predict_proba(TEXTS))
        task = spec.task(Corpora(), worker.models)
        method, task = spec.method.for_shipping(task, task.labelled, task.test)
        about = run_entries(replace(spec, method=method), task.corpus.classes) | {"method": "", "temperature": 1.0}
        save_fitted(fit_method(method, task), about, folder / "model")
        said.append(icl_bench.load(folder / "model", folder).predict_proba(TEXTS))
    return records(folder, details=True), said


def assert_same(found, expected, tolerance=1e-4):
    for mine, theirs in zip(found, expected, strict=True):
        paths = {own["environment"].get("path") for own in (mine, theirs)}
        assert mine["id"] == theirs["id"] and (len(paths) == 1 or "cache" in paths)
        mine, theirs = mine["details"], theirs["details"]
        assert mine["examples"] == theirs["examples"]
        if theirs["probs"] is None:
            assert mine["predicted"] == theirs["predicted"]
        else:
            np.testing.assert_allclose(mine["probs"], theirs["probs"], atol=tolerance)
        losses = (own["curves"].get("train_loss", []) for own in (mine, theirs))
        np.testing.assert_allclose(*losses, atol=tolerance)


@pytest.fixture
def compare(device, tmp_path):
    def both(specs, predict=True, layout=None, tolerance=1e-4):
        (found, said), usage = device(run_all, specs, tmp_path / "device", predict, layout=layout)
        expected, meant = run_all(specs, tmp_path / "cpu", predict)
        assert_same(found, expected, tolerance)
        np.testing.assert_allclose(said, meant, atol=tolerance)
        assert bool(usage.operators) == bool(specs[0].model)
        assert bool(usage.updates) == ("train_loss" in found[0]["details"]["curves"])
        assert not usage.reads_in_steps and max(usage.reads.values(), default=0) < ROWS, usage
        return found, usage

    return both


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_predicts_and_exports_as_on_the_cpu(specs, compare, method):
    compare(specs(method))


@pytest.mark.parametrize(
    ("kind", "method", "line"),
    [
        ("gpt2", "icl", "scoring=pmi"),
        ("gemma", "icl", "scoring=batch"),
        ("gemma", "icl", "scoring=generate"),
        ("bloom", "icl", "scoring=generate"),
        ("bloom", "prompt_probe", ""),
        ("t5", "prompt_probe", ""),
        ("t5", "instruction_tune", "scoring=generate"),
        ("gemma", "lora", "scoring=direct"),
        ("experts", "lora", "scoring=direct"),
        ("bert", "lora", ""),
        ("modernbert", "finetune", "method.validation_from=10 method.validation_share=0.3 method.epochs=2"),
    ],
)
def test_other_architectures_and_scoring_rules(specs, compare, kind, method, line):
    compare(specs(method, line, kind), predict=False)


@pytest.mark.parametrize("classes", [2, 10], ids=["pairs", "centres"])
def test_strong_probes_tuning(specs, compare, tmp_path, classes):
    words = np.random.RandomState(0).choice(list("abcdefghij"), (10 * ROWS, 9))
    rows = [("text", "label"), *(("".join(own), at % classes) for at, own in enumerate(words))]
    line = f"dataset=file dataset.path={write_rows(tmp_path / 'a.csv', rows)} train_size=32 sampling=balanced"
    found, _ = compare(specs("strong_probe", f"{line} method.tuning_tokens=1500 method.unlabelled=0"))
    assert found[0]["metrics"]["tuning_steps"]


def test_half_precision(specs, compare):
    compare(specs("icl", "model.dtype=bfloat16 scoring=direct"), predict=False, tolerance=0.02)


@pytest.mark.parametrize(
    ("kind", "method", "line"),
    [
        ("bert", "finetune", "method.validation_from=10 method.validation_share=0.3 method.epochs=2 train_size=8,16"),
        ("t5", "instruction_tune", "scoring=direct"),
        ("llama", "lora", "scoring=direct"),
    ],
)
def test_runs_train_in_a_group_as_they_do_alone_on_the_cpu(specs, device, tmp_path, kind, method, line):
    alone = specs(method, f"seed=0,1 {line}", kind)
    together = [replace(spec, method=replace(spec.method, group_size=4)) for spec in alone]
    (found, _), usage = device(run_all, together, tmp_path / "device", False)
    assert_same(found, run_all(alone, tmp_path / "cpu", False)[0], 1e-3)
    steps = [len(record["details"]["curves"]["train_loss"]) for record in found]
    assert max(steps) <= usage.updates < sum(steps) and not usage.reads_in_steps, usage


@pytest.mark.parametrize(
    ("kind", "method", "line"),
    [
        ("llama", "icl", "scoring=direct"),
        ("llama", "icl", "scoring=direct model.dtype=bfloat16"),
        ("llama", "icl", "scoring=generate"),
        ("llama", "lora", "scoring=direct seed=0,1 method.group_size=2"),
        ("gpt2", "prompt_probe", ""),
        ("t5", "instruction_tune", "scoring=direct"),
        ("bert", "finetune", ""),
        ("modernbert", "finetune", ""),
    ],
)
def test_a_model_spread_over_two_devices(specs, compare, kind, method, line):
    tolerance = 0.02 if "bfloat16" in line else 1e-4
    found, usage = compare(specs(method, line, kind), predict=False, layout=LAYOUTS[kind], tolerance=tolerance)
    assert found[0]["environment"]["device"] == "sim:0, sim:1" and usage.operators["sim:1"]
    assert kind not in ("llama", "gpt2") or found[0]["environment"]["path"] == "packed"


@pytest.mark.parametrize(("method", "chosen"), [("icl_similar", "cpu"), ("distill", "sim:1")])
def test_a_helper_model_goes_to_the_device_that_the_user_chose(specs, device, tmp_path, method, chosen):
    usage = device(run_all, specs(method, f"model.device={chosen}"), tmp_path / "device", False)[1]
    assert {*usage.operators, "cpu"} == {chosen, "cpu"}


def test_a_model_that_is_partly_offloaded_scores_and_refuses_to_train(specs, compare, device, tmp_path):
    layout = LAYOUTS["llama"] | {"model.layers.1": "cpu"}
    compare(specs("icl", "scoring=direct"), predict=False, layout=layout)
    with pytest.raises(AssertionError, match="does not fit in GPU memory"):
        device(run_all, specs("lora"), tmp_path / "tuned", layout=layout)


def precisions_in_turn(models):
    """Whether TF32 is allowed after each pass."""
    own = icl_bench.load_scorer(models / "llama", dtype="tf32")
    helper = load_sentence_model(LocalModel(str(models / "bert")).resolve())
    passes = [lambda: own.logprobs(["One"], [" two"]), lambda: embed(helper, ["One"])]
    return [(call(), torch.backends.cuda.matmul.allow_tf32)[1] for call in 2 * passes]


def test_a_model_in_tf32_and_its_helper_each_keep_their_precision(device, models):
    assert device(precisions_in_turn, models)[0] == [True, False, True, False]


def advise_with_a_gpu(path, models, folder):
    with (
        patch.dict(os.environ, CUDA_VISIBLE_DEVICES="0"),  # which chooses the contenders
        patch("icl_bench.advice.advise.publish_report", return_value=folder / "index.html"),  # which needs no device
    ):
        options = {"model": models / "llama", "tuned_model": models / "bert", "seeds": 1, "batch": 3}
        advice = icl_bench.advise(path, minutes=60, output_dir=folder, **options)
    return advice.complete and "failed" not in set(advice.evidence.status), advice.folder


def predict_file(model, path, folder):
    commands(["predict", str(model), str(path), f"--out={folder}.csv", f"--output-dir={folder}"], standalone_mode=False)
    return pd.read_csv(f"{folder}.csv")


def test_advise_and_predict(device, models, out, tmp_path):
    rows = list(csv.reader(SAMPLE.read_text().splitlines()))
    path = write_rows(tmp_path / "rows.csv", [*rows[:31], *([text, ""] for text in TEXTS)])
    (complete, folder), usage = device(advise_with_a_gpu, path, models, out)
    assert complete and usage.updates and not usage.reads_in_steps, usage
    found = records(out, details=True)
    expected = run_all([RunSpec.of(record, out) for record in found], tmp_path / "cpu", False)[0]
    assert_same(found, expected, 1e-3)

    new = write_rows(tmp_path / "new.csv", [["text"], *zip(TEXTS)])
    labelled, usage = device(predict_file, folder, new, tmp_path / "there")
    pd.testing.assert_frame_equal(labelled, predict_file(folder, new, tmp_path / "here"), atol=1e-3)
