"""Each side's best: who contends at a size, the third side, and the choice among contenders."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest
from pytest import approx
from scipy.interpolate import PchipInterpolator

from benchmarks.coverage import flattery
from benchmarks.fields import FIELDS, Contender, Field, behind, head_start, prompt
from icl_bench.analysis.best_against_best import best_against_best
from icl_bench.analysis.curves import panels
from icl_bench.analysis.sentences import crossing_text, saving_sentence, sentence
from icl_bench.analysis.statistics.crossing import crossing_of
from icl_bench.analysis.statistics.row_variance import units_of
from icl_bench.analysis.statistics.sides import PAIRS
from icl_bench.tracking.runs import RowResults
from tests.made_up_runs import run

ROWS = 4000


def contender(role, scores, seeds=range(3), read=None, **params):
    """Runs of a score for each size, on rows that are the same for all, and of which the first are answered rightly."""
    ids = np.arange(ROWS)
    labels, found = ids // 2 % 2, []
    for size, score in scores.items():
        right = ids // 4 < round(score * ROWS / 4)
        rows = RowResults(ids, labels, np.where(right, labels, 1 - labels)[None])
        for seed in seeds:
            own = run(score, {"study": "break-even", "role": role}, method=role, train_size=size, seed=seed, **params)
            used = (read or {}).get(size, 0 if size == "none" else size)
            found.append(replace(own, rows=rows, metrics=own.metrics | {"labels_used": used}))
    return found


def best(runs):
    [panel] = panels(runs, "accuracy")
    return best_against_best(panel)


def reaches(scores, level):
    """The size at which SciPy's monotone cubic through scores at 10, 100 and 1,000 labels does."""
    [found] = PchipInterpolator([1, 2, 3], scores).solve(level, extrapolate=False)
    return 10**found


TUNED = contender("specialised", {10: 0.5, 100: 0.7, 1000: 0.9})
PROMPT = contender("general", {"none": 0.6})


@pytest.mark.parametrize("role", ["general", "specialised", "combined"])
def test_a_contender_counts_at_the_labels_that_it_read(role):
    [panel] = panels(contender(role, {8: 0.8, 32: 0.85, 500: 0.9}, read={8: 66, 32: 90, 500: 100}), "accuracy")
    [curve] = panel.curves
    found = [{run.params["train_size"] for run in curve.within(labels).values()} for labels in (8, 65, 66, 99, 100)]
    assert found == [set(), set(), {"8"}, {"32"}, {"500"}]


def test_a_prompt_that_read_more_labels_than_its_size_is_no_rival_at_that_size():
    found = best(TUNED + PROMPT + contender("general", {10: 0.8, 100: 0.8}, read={10: 66, 100: 156}, shots=8))
    assert [found.curves["general"].mean(size) for size in (10, 100)] == approx([0.6, 0.8])


def test_the_combined_side_has_its_own_curve_crossings_and_savings():
    found = best(TUNED + PROMPT + contender("combined", {0: 0.6, 10: 0.7, 100: 0.8, 1000: 0.85}))
    assert [found.curves["combined"].mean(size) for size in (10, 100, 1000)] == approx([0.7, 0.8, 0.85])
    crossings = [found.comparisons[pair].result.on_average for pair in PAIRS]
    assert crossings[:2] == approx([10**1.5, 10])
    assert reaches([0.7, 0.8, 0.85], 0.3 + 0.2 * np.log10(crossings[2])) == approx(crossings[2], rel=0.01)
    assert found.comparison is found.comparisons["specialised", "general"] and len(found.panel.comparisons) == 1
    assert {labels: needs.on_average for labels, needs in found.savings} == approx(
        {0: 10**1.5, 10: 100, 100: 10**2.5, 1000: 10**2.75}
    )
    assert "needs 10 labels where tuning alone needs about 100 (3 seeds; 95%" in saving_sentence(found.savings[1], "It")


