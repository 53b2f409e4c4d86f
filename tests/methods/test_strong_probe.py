"""`strong_probe`: its head against plain references, and what it may read."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import pretrained, records, write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

import icl_bench
from icl_bench.data.file_dataset import FileDataset
from icl_bench.engine.embedding import Embedder, SentenceReader
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.training import contrastive, loop
from icl_bench.errors import InputError
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitted import Saved
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.label_heads import UNSEEN
from icl_bench.methods.tuning.discriminant import Names, _solver, fit_discriminant, left_out_distances
from icl_bench.methods.tuning.linear_probe import FittedHead
from icl_bench.methods.tuning.ngrams import ngram_features, with_weights
from icl_bench.methods.tuning.short_tuning import Schedule, softened, tuned_rows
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


@pytest.mark.parametrize("tokens", [0, 1000])
def test_it_reads_no_test_text_and_bills_the_unlabelled_ones(plan, tiny, tmp_path, monkeypatch, tokens):
    words = ["".join(letters) for letters in np.random.RandomState(0).choice(list("abcdefghij"), (70, 9))]
    rows = [(word, "" if at >= 40 else ("up", "down")[at % 2]) for at, word in enumerate(words)]
    rows += [(word.upper(), "") for word in words[:40]]  # each labelled text again
    line = f"model.name={tiny('bert')} method=strong_probe dataset=file train_size=8 method.tuning_tokens={tokens}"

    def planned(rows):
        return next(iter(plan(f"{line} dataset.path={write_rows(tmp_path / 'a.csv', rows)}").runs.values()))

    other, spec = planned([("text", "label"), *rows[:60]]), planned([("text", "label"), *rows])
    monkeypatch.setattr("icl_bench.methods.tuning.strong_probe.FEWEST_TUNED", 8)
    read, timed = set(), SentenceReader.timed
    monkeypatch.setattr(SentenceReader, "timed", lambda self, own, *more: read.update(own) or timed(self, own, *more))
    fitted = fit_method(spec.method, task := spec.task(Corpora(), ModelCache()))
    assert not {text.lower() for text in read} & {text for [text] in task.texts(task.test)}
    assert fitted.account.metrics["unlabelled_used"] == len(read) - 8 - 2 == 70 - 8 - len(task.test)
    *tuning, reading = spec.method.work(task)
    assert sum(getattr(own, "steps", 0) for own in tuning) == fitted.account.metrics["tuning_steps"] >= bool(tokens)
    assert len(set(reading.rows)) == 70 and other.data == spec.data and other.id != spec.id


@given(st.integers(32, 3000), st.integers(2, 20), st.floats(3, 258), st.integers(1, 200_000))
def test_a_tuning_keeps_to_its_tokens_and_reads_no_row_twice_before_all_once(rows, classes, length, tokens):
    schedule = Schedule.of(rows, classes, length, tokens)
    batches = schedule.batches(np.arange(rows) % 50, np.random.RandomState(0))
    read = np.concatenate([[], *batches])
    assert len(batches) == schedule.steps and len(read) * length <= tokens + 1e-6
    assert len(set(read[:rows])) == len(read[:rows])


@pytest.mark.parametrize("width", [8, 80])
def test_a_head_is_read_as_it_was_saved_with_more_rows_than_dimensions_too(width):
    vectors, labels, centres = clusters([9, 9, 9], width=width)
    head = fit_discriminant(vectors, labels, Names(centres, np.ones(3, dtype=bool)), vectors[:0], 2).head
    for own in (head, np.asfortranarray(head)):
        assert (FittedHead.read(Saved({}, None, FittedHead(None, own).files()), None).head == head).all()


def test_a_softened_head_answers_alike_and_never_with_an_unknown_class():
    vectors, labels, centres = clusters([9, 0, 5, 7])
    head = fit_discriminant(vectors, labels, Names(centres, np.zeros(4, dtype=bool)), vectors[:0], 2).head
    before, after = (vectors @ own[:-1] + own[-1] for own in (head, softened(head, vectors, labels)))
    assert (after.argmax(axis=1) == before.argmax(axis=1)).all() and (after[:, 1] == UNSEEN).all()
    assert (after[np.arange(21), labels] - after[:, [0, 2, 3]].mean(axis=1)).mean() == pytest.approx(2**0.5, rel=1e-4)


def test_rows_that_a_tuning_has_only_learnt_by_heart_make_it_no_surer():
    vectors, labels, centres = clusters([12, 12], apart=0.0)
    names, learnt = Names(centres, np.zeros(2, dtype=bool)), vectors + 3 * np.eye(40, dtype=np.float32)[labels]
    frozen, new = fit_discriminant(vectors, labels, names, vectors[:0], 1), clusters([99, 99], 1, apart=0.0)[0]
    heads = (fit_discriminant(learnt, labels, names, new, 1, None, own).head for own in (None, frozen))
    naive, kept, plain = (np.ptp(new @ own[:-1] + own[-1], axis=1).mean() for own in (*heads, frozen.head))
    assert kept < 1.5 * plain and 3 * kept < naive


def test_only_a_run_of_its_own_is_tuned_unless_a_student_asks(plan):
    line = "model=minilm,gpt2 method=strong_probe,distill "
    line += "method.student=strong_probe,{name:strong_probe,tuning_tokens:9}"
    methods = [spec.method for spec in plan(f"-m {line} train_size=16").runs.values()]
    assert [getattr(own, "student", own).tuning_tokens for own in methods] == [100_000, 0, 9]


@pytest.mark.parametrize(("words", "tokens"), [(50, 100_000), (70, 0)])
def test_longer_texts_are_not_tuned_by_default(plan, tmp_path, words, tokens):
    rows = [(" ".join(map(str, np.random.RandomState(at).randint(1000, 9999, words))), at % 2) for at in range(20)]
    path = write_rows(tmp_path / "a.csv", [("text", "label"), *rows])
    [spec] = plan(f"model=minilm method=strong_probe dataset=file dataset.path={path}").runs.values()
    assert spec.method.tuning_tokens == tokens


@pytest.fixture
def on_rows(plan, tiny, tmp_path):
    def planned(counts, telling):
        """With `telling`, a text's letters show its class."""
        labels, random = np.repeat(range(len(counts)), counts), np.random.RandomState(0)
        labels = np.append(labels, labels[::4])
        texts = ["".join(random.choice(list("abcdefghij"), 9)) + f" {'klmnopqrst'[at]}" * 9 * telling for at in labels]
        rows, size = list(zip(texts, labels, strict=True)), sum(counts)
        line = f"model.name={tiny('bert')} method=strong_probe method.tuning_tokens=1500 dataset=file train_size=full"
        for key, own in {"path": rows[:size], "test_path": rows[size:]}.items():
            line += f" dataset.{key}={write_rows(tmp_path / f'{key}.csv', [('text', 'label'), *own])}"
        [spec] = plan(line).runs.values()
        return spec.method, spec.task(Corpora(), ModelCache())

    return planned


