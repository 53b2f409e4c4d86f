"""Choosing the next runs: one round by `--budget`, and rounds `--until` an interval is narrow."""

import csv
import shlex
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.fields import FIELDS, LEVEL, Contender, Field, behind, head_start, prompt
from benchmarks.refining import CASES, Study, at_the_stop, cost_everywhere, refined
from benchmarks.scenarios import smooth
from icl_bench.analysis.curves import panels
from icl_bench.analysis.refining.narrowing import Narrowing, by_seconds
from icl_bench.analysis.refining.next_round import Market, next_round
from icl_bench.analysis.statistics.sides import PAIRS
from icl_bench.errors import InputError
from icl_bench.sweep.refining import refine_once
from tests.helpers import records
from tests.made_up_runs import answered, no_pictures, prompted, run, tuned


def with_rows(runs, rows=200):
    random = np.random.RandomState(0)
    runs = [answered(item, random.rand(rows) < item.metrics["accuracy"]) for item in runs]
    return [replace(item, metrics=item.metrics | {"test_rows": rows, "seconds": 1.0}) for item in runs]


@pytest.fixture
def once(capsys):
    """Gives the arguments of each command that one round prints, their number of runs, and what it says."""

    def call(runs, budget):
        assert refine_once(panels(runs, "accuracy"), [], budget, launch=False)
        out, err = capsys.readouterr()
        commands = [line.removeprefix("icl-bench run -m ") for line in out.splitlines()]
        return commands, sum(np.prod([own.count(",") + 1 for own in line.split()]) for line in commands), err

    return call


def test_one_round_halves_the_bracket_first_and_keeps_to_its_budget(once):
    runs = with_rows(tuned() + prompted(), 5000)
    assert once(runs, 4)[0] == once(runs, 99)[0] == ["method=finetune seed=0,1,2 train_size=32"]
    _, number, said = once(runs, 2)
    assert number <= 2 and "would need --budget 3" in said
    with pytest.raises(InputError, match="nothing to refine"):
        once(with_rows(tuned()), 99)


def on_fixed_rows(rows, spread):
    """A curve with no wide bracket, whose seeds lie `spread` apart, and a prompt. Both ran with a `test_size`."""
    ours, theirs = np.random.RandomState(1).rand(2, rows)
    about, sizes = {"study": "break-even", "role": "specialised"}, np.geomspace(2, 2000, 25).round().astype(int)
    return [answered(item, theirs < 0.6) for item in prompted(test_size=500)] + [
        answered(
            run(0, about, method="finetune", train_size=size, seed=seed, test_size=500),
            ours < 0.3 + 0.07 * np.log(size) + spread * (seed - 1),
        )
        for size in sizes
        for seed in range(3)
    ]


def test_one_round_adds_seeds_where_they_are_the_limit_and_nothing_to_a_narrow_interval(once):
    runs = on_fixed_rows(20_000, 0.03)
    rounds = {budget: once(runs, budget) for budget in (4, 11, 99)}
    assert 0 < rounds[4][1] <= 4 < rounds[11][1] <= 11 < rounds[99][1] <= 99
    assert all(" seed=3,4" in command for command in rounds[99][0])
    commands, _, said = once(on_fixed_rows(20_000, 0.001), 99)
    assert not commands and "as narrow as was asked" in said


def test_one_round_goes_beyond_the_sizes_at_one_run_each(once):
    runs = with_rows(tuned((0.3, 0.4, 0.5)) + prompted())
    assert once(runs, 3)[0] == ["method=finetune seed=0,1,2 train_size=full"]


def test_one_round_says_when_only_more_rows_will_help(once):
    commands, _, said = once(on_fixed_rows(100, 0.01), 99)
    assert not commands and "too few test rows" in said and "Raise test_size" in said


