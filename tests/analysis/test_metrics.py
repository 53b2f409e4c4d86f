"""Macro-F1 with untested classes, MCC, and the metrics of ordered classes."""

import json
import shutil
import warnings

import numpy as np
import pytest
from helpers import records, tracked, write_rows
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

import icl_bench
from icl_bench.advice.contenders.held_out import HeldOut
from icl_bench.advice.decision.other_scores import other_scores
from icl_bench.analysis.statistics.row_variance import contributions
from icl_bench.data.labels import bin_names
from icl_bench.errors import InputError
from icl_bench.metrics import Scale, f1_macro, label_scores
from icl_bench.ordered_classes import class_values
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import RowResults

STARS = Scale((1.0, 2.0, 3.0, 4.0, 5.0), 0)
NEW = ("mcc", "mae", "mae_score", "kappa")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=30))
def test_the_scores_are_scikit_learns(pairs):
    labels, predicted = np.array(pairs).T
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "f1_macro": reference.f1_score(labels, predicted, average="macro"),
            "mcc": reference.matthews_corrcoef(labels, predicted),
            "mae": reference.mean_absolute_error(labels, predicted),
            "kappa": np.nan_to_num(
                reference.cohen_kappa_score(labels, predicted, labels=range(5), weights="quadratic")
            ),
        }
    found = label_scores(labels, predicted, STARS)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_an_answer_that_is_no_label_is_as_far_off_as_any_can_be():
    found = label_scores(np.array([0, 3, 2]), np.array([-1, -1, 2]), STARS)
    assert (found["mae"], found["mae_score"]) == pytest.approx((7 / 3, 5 / 12))


@pytest.mark.parametrize("metric", ["f1_macro", *NEW])
def test_a_rows_contribution_is_what_one_more_such_row_changes(metric):
    random = np.random.RandomState(0)
    labels = random.randint(4, size=4000)
    predicted = np.where(random.rand(4000) < 0.5, labels, random.randint(-1, 5, size=4000))
    scale = Scale(STARS.values, 1)
    found = contributions(RowResults(np.arange(4000), labels, predicted[None], scale), metric)
    before = label_scores(labels, predicted, scale)[metric]
    for row in range(30):
        after = label_scores(np.append(labels, labels[row]), np.append(predicted, predicted[row]), scale)[metric]
        assert 4001 * (after - before) == pytest.approx(found[row] - found.mean(), abs=0.01)


@pytest.mark.parametrize(("shares", "recall"), [([50, 49, 1], [0.9, 0.9, 0]), ([1] * 60, [0.8] * 60)])
def test_small_test_sets_score_as_a_large_one_whether_they_miss_a_rare_class_or_any(shares, recall):
    random, size = np.random.RandomState(0), len(shares)
    labels = random.choice(size, (400, 50), p=np.divide(shares, sum(shares)))
    wrong = (labels + 1) % (2 if size == 3 else size)
    predicted = np.where(random.rand(400, 50) < np.take(recall, labels), labels, wrong)
    small = [f1_macro(true, said, size - len(set(true))) for true, said in zip(labels, predicted, strict=True)]
    assert np.mean(small) == pytest.approx(f1_macro(labels.ravel(), predicted.ravel()), abs=0.04)


@pytest.mark.parametrize(
    ("classes", "values"),
    [
        (["1", "10", "2"], (1, 10, 2)),
        (["1 star", "2 Stars", "4.5 stars"], (1, 2, 4.5)),
        (["Very_Negative", "neutral", "positive"], (0, 2, 3)),
        (["high", "low", "medium"], (3, 1, 2)),
        (["0", "1"], ()),
        (["1", "2", "unsure"], ()),
        (list(map(str, range(77))), ()),
    ],
)
def test_which_classes_are_ordered(classes, values):
    assert class_values(classes) == values


def ratings(folder, names=("1", "2", "3", "10")):
    """The last class has two rows."""
    words = ["poor", "fair", "good", "rare"]
    rows = [
        (f"{words[(at + (at % 7 == 0)) % 3]} {chr(97 + at % 26)}{chr(97 + at // 26)}", names[at % 3])
        for at in range(150)
    ]
    rows += [("one of a kind", names[3]), ("like no other", names[3])]
    return ["dataset=file", f"dataset.path={write_rows(folder / 'ratings.csv', [('text', 'label'), *rows])}"]


def test_a_class_that_the_test_rows_miss_counts_as_zero(out, tmp_path):
    runs = icl_bench.run(
        *ratings(tmp_path), "method=tfidf", "train_size=full", "split=pooled", "seed=0,1,2", output_dir=out
    )
    assert runs.classes_missing.max() == 1
    for record in records(out, details=True):
        labels, [predicted] = record["details"]["labels"], record["details"]["predicted"]
        expected = reference.f1_score(labels, predicted, labels=range(4), average="macro", zero_division=0)
        assert record["metrics"]["f1_macro"] == pytest.approx(expected)
        true, said = (np.array(record["details"]["classes"], dtype=float)[own] for own in (labels, predicted))
        assert record["metrics"]["mae"] == pytest.approx(np.abs(true - said).mean())


