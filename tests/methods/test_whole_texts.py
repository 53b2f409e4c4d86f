"""Long texts and emoji reach the classifier, in a run and in all that is saved from it. The texts are made up."""

import random

import numpy as np
import pytest
from helpers import pretrained, records, write_rows
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import Ridge

import icl_bench
from icl_bench.classifiers.onnx_model import export_folder
from icl_bench.engine.windows import Splitter, Windows, sentences
from icl_bench.methods.leave_one_out import RIDGE, held_out_errors
from icl_bench.methods.tuning.gate import best_gate

THINGS = ["lamp", "kettle", "desk", "jacket", "router", "tent", "camera", "sofa", "drill", "mirror"]
ASKS = {
    "refund": ["I want my money back for the {}.", "Please refund the {}.", "Repay me what the {} cost."],
    "delivery": ["When will the {} arrive?", "Tell me where the parcel with my {} is.", "The {} was never shipped."],
}
FACES = {"glad": "😊🎉👏😍", "cross": "😡🤮👎💔"}
WHO = ["My aunt", "The baker", "Our neighbour", "A cyclist", "The choir", "His dog", "The mayor", "A painter"]
DID = ["sang in the rain", "walked to the lake", "fell asleep", "read a novel", "climbed a hill", "cooked some soup"]
WHEN = ["on Monday", "last winter", "at dawn", "after lunch"]