@no_pictures()
def test_refines_commands_extend_the_same_curves(cli, out, tiny):
    cli(
        f"run -m experiment=small_break_even dataset=sample model=gpt2 model.name={tiny('gpt2')} "
        f"method=prompting,tfidf train_size=10,full scoring=direct test_size=20 seed=0"
    )
    printed = cli("refine --budget 6").out.splitlines()
    assert printed and len(records(out)) == 3
    for line in printed:
        cli("run", *shlex.split(line)[2:])
    cli("refine --budget 6 --launch")
    assert 9 < len(records(out)) <= 15
    page = cli("report").out.strip()
    assert page == str(out / "report/index.html") and len(list(out.glob("report/figures/zones-*.png"))) == 1
    assert len(list(csv.reader((out / "report/tables/variance-sample.csv").open()))) == 2


def test_until_covers_at_its_stop_for_under_half_the_cost():
    """A quick part of `python -m benchmarks.refining`."""
    held, cost, _, reasons = at_the_stop(CASES["mixed, fresh rows"], 50)
    assert held >= 0.9 and reasons == {"reached": 50} and cost < cost_everywhere(CASES["mixed, fresh rows"], 10)[0] / 2


def studied(field, seed=0):
    study = Study(field, np.random.default_rng(seed))
    return refined(study)[0], study, {cell: len(runs) for cell, runs in study.right.items()}


def test_only_contenders_and_sizes_that_can_matter_get_more_seeds():
    reason, _, seeds = studied(Field((Contender(), behind(0.25), prompt(), prompt(0.25))))
    assert reason == "reached" and {number for (contender, _), number in seeds.items() if contender in (1, 3)} == {3}
    assert seeds[0, 10] == seeds[0, 10_000] == 3 and max(seeds.values()) > 5


@pytest.mark.parametrize("sizes", [(10, 100, 1000, 10_000), (10, 20, 40), (1000, 4000)])
def test_sizes_are_added_within_a_coarse_grid_and_beyond_a_short_one(sizes):
    reason, study, _ = studied(Field((Contender(), prompt()), sizes))
    result = study.result()
    assert reason == "reached" and result.closed and 100 < result.on_average < 290
    assert any(85 < size < 340 for size in set(result.sizes) - set(sizes))


def steep(sizes):
    return 0.42 + 0.47 * expit(3.5 * np.log(sizes / 110))


def test_a_size_is_bought_for_a_curve_that_may_rise_early_in_its_bracket():
    """The steep one is far behind at 64 labels and ahead at 256, and no seeds can say where it passes the prompt."""
    calm = {"spread": lambda _: 0.003}
    field = Field((Contender(steep, **calm), behind(-0.001, **calm), prompt()), (16, 64, 256, 1024), test_rows=2000)
    study = Study(field, np.random.default_rng(0))
    study.buy(dict.fromkeys(study.right, 15))
    assert study.result().dominant == "interpolation"
    prices = np.ones(len(study.right))
    assert next_round(study.sides(), PAIRS[0], Market(prices, prices, 2, 10_000), 1.3).seeds == {
        (0, 128): 15,
        (1, 128): 15,
    }
    assert refined(study)[0] == "reached" and study.result().interval[0] < field.truth < study.result().interval[1]


def test_a_narrow_interval_from_three_seeds_is_confirmed_with_more(once):
    commands, _, _ = once(on_fixed_rows(20_000, 0.008), 99)
    assert commands and all("seed=3,4,5,6,7,8,9" in command for command in commands)


def test_test_rows_are_bought_where_they_are_the_limit_and_named_where_there_are_no_more():
    field = Field((Contender(), prompt()), test_rows=200)
    reason, study, _ = studied(replace(field, pool=6400))
    assert reason == "reached" and study.rows >= 800
    assert studied(replace(field, pool=200))[0] == "rows"


def test_it_says_why_more_will_not_help():
    level = Contender(lambda sizes: LEVEL + 0.0005 * np.log(sizes / 170))
    reason, _, seeds = studied(Field((level, prompt())))
    assert reason == "parallel" and max(seeds.values()) < 100
    reason, study, seeds = studied(Field((Contender(lambda sizes: smooth(sizes) - 0.25), prompt()), (10, 100)))
    assert reason == "labels" and study.result().at_least == 10_000 and max(seeds.values()) == 3


