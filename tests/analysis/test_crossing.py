"""Break-even points: cases worked out by hand, and the interval's coverage."""

from dataclasses import replace
from math import inf, isnan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy.interpolate import PchipInterpolator
from scipy.special import expit
from scipy.stats import t, ttest_1samp
from sklearn.metrics import f1_score

from benchmarks.coverage import coverage, false_gains, false_winners
from benchmarks.fields import FIELDS, NEW_FIELDS
from benchmarks.random_fields import HARD, simulated
from benchmarks.scenarios import POWERS_OF_2, SCENARIOS, answers
from icl_bench import break_even
from icl_bench.analysis.statistics.band import t_squared
from icl_bench.analysis.statistics.differences import holm, paired_test
from icl_bench.analysis.statistics.forecast import PowerLaw, extrapolate
from icl_bench.analysis.statistics.row_variance import contributions, shared_variance
from icl_bench.analysis.statistics.score_table import ScoreTable
from icl_bench.analysis.statistics.shape import shapes_of
from icl_bench.errors import InputError
from icl_bench.tracking.runs import RowResults

SIZES = [10, 100, 1000]
FLAT = np.full((3, 3), 0.6)


def seeds(means, deviation=0.0):
    return np.array(means) + deviation * np.array([[-1], [0], [1]])


def test_all_three_zones():
    result = break_even(SIZES, seeds([0.5, 0.7, 0.9], 0.15), seeds([0.6] * 3, 0.05))
    assert (result.on_average, result.beyond_deviation) == approx((10**1.5, 10**2.5))
    assert list(result.zones) == ["worse", "on_average", "always"]
    assert sum(result.zones.values(), ()) == approx((10, 10**1.5, 10**1.5, 10**2.5, 10**2.5, 1000))
    assert result.interval == (10, approx(1000, rel=0.5)) and result.dominant == "seeds" and not result.too_few_seeds


def test_ahead_from_the_start_is_at_most_the_smallest_size():
    result = break_even(SIZES, seeds([0.7, 0.8, 0.9], 0.01), FLAT)
    assert (result.on_average, result.beyond_deviation, result.interval) == (10, 10, (10, 10))
    assert result.at_most and result.zones == {"always": (10, 1000)}


def test_never_ahead_and_a_tie_are_not_reached():
    result = break_even(SIZES, seeds([0.4, 0.5, 0.6]), FLAT)
    assert (result.on_average, result.beyond_deviation, result.interval) == (inf, inf, (inf, inf))
    assert result.zones == {"worse": (10, 1000)}


def test_ahead_only_on_average():
    result = break_even(SIZES, seeds([0.65] * 3, 0.1), FLAT)
    assert result.beyond_deviation == inf and result.zones == {"on_average": (10, 1000)}


def test_only_a_lasting_lead_counts():
    result = break_even(SIZES, seeds([0.7, 0.5, 0.9]), FLAT)
    assert 100 < result.on_average < 1000 and result.crossings == 2
    assert break_even(SIZES, seeds([0.5, 0.7, 0.5]), FLAT).on_average == inf


def test_one_seed_has_no_interval():
    result = break_even(SIZES, [[0.5, 0.7, 0.9]], FLAT[:1])
    assert result.on_average == approx(10**1.5) and all(map(isnan, (result.beyond_deviation, *result.interval)))


def test_a_missing_run_takes_its_partner_with_it():
    ours, theirs = seeds([0.5, 0.7, 0.9]), FLAT.copy()
    ours[0, 1], theirs[0, 1] = np.nan, 0.99
    assert (result := break_even(SIZES, ours, theirs)).on_average == approx(10**1.5) and result.seeds == 2


@pytest.mark.parametrize("sizes", [[10, 100], [0, 1, 2], [5, 5, 6]])
def test_bad_sizes_are_refused(sizes):
    with pytest.raises(InputError):
        break_even(sizes, FLAT, FLAT)


@given(arrays(float, (2, 4, 3), elements=st.integers(0, 100).map(lambda value: value / 100)), st.permutations(range(3)))
def test_the_points_are_ordered_and_the_order_of_sizes_does_not_matter(scores, order):
    result = break_even(SIZES, *scores)
    assert result.on_average <= result.beyond_deviation * (1 + 1e-9) and result.interval[0] <= result.interval[1]
    assert break_even(np.array(SIZES)[order], *scores[:, :, order]) == result


