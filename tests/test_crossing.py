"""Break-even points: cases worked out by hand, and the interval's coverage."""

from math import inf, isnan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx

from icl_bench import break_even
from icl_bench.analysis.differences import paired_difference
from icl_bench.errors import InputError

SIZES = [10, 100, 1000]
FLAT = np.full((3, 3), 0.6)


def seeds(means, deviation=0.0):
    return np.array(means) + deviation * np.array([[-1], [0], [1]])


def test_all_three_zones():
    result = break_even(SIZES, seeds([0.5, 0.7, 0.9], 0.15), seeds([0.6] * 3, 0.05))
    assert (result.on_average, result.beyond_deviation) == approx((10**1.5, 10**2.5))
    assert list(result.zones) == ["worse", "on_average", "always"]
    assert sum(result.zones.values(), ()) == approx((10, 10**1.5, 10**1.5, 10**2.5, 10**2.5, 1000))
    assert result.interval == approx((10, 100)) and result.too_few_seeds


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
    assert result.on_average == approx(10**2.25) and result.crossings == 2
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


def test_the_interval_covers_a_known_crossing():
    random, sizes, covered = np.random.RandomState(0), np.array([10, 50, 100, 250, 500, 1000]), 0
    for _ in range(500):
        split = random.normal(0, 0.02, (20, 1))  # a seed's test rows are easy or hard for both
        ours = 0.8 + 0.06 * np.log(sizes / 160) + split + random.normal(0, 0.05, (20, 6))
        low, high = break_even(sizes, ours, 0.8 + split + random.normal(0, 0.01, (20, 6))).interval
        covered += low <= 160 <= high
    print(f"coverage: {covered / 500}")
    assert 450 <= covered <= 495


def test_a_paired_difference():
    gap = paired_difference({0: 0.6, 1: 0.8, 2: 0.9, 5: 0.0}, {0: 0.5, 1: 0.6, 2: 0.6})
    assert gap == approx((0.2, 0.2 - 4.302653 * 0.1 / 3**0.5, 0.2 + 4.302653 * 0.1 / 3**0.5, 3))
