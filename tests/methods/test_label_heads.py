"""Methods on rows with several labels: what is scored, recorded, saved and predicted."""

import json
import pickle
import re
from itertools import compress

import numpy as np
import pandas as pd
import pytest
from device.small_models import write_models
from helpers import write_rows
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special
from sklearn import metrics as reference
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from test_fitted import assert_as_recorded

import icl_bench
from icl_bench import metrics
from icl_bench.classifiers.fast.precision import check
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import FileDataset
from icl_bench.engine.windows import Windows
from icl_bench.errors import InputError
from icl_bench.methods.baselines import Baseline
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.label_heads import UNSEEN, Cut, fit_label_heads, out_of_fold, regressions
from icl_bench.methods.search import threshold_rows
from icl_bench.methods.tuning.setfit import sample_set_pairs
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking import packed_details, row_results
from icl_bench.tracking.records import Records
from icl_bench.tracking.store import Store
from icl_bench.tracking.sync import synced_runs

WORDS = {"food": "soup bread cake", "price, fees": "cheap costly bill", "=staff": "waiter cook host"}


def tagged(rows, seed=0):
    random = np.random.RandomState(seed)
    for row in range(rows):
        names = list(compress(WORDS, random.rand(3) < [0.6, 0.4, 0.25]))
        words = [random.choice(WORDS[name].split()) for name in names]
        yield " ".join([*words, "so it was", f"n{seed}x{row}"]), names


@pytest.fixture
def data(tmp_path):
    files = [
        write_rows(
            tmp_path / f"{rows}.csv",
            [("text", "label"), *((text, json.dumps(own)) for text, own in tagged(rows, rows))],
        )
        for rows in (80, 12)
    ]
    return "dataset=file dataset.path={} dataset.test_path={}".format(*files)


def finished(plan, out, line):
    worker = Worker(out)
    for spec in plan(line).runs.values():
        assert worker.run(spec), Records(out).read(spec.id)["error"]["traceback"]
        yield Records(out).find(spec.id)


@given(arrays(np.int64, (2, 9, 4), elements=st.integers(0, 1)).filter(lambda own: own[0].any()))
def test_scores_are_those_of_scikit_learn(both):
    found, (true, said) = metrics.scores(*both, None), both
    assert found["accuracy"] == reference.accuracy_score(true, said)
    assert found["f1_micro"] == pytest.approx(reference.f1_score(true, said, average="micro"))
    tested = np.flatnonzero(true.any(axis=0))
    assert found["f1_macro"] == pytest.approx(reference.f1_score(true, said, labels=tested, average="macro"))


def test_a_threshold_is_found_wherever_it_lies_and_a_rare_label_takes_the_others():
    random = np.random.RandomState(0)
    labels = (random.rand(2000, 4) < [0.3, 0.3, 0.3, 0]).astype(int)
    labels[0, 3] = 1
    logits = 3 * (2 * labels - 1) + random.randn(2000, 4) + [2, 2, -1, 2]
    logits[0, 3] = -3
    cut = Cut.of(logits, labels)
    np.testing.assert_allclose(cut.thresholds[:3], [2, 2, -1], atol=0.7)
    assert cut.thresholds[3] > 0
    assert metrics.log_loss(labels, special.expit(cut(logits))) < metrics.log_loss(labels, special.expit(logits))


def test_thresholds_come_from_rows_whose_families_were_not_learnt_from():
    labels, families = (np.random.RandomState(0).rand(40, 3) < 0.4).astype(int), np.arange(40) // 2 - 1

    def logits_of(train, held):
        assert not {*families[train]} & {*families[held]} and {0, 1} <= {*train}
        return np.tile(held[:, None], 3)

    rows, logits = out_of_fold(logits_of, labels, families)
    assert sorted(rows) == list(range(2, 40)) and (logits[:, 0] == rows).all()


def test_held_out_thresholds_find_labels_that_a_threshold_of_zero_misses():
    random = np.random.RandomState(0)
    labels = np.column_stack([random.rand(600, 6) < 0.1, np.zeros(600), np.ones(600)]).astype(int)
    vectors = labels[:, :6] @ random.randn(6, 200) * 0.25 + random.randn(600, 200)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    heads = [fit(vectors[:80], labels[:80], 10) for fit in (regressions, fit_label_heads)]
    plain, cut = (metrics.f1_macro(labels[80:, :6], (vectors[80:] @ own[:-1] + own[-1] > 0)[:, :6]) for own in heads)
    assert cut > plain + 0.1
    assert heads[1][-1, 6:].tolist() == [UNSEEN, -UNSEEN]


def test_a_long_text_has_the_labels_of_all_its_windows():
    logits = np.array([[4.0, -9], [-9, 1], [-1, -2]])
    assert (Windows([("",)] * 3, np.array([2, 1])).voted(logits, True) > 0).tolist() == [[True, True], [False, False]]


def test_a_lower_precision_is_judged_by_the_labels_that_cross_their_threshold():
    exact = np.tile([[9.0, 8.9, -9], [9, -9, -9], [9, -9, 9], [9, -9, 0.01]], (5, 1))
    assert check("int8", exact, exact * [1, 1.1, 1], several=True).margin == 0
    assert check("int8", exact, exact - 0.03, several=True)[::2] == ("int8", pytest.approx(0.02))


