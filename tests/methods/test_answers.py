"""`stored_answers`, `answer_probe`, and `distill` with them as its teacher."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from cascades import answered_rows, endpoint
from helpers import answered_file, records
from hypothesis import given
from hypothesis import strategies as st

import icl_bench
from icl_bench.analysis.costs import Prices, cost_of
from icl_bench.analysis.curves import panels
from icl_bench.data.file_dataset import SAMPLE
from icl_bench.errors import InputError
from icl_bench.methods.combined.answer_weights import Joining, link_log_odds
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitted import PICKLE, Predictions
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.prompting.base import FittedPrompt
from icl_bench.sweep.planning.spec import Corpora
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import Run

OTHER = {"negative": "positive", "positive": "negative"}
PROBE = "method=answer_probe method.student=tfidf"


@pytest.fixture
def rows():
    """The sample, with the answers of a model that is wrong on every eighth row, and less sure there."""
    frame = pd.DataFrame(csv.DictReader(SAMPLE.read_text().splitlines()))
    wrong = frame.index % 8 == 0
    return frame.assign(said=frame.label.mask(wrong, frame.label.map(OTHER)), sure=np.where(wrong, 0.6, 0.99))


@pytest.fixture
def data(tmp_path):
    return lambda frame: answered_file(tmp_path, frame)


@pytest.fixture
def result(plan):
    """Of one run, with no record."""

    def run(line):
        [spec] = plan(line).runs.values()
        return evaluate(fit_method(spec.method, task := spec.task(Corpora())), task)

    return run


def test_raw_replies_score_as_bare_labels_do(rows, data, result):
    styles = ["{}", "**{}**", "Answer: {}.", '{{"label": "{}"}}', "<think>Not neutral.</think>\n{}"]
    raw = [styles[row % 5].format(said.upper()) for row, said in enumerate(rows.said)]
    words = rows.said.map({"negative": "Bad.", "positive": "good"})
    bare = result(f"{data(rows)} method=stored_answers")
    assert 0.8 < bare.metrics["accuracy"] < 0.95 and bare.probs is None and bare.metrics["labels_used"] == 0
    for line in (data(rows.assign(said=raw)), f"{data(rows.assign(said=words))} dataset.words=[bad,good]"):
        assert np.array_equal(result(f"{line} method=stored_answers").predicted, bare.predicted)


def test_a_gap_is_tested_for_no_method_and_a_reply_that_is_no_label_is_wrong(rows, data, result):
    line = data(rows.assign(said=rows.label.mask(rows.index % 2 == 0, "").mask(rows.index % 10 == 1, "No idea.")))
    stored, trained = (result(f"{line} {method}") for method in ("method=stored_answers", "method=tfidf"))
    assert np.array_equal(stored.labels, trained.labels) and 30 < len(stored.labels) < 60
    assert 0.1 < stored.metrics["unparsed_share"] == pytest.approx(1 - stored.metrics["accuracy"])
    assert stored.metrics["accuracy"] > 0.65


def test_a_confidence_is_the_answers_probability_and_a_missing_one_is_the_usual(rows, data, result):
    line = data(rows.assign(sure=rows.sure.mask(rows.index % 8 == 1)))
    found = result(f"{line} dataset.answer_confidence=sure method=stored_answers")
    right = found.predicted[0] == found.labels
    assert found.probs[0].max(axis=1) == pytest.approx(np.where(right, 0.99, 0.6))


@pytest.mark.parametrize(
    ("change", "line", "message"),
    [
        ({}, "dataset.answer=null", "Name it with dataset.answer=COLUMN"),
        ({"said": ""}, "", "The column 'said' of dataset.answer is empty"),
        ({"said": "thumbs up"}, "", "none of the classes, as 'thumbs up' (440)"),
    ],
)
def test_answers_that_cannot_be_used_are_refused_at_planning(cli, out, rows, data, change, line, message):
    assert message in cli(f"run {data(rows.assign(**change))} method=stored_answers {line}", status=1).err
    assert not records(out)


def test_no_other_method_sees_an_answer(rows, data, result):
    line = f"{data(rows.assign(said=rows.label))} method=tfidf train_size=16"
    assert np.array_equal(result(line).probs, result(f"{line} dataset.answer=null").probs)


def test_the_report_gives_a_break_even_point_and_a_cost_by_the_token(cli, out, rows, data):
    line = f"{data(rows)} method=stored_answers,tfidf,answer_probe method.student=tfidf method.prompt_tokens=1000"
    cli(f"run -m {line} train_size=8,64 seed=0,1")
    [panel] = panels(map(Run.of, records(out)), "accuracy")
    [comparison] = panel.comparisons
    assert comparison.general.name == "stored_answers" and comparison.result
    prices = Prices(label=0, predictions=1000, hour=0, million_tokens=2)
    costs = {curve.name: cost_of(curve, curve.sizes[-1], prices) for curve in panel.curves}
    assert 2 < costs["stored_answers"].total < 2.1 and costs["tfidf"].total == 0
    assert costs["answer_probe"].training / costs["answer_probe"].prediction == pytest.approx(64 / 1000, rel=0.1)


def test_labels_correct_a_model_that_errs_by_rule_and_confidences_help(rows, data, result):
    def accuracy(frame, more=""):
        return result(f"{data(frame)} {PROBE} train_size=full {more}").metrics["accuracy"]

    assert accuracy(rows.assign(said=rows.label.map(OTHER))) == 1
    assert accuracy(rows, "dataset.answer_confidence=sure") > accuracy(rows) + 0.03


@pytest.mark.parametrize("size", [0, 1, 2, 8])
def test_with_few_labels_it_follows_the_answers(rows, data, result, size):
    line = data(rows)
    joined = result(f"{line} {PROBE} train_size={size}")
    assert np.array_equal(joined.predicted, result(f"{line} method=stored_answers").predicted)
    assert joined.metrics["labels_used"] == size


def test_answers_of_other_rows_are_ignored(rows, data, result):
    """A word gives the class away, so that the probe can learn the answers where they belong to their rows."""
    rows["text"] += " " + rows.label
    line = f"{data(rows.assign(said=np.random.RandomState(0).permutation(rows.said)))} train_size=16"
    joined, alone = (result(f"{line} {method}") for method in (PROBE, "method=tfidf"))
    assert joined.metrics["answer_weight"] == 0 and joined.probs == pytest.approx(alone.probs)
    assert result(f"{data(rows)} train_size=16 {PROBE}").metrics["answer_weight"] > 0.5


def test_a_probe_that_foretells_the_answers_shows_that_they_belong_to_their_rows():
    random = np.random.RandomState(0)
    probe = random.dirichlet([4, 1, 1], 300)
    said = np.array([random.choice(3, p=row) for row in probe])
    shuffled = [link_log_odds(probe, random.permutation(said)) for _ in range(50)]
    assert link_log_odds(probe, said) > 3 and np.quantile(shuffled, 0.8) < 0 < link_log_odds(probe[:4], said[:4])


@given(st.integers(2, 5), st.integers(1, 12), st.integers(0, 99))
def test_the_joined_probabilities_sum_to_one_and_are_the_probes_at_a_gap(classes, size, seed):
    random = np.random.RandomState(seed)
    probes = random.dirichlet(np.ones(classes), (3, size)) * (np.arange(classes) >= seed % 2)  # which may lack a class
    probes /= probes.sum(axis=-1, keepdims=True)
    said = [Predictions(random.randint(-1, classes, size), random.dirichlet(np.ones(classes), size)) for _ in probes]
    joining = Joining.fit(probes[:2], said[:2], random.randint(classes, size=(2, size)), lambda: np.inf)
    probs = Joining.from_json(json.loads(json.dumps(joining.as_json()))).probabilities(probes[2], said[2])
    assert probs.sum(axis=1) == pytest.approx(1) and (joining.weights >= 0).all()
    assert np.array_equal(probs[gaps := said[2].labels < 0], probes[2][gaps])


def test_a_served_model_is_joined_as_its_stored_answers_are_and_asked_once_about_a_row(data, result, monkeypatch):
    line = f"{data(rows := answered_rows(150, wrong=0.3))} {PROBE} train_size=100"
    with endpoint(rows, monkeypatch) as server:
        served = result(f"{line} dataset.answer=null model=openai model.name=large model.base_url={server.url}")
    stored = result(line)
    assert served.probs == pytest.approx(stored.probs)
    assert stored.metrics["accuracy"] > result(f"{data(rows)} method=stored_answers").metrics["accuracy"]
    assert len(server.asked) == len(set(server.asked)) == 130


def test_a_teacher_with_examples_is_never_weighed_on_a_row_that_it_was_shown(result, tiny, monkeypatch):
    asked, predict = [], FittedPrompt.predict

    def watched(fitted, texts):
        asked.extend(text in [tuple(shot) for shot, _ in fitted.state["shots"]] for text in texts)
        return predict(fitted, texts)

    monkeypatch.setattr(FittedPrompt, "predict", watched)
    line = f"{PROBE} method.teacher=icl model.name={tiny('gpt2')} scoring=direct shots=4 train_size=10 test_size=3"
    assert result(line).metrics["labels_used"] == 10 and asked == [False] * 13


def test_the_student_learns_the_joined_labels_of_the_rows_that_have_an_answer_and_no_label(plan, rows, data):
    """The model has the two classes the wrong way round, which only the labels can tell."""
    frame = rows.assign(label=rows.label.where(rows.index < 100), said=rows.label.map(OTHER).where(rows.index < 400))
    line = f"{data(frame)} method=distill method.student=tfidf train_size=full"
    [spec] = plan(line, "method.teacher={name:answer_probe,student:tfidf}").runs.values()
    fitted = fit_method(spec.method, spec.task(Corpora()))
    taught = dict(zip(fitted.state["rows"], fitted.state["labels"], strict=True))
    assert taught == {row: int(rows.label[row] == "positive") for row in taught} and 290 <= len(taught) <= 300
    assert min(taught) >= 100 and max(taught) < 400 and spec.model is None and not spec.traits.reads_answers


def test_the_teacher_follows_the_data(plan, rows, data, no_hub):
    def teachers(line):
        return [
            spec.settings["method.teacher"] for spec in plan(f"-m {line} method=answer_probe,distill").runs.values()
        ]

    assert teachers(data(rows)) == ["stored_answers", "answer_probe"]
    assert teachers("model=flan_t5_base") == ["prompting", "prompting"]


def test_a_saved_model_reads_the_answer_column_of_a_frame(cli, out, rows, data, tmp_path):
    run_id = cli(f"run {data(rows)} dataset.answer_confidence=sure {PROBE} train_size=8").out.split()[-1]
    model = icl_bench.load(folder := icl_bench.load(run_id, out).save(tmp_path / "model"))
    new = pd.DataFrame({"Said": ["Positive!", "negative", None], "text": "One text.", "sure": [0.9, None, None]})
    assert model.predict(new).tolist() == ["positive", "negative", *model.predict(["One text."])]
    record = Records(out).find(run_id)
    tested = rows.loc[[int(name.partition(":")[2]) - 2 for name in record["details"]["test"]]]
    assert model.predict_proba(tested) == pytest.approx(np.array(record["details"]["probs"][0]), abs=1e-6)
    (folder / f"student-{PICKLE}").touch()
    with pytest.raises(InputError, match="could run code"):
        icl_bench.load(folder).predict(new)
