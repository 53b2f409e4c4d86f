"""Many classes, rare classes, and lists of words for numbered classes."""

import numpy as np
import pytest
from helpers import TESTS, records, write_rows
from hypothesis import given
from hypothesis import strategies as st

from icl_bench.data.wordings import natural_order
from icl_bench.errors import InputError
from icl_bench.methods import baselines

NUMBERED = f"dataset=file dataset.path={TESTS / 'inputs/classes/numbered-labels.csv'}"
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


@pytest.fixture
def data(tmp_path):
    """Gives the overrides for a file whose classes have these numbers of rows."""

    def write(counts, name="rows"):
        rows = [(f"about item{at}, {name} {row}", f"k{at}") for at, own in enumerate(counts) for row in range(own)]
        return write_rows(tmp_path / f"{name}.csv", [("text", "label"), *rows])

    return write


def test_a_list_meets_numbered_labels_in_numerical_order(plan, no_hub):
    listed, right = ",".join(WORDS), {str(number): word for number, word in enumerate(WORDS)}
    found = plan(f"{NUMBERED} dataset.words=[{listed}] method=prompting prompt=question")
    [spec] = found.pending
    classes = spec.task(found.corpora).corpus.classes
    assert dict(zip(classes, spec.template.label_words, strict=True)) == right
    assert "0 is zero, 1 is one, 2 is two" in "".join(found.summary())
    [spec] = plan(f"{NUMBERED} dataset.hypotheses=[{listed}] method=nli model=bart_large_mnli").pending
    assert dict(zip(classes, spec.method.hypotheses, strict=True)) == right
    [spec] = plan(f"{NUMBERED} method=pdo_up dev_size=8 method.prior={str(list(range(11))).replace(' ', '')}").pending
    assert spec.method.prior == tuple(map(int, classes))


@given(st.lists(st.integers(-300, 3000), unique=True), st.sampled_from(["{}", "{}.5", "P{}", "{} stars"]))
def test_labels_are_ordered_as_people_count(numbers, frame):
    numbers = numbers if frame in ("{}", "{}.5") else list(set(map(abs, numbers)))
    assert [numbers[at] for at in natural_order(list(map(frame.format, numbers)))] == sorted(numbers)


def test_a_prompt_that_cannot_list_all_classes_is_left_out_with_the_reason(plan, tiny, data):
    line = f"dataset=file dataset.path={data([2] * 1000)} model.name={tiny('gpt2')} train_size=20"
    found = plan(f"{line} method=prompting,prompt_ensemble,best_prompt prompt=minimal,question scoring=direct")
    kept = [(spec.names["method"], spec.setup.prompt) for spec in found.runs.values()]
    assert kept == [("prompting", "minimal"), ("best_prompt", None)] and not found.causes(skipped=False)
    assert all("With 1,000 classes, the wording" in cause and "holds 1,024" in cause for cause in found.causes(True))
    assert sum("method=best_prompt leaves that wording out" in warning for warning in found.warnings) == 4
    with pytest.raises(InputError, match="the wording question has"):
        plan(f"{line} method=best_prompt method.wordings=[question]")
    assert plan(f"dataset=file dataset.path={data([2] * 300)} model.name={tiny('gpt2')} method=prompting").pending


def test_rare_classes_are_named_with_what_they_do_to_the_score(plan, data):
    files = f"dataset.path={data([20, 20, 2, 2, 0])} dataset.test_path={data([4, 4, 0, 1, 1], 'test')}"
    said = "".join(plan(f"dataset=file {files} method=tfidf").summary())
    assert "fewer than 5 rows: k2, k3, k4. Those with no test row can't be scored: k2." in said
    assert "make up 50 of its 100 points, and 20.0% of the test rows" in said
    assert "No training row has k4, so a model that learns only from rows scores at most 75.0" in said
    assert "fewer than" not in "".join(plan(f"dataset=file dataset.path={data([5, 20])} method=tfidf").summary())


def test_a_thousand_classes_run_with_a_bounded_regression(cli, out, data, monkeypatch):
    monkeypatch.setattr(baselines, "MOST_WEIGHTS", 1_100_000)
    widths, fit = [], baselines.balanced_regression
    monkeypatch.setattr(baselines, "balanced_regression", lambda *args: widths.append(args[0].shape[1]) or fit(*args))
    files = f"dataset.path={data([2] * 1000)} dataset.test_path={data([1] * 50, 'test')}"
    cli(f"run dataset=file {files} method=tfidf train_size=full")
    [record] = records(out, details=True)
    assert widths == [1100] and np.shape(record["details"]["probs"]) == (1, 50, 1000)
    assert record["metrics"]["accuracy"] > 0.3