@pytest.mark.parametrize(
    ("counts", "telling", "expected"),
    [
        ([20, 20], False, [(contrastive.PairTraining, [20, 20])]),
        ([11, 19, 10], True, [(contrastive.PairTraining, [11, 12, 10])]),
        ([28, 12], True, []),
        ([4] * 10, False, [(contrastive.CentreTraining, [4] * 10)]),
        ([8] + [4] * 8, True, [(contrastive.CentreTraining, [5] + [4] * 8)]),
    ],
)
def test_few_classes_are_tuned_in_pairs_and_none_outweighs_the_next(on_rows, monkeypatch, counts, telling, expected):
    (method, task), trained, train = on_rows(counts, telling), [], loop.train
    monkeypatch.setattr(loop, "train", lambda run: trained.append(run) or train(run))
    steps = fit_method(method, task).account.metrics["tuning_steps"]
    assert [(type(run), np.bincount(run.labels).tolist()) for run in trained] == expected
    assert steps == sum(getattr(own, "steps", 0) for own in method.work(task))


@pytest.mark.parametrize("telling", [False, True])
def test_uneven_classes_are_tuned_only_if_the_frozen_encoder_tells_them_apart(on_rows, telling):
    method, task = on_rows([36, 18], telling)
    fitted, frozen = (fit_method(own, task) for own in (method, replace(method, tuning_tokens=0)))
    assert bool(fitted.account.metrics["tuning_steps"]) == telling != np.array_equal(fitted.head, frozen.head)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40))
def test_only_the_commonest_class_loses_rows_and_it_stays_the_commonest(labels):
    labels = np.array(labels)
    rows = tuned_rows(labels, np.random.RandomState(0))
    before, after = (np.sort(np.bincount(own, minlength=5)) for own in (labels, labels[rows]))
    assert list(after) == [*before[:-1], min(before[-1], before[-2] + 1)] and list(rows) == sorted(set(rows))


def test_pairs_are_read_with_the_encoders_own_prompt(tiny):
    body = contrastive.with_trainable_layers(Embedder(LocalModel(tiny("bert")).resolve()).model).eval()
    body.prompts, body.default_prompt_name, texts = {"query": "a b c "}, "query", ["Good.", "A long film"]
    first, second = body.encode(texts, normalize_embeddings=True)
    loss = contrastive.PairTraining(body, texts, np.arange(2), [], 1e-3, "float32").loss(np.array([[0, 1]]))
    assert loss.item() == pytest.approx((first @ second) ** 2, rel=1e-5)


def test_a_run_that_is_tuned_again_on_loading_must_answer_as_it_did(cli, out, tiny, monkeypatch):
    cli(f"run model.name={tiny('bert')} method=strong_probe train_size=32 test_size=10 method.unlabelled=0")
    [record] = records(out)
    assert len(icl_bench.load(record["id"], out).predict(["Fine."])) == 1
    monkeypatch.setattr(contrastive, "RATE", 0.05)
    with pytest.raises(InputError, match=r"does not answer as .* method\.save=true"):
        icl_bench.load(record["id"], out).predict(["Fine."])


def test_tuning_teaches_minilm_what_a_question_asks_for(plan, data_dir):
    pretrained("sentence-transformers/all-MiniLM-L6-v2")
    line = "model=minilm method=strong_probe method.unlabelled=0 dataset=trec train_size=60 test_size=200"
    [spec] = plan(f"{line} data_dir={data_dir}").runs.values()
    task, plain = spec.task(Corpora(), ModelCache()), replace(spec.method, tuning_tokens=0)
    frozen, tuned, again = (evaluate(fit_method(own, task), task).metrics for own in (plain, spec.method, plain))
    assert tuned["accuracy"] > frozen["accuracy"] + 0.05 and tuned["ece"] < frozen["ece"] + 0.05
    assert again["ece"] == frozen["ece"]  # so the tuning has left the shared encoder as it was