def test_half_of_the_pairs_share_a_label():
    labels = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]])
    first, second = labels[sample_set_pairs(labels, 100, np.random.RandomState(0)).T]
    assert (first * second).any(axis=1).sum() == 50


def test_each_method_answers_as_its_record_says_however_it_is_kept(plan, out, data, tmp_path):
    bert, texts = write_models(tmp_path) / "bert", [text for text, _ in tagged(12, 12)]
    tuned = "method=setfit,finetune,lora method.max_steps=2 method.epochs=1 method.min_steps=1 method.save=true"
    grids = ["method=majority,tfidf,linear_probe", "method=tfidf method.search={c:[1e-3,100]}", tuned]
    for record in (
        own for grid in grids for own in finished(plan, out, f"-m {data} model.name={bert} train_size=30 {grid}")
    ):
        details, model = record["details"], icl_bench.load(record["id"], out)
        asked = [texts[int(name.partition(":")[2]) - 2] for name in details["test"]]
        expected = [list(compress(details["classes"], row)) for row in details["predicted"][0]]
        saved = icl_bench.load(model.save(tmp_path / record["id"]))
        for kept in (model, saved):
            found = kept.apply([(text,) for text in asked])
            assert_as_recorded(found.labels.tolist(), found.probs, record)
            assert kept.predict([*asked, None]) == [*expected, []]
        assert ("search_seconds" in record["metrics"]) == ("validation_f1_micro" in record["metrics"])
        if code := re.search(r"```python\n(.*?)```", (saved.folder / "README.md").read_text(), re.DOTALL):
            exec(code[1], names := {})
            labels, confidences = zip(*names["classify"](str(saved.folder), asked), strict=True)
            assert list(labels) == expected
            np.testing.assert_allclose(confidences, model.about["held_out"]["confidence"], atol=1e-3)


def test_a_tuned_model_holds_out_a_fifth_for_its_thresholds_but_no_labels_only_row(plan, data):
    [spec] = plan(f"{data} method=tfidf").runs.values()
    task = spec.task(Corpora())
    held = threshold_rows(task)
    assert 14 <= len(held) <= 18 and {*held} < {*task.labelled}
    assert task.corpus.labels[held].any(axis=0).all()
    for row in task.labelled[:10]:
        task.corpus.labels[:, 0] = np.arange(92) == row
        assert row not in threshold_rows(task)


def test_a_method_may_return_scikit_learns_classifier_for_several_labels(plan, data):
    class Own(Baseline):
        def fit(self, task):
            model = make_pipeline(CountVectorizer(), OneVsRestClassifier(LogisticRegression(C=100)))
            return model.fit([text for [text] in task.texts(task.labelled)], task.corpus.labels[task.labelled])

    [spec] = plan(f"{data} method=tfidf").runs.values()
    task = spec.task(Corpora())
    assert evaluate(fit_method(Own(), task), task).metrics["f1_micro"] == 1


def test_a_method_with_one_answer_is_refused_while_planning(plan, data):
    with pytest.raises(InputError, match="several labels a row, and method=pdo_u gives a text exactly one"):
        plan(f"{data} method=pdo_u")


@pytest.mark.parametrize("packed_from", [0, 2000])
def test_records_mlflow_and_the_table_of_predictions_agree(plan, out, data, monkeypatch, packed_from):
    monkeypatch.setattr(packed_details, "PACKED_FROM", packed_from)
    [record] = finished(plan, out, f"{data} method=tfidf")
    table = icl_bench.predictions(record["id"], output_dir=out)
    assert dict(zip(table.text, table.label, strict=True)) == {text: sorted(own) for text, own in tagged(12, 12)}
    assert table.correct.mean() == record["metrics"]["accuracy"] > 0.8
    assert table.predicted.tolist() == icl_bench.load(record["id"], out).predict(table.text)
    [run] = synced_runs(store := Store(out))
    [recorded] = row_results.with_rows([run], store)
    Records(out).path(run.id).unlink()
    assert all(map(np.array_equal, recorded.rows, row_results.with_rows([run], store)[0].rows))
    assert run.metrics["f1_micro"] == metrics.f1_micro(recorded.rows.labels, recorded.rows.predicted[0])


def test_predict_writes_lists_that_are_read_back(plan, out, data, cli, tmp_path):
    import mlflow.pyfunc

    [record] = finished(plan, out, f"{data} method=tfidf")
    texts, truth = map(list, zip(*tagged(40, 1), strict=True))
    folder = (model := icl_bench.load(record["id"], out)).save(tmp_path / "model")
    expected = pickle.loads(pickle.dumps(model)).predict(texts)
    assert expected == mlflow.pyfunc.load_model(str(folder)).predict(pd.DataFrame({"text": texts}))
    assert [] in expected and model.score(texts, truth) > 0.8 and model.predict([]) == []
    source = write_rows(tmp_path / "new.csv", [("id", "text"), *enumerate([*texts, ""])])
    for ending in ("csv", "xlsx", "jsonl", "parquet"):
        said = cli("predict", folder, source, "--out", path := tmp_path / f"out.{ending}").err
        corpus = FileDataset(path=str(path), text="text", label="label").load(DataFolders(None, tmp_path))
        assert [list(compress(corpus.classes, row)) for row in corpus.labels] == expected
        assert f"no class {expected.count([])}" in said
    assert pd.read_parquet(path).label[:40].map(list).tolist() == expected