@pytest.mark.parametrize("name", SCENARIOS | FIELDS)
def test_the_interval_covers_the_true_crossing(name):
    """A quick part of `python -m benchmarks.coverage`. With so few trials, 95% can come out as 92%."""
    scenario = (SCENARIOS | FIELDS)[name]
    found = coverage(replace(scenario, test_rows=min(250, scenario.test_rows)), (3, 8), 80)
    assert np.mean([own.held for own in found]) >= 0.92


@pytest.mark.parametrize("fixed", [{}, *HARD.values()])
def test_the_interval_covers_on_fields_drawn_at_random(fixed):
    """A quick part of `python -m benchmarks.random_fields`. Straight lines between sizes cover 82% of the hardest."""
    found = simulated(60, 3, **fixed)
    assert found.held.mean() >= 0.92 and found.ratio.median() < (3.5 if fixed else 5)


def shape_through(sizes, means):
    """Log sizes from the first to the last, and the curve's score, upper bound and lower bound there."""
    table = ScoreTable.of(np.zeros(len(sizes)), sizes, means[:, None], None)
    places = np.geomspace(sizes[0], sizes[-1], 200).clip(sizes[0], sizes[-1])
    found = shapes_of(table, np.ones(len(sizes), dtype=bool), places)
    return np.log(places), found.score[:, 0], *(found.score + found.slack * [[[1]], [[-1]]])[..., 0]


@given(st.dictionaries(st.integers(1, 5000), st.integers(0, 20), min_size=2, max_size=6))
def test_between_sizes_a_curve_is_scipys_monotone_cubic(points):
    sizes, means = np.array(sorted(points.items())).T / [[1], [20]]
    places, score, upper, lower = shape_through(sizes, means)
    assert score == approx(PchipInterpolator(np.log(sizes), means)(places), abs=1e-6)
    assert (lower <= score).all() and (score <= upper).all()


@given(st.floats(0.8, 3.5), st.floats(1.5, 5), st.floats(-2, 2), st.floats(-0.6, 0.6))
def test_any_logistic_lies_within_the_slack(slope, spacing, middle, rise):
    sizes = spacing ** np.arange(-3.0, 4)
    places, _, upper, lower = shape_through(sizes, rise * expit(slope * (np.log(sizes) - middle)))
    true = rise * expit(slope * (places - middle))
    assert (lower - 1e-3 <= true).all() and (true <= upper + 1e-3).all()


def test_seeds_that_were_added_at_some_sizes_widen_the_margin():
    ours = np.array([0.5, 0.7, 0.9]) + np.random.default_rng(0).normal(0, 0.01, (6, 3))
    ours[:, 0], flat = 0.5, np.full((6, 3), 0.6)
    whole = break_even(SIZES, ours, flat).last_gap
    ours[3:, 0] = np.nan
    refined = break_even(SIZES, ours, flat).last_gap
    assert refined.high - refined.mean > 1.1 * (whole.high - whole.mean)


def test_the_interval_is_narrow_enough_to_be_an_answer():
    three, five, ten = coverage(SCENARIOS["smooth"], (3, 5, 10), 150)
    assert three.ratio <= 5.5 and five.ratio <= 3.5 and ten.ratio <= 2.0
    assert coverage(replace(FIELDS["four tied on each side"], pool=400), [3], 100)[0].ratio <= 9


def test_a_contender_whose_collapsed_runs_keep_it_from_leading_still_counts_in_the_interval():
    [found] = coverage(NEW_FIELDS["probe, then tuning that collapses"], [5], 150)
    assert found.held >= 0.93


def test_the_estimate_is_not_drawn_toward_the_kink_between_two_contenders():
    [found] = coverage(replace(FIELDS["mixed"], sizes=POWERS_OF_2), [20], 100)
    assert found.estimate == approx(1, abs=0.07) and found.held >= 0.92


@given(st.floats(1, 500))
def test_the_table_of_t_is_scipys(freedom):
    assert t_squared(np.array(freedom)) == approx(t.ppf(0.975, freedom) ** 2, rel=1e-5)


@given(st.integers(0, 1000), st.sampled_from([None, 30, 50]))
def test_the_tables_shared_variance_is_that_of_a_paired_test(seed, pool):
    ids, [right] = answers([np.full((4, 2), 0.7)], 30, pool, np.random.default_rng(seed))
    table = ScoreTable.of(np.arange(2), np.ones(2), right.mean(axis=-1).T, list(zip(ids, right, strict=True)))
    plain = shared_variance(list(zip(ids, right[:, 0] - right[:, 1], strict=True)))
    assert table.shared_in(np.array([1, -1])) == approx(plain, abs=1e-7)


