import numpy as np
import pytest
from scipy import stats
from scipy.stats import ks_2samp

from icl_bench.promises import (
    effective_rows,
    few_among_the_rest,
    fewest_rows,
    highest_rate,
    last_passed,
    lowest_rate,
    no_worse,
    shift,
    unlike,
)


@pytest.mark.parametrize(("events", "rows"), [(0, 1), (1, 1), (0, 299), (7, 40), (39, 40), (40, 40), (120, 9000)])
def test_the_bounds_on_a_rate_are_scipys_exact_ones(events, rows):
    below, above = (stats.binomtest(events, rows, alternative=side).proportion_ci(0.99) for side in ("greater", "less"))
    assert lowest_rate(events, rows, 0.01) == pytest.approx(below.low, abs=1e-9)
    assert highest_rate(events, rows, 0.01) == pytest.approx(above.high, abs=1e-9)


@pytest.mark.parametrize(("rows", "population", "most"), [(20, 60, 6), (100, 300, 12), (100, 5000, 300)])
def test_too_many_among_the_rest_pass_with_at_most_the_risk_however_many_there_are(rows, population, most):
    passing = np.array([events for events in range(rows) if few_among_the_rest(events, rows, population, most)])
    totals = range(min(population, 3 * most))
    risks = [stats.hypergeom.pmf(passing[total - passing > most], population, total, rows).sum() for total in totals]
    assert 0.01 < max(risks) <= 0.05
    assert few_among_the_rest(rows, rows, rows, 0) and not few_among_the_rest(0, rows, population, -1)


def test_no_rows_show_nothing():
    assert (lowest_rate(0, 0), highest_rate(0, 0)) == (0, 1)
    assert not no_worse(0, 0, 0, 0.01)


@pytest.mark.parametrize(("rate", "risk"), [(0.01, 0.05), (0.01, 0.01), (0.1, 0.05)])
def test_the_fewest_rows_just_show_the_rate_in_both_tests(rate, risk):
    rows = fewest_rows(rate, risk)
    assert highest_rate(0, rows, risk) <= rate < highest_rate(0, rows - 1, risk)
    assert not no_worse(0, 0, rows - 1, rate, risk)


def test_a_sequence_ends_at_its_first_failure():
    found = [last_passed(passed) for passed in ([], [False, True], [True, True, False, True], [True] * 3)]
    assert found == [None, None, 1, 2]


@pytest.mark.parametrize(("rows", "tolerance", "risk"), [(20, 0.1, 0.05), (150, 0.01, 0.04), (385, 0.01, 0.04)])
def test_a_model_that_is_too_far_behind_passes_with_at_most_the_risk_and_little_of_it_is_wasted(rows, tolerance, risk):
    wins, losses = np.nonzero(np.add.outer(np.arange(rows + 1), np.arange(rows + 1)) <= rows)
    passed = no_worse(wins, losses, rows, tolerance, risk)
    outcomes, random = np.column_stack([wins, losses, rows - wins - losses])[passed], np.random.default_rng(0)
    risks = []
    for behind in [tolerance] * 40 + [1.5 * tolerance] * 5:
        won = (1 - behind) / 2 * random.random() ** 3
        risks.append(stats.multinomial.pmf(outcomes, rows, [won, won + behind, 1 - 2 * won - behind]).sum())
    assert 0.75 * risk < max(risks) <= risk * 1.001


def test_thresholds_in_sequence_break_the_promise_at_most_as_often_as_allowed_where_the_best_of_all_does_not():
    random, rates = np.random.default_rng(0), np.full(30, 0.101)
    passed = highest_rate(random.binomial(400, rates, size=(2000, 30)), 400) <= 0.1
    assert np.mean([last_passed(own) is not None for own in passed]) <= 0.05 < 0.5 < passed.any(axis=1).mean()


def test_rows_of_another_kind_are_told_apart_and_rows_of_the_same_kind_are_not():
    tested, *others = np.random.default_rng(0).normal(size=(101, 300))
    assert sum(unlike(tested, own) for own in others) <= 1 and not unlike(tested, [])
    assert unlike(tested, others[0] - 0.5, lower=True) and unlike(tested, others[0] + 0.5)
    assert not unlike(tested, others[0] + 0.5, lower=True)


def test_the_shift_is_scipys_distance_and_the_share_of_foreign_rows():
    random = np.random.RandomState(0)
    tested, new = random.normal(size=2000).round(1), random.normal(size=3000).round(1)
    new[:600] -= 9
    assert shift(tested, new) == pytest.approx(ks_2samp(tested, new).statistic)
    assert shift(tested, new, lower=True) == pytest.approx(0.2, abs=0.02)
    assert shift(tested, new, lower=True, independent=0.01) == shift(new, tested, lower=True) == 0


def test_rows_of_one_unit_count_as_one():
    assert effective_rows([5, 3, 9]).tolist() == [1, 2, 3] and effective_rows([7] * 4).tolist() == [1] * 4
    assert effective_rows([1, 2, 1, 3]).tolist() == pytest.approx([1, 2, 9 / 5, 16 / 6])
