"""Runs of a plugin whose code was edited."""

from dataclasses import replace

import pytest

from icl_bench.analysis.cells import without_superseded
from icl_bench.analysis.curves import panels
from icl_bench.analysis.report.break_even.contenders import contender_titles
from tests.made_up_runs import prompted, tuned


def of_code(source, ended, **params):
    return [replace(run, ended=ended) for run in tuned(**params, **({"method.source": source} if source else {}))]


def ids(runs):
    return [run.id for run in runs]


@pytest.mark.parametrize(("old", "new"), [("a", "b"), ("b", "a"), (None, "a"), ("a", None)])
def test_a_curve_keeps_the_runs_of_the_code_that_finished_last(old, new):
    early, last = of_code(new, 1, sampling="natural")[:2], of_code(new, 3, sampling="natural")[2]
    whole = of_code(old, 2, sampling="none")[-1]
    failed = replace(of_code("c", 4, sampling="natural")[0], status="failed")
    others = [*of_code(old, 0, **{"method.lr": 2}), *prompted()]
    runs = [last, *of_code(old, 2, sampling="natural"), whole, failed, *early, *others]
    assert ids(without_superseded(runs)) == ids([last, *early, *others])
    assert ids(without_superseded([failed])) == [failed.id]


def test_a_higher_version_wins_over_a_later_run():
    corrected = of_code(None, 1, **{"method.id_version": 2})
    assert ids(without_superseded([*of_code("a", 2), *corrected])) == ids(corrected)


def test_the_source_is_in_no_name_and_parts_no_method_across_datasets():
    runs = [*of_code("a", 1), *of_code("b", 2, **{"method.lr": 2})]
    runs += [*of_code("c", 3, dataset="e"), *of_code(None, 4, dataset="e", **{"method.lr": 2})]
    titles = contender_titles(panels(without_superseded(runs), "accuracy"))
    assert sorted(titles.values()) == ["BERT fine-tuning (lr=2)"] * 2 + ["BERT fine-tuning (lr=default)"] * 2
    assert all(curve.title == title for curve, title in titles.items())
