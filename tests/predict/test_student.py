"""The fast student: its regression, its proof, and `predict` with it, each against a plain reference."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import write_rows
from scipy import sparse, special
from tokenizers import Tokenizer, models, pre_tokenizers

from icl_bench.classifiers import review
from icl_bench.classifiers.classifier import Classifier
from icl_bench.classifiers.fast import student, teacher
from icl_bench.classifiers.fast.choices import FAST
from icl_bench.classifiers.fast.shortcut import Outputs, prove
from icl_bench.methods.fitted import Predictions
from icl_bench.predict import command, fast_path, streaming
from icl_bench.promises import RISK

WORDS = [f"w{number}" for number in range(60)]
WEIGHTS = dict(zip(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 3)), strict=True))


class Counter(Classifier):
    """Adds up its words' weights, with some `noise` that no student can learn. "not" turns the answer round."""

    def __init__(self, folder, noise):
        sample = {"hits": [90, 80, 70], "true": [110, 100, 90], "said": [110, 100, 90], "design_effects": [1, 1, 1]}
        about = {"classes": ["a", "b", "c"], "columns": ["text"], "library": "test", "held_out": {"sample": sample}}
        super().__init__(about | {"method": "a count"}, folder)
        self.noise, self.asked, self.limit = noise, [], np.inf

    def apply(self, texts):
        if len(self.asked) >= self.limit:
            raise OSError("The disk is full.")
        self.asked += texts
        return Predictions.of(special.softmax([self._logits(text.split()) for [text] in texts], axis=1))

    def _logits(self, words):
        total = sum(WEIGHTS.get(word, 0) for word in words)
        return (total + self.noise * np.sin(1e3 * total)) * (-1 if "not" in words else 1)


def texts_of(rows, seed=1):
    return list(map(" ".join, np.random.default_rng(seed).choice(WORDS, (rows, 6))))


@pytest.fixture
def model(tmp_path, monkeypatch):
    (folder := tmp_path / "model").mkdir()
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(["?", *WORDS])}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    model = Counter(folder, noise=0.5)
    for module in (teacher, fast_path):
        monkeypatch.setattr(module, "vocabulary_source", lambda _: (str(folder), None))
    monkeypatch.setattr(command, "load", lambda *_: model)
    monkeypatch.setattr(streaming, "WITHOUT_MODEL", 1000)
    for name, value in {"FEWEST_TO_TEACH": 5000, "FEWEST_LESSONS": 1200, "TESTED_ROWS": 1000}.items():
        monkeypatch.setattr(fast_path, name, value)
    return model


def labelled(cli, model, texts, *options):
    """The output, what was said, and the share of the labels that are the model's."""
    result = cli("predict", model.folder, write_rows(model.folder.with_name("a.csv"), zip(["text", *texts])), *options)
    found = pd.read_csv(result.out.strip())
    return found, result.err, np.mean(found.label == Counter(model.folder, model.noise).predict(texts))


def test_the_regression_is_the_exact_ridge():
    random = np.random.default_rng(0)
    counted, dense = sparse.csr_array(random.random((40, 12)) < 0.2, dtype=np.float32), random.normal(size=(40, 3))
    targets, features = random.normal(size=(40, 2)), np.hstack([counted.toarray(), dense])
    exact = np.linalg.solve(features.T @ features + student.PENALTY * np.eye(15), features.T @ targets)
    assert student.ridge(counted, dense, targets) == pytest.approx(exact, abs=1e-4)


def two_classes(logits, nearness=0.0):
    return Outputs(np.column_stack([-logits, logits]) / 2, np.zeros(len(logits)) + nearness)


def test_the_promise_is_seldom_broken():
    random, broken, free = np.random.default_rng(0), [], np.ones(1000, dtype=bool)
    leads = np.abs(random.normal(0, 3, 100_000))
    for _ in range(100):
        exact = two_classes((own := random.normal(0, 3, 1000)) + random.normal(size=1000))
        proof = prove(two_classes(own), exact, exact.labels, free, 0.01, 10**6, None)
        broken.append(np.mean(special.ndtr(-leads) * (leads >= proof.lead)) > 0.01)
        assert proof.share > 0.4
    assert np.mean(broken) <= 2 * RISK


