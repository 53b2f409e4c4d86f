"""`predict` in blocks: kills, shards, lower precisions and ONNX, each against the plain classifier."""

import csv
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ICL_BENCH, pretrained, records, wait_for, write_rows
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sentence_transformers import SentenceTransformer

import icl_bench
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.advice.shipping import Winner, ship
from icl_bench.classifiers.fast import precision
from icl_bench.classifiers.onnx_model import OnnxEncoder
from icl_bench.cli import commands
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.predict import blocks, streaming
from icl_bench.sweep.planning.spec import Corpora, RunSpec

TEXTS = [text for text, _ in csv.reader(SAMPLE.read_text().splitlines())][1:161]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A classifier on MiniLM that is unsure of many texts, which is the hard case for a lower precision."""
    pretrained(ENGLISH)
    folder = tmp_path_factory.mktemp("encoder")
    icl_bench.run("model=minilm", "method=linear_probe", "train_size=40", "test_size=8", output_dir=folder)
    spec = RunSpec.of(records(folder, details=True)[0], folder)
    ship(Winner("a probe", spec, spec.task(Corpora()), None), folder / "model")
    return folder / "model"


@pytest.fixture
def run_id(cli, out):
    cli("run method=tfidf train_size=full")
    return records(out)[0]["id"]


def numbered(path, rows):
    return write_rows(path, [["text"], *([f"{TEXTS[row % len(TEXTS)]} {row % (rows - 99)}"] for row in range(rows))])


@given(st.lists(st.sampled_from(["", "a", "b", "c\n", "é", "A"]), max_size=20), st.integers(1, 4))
def test_blocks_hold_each_text_once_and_lead_back_to_every_row(tmp_path_factory, rows, size):
    kept = blocks.Blocks(tmp_path_factory.mktemp("blocks")).fill(zip(rows), size)
    assert blocks.Blocks.kept(kept.folder) == kept
    texts = [text for block in range(len(kept.sizes)) for [text] in kept.texts(block)]
    assert texts == list(dict.fromkeys(filter(None, rows))) and max(kept.sizes, default=0) <= size
    assert [[*texts, ""][number] for numbers in kept.numbers() for number in numbers] == rows


def test_after_a_kill_it_goes_on_and_writes_the_same_file(cli, out, run_id, tmp_path):
    path, result = numbered(tmp_path / "rows.csv", 70_000), tmp_path / "rows.predicted.csv"
    with subprocess.Popen([*ICL_BENCH, "predict", run_id, path, f"--output-dir={out}"]) as process:
        wait_for(lambda: list(out.glob("cache/predict-*/answers/*.json")))
        process.kill()
    assert not result.exists() and "have their answers from an earlier command" in cli("predict", run_id, path).err
    found, classifier = pd.read_csv(result), icl_bench.load(run_id, out)
    assert found.text.equals(pd.read_csv(path).text) and (found.label == classifier.predict(found.text)).all()


def test_shards_write_the_file_of_one_process(cli, out, run_id, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "WITHOUT_MODEL", 50)
    path = numbered(tmp_path / "rows.csv", 300)
    assert "hydra/launcher=" in cli("predict", run_id, path, "--shards=2", status=1).err
    cli("predict", run_id, path, "--shards=2", "hydra/launcher=local", f"--out={tmp_path}/shards.csv")
    assert list(out.glob("logs/*"))
    (out / "cache").rename(out / "old")
    assert Path(cli("predict", run_id, path).out.strip()).read_bytes() == (tmp_path / "shards.csv").read_bytes()


def test_an_edited_file_gets_no_stale_answers(cli, out, run_id, tmp_path):
    for texts in (TEXTS[:9], TEXTS[8::-1]):
        found = pd.read_csv(cli("predict", run_id, write_rows(tmp_path / "a.csv", zip(["text", *texts]))).out.strip())
        assert found.label.tolist() == icl_bench.load(run_id, out).predict(texts).tolist()


@cache
def plain(folder, *texts):
    probs = softmax(SentenceTransformer(str(folder)).encode(list(texts), batch_size=4), axis=1)
    return np.array(icl_bench.load(folder).about["classes"])[probs.argmax(axis=1)], probs.max(axis=1)


@pytest.mark.parametrize(("asked", "agreeing", "moved"), [("auto", 1, 1e-4), ("int8", 0.99, 0.02)])
def test_each_precision_gives_the_answers_of_encode(cli, encoder, tmp_path, monkeypatch, asked, agreeing, moved):
    monkeypatch.setattr(precision, "FITTED_TEXTS", 40)
    monkeypatch.setattr(precision, "CHECKED_TEXTS", 80)  # so that the other texts are new to the check
    texts = [*TEXTS, f"{TEXTS[1]}\n" * 99, TEXTS[0]]  # each window of the long one is the same sentence
    result = cli("predict", encoder, write_rows(tmp_path / "a.csv", zip(["text", *texts])), f"--precision={asked}")
    found, (labels, confidences) = pd.read_csv(result.out.strip()), plain(encoder, *TEXTS, TEXTS[1], TEXTS[0])
    assert (found.label == labels).mean() >= agreeing and (found.confidence - confidences).abs().mean() < moved
    assert ("Using int8" in result.err) == (asked == "int8") and "cut to fit" not in result.err


def test_a_changed_label_is_left_only_where_few_are_and_mending_it_would_take_many_texts():
    exact = np.column_stack([np.zeros(1000), np.arange(1, 1001) / 100])
    for changed, margin in (([10, 20, 500], 0.21), ([10, 100, 110, 120, 130], 1.01)):
        rough = exact * np.where(np.isin(np.arange(1000), changed), -1, 1)[:, None]
        assert precision.check("int8", exact, rough).margin == pytest.approx(margin)


def test_a_precision_that_changes_the_answers_is_not_used(cli, encoder, tmp_path, monkeypatch):
    logits = OnnxEncoder.logits
    monkeypatch.setattr(
        OnnxEncoder, "logits", lambda self, texts: logits(self, texts)[:, :: -1 if len(texts) > 9 else 1]
    )
    result = cli("predict", encoder, write_rows(tmp_path / "a.csv", zip(["text", *TEXTS[:40]])), "--precision=int8")
    assert "too rough" in result.err
    assert (pd.read_csv(result.out.strip()).label == plain(encoder, *TEXTS[:40])[0]).all()


def test_the_code_in_an_onnx_export_gives_the_models_answers(encoder, tmp_path):
    commands(["onnx", str(encoder), f"--out={tmp_path}/onnx"], standalone_mode=False)
    exec((tmp_path / "onnx/README.md").read_text().split("```python")[1].split("```")[0], card := {})
    texts = [*TEXTS[:9], "Long " * 400, "It broke, and [SEP] nobody answered."]
    labels, confidences = zip(*card["classify"](tmp_path / "onnx", texts), strict=True)
    classifier = icl_bench.load(encoder)
    assert list(labels) == classifier.predict(texts).tolist()
    assert confidences == pytest.approx(classifier.predict_proba(texts).max(axis=1), abs=1e-3)
