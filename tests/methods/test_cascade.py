"""`method=cascade`, its promise, and the rows that `predict` sends on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cascades import CLASSES, answered_rows, endpoint
from helpers import answered_file, records

import icl_bench
from icl_bench.analysis.costs import Prices, cost_of
from icl_bench.analysis.curves import Curve
from icl_bench.methods.combined.cascade_rows import Rows
from icl_bench.methods.combined.cascade_threshold import Answers, Candidate, best_promise, risks
from icl_bench.methods.fitting import fit_method
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking.runs import Run

CASCADE = "method=cascade method.student=tfidf"


@pytest.fixture
def data(tmp_path):
    return lambda frame: f"{answered_file(tmp_path, frame)} {CASCADE}"


@pytest.fixture
def planned(plan):
    def one(line):
        [spec] = plan(line).runs.values()
        return spec.method, spec.task(Corpora())

    return one


def made_up(rows, behind, random):
    """Margins are uniform. The student alone is wrong on more rows than the large model alone, by `behind`."""
    lead, lost = random.random(rows), random.random(rows)
    said = (lost < 0.02).astype(int)
    wrong = (lost >= 0.02) & (lost < 0.04 + behind)
    probs = np.column_stack([1 + lead, 1 - lead]) / 2
    return Answers(np.where(wrong[:, None], probs[:, ::-1], probs), said, np.zeros(rows, dtype=int))


def test_the_promise_is_broken_at_most_as_often_as_its_risk_where_most_thresholds_would_break_it():
    random, thresholds, broken, saved = np.random.default_rng(0), np.linspace(0.95, 0, 39), [], []
    for _ in range(300):
        held, compared = made_up(1500, 0.03, random), made_up(1500, 0.03, random)
        tests = zip(risks(1500, 1500, 0.01, 0.05).items(), (held, compared._replace(labels=compared.said)), strict=True)
        candidates = [Candidate(*test, thresholds, own, np.zeros(1500, dtype=bool)) for test, own in tests]
        promise, _ = best_promise(candidates, 0.01, 0.05, True)
        broken.append(0.03 * (1 - promise.threshold) > 0.01)
        saved.append(promise.share)
    assert 0 < np.mean(broken) <= 0.05 and np.mean(saved) > 0.15


@pytest.mark.parametrize(("labelled", "answered"), [(0, 298), (0, 299), (49, 5000), (50, 458), (50, 459)])
def test_the_tests_share_the_risk(labelled, answered):
    assert sum(risks(labelled, answered, 0.01, 0.05).values()) == pytest.approx(0.05 * (answered > 298))


def test_without_labels_the_student_answers_the_plain_rows_and_agrees(cli, out, data):
    cli(f"run {data(answered_rows(1000))} train_size=0")
    [record] = records(out)
    metrics, promise = record["metrics"], icl_bench.load(record["id"], out).promise
    assert 0.2 < metrics["sent_share"] < 0.4 and metrics["labels_used"] == 0 and metrics["teacher_calls"] == 800
    assert promise.kind == "agreement" and promise.rows == 400 and 0.6 < promise.share == metrics["promised_share"]
    assert promise.sentence().endswith("and agree with your model on 99% of all rows, with 95% probability.")
    curve, prices = Curve("cascade", "accuracy", {0: {0: Run.of(record)}}), Prices(0, 1000, 0, 1e6)
    calls = cost_of(curve, 0, prices).prediction / (metrics["teacher_tokens"] / 800)
    assert calls == pytest.approx(1000 * metrics["sent_share"])


def test_labels_let_a_student_that_is_better_than_the_large_model_answer_more(planned, data):
    line = data(answered_rows(1000, wrong=0.15))
    alone, labelled = (fit_method(*planned(f"{line} train_size={size}")).promise for size in (0, 600))
    assert alone.kind is None and labelled.kind == "accuracy" and labelled.share > 0.65 and labelled.rows == 300
    assert labelled.sentence().endswith("and stay within 1 point of your model, with 95% probability.")


def test_no_held_out_row_nor_its_group_teaches_and_its_label_changes_no_student(planned, data):
    rows = answered_rows(1400).assign(user=np.arange(1400) // 2)
    method, task = planned(f"{data(rows)} dataset.group=user train_size=400 method.tolerance=0.05")
    _, account, students = method.taught(task)
    tested, groups = account.examples["validation"], np.array(task.corpus.groups)
    assert [own.candidate.kind for own in students] == ["accuracy", "agreement"]
    assert len(set(groups[tested])) == len(tested) > 100
    assert not set(groups[tested]) & set(groups[students[0].lessons["rows"]])
    assert len(set(groups[students[1].lessons["rows"]])) + len(students[1].candidate.labelled) == 560
    assert not set(task.test) & {row for own in students for row in own.lessons["rows"]}

    hidden = ~np.isin(np.arange(1400), account.examples["train"])
    misled = replace(task.corpus, labels=np.where(hidden, (task.corpus.labels + 1) % 3, task.corpus.labels))
    again = method.taught(replace(task.with_rows(task.in_labelling_order, task.test), corpus=misled))[2]
    for own, other in zip(students, again, strict=True):
        assert own.lessons == other.lessons and np.array_equal(own.candidate.thresholds, other.candidate.thresholds)


def test_a_class_that_only_a_held_out_label_brings_in_is_not_learnt_while_others_are_missing(plan, data):
    rows = answered_rows(300)
    rows.loc[150:, "label"], rows.loc[0, "label"] = None, "rare"
    rows.loc[200:220, "said"], rows.loc[221:240, "said"] = "rare", "never labelled"
    runs = plan(f"-m {data(rows)} seed=range(8)").runs.values()
    pairs = [(spec.method, spec.task(Corpora())) for spec in runs]
    method, task = next(pair for pair in pairs if 0 in Rows(pair[1], 3000, stored=True).tested)
    assert set(method.taught(task)[2][0].lessons["labels"]) == set(map(task.corpus.classes.index, CLASSES))


def test_labels_that_are_no_random_sample_prove_nothing(planned, data):
    rows = answered_rows(2000, wrong=0.15)
    picked = rows.assign(label=rows.label.where((rows.label != rows.said) | (rows.index < 100)))
    promise = fit_method(*planned(data(picked))).promise
    assert promise.labels_unlike and promise.kind is None


def test_where_the_texts_tell_nothing_every_row_is_sent_and_it_says_so(planned, data):
    method, task = planned(data(answered_rows(1200, hard=1)))
    found = (fitted := fit_method(method, task)).predict(task.texts(task.test))
    assert fitted.promise.sentence().startswith("Nothing can be saved") and fitted.student is None
    assert found.sent.all() and np.array_equal(found.labels, task.corpus.labels[task.test])


@pytest.mark.parametrize("key", ["tolerance=1", "tolerance=0", "risk=0.95"])
def test_points_and_probabilities_are_not_mistaken_for_shares(cli, data, key):
    assert "must be above 0 and below 0.5" in cli(f"run {data(answered_rows(50))} method.{key}", status=1).err


def test_predict_marks_the_rows_to_send_or_takes_their_stored_answers(cli, out, data, tmp_path):
    run, new = cli(f"run {data(answered_rows(1000))} train_size=0").out.split()[-1], answered_rows(200, seed=1)
    model = icl_bench.load(folder := icl_bench.load(run, out).save(tmp_path / "model"))
    sent = model.sent(new.text)
    assert 0.2 < sent.mean() < 0.4 and np.array_equal(model.predict(new.text) == "", sent)
    assert (model.predict(new) == new.said).mean() >= 0.99 and model.promise.sentence() in (
        folder / "README.md"
    ).read_text()
    assert np.array_equal(model.classes_[model.predict_proba(new).argmax(axis=1)], model.predict(new))

    def predicted(name, frame):
        frame.drop(columns="label").to_csv(path := tmp_path / name, index=False)
        return pd.read_csv((result := cli("predict", folder, path)).out.strip()), result.err

    marked, said = predicted("bare.csv", new.drop(columns="said"))
    assert np.array_equal(marked.needs_answer, sent) and np.array_equal(marked.label.isna(), sent)
    assert f"needs_answer: {sent.sum()} rows" in said and "agree with your model" in said and "No label" not in said
    filled, said = predicted("answered.csv", new)
    assert np.array_equal(filled.answered_by, np.where(sent, "large model", "small model"))
    assert filled.label.tolist() == model.predict(new).tolist() and not filled.needs_answer.any()
    other, said = predicted("other.csv", answered_rows(200, hard=0.7, seed=2))
    assert np.array_equal(other.needs_answer, other.answered_by == "small model") and other.needs_answer.any()
    assert "No promise for these rows" in said and "agree with your model" not in said


@pytest.mark.parametrize("stored", [True, False])
def test_an_endpoint_is_called_for_the_sent_rows_that_have_no_answer(cli, out, data, tmp_path, monkeypatch, stored):
    old, new = answered_rows(200), answered_rows(60, seed=1)
    with endpoint(pd.concat([old, new]), monkeypatch) as server:
        line = f"{data(old)} model=openai model.name=large model.base_url={server.url} method.teacher=prompting"
        line += " train_size=0 method.tolerance=0.1" + " dataset.answer=null" * (not stored)
        model = icl_bench.load(cli(f"run {line}").out.split()[-1], out)
        assert len(server.asked) < 40 if stored else 160 < len(set(server.asked)) < 200
        server.asked.clear()
        found = model.predict(new.assign(said=new.said.where(new.index < 30)))
        called = new.text.isin(server.asked)
        sent = model.sent(new.text)
    assert set(found) == set(CLASSES) and np.array_equal(found[sent], new.said[sent]) and 0 < sent.mean() < 0.7
    assert np.array_equal(called, sent & ((new.index >= 30) | (not stored)))