def test_older_runs_get_the_scores_in_every_view_with_nothing_computed_again(out, tmp_path, empty_store, monkeypatch):
    line = [*ratings(tmp_path), "method=tfidf", "train_size=9,full", "split=pooled", "seed=0,1"]
    shown = ["f1_macro", *NEW]
    expected = icl_bench.run(*line, output_dir=out)[shown]
    old, copy = tmp_path / "old", tmp_path / "copy"
    for record in records(out, details=True):
        record["metrics"] = {name: value for name, value in record["metrics"].items() if name not in NEW}
        record["metrics"]["f1_macro"] = f1_macro(
            *map(np.array, (record["details"]["labels"], record["details"]["predicted"][0]))
        )
        Records(old).write(record)
    shutil.copy(empty_store, old)
    with monkeypatch.context() as patch:
        patch.setattr("icl_bench.tracking.records.current_metrics", lambda record: record["metrics"])
        assert (icl_bench.results(old).f1_macro > expected.f1_macro).any() and "mcc" not in tracked(old)[0].data.metrics
    (ledger := old / "mlflow.ledger").write_text(ledger.read_text().replace(" linked", ""))
    shutil.copytree(old, copy, ignore=shutil.ignore_patterns("records"))
    sets, before = ({"train_size": "full"}, {"train_size": 9}), records(old)
    for metric in ("f1_macro", "mcc", "kappa", "mae"):
        theirs, ours = (icl_bench.compare(*sets, folder, metric=metric) for folder in (copy, out))
        assert (theirs.difference, *theirs.interval) == pytest.approx((ours.difference, *ours.interval))
    assert icl_bench.results(old)[shown].equals(expected) and len(tracked(old)) == 4
    assert icl_bench.run(*line, output_dir=old)[shown].equals(expected)
    assert json.dumps(records(old)) == json.dumps(before)


def test_the_report_takes_a_metric_of_ordered_classes_where_there_is_one(out, tmp_path, capsys):
    icl_bench.run("dataset=sample", "method=tfidf", output_dir=out)
    with pytest.raises(InputError, match="those of sample have no known order"):
        icl_bench.tables(out, metric="kappa")
    runs = icl_bench.run(*ratings(tmp_path), "method=tfidf", "train_size=9,full", "seed=0,1", output_dir=out)
    front = icl_bench.tables(out, metric="mae")["cost-front"]
    assert "Left out 1 run" in capsys.readouterr().err
    best = 100 * (1 - runs.mae[runs.train_size == "full"].mean() / 9)
    assert front["closeness, 1 - MAE / range (%)"].max() == pytest.approx(best, abs=0.05)


def test_advise_pools_the_folds_and_gives_the_errors_of_ratings(out, tmp_path):
    icl_bench.run(*ratings(tmp_path), "method=tfidf", "train_size=full", "split=folds", "seed=range(5)", output_dir=out)
    folds, rows = records(out, details=True), {f"train:{line}": line for line in range(200)}
    whole = HeldOut.of(folds, rows)
    assert whole.score == pytest.approx(reference.f1_score(whole.labels, whole.predicted, average="macro"))
    errors = sum(own["metrics"]["mae"] * own["metrics"]["test_rows"] for own in folds)
    assert f"off by {errors / 152:.2f} on average" in other_scores(whole)
    part = HeldOut.of([own for own in folds if own["metrics"]["classes_missing"]], rows)
    assert part.score == pytest.approx(part.without([]).score * 3 / 4)


def test_classes_of_any_name_take_a_given_order_and_bins_their_own(out, tmp_path):
    line = [*ratings(tmp_path, ("poor", "fair", "good", "Very_good")), "method=majority", "split=folds"]
    with pytest.raises(InputError, match="must name each class once"):
        icl_bench.run(*line, "dataset.order=[poor,good]", output_dir=out)
    named = icl_bench.run(*line, "dataset.order=[poor,fair,good,very good]", output_dir=out)
    [details] = (record["details"] for record in records(out, details=True))
    places = np.array([["poor", "fair", "good", "Very_good"].index(name) for name in details["classes"]])
    assert named.mae.item() == pytest.approx(np.abs(places[details["labels"]] - places[details["predicted"]]).mean())
    assert class_values([bin_names([-1, 2.5, 10])[at] for at in (3, 0, 2)]) == (3, 0, 2)
    assert class_values(bin_names([-1, 2.5, 10])) == (0, 1, 2, 3)
