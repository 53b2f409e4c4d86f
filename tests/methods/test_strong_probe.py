"""`strong_probe`: its head against plain references, and what it may read."""

import numpy as np
import pytest
import torch
from helpers import write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_bench.data.file_dataset import FileDataset
from icl_bench.engine.embedding import Embedder
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.tuning.discriminant import Names, _solver, fit_discriminant, left_out_distances
from icl_bench.methods.tuning.ngrams import ngram_features, with_weights
from icl_bench.methods.tuning.strong_probe import meanings
from icl_bench.sweep.planning.spec import Corpora


def clusters(counts, seed=0, width=40, apart=0.45):
    random, labels = np.random.RandomState(seed), np.repeat(range(len(counts)), counts)
    centres = apart * np.random.RandomState(99).randn(len(counts), width).astype(np.float32)
    return centres[labels] + random.randn(len(labels), width).astype(np.float32), labels, centres


def logits(counts, test, names=None, unlabelled=None, seed=0):
    vectors, labels, centres = clusters(counts, seed)
    given = Names(centres if names is None else names, np.full(len(counts), names is not None))
    head = fit_discriminant(vectors, labels, given, vectors[:0] if unlabelled is None else unlabelled, 2).head
    return test @ head[:-1] + head[-1]


def accuracy(counts, **more):
    test, labels, _ = clusters([200] * len(counts), 50)
    return np.mean([logits(counts, test, seed=seed, **more).argmax(axis=1) == labels for seed in range(12)])


@pytest.mark.parametrize("width", [5, 40])
def test_leaving_a_row_out_equals_fitting_again_without_it(width):
    vectors, labels, _ = clusters([2, 5, 8], width=width)

    def fitted(rows):
        centres = np.array([vectors[rows][labels[rows] == own].mean(axis=0, dtype=float) for own in range(3)])
        return centres, vectors[rows] - centres[labels[rows]]

    centres, residuals = fitted(rows := np.arange(len(labels)))
    found = left_out_distances(_solver(residuals)(3.0), residuals, labels, centres, np.bincount(labels))
    for row in rows:
        centres, residuals = fitted(rows != row)
        gaps, inverse = vectors[row] - centres, np.linalg.inv(residuals.T @ residuals + 3 * np.eye(width))
        np.testing.assert_allclose(found[row], ((gaps @ inverse) * gaps).sum(axis=1), rtol=1e-6)


@settings(max_examples=40)
@given(st.lists(st.integers(0, 4), min_size=2, max_size=4), st.booleans(), st.booleans(), st.booleans())
def test_any_few_rows_give_finite_logits_and_an_unknown_class_is_never_answered(counts, named, alike, pooled):
    vectors, labels, centres = clusters(counts)
    names = Names(centres, np.full(len(counts), named or not len(labels)))
    pool = clusters([3] * len(counts), 1)[0]
    head = fit_discriminant(vectors * (not alike), labels, names, pool[: 9 * pooled], 2).head
    assert np.isfinite(head).all()
    assert names.given.any() or set((pool @ head[:-1] + head[-1]).argmax(axis=1)) <= set(labels)


def test_a_class_of_three_percent_is_found_as_often_as_the_other():
    test, labels, _ = clusters([500, 500], 50)
    right = np.mean([logits([194, 6], test, seed=seed).argmax(axis=1) == labels for seed in range(10)], axis=0)
    assert right[labels == 1].mean() > 0.8 and abs(right[labels == 1].mean() - right[labels == 0].mean()) < 0.1


def test_true_names_and_unlabelled_rows_help_and_misleading_names_do_no_harm():
    counts = [3] * 4
    (pool, _, centres), plain = clusters([100] * 4, 70), accuracy(counts)
    assert accuracy(counts, names=centres) > plain + 0.05 and accuracy(counts, unlabelled=pool) > plain + 0.03
    assert accuracy(counts, names=np.roll(centres, 1, axis=0)) > plain - 0.01


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("c1", "c2"), ()),
        (("-1", "0", "1"), ()),
        (("A", "B"), ()),
        (("LABEL_0", "LABEL_1"), ()),
        (("CARD_ARRIVAL", "topUp"), ("card arrival", "top up")),
        (("irony", "non_irony"), ("irony", "non irony")),
        (("好", "坏"), ("好", "坏")),
    ],
)
def test_names_are_read_as_words_and_codes_are_left_out(classes, expected):
    assert meanings(FileDataset(path="a.csv", text="text", label="label"), classes) == expected


@settings(max_examples=30)
@given(st.lists(st.text("ab É好\n?\ud800", max_size=12), min_size=2, max_size=6))
def test_the_table_of_ngrams_gives_the_logits_of_the_features_that_it_was_fitted_to(texts):
    table, features = ngram_features(texts, len(texts) - 1)
    weights = np.random.RandomState(0).randn(features.shape[1], 3)
    np.testing.assert_allclose(with_weights(table, weights).logits(texts), features @ weights, atol=1e-4)


def test_a_vector_holds_the_embedding_and_the_middle_layers(tiny, tmp_path):
    spec, text = LocalModel(str(tiny("bert"))).resolve(), "A short text."
    plain, layered = Embedder(spec), Embedder(spec, tmp_path, layers=True)
    body = plain.model.transformers_model
    states = body(**plain.model.tokenizer([text], return_tensors="pt"), output_hidden_states=True).hidden_states
    depth = len(states) - 1
    middle = torch.nn.functional.normalize(sum(states[depth // 2 : 2 * depth // 3 + 1]), dim=-1)[0].mean(axis=0)
    expected = np.append(plain([text]), middle)
    np.testing.assert_allclose(layered([text, text * 3])[0], expected / np.linalg.norm(expected), atol=1e-5)
    (later := Embedder(spec, tmp_path)).model.encode = None  # as that pass has cached the plain embedding
    np.testing.assert_allclose(later([text]), plain([text]), atol=1e-5)


def test_it_reads_no_test_text_and_bills_the_unlabelled_ones(plan, tiny, tmp_path, monkeypatch):
    words = ["".join(letters) for letters in np.random.RandomState(0).choice(list("abcdefghij"), (70, 9))]
    rows = [(word, "" if at >= 40 else ("up", "down")[at % 2]) for at, word in enumerate(words)]
    rows += [(word.upper(), "") for word in words[:40]]  # each labelled text again
    line = f"model.name={tiny('bert')} method=strong_probe dataset=file train_size=8"

    def planned(rows):
        return next(iter(plan(f"{line} dataset.path={write_rows(tmp_path / 'a.csv', rows)}").runs.values()))

    other, spec = planned([("text", "label"), *rows[:60]]), planned([("text", "label"), *rows])
    read, timed = [], Embedder.timed
    monkeypatch.setattr(Embedder, "timed", lambda self, texts, gate: read.extend(texts) or timed(self, texts, gate))
    fitted = fit_method(spec.method, task := spec.task(Corpora(), ModelCache()))
    assert not {text.lower() for text in read} & {text for [text] in task.texts(task.test)}
    assert fitted.account.metrics["unlabelled_used"] == len(read) - 8 - 2 == 70 - 8 - len(task.test)
    [reading] = spec.method.work(task)
    assert len(set(reading.rows)) == 70 and other.data == spec.data and other.id != spec.id