def buried(rows, filler):
    """Each request stands anywhere among `filler` other sentences."""
    draw, found = random.Random(0), []
    for row in range(rows):
        label = list(ASKS)[row % 2]
        parts = [" ".join(map(draw.choice, (WHO, DID, WHEN))) + "." for _ in range(filler)]
        parts.insert(draw.randint(filler // 2, filler), draw.choice(ASKS[label]).format(draw.choice(THINGS)))
        found.append([" ".join(parts), label])
    return found


def with_faces(rows):
    draw = random.Random(0)
    labels = [list(FACES)[row % 2] for row in range(rows)]
    return [[f"{draw.choice(WHO)} and the {draw.choice(THINGS)}{draw.choice(FACES[own])}", own] for own in labels]


def file_of(tmp_path, rows):
    return f"dataset=file dataset.path={write_rows(tmp_path / 'a.csv', [['text', 'label'], *rows])}"


def card(folder, texts):
    exec((folder / "README.md").read_text().split("```python")[1].split("```")[0], code := {})
    return code["classify"](str(folder), texts)


@pytest.mark.parametrize("rows", [buried(100, 36), with_faces(100)], ids=["one sentence of many", "emoji"])
def test_the_probe_finds_what_the_start_of_a_text_does_not_show(cli, out, tmp_path, rows):
    pretrained("sentence-transformers/all-MiniLM-L6-v2")
    line = f"run -m model=minilm model.context=64 method=linear_probe train_size=full {file_of(tmp_path, rows)}"
    cli(line, "whole_texts=true,false")
    start, whole = sorted(records(out), key=lambda record: record["config"]["whole_texts"])
    assert whole["metrics"]["accuracy"] >= 0.95 and start["metrics"]["accuracy"] <= 0.75
    assert whole["metrics"]["truncated_share"] == 0


@pytest.mark.parametrize(
    ("method", "filler", "split"),
    [
        ("linear_probe", 6, "all"),
        ("linear_probe", 0, "long"),
        ("strong_probe", 6, "all"),
        ("strong_probe", 0, "long"),
        ("setfit method.max_steps=1", 6, "all"),
        ("finetune method.epochs=1", 6, "halves"),
    ],
)
def test_a_run_its_folder_and_their_cards_read_the_whole_text_alike(cli, out, tiny, tmp_path, method, filler, split):
    model = f"model=minilm model.name={tiny('bert')} model.context=32"
    cli(f"run {model} method={method} method.save=true {file_of(tmp_path, buried(20, filler))}")
    [record], opening = records(out), buried(1, 8)[0][0]
    texts = [f"{opening} Yes.", f"{opening} Never again.", "Fine 😊", "Fine 😡", "word " * 99, "Two. Sentences."]
    expected = (run := icl_bench.load(record["id"], output_dir=out)).predict_proba(texts)
    assert len(np.unique(expected[:4, 0])) == 4 or split == "all"  # where the gate may give the end no weight
    saved = icl_bench.load(folder := run.save(tmp_path / "model"))
    assert saved.about["windows"]["split"] == split
    np.testing.assert_allclose(saved.predict_proba(texts), expected, atol=1e-4)
    for own in [folder, *([export_folder(folder)] if "setfit" not in method else [])]:
        np.testing.assert_allclose([sure for _, sure in card(own, texts)], expected.max(axis=1), atol=1e-4)


@pytest.mark.parametrize("method", ["linear_probe", "finetune", "icl_similar retriever=embeddings"])
def test_only_runs_that_read_more_get_new_ids(plan, tiny, tmp_path, method):
    model = f"model.name={tiny('bert')} model=bert"
    if "similar" in method:
        model, method = f"model.name={tiny('gpt2')} method.embedder={tiny('bert')}", "icl_similar"

    def ids(text):
        rows = [*buried(30, 0), [text, "refund"]]
        return len(plan(f"-m {model} method={method} {file_of(tmp_path, rows)} whole_texts=true,false").runs)

    assert [ids("Déjà vu — “fine”"), ids("Fine 😊"), ids("word " * 600)] == [1, 2, 2]


def by_word(texts):
    return [[0] * len(" ".join(text).split()) for text in texts]


@given(st.lists(st.sampled_from(["word", "End.", "U.S.", "what?", "\n", "好。", "x" * 500]), min_size=1), st.booleans())
def test_windows_fit_and_lose_no_letter(words, halves):
    text = " ".join(words)
    windows = Splitter(by_word, 9, None).windows([(text,)], "halves" if halves else "all")
    assert "".join("".join(part.split()) for [part] in windows.texts) == "".join(text.split())
    assert all(len(ids) <= 9 for ids in by_word(windows.texts)) and windows.counts.tolist() == [len(windows.texts)]


def test_a_sentence_does_not_end_at_an_abbreviation():
    found = sentences('Dr. Li left the U.S. today, e.g. by air. "Why?" she asked\n--\nno idea')
    assert found == ["Dr. Li left the U.S. today, e.g. by air.", '"Why?"', "she asked", "no idea"]


def test_the_longer_segment_of_a_pair_is_split_and_the_other_kept():
    windows = Splitter(by_word, 9, None).windows([("A question?", "A long passage goes on. " * 4)], "halves")
    assert [(first, second.strip()) for first, second in windows.texts] == [
        ("A question?", "A long passage goes on.")
    ] * 4


def test_a_sure_window_outweighs_many_unsure_ones_at_any_temperature():
    logits, windows = np.array([[0, 6.0], *[[1, 0]] * 30, [2, 1]]), Windows([("",)] * 32, np.array([31, 1]))
    assert softmax(windows.voted(logits), axis=1)[0, 1] > 0.99 and windows.voted(logits)[1].tolist() == [2, 1]
    np.testing.assert_allclose(windows.voted(logits / 3), windows.voted(logits) / 3, rtol=1e-4)


def test_held_out_errors_are_those_of_fitting_without_each_row():
    vectors, labels = np.random.RandomState(0).randn(12, 20), np.arange(12) % 3
    inputs, wanted = vectors / np.sqrt(vectors.var(axis=0).sum()), np.eye(3)[labels]
    fits = (Ridge(RIDGE).fit(np.delete(inputs, row, 0), np.delete(wanted, row, 0)) for row in range(12))
    plain = [((fit.predict(inputs[[row]]) - wanted[row]) ** 2).sum() for row, fit in enumerate(fits)]
    np.testing.assert_allclose(held_out_errors(vectors @ vectors.T, labels), plain, rtol=1e-6)


def test_where_every_sentence_tells_a_little_the_gate_stays_the_mean():
    draw, labels = np.random.RandomState(0), np.arange(200) % 2
    vectors = draw.randn(2000, 16) + 0.5 * np.outer(labels.repeat(10), np.eye(16)[0])
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    assert not best_gate(Windows([(str(at),) for at in range(2000)], np.full(200, 10)), vectors, labels).any()
