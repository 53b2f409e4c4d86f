"""The summary of several datasets."""

import math

import numpy as np
import pytest
from made_up_runs import blocks, prompted, tuned
from scipy import stats

from icl_bench.analysis.curves import panels
from icl_bench.analysis.report.break_even.across_datasets import bounds_text
from icl_bench.analysis.report.break_even.contenders import contender_titles
from icl_bench.analysis.statistics.across_datasets import median_crossing, standing
from icl_bench.analysis.statistics.crossing import BreakEven


def seen(truth, first=10, last=1000):
    """What a study of those sizes shows of a crossing."""
    return BreakEven(max(truth, first) if truth <= last else math.inf, math.nan, (0, 0), (first, last), 3, 1)


@pytest.mark.parametrize(
    ("results", "text"),
    [
        ([seen(20), seen(50), seen(5000)], "50"),  # without the open one, it would be 32
        ([seen(20), seen(5000), seen(5000)], "more than 1,000"),
        ([seen(2), seen(3), seen(500)], "at most 10"),
        ([seen(25), seen(100)], "50"),
        ([seen(40), seen(5000)], "more than 200"),
        ([seen(2), seen(5000)], "unknown"),
        ([seen(20), seen(500), seen(5000, last=100)], "100 to 500"),
    ],
)
def test_open_crossings_count_in_the_median(results, text):
    assert bounds_text(median_crossing(results).bounds) == text


@pytest.mark.parametrize("datasets", [5, 6, 9, 20])
def test_the_medians_bounds_always_hold_and_its_interval_covers(datasets):
    random, covered = np.random.RandomState(datasets), []
    for _ in range(600):
        truths = 100 * np.exp(random.normal(0, 2, datasets))
        found = median_crossing([seen(truth, random.choice([4, 32]), random.choice([128, 2000])) for truth in truths])
        assert found.bounds[0] * 0.999 <= np.exp(np.median(np.log(truths))) <= found.bounds[1] * 1.001
        covered.append(found.interval[0] <= 100 <= found.interval[1])
    assert np.mean(covered) >= 0.95
    interval = median_crossing([seen(20 + at) for at in range(datasets)]).interval
    assert interval == {5: (0, math.inf), 6: (20, 25), 9: (21, 27), 20: (25, 34)}[datasets]


def test_ranks_and_chances_equal_a_plain_count():
    random = np.random.RandomState(0)
    scores = {
        name: [{seed: random.randint(4) / 4 for seed in range(5) if seed == 0 or random.rand() < 0.7} for _ in range(6)]
        for name in "abcd"
    }
    found = standing(scores)
    means = [[np.mean(list(own.values())) for own in scores[name]] for name in scores]
    assert list(found.ranks.values()) == pytest.approx(stats.rankdata(-np.round(means, 9), axis=0).mean(axis=1))
    for (ours, theirs), chance in found.chances.items():
        shares = [
            np.mean([(a[seed] > b[seed]) + (a[seed] == b[seed]) / 2 for seed in a.keys() & b.keys()])
            for a, b in zip(scores[ours], scores[theirs], strict=True)
        ]
        assert chance == pytest.approx(np.mean(shares))


def test_a_method_is_the_same_on_all_datasets_unless_one_dataset_has_it_twice():
    runs = tuned(lr=1, epochs=3) + tuned(lr=2, epochs=3) + tuned(lr=2, epochs=9, dataset="e")
    titles = contender_titles(panels(runs, "accuracy"))
    assert list(titles.values()) == ["BERT fine-tuning (lr=1)", "BERT fine-tuning (lr=2)", "BERT fine-tuning (lr=2)"]


def test_the_report_sums_up_each_dataset_once():
    curves = {"a": (0.5, 0.7, 0.9), "b": (0.3, 0.4, 0.5), "c": (0.3, 0.5, 0.7)}
    runs = [item for name, own in curves.items() for item in tuned(own, dataset=name) + prompted(dataset=name)]
    runs += tuned(seeds=[0], dataset="a", test_size=9) + prompted([0], dataset="a", test_size=9)
    runs += tuned(dataset="b", lr=2)[:1]
    figures, tables, lines = blocks(runs[:-1])
    assert "Over 3 datasets" in lines[4] and "prompt is 316. On 1 it is not ahead" in lines[4]
    assert tables["break-even"].rows[-1] == ["Median of 3 datasets", "BERT fine-tuning", "316"]
    assert tables["across-datasets"].rows[-2:] == [
        ["1,000 labels", "2", "BERT fine-tuning", "70.0", "1.3", "67", ""],
        ["1,000 labels", "1", "t5 prompting", "60.0", "1.7", "", "33"],
    ]
    assert len(figures["across-datasets"].facets) == 2
    assert "Left out: 1 method" in blocks(runs)[1]["across-datasets"].caption
    assert "across-datasets" not in blocks(tuned() + prompted())[1]
