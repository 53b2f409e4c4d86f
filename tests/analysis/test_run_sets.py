"""`compare` and `break_even` on sets of runs."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import icl_bench
from benchmarks.one_seed import coverage
from icl_bench.analysis.best_against_best import best_against_best
from icl_bench.analysis.curves import panels
from icl_bench.analysis.paired_runs import mean_difference
from icl_bench.analysis.run_sets import crossing_between, difference_of, headline_of
from icl_bench.comparisons import break_even, compare
from icl_bench.errors import InputError
from tests.made_up_runs import answered, prompted, tuned


def with_rows(runs, seed=0):
    """Every seed has the same rows, and a method finds the same ones hard."""
    hardness = np.random.RandomState(seed).rand(300)
    return [answered(item, hardness < item.metrics["accuracy"]) for item in runs]


TUNED, OTHER = with_rows(tuned()), with_rows(tuned((0.66, 0.68, 0.7), lr=2), 1)
PROMPT = with_rows(prompted(), 2)


def test_a_difference_is_the_reports():
    found = difference_of(TUNED[3:6], PROMPT[:2], "accuracy")
    gap, p = mean_difference([[{run.seed: run for run in own} for own in (TUNED[3:6], PROMPT[:2])]], "accuracy")
    assert (found.difference, *found.interval, found.p, found.seeds, found.unpaired) == approx((*gap[:3], p, 2, 1))


def test_sets_that_span_datasets_are_paired_within_each_and_their_rows_are_independent():
    def on(name, runs):
        return [replace(run, params=run.params | {"dataset": name, "dataset.digest": name}) for run in runs]

    ours = with_rows(prompted(shots=1), 3)
    one = difference_of(ours, PROMPT, "accuracy")
    two = difference_of(on("a", ours) + on("b", ours), on("b", PROMPT) + on("a", PROMPT), "accuracy")
    assert two.difference == approx(one.difference) and np.ptp(two.interval) == approx(np.ptp(one.interval) / 2**0.5)
    with pytest.raises(InputError, match=r"too few test rows.* differ in dataset"):
        difference_of(on("a", ours), on("b", PROMPT), "accuracy")


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        (TUNED, PROMPT, "first set's runs differ in train_size"),
        (tuned()[:3], PROMPT, "predictions are not stored"),
    ],
)
def test_what_cannot_be_paired_is_refused(ours, theirs, words):
    with pytest.raises(InputError, match=words):
        difference_of(ours, theirs, "accuracy")


def test_crossings_of_runs_are_the_reports():
    [pair], [field] = panels(TUNED + PROMPT, "accuracy"), panels(TUNED + OTHER + PROMPT, "accuracy")
    for ours, result in (
        (TUNED, pair.comparisons[0].result),
        (TUNED + OTHER, best_against_best(field).comparison.result),
    ):
        for found in (headline_of(ours + PROMPT, "accuracy"), crossing_between(ours, PROMPT, "accuracy")):
            assert (found.on_average, *found.interval) == approx((result.on_average, *result.interval))
    assert 50 < crossing_between(TUNED, OTHER, "accuracy").on_average < 130
    with pytest.raises(InputError, match="the one that learns"):
        crossing_between(PROMPT, with_rows(prompted(shots=2)), "accuracy")
    with pytest.raises(InputError, match="on several: d; e"):
        headline_of(TUNED + PROMPT + with_rows(tuned(dataset="e")), "accuracy")


def test_stored_runs_are_given_as_rows_filters_or_ids(out):
    grid = ("dataset=sample", "train_size=10,100", "seed=range(3)")
    runs = icl_bench.run(*grid, "method=tfidf,majority", output_dir=out)
    ours, theirs = runs[runs.method == "tfidf"], runs[runs.method == "majority"]
    gain = compare(ours, theirs, out)
    assert gain.difference == approx(ours.f1_macro.mean() - theirs.f1_macro.mean()) and gain.seeds == 3
    assert gain == compare({"method": "tfidf"}, theirs.run_id, out)
    assert break_even(ours, theirs, output_dir=out).on_average < 100
    for call, words in (
        (lambda: compare(ours, ["nonsense"], out), "has no run 'nonsense'"),
        (lambda: compare(ours, theirs[:0], out), "no finished run"),
        (lambda: break_even([10, 100], [[0.5, 0.7]], output_dir=out), "sizes and two arrays"),
        (lambda: break_even(output_dir=out), "a tuned method and a prompt"),
    ):
        with pytest.raises(InputError, match=words):
            call()


def test_one_seed_gives_an_interval_from_the_rows_which_counts_a_family_once():
    right = np.arange(100) >= 20
    ours, theirs = answered(TUNED[0], right | (np.arange(100) < 12)), answered(PROMPT[0], right)
    found = difference_of([ours], [theirs], "accuracy")
    margin = np.sqrt(stats.t.ppf(0.975, 99) ** 2 * 0.12 * 0.88 / 99 + 1.96**2 * 2 / 100**2)
    assert found.interval == approx((0.12 - margin, 0.12 + margin), abs=1e-5) and found.p < 0.01
    assert (found.rests_on, found.seeds, found.test_rows) == ("test rows alone", 1, 100)
    in_fours = replace(ours, rows=ours.rows._replace(families=np.arange(100) // 4))
    assert difference_of([theirs], [in_fours], "accuracy").p > 0.05
    same = difference_of([ours], [ours], "f1_macro")
    assert same.interval[0] < 0 == same.difference < same.interval[1] and same.p == 1


def test_the_interval_for_one_seed_covers_where_few_rows_differ_and_a_class_is_rare():
    assert coverage([0.95, 0.05], 200, 0.1, 1, "f1_macro", trials=200, seed=99) >= 0.93


def test_sets_with_no_seed_in_common_are_paired_in_order():
    later = [replace(run, params=run.params | {"seed": str(run.seed + 7)}) for run in PROMPT]
    assert difference_of(TUNED[:3], later, "accuracy") == difference_of(TUNED[:3], PROMPT, "accuracy")