def test_the_combined_side_is_refined_too():
    reason, _, seeds = studied(Field((Contender(), head_start(0.03), prompt()), pair=PAIRS[2], test_rows=2000))
    assert reason == "reached" and seeds[2, 0] == 3 and max(seeds[1, size] for size in (100, 250)) > 3


@pytest.mark.parametrize("seconds", [0.5, 5, 20, 100])
def test_a_round_keeps_to_its_time(seconds):
    study = Study(FIELDS["mixed"], np.random.default_rng(3))
    prices = {cell: study.price(cell)[0] for cell in sorted(study.right)}
    market = Market(np.array([*prices.values()]), np.zeros(len(prices)), 2, 10_000)
    bought = next_round(study.sides(), PAIRS[0], market, 1.5, seconds)
    cost = sum((number - 3 * (cell in prices)) * study.price(cell)[0] for cell, number in bought.seeds.items())
    assert (bought.stop == "budget") == (cost == 0) and cost <= seconds and (cost > 0 or seconds < 20)


def test_an_interrupted_move_to_more_test_rows_is_finished_first():
    before = with_rows(tuned(test_size=200) + tuned((0.2, 0.2, 0.2), test_size=200, lr=9) + prompted(test_size=200))
    found = panels(before + with_rows(tuned(test_size=800)[:6], 800), "accuracy")
    [status], steps, _ = Narrowing(2, partial(by_seconds, lambda _: 800)).next_steps(found, 3600)
    assert status.panel.test_rows == 200 and sorted(step.arguments()[1:] for step in steps) == [
        ["method=finetune", "seed=0,1,2", "train_size=1000", "test_size=800"],
        ["method=prompting", "seed=0,1,2", "test_size=800"],
    ]


def test_a_stray_run_on_more_test_rows_does_not_move_the_study_there():
    runs = with_rows(tuned(test_size=200) + prompted(test_size=200)) + with_rows(tuned()[:1], 800)
    [status], steps, _ = Narrowing(2, partial(by_seconds, lambda _: 200)).next_steps(panels(runs, "accuracy"), 3600)
    assert status.panel.test_rows == 200 and {step.test_size for step in steps} == {None}


def test_runs_that_never_arrive_are_given_up():
    found, narrowing, asked = (
        panels(with_rows(tuned() + prompted()), "accuracy"),
        Narrowing(1.2, partial(by_seconds, lambda _: 200)),
        [],
    )
    for _ in range(20):
        [status], steps, _ = narrowing.next_steps(found, 3600)
        asked += [(step.curve.name, size, seed) for step in steps for size in step.sizes for seed in step.seeds]
    assert status.stop and not steps and 0 < len(set(asked)) == len(asked)


PRESET = """# @package _global_
hydra:
  sweeper:
    params: {dataset: sample, split: stratified, test_size: 20}
    grids:
      prompt: {model: gpt2, model.name: %s, method: prompting, scoring: direct, seed: 0}
      trained: {method: tfidf, method.c: 3, train_size: "2,128", seed: "0,1"}
"""


def test_until_runs_rounds_of_a_presets_own_curves_and_resumes(cli, out, tiny, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/two_grids.yaml").write_text(PRESET % tiny("gpt2"))
    cli(f"run -m --config-dir={tmp_path / 'conf'} experiment=two_grids")
    assert "would not fit the time" in cli("refine --until 3x --hours 1e-9").out and len(records(out)) == 5
    first = cli("refine --until 30x --hours 0.2")
    lines, done = first.out.splitlines(), len(records(out))
    assert "Round 1:" in first.err and len(lines) == first.err.count("Round ") + 1 and done >= 9
    assert all("the best tuned method against the best prompt" in line for line in lines)
    assert cli("refine --until 30x").out.splitlines() == lines[-1:] and len(records(out)) == done
    assert {record["config"]["method"].get("c") for record in records(out)} == {None, 3}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--until 1x", "above 1"),
        ("--until soon", "as in 2x"),
        ("--until nan", "as in 2x"),
        ("--until 2x --hours 0", "above 0"),
        ("--until 2x --budget 5", "the budget is --hours"),
    ],
)
def test_bad_options_are_refused(cli, options, words):
    assert words in cli(f"refine {options}", status=1).err
