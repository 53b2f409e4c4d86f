"""`compare` and `break_even` on sets of runs."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import icl_bench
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
    with pytest.raises(InputError, match="they differ in dataset"):
        difference_of(on("a", ours), on("b", PROMPT), "accuracy")


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        (TUNED, PROMPT, "first set's runs differ in train_size"),
        (TUNED[:1], PROMPT[1:], "no seed in common"),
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