def test_the_combined_side_needs_only_one_other():
    found = best(TUNED + contender("combined", {10: 0.92, 100: 0.95}))
    assert "specialised has not overtaken combined" in sentence(found.comparison)
    assert "has not caught up at 1,000" in saving_sentence(found.savings[0], "It")
    assert best(PROMPT + contender("combined", {10: 0.5, 100: 0.7})).comparison.result.on_average == approx(10**1.5)


def test_a_side_is_not_carried_beyond_its_largest_size_unless_it_reads_no_labels():
    found = best(TUNED + contender("combined", {10: 0.75, 100: 0.8}))
    assert found.comparison.result.sizes == (10, 100) and found.comparison.result.on_average == inf
    found = best(TUNED + PROMPT + contender("combined", {0: 0.8}))
    assert found.comparisons["specialised", "combined"].result.on_average == approx(10**2.5)
    assert found.comparisons["combined", "general"].result is None and found.savings[0].labels == 0


def as_runs(field, ids, right):
    """A simulated study as the report meets it."""
    found = []
    for number, (own, answers) in enumerate(zip(field.contenders, right, strict=True)):
        for (seed, at), _ in np.ndenumerate(answers[..., 0]):
            if seed >= own.lost:
                size, hits = field.labels(own)[at] or "none", answers[seed, at] > 0
                about = {"study": "break-even", "role": own.role}
                item = run(hits.mean(), about, method=f"m{number}", train_size=size, seed=seed)
                rows = RowResults(ids[seed], labels := ids[seed] // 2 % 2, np.where(hits, labels, 1 - labels)[None])
                found.append(replace(item, rows=rows))
    return found


@pytest.mark.parametrize("pool", [None, 400, 1000])
def test_the_report_gets_what_the_simulation_measures(pool):
    field = replace(FIELDS["mixed, a loser lacks a seed"], pool=pool)
    field = replace(field, contenders=(*field.contenders, head_start(sizes=slice(3))))
    drawn = field.runs(4, np.random.default_rng(0))
    found, sides = best(as_runs(field, *drawn)), field.sides(*drawn)
    pairs = [(item.result, crossing_of(sides.band(pair))) for pair, item in found.comparisons.items()]
    pairs += [(ours.needs, theirs.needs) for ours, theirs in zip(found.savings, sides.savings(), strict=True)]
    assert len(pairs) == 6
    for ours, theirs in pairs:
        assert (ours.on_average, *ours.interval) == approx((theirs.on_average, *theirs.interval), rel=1e-4)


def copied(runs, copies, known=True):
    """Each test row so many times, as a family that is numbered anew in each seed."""
    found = []
    for item in runs:
        ids, labels, said = (np.repeat(part, copies, axis=-1) for part in item.rows[:3])
        families = (ids + item.seed) % 1000 if known else None
        rows = RowResults(ids + 10_000 * (np.arange(len(ids)) % copies), labels, said, families=families)
        found.append(replace(item, rows=rows))
    return found


@pytest.mark.parametrize("pool", [400, 1000])
def test_copies_of_the_test_rows_narrow_nothing_where_their_families_are_known(pool):
    field = replace(FIELDS["mixed"], pool=pool, sizes=(10, 50, 100, 250, 500))
    runs = as_runs(field, *field.runs(5, np.random.default_rng(0)))

    def ends(runs):
        found = best(runs).comparison
        return np.array([found.result.interval, found.lead.difference[1:3], found.specialised.forecasts[0][2:]])

    assert ends(copied(runs, 3)) == approx(whole := ends(runs), rel=1e-4)
    assert (np.diff(ends(copied(runs, 3, known=False))) < 0.99 * np.diff(whole)).all()


def test_a_family_is_one_unit_though_each_seed_tests_a_part_of_it():
    seeds = [([1, 2, 7], [0, 0, 1]), ([8, 3, 2], [0, 1, 1]), ([3, 7], None)]
    rows = [[RowResults(np.array(ids), None, None, families=own and np.array(own))] for ids, own in seeds]
    assert [own.tolist() for own in units_of(rows)] == [[1, 1, 7], [8, 1, 1], [1, 7]]


def test_a_sides_curve_is_the_plain_mean_of_its_best_method_at_each_size():
    field = FIELDS["mixed"]
    found = best(as_runs(field, *field.runs(3, np.random.default_rng(1))))
    for side, curve in found.curves.items():
        for size in field.sizes:
            highest = max(own.mean(size) for own in found.panel.curves if own.role == side)
            assert (curve.mean(size), found.winners[side][size][0].mean(size)) == approx((highest, highest))


@pytest.mark.parametrize(("pool", "seeds"), [(None, 3), (400, 3), (400, 10)])
def test_four_tied_methods_do_not_flatter_their_side(pool, seeds):
    fair, naive = flattery(seeds, 500, pool)
    assert abs(fair) < 0.0015 and naive > 0.01


def test_a_losers_missing_seed_changes_nothing():
    field = Field((Contender(), Contender(), behind(0.3), prompt(), prompt(0.3)))
    runs = as_runs(field, *field.runs(3, np.random.default_rng(0)))
    whole = best(runs).comparison.result
    for kept in ([0, 1], [2]):
        found = best([own for own in runs if own.params["method"] not in ("m2", "m4") or own.seed in kept])
        result = found.comparison.result
        assert (result.on_average, *result.interval, result.seeds) == approx((whole.on_average, *whole.interval, 3))
        assert {len(own) for curve in found.curves.values() for own in curve.runs.values()} == {3}


def test_a_winners_missing_seed_is_not_answered_by_a_loser():
    weak = contender("specialised", {10: 0.3, 100: 0.4, 1000: 0.5}, range(8), lr=2)
    found = best(TUNED + weak + contender("general", {"none": 0.6}, range(8)))
    assert found.comparison.result.on_average == approx(10**1.5)
    assert found.curves["specialised"].scores(100) == approx(dict.fromkeys(range(3), 0.7))


def test_each_contender_is_interpolated_before_the_choice():
    steep = contender("specialised", {10: 0.3, 100: 0.45, 1000: 0.95}, lr=2)
    level = contender("specialised", {10: 0.55, 100: 0.6, 1000: 0.65}, lr=3)
    rivals = contender("general", {"none": 0.7}) + contender("general", {"none": 0.5}, shots=0)
    found = best(steep + level + rivals)
    assert found.comparison.result.on_average == approx(reaches([0.3, 0.45, 0.95], 0.7), rel=0.002)
    assert [[own.name[-2] for own in found.winners["specialised"][size]] for size in (100, 1000)] == [["3"], ["2"]]
    [weak] = [curve for curve in found.panel.curves if curve.example.params["shots"] == "0"]
    assert found.against(weak).result.at_most


def test_a_prompt_that_reads_labels_enters_at_that_size():
    costly = contender("general", {"none": 0.85}, read={"none": 200}, shots=200)
    assert best(TUNED + PROMPT + costly).comparison.result.on_average == approx(10**2.75)
    costly = contender("general", {"none": 0.82}, read={"none": 500}, shots=500)
    assert best(TUNED + PROMPT + costly).comparison.result.on_average == approx(10**1.5)


def test_an_open_crossing_says_what_is_known():
    short = contender("specialised", {10: 0.3, 100: 0.4, 1000: 0.5}, lr=2)
    found = best(short + PROMPT + contender("general", {"none": 0.4}, shots=0)).comparison
    assert crossing_text(found.result) == "not reached (>1,000)"
    assert sentence(found).endswith(  # a tenth of 4,000 rows differ: 1.96 * sqrt(0.1 * 0.9 / 4000) = 0.0093
        "At 1,000 labels it is 10.0 points behind (95% interval: 9.1 to 10.9). It takes at least 1,000 labels."
    )
