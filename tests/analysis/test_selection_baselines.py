"""The table of ways to choose and order shots, on made-up runs with known answers."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_runs import answered, blocks, measured, ordered, run, tuned

from icl_bench.analysis.cells import cells
from icl_bench.analysis.curves import panels
from icl_bench.analysis.report.break_even.contenders import contender_titles
from icl_bench.analysis.report.drawing import draw
from icl_bench.analysis.run_sets import difference_of
from icl_bench.errors import InputError
from icl_bench.report_parts import table_frame

SHARED = {"model": "gpt2", "shots": 8, "prompt": "minimal", "train_size": 64}
VARIANTS = ["method.retriever", "method.order", "method.order.window", "method.retriever.labels", "scoring"]


def random_order(score, scoring="batch", **params):
    runs = ordered("random_order", [score] * 3, scoring=scoring, **(SHARED | params))
    return [measured(item, labels_used=8, tokens_computed=9000) for item in runs]


def per_query(score, **params):
    params = SHARED | {"method": "icl_similar", "scoring": "direct"} | params
    runs = (
        run(score + 0.01 * (seed - 1), {"study": "break-even", "role": "general"}, seed=seed, **params)
        for seed in range(3)
    )
    return [measured(item, labels_used=60 + item.seed, tokens_computed=30_000) for item in runs]


def summary(runs):
    return blocks(runs)[1]["selection-baselines"]


def test_one_table_has_every_method_with_its_gain_labels_and_tokens():
    runs = []
    for dataset, base in (("a", 0.4), ("b", 0.6)):
        runs += random_order(base, dataset=dataset) + random_order(base - 0.1, "direct", dataset=dataset)
        runs += ordered("pdo_up", [base + 0.05] * 3, dataset=dataset, dev_size=32, **SHARED)
        runs += per_query(base + 0.2, dataset=dataset, **{"method.embedder": "minilm"})
        runs += per_query(base, dataset=dataset, **{"method.retriever": "mine.Overlap", "method.order": "mdl"})
        runs += per_query(base + 0.1, dataset=dataset, method="my_method", scoring="channel")
    runs += per_query(0.9, dataset="b", **{"method.retriever": "bm25"})
    figures, tables, _ = blocks(runs)
    table = tables["selection-baselines"]
    assert {row[0] for row in table.rows} == {"GPT-2 on a, b; wording minimal, 8 shots; against Random, Batch"}
    assert [[*row[1:6], *row[7:]] for row in table.rows] == [
        ["Random", "Batch", "50.0 ± 0.0", "", "", "8", "9,000", "3"],
        ["my_method", "Channel", "60.0 ± 1.0", "10.0", "7.5 to 12.5", "61", "30,000", "3"],
        ["Random", "Direct", "40.0 ± 0.0", "-10.0", "-10.0 to -10.0", "8", "9,000", "3"],
        ["PDO (FewShotUP)", "Direct", "55.0 ± 0.0", "5.0", "5.0 to 5.0", "", "", "3"],
        ["bm25 + nearest_last", "Direct", "missing", "", "", "", "", "0"],
        ["embeddings + nearest_last", "Direct", "70.0 ± 1.0", "20.0", "17.5 to 22.5", "61", "30,000", "3"],
        ["mine.Overlap + mdl", "Direct", "50.0 ± 1.0", "0.0", "-2.5 to 2.5", "61", "30,000", "3"],
    ]
    assert {row for row, _ in table.bold} == {1, 2, 3, 5}
    [row] = (row for row in tables["selection-baselines-by-dataset"].rows if row[1].startswith("bm25"))
    assert row[0].startswith("GPT-2 on b;") and row[3:5] == ["90.0 ± 1.0", "30.0"]
    assert table_frame(table)["Tokens computed"].max() == 30_000
    assert draw(figures["selection-baselines"]).axes[0].lines[0].get_xdata() == pytest.approx([10, -10, 5, 20, 0])


def test_the_interval_is_that_of_compare():
    random = np.random.RandomState(0)

    def with_rows(runs):
        hard = random.rand(100)
        return [answered(item, hard + random.normal(0, 0.05, 100) < 0.6) for item in runs]

    ours, theirs = (
        [item for name in "ab" for item in with_rows(make(0, dataset=name))] for make in (per_query, random_order)
    )
    low, high = difference_of(ours, theirs, "f1_macro").interval
    assert summary(ours + theirs).rows[1][5] == f"{100 * low:.1f} to {100 * high:.1f}" and high - low > 0.15


@pytest.mark.parametrize("key", ["test_size", "split", "dataset.digest", "prompt", "prompt.words", "shots", "model"])
def test_no_method_is_set_against_a_random_order_of_another_setting(key):
    assert "selection-baselines" not in blocks(random_order(0.5) + per_query(0.7, **{key: 3}))[1]


def test_without_batch_calibration_another_random_order_stands_in():
    failed = [replace(item, status="failed") for item in random_order(0.5)]
    rows = summary(failed + random_order(0.4, "direct") + per_query(0.7)).rows
    assert rows[1][0].endswith("against Random, Direct") and rows[1][4] == "30.0"


@pytest.mark.parametrize("key", VARIANTS)
def test_variants_are_averaged_nowhere(key):
    runs = []
    for name in "ab":
        runs += random_order(0.1, dataset=name) + tuned((0.03, 0.05, 0.07), dataset=name)
        runs += per_query(0.2, dataset=name) + per_query(0.8, dataset=name, **{key: "channel"})
    tables = blocks(runs)[1]
    assert [row[3] for row in tables["selection-baselines"].rows if "+" in row[1]].count("80.0 ± 1.0") == 1
    assert not [name for name, table in tables.items() if "50.0" in str(table.rows)]
    assert {len(group) for _, group in cells(runs)} == {3}
    with pytest.raises(InputError, match=key):
        difference_of([item for item in runs if item.params["method"] == "icl_similar"], runs[:3], "accuracy")


@pytest.mark.parametrize("key", [*VARIANTS, "method.schedule"])
def test_variants_on_two_datasets_are_not_taken_for_one_method(key):
    runs = per_query(0.2, dataset="a") + per_query(0.8, dataset="b", **{key: "channel"})
    assert len(set(contender_titles(panels(runs, "accuracy")).values())) == 2