def test_a_collapse_widens_only_the_end_that_it_can_move():
    ours = seeds([0.3, 0.62, 0.64, 0.66], 0.002)
    ahead = break_even([10, 11, 100, 1000], ours, np.full((3, 4), 0.6))
    behind = break_even([10, 11, 100, 1000], ours, np.full((3, 4), 0.65))
    assert ahead.interval[1] > 50 and behind.interval[0] > 100


def test_fixed_test_rows_are_an_error_that_only_the_rows_show():
    scenario, random, held = SCENARIOS["250 fixed test rows"], np.random.default_rng(0), 0
    for _ in range(40):
        ours, theirs, rows = scenario.draw(20, random)
        low, high = break_even(scenario.sizes, ours, theirs).interval
        held += low <= scenario.truth <= high
    assert held < 28 and break_even(scenario.sizes, ours, theirs, rows).dominant == "test rows"
    with pytest.raises(InputError, match="for each seed"):
        break_even(scenario.sizes, ours, theirs, (rows[0], rows[1][:, 1:]))


def test_a_coarse_grid_or_a_collapse_is_named_as_the_main_error():
    assert break_even(SIZES, seeds([0.52, 0.7, 0.8], 0.002), FLAT).dominant == "interpolation"
    assert break_even([100, 110, 200], seeds([0.3, 0.59, 0.62], 0.002), FLAT).dominant == "collapsed runs"
    assert break_even([2, 16, 128], seeds([0.3, 0.595, 0.7], 0.002), FLAT).dominant == "interpolation"  # it only learns


def test_useless_criteria_and_tied_methods_seldom_give_a_finding():
    assert false_gains(10, 5, 150) <= 0.07
    assert false_winners(20, 400, deterministic=False) <= 0.07 and false_winners(5, 400, deterministic=True) <= 0.07


def test_one_row_in_two_hundred_is_no_difference():
    rows = [(np.arange(200), np.eye(200)[0])] * 5
    gap, p = paired_test([0.005] * 5, shared_variance(rows))
    assert (gap.low, gap.high, p) == approx((-0.0048, 0.0148, 0.316), abs=1e-3)


def test_without_shared_rows_the_test_is_students():
    gaps = [0.1, 0.3, 0.15, 0.02]
    assert paired_test(gaps).p == approx(ttest_1samp(gaps, 0).pvalue, rel=1e-4)
    assert holm([0.01, np.nan, 0.04, 0.03]) == approx([0.03, np.nan, 0.06, 0.06], nan_ok=True)


@given(st.integers(0, 1000))
def test_a_rows_contribution_to_macro_f1_is_the_effect_of_weighing_it_more(seed):
    random = np.random.RandomState(seed)
    labels, said = np.append(random.randint(0, 3, 27), [0, 1, 2]), random.randint(-1, 3, 30)
    found, weights = contributions(RowResults(np.arange(30), labels, said[None]), "f1_macro"), np.ones(30)
    weights[seed % 30] += 1e-6
    before, after = (
        f1_score(labels, said, labels=[0, 1, 2], average="macro", sample_weight=w) for w in (None, weights)
    )
    assert found[seed % 30] == approx(30 * (after - before) / 1e-6, abs=1e-4)


def test_a_forecast_follows_its_power_law_and_needs_a_span_of_sizes():
    sizes = [1, 25, 100, 400]
    ahead = extrapolate(sizes, [0.99, *(1 - size**-0.3 for size in sizes[1:])], 0.0, 4, PowerLaw(0.5, -0.1, 0.3, 0))
    gain = 400**-0.3 * (1 - 4**-0.25)
    assert ahead == approx((1600, 1 - 400**-0.3 + gain, ahead.score - 0.588 * gain, ahead.score + 0.588 * gain))
    early = extrapolate([5, 25], [0.4, 0.5], 0.0, 4)
    later = extrapolate([80, 400], [0.4, 0.5], 0.0, 4)
    assert (early.score, early.high - early.low) == approx((later.score, 2 * (later.high - later.low)))
    assert extrapolate([200, 400], [0.7, 0.8], 0.0, 2) is None


def test_a_paired_difference():
    gap = paired_test([0.1, 0.2, 0.3]).difference
    assert gap == approx((0.2, 0.2 - 4.302653 * 0.1 / 3**0.5, 0.2 + 4.302653 * 0.1 / 3**0.5, 3))