@pytest.mark.parametrize("rough", [0, 0.005])
def test_on_a_short_file_the_promise_holds_for_that_file_and_the_student_answers_more(rough):
    random, broken, gains = np.random.default_rng(0), [], []
    own = random.normal(0, 3, 1500)
    exact, own = two_classes(own + random.normal(size=1500)), two_classes(own)
    behind, leads = exact.labels ^ (random.random(1500) < rough), np.ptp(own.logits, axis=1)
    for trial in range(200):
        drawn = random.permutation(1500)[:500]
        sample = own.at(drawn), exact.at(drawn), behind[drawn], np.ones(500, dtype=bool), 0.03
        proof = prove(*sample, 1500, None)
        labels = np.where(leads >= proof.lead, own.labels, behind)
        labels[drawn] = behind[drawn]
        broken.append(np.mean(labels != exact.labels) > 0.03)
        gains += [proof.share - prove(*sample, 10**6, None).share] if trial < 10 else []
    assert 0 < np.mean(broken) <= 1.5 * RISK and min(gains) > 0


def test_a_student_that_would_lose_a_rare_class_or_the_marks_for_review_is_refused():
    random, free = np.random.default_rng(0), np.ones(3000, dtype=bool)
    own = random.normal(-5, 1, 3000)
    exact = two_classes(np.where(np.arange(3000) < 12, 5, own))  # within the tolerance, and all of that class
    assert prove(two_classes(own), exact, exact.labels, free, 0.01, 10**6, None) is None
    own, near = random.normal(0, 3, 3000), random.normal(0.7, 0.05, 3000)
    tested = review.Tested(two_classes(own, near).signs, None, np.arange(3000))
    exact = two_classes(own, near - 0.4 * (np.arange(3000) < 600))
    assert prove(exact, exact, exact.labels, free, 0.01, 10**6, tested).share > 0.99
    assert prove(two_classes(own, near), exact, exact.labels, free, 0.01, 10**6, tested) is None


def test_on_a_sorted_file_it_keeps_its_promise_and_goes_on_after_a_failure(cli, out, model):
    texts = np.array(texts_of(8000))
    texts = [*texts[np.argsort(Counter(model.folder, 0.5).predict(texts))], *[f"not {texts[0]}"] * 200]
    found, said, agreeing = labelled(cli, model, texts)
    assert "at least 99% of all rows" in said and agreeing >= 0.99 and len(model.asked) < 0.6 * len(texts)
    plain, plainly, all_agree = labelled(cli, model, texts, "--no-student")
    assert "student" not in plainly and all_agree == 1
    assert found.confidence.quantile([0.2, 0.5, 0.8]).tolist() == pytest.approx(
        plain.confidence.quantile([0.2, 0.5, 0.8]).tolist(), abs=0.02
    )
    widths = [
        np.diff(pd.Series(own).str.extract(r"b: .*mix, (.*?)% to (.*?)%").astype(float)) for own in (said, plainly)
    ]
    assert widths[0] > widths[1] + 0.3
    shutil.rmtree(out / "cache")
    for model.limit in (500, 1500):  # during the lessons, and during the blocks
        model.asked = []
        cli("predict", model.folder, model.folder.with_name("a.csv"), status=1)
    model.limit = np.inf
    again, said, _ = labelled(cli, model, texts)
    assert again.equals(found) and "from an earlier command" in said and "at least 99% of all rows" in said


def test_a_student_that_cannot_keep_close_is_not_used(cli, model):
    model.noise = 5
    _, said, agreeing = labelled(cli, model, texts := texts_of(5100))
    assert "is not used" in said and agreeing == 1 and len(model.asked) < 1.05 * len(texts)


def test_a_saved_student_answers_only_where_the_file_bears_it_out(cli, model):
    own, lessons = teacher.Teacher(model, model.apply, model.apply), list(zip(texts_of(1500, 2)))
    own.student(teacher.Answered(lessons, own.outputs(lessons))).save(Path(model.folder, FAST))
    model.asked = []
    _, said, agreeing = labelled(cli, model, texts := texts_of(3100))
    assert "at least 98.5% of all rows" in said and agreeing > 0.985 and len(model.asked) < 0.6 * len(texts)
    _, said, fewer = labelled(cli, model, texts, "--tolerance=5")
    assert "at least 95% of all rows" in said and 0.95 < fewer < agreeing
    _, said, agreeing = labelled(cli, model, [f"not {text}" if at % 10 == 0 else text for at, text in enumerate(texts)])
    assert "is not used" in said and agreeing == 1


@pytest.mark.parametrize("keys", [{"student": False}, {"precision": "int8"}, {"target_accuracy": 0.9}])
def test_options_that_need_the_model_itself_turn_the_student_off(keys):
    assert streaming.Options().allows_student and not streaming.Options(**keys).allows_student
