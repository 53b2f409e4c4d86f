"""The papers' figures on shots and schedules, and the energy, on made-up runs with known answers."""

import numpy as np
import pytest
from made_up_runs import answered, blocks, measured, ordered, prompted, run, tuned

import icl_bench
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.report.drawing import draw
from icl_bench.analysis.run_sets import difference_of
from icl_bench.sweep.planning.bill import Cost, Rate
from icl_bench.sweep.planning.plan import bundles

GENERAL, TUNED = ({"study": "break-even", "role": role} for role in ("general", "specialised"))


def curve(scores, about=GENERAL, **params):
    return [
        run(score + 0.01 * (seed - 1), about, model="t5", train_size=size, seed=seed, **params)
        for size, score in zip((10, 1000), scores, strict=True)
        for seed in range(3)
    ]


def lines(figure, at=0):
    named = (line for line in draw(figure).axes[at].lines if not line.get_label().startswith("_"))
    return {line.get_label().strip(): line.get_ydata().round(1).tolist() for line in named}


def by_shots(dataset, base, shots=(4, 8, 12), **params):
    """The score rises a point with each shot, and PDO adds 10, 11 and 12 under the three seeds."""
    return [
        item
        for number in shots
        for method, gains in (("random_order", np.zeros(3)), ("pdo_up", np.array([0.1, 0.11, 0.12])))
        for item in ordered(method, base + number / 100 + gains, dataset=dataset, shots=number, **params)
    ]


def test_the_mean_by_shots_is_over_the_same_datasets_and_methods_at_every_number():
    runs = by_shots("a", 0.2, (4, 8, 12, 16)) + by_shots("b", 0.4) + by_shots("only_8", 0.7, [8])
    runs += ordered("oracle", [0.9] * 3, dataset="a") + ordered("oracle", [0.9] * 3, dataset="b")
    figures, tables, _ = blocks(runs)
    assert lines(figures["ordering-mean-by-shots"]) == {"Random": [34, 38, 42], "PDO (FewShotUP)": [45, 49, 53]}
    assert tables["ordering-mean-by-shots"].rows[:2] == [
        ["GPT-2", "Direct", "a, b", "4", "Random", "34.0 ± 0.0", "", "", "3"],
        ["GPT-2", "Direct", "a, b", "4", "PDO (FewShotUP)", "45.0 ± 1.0", "11.0", "8.5 to 13.5", "3"],
    ]
    assert "ordering-mean-by-shots" not in blocks(by_shots("a", 0.2) + by_shots("b", 0.4, [8]))[0]


@pytest.mark.parametrize("key", ["scoring", "prompt.template", "model.dtype"])
def test_the_mean_by_shots_pools_no_two_forms_of_a_dataset(key):
    runs = [
        item
        for value, base in (("x", 0.1), ("y", 0.5))
        for dataset in "ab"
        for item in by_shots(dataset, base, **{key: value})
    ]
    figure = blocks(runs)[0]["ordering-mean-by-shots"]
    assert [lines(figure, at)["Random"] for at in range(len(figure.facets))] == [[14, 18, 22], [54, 58, 62]]


def test_the_gain_by_shots_counts_the_test_rows_as_compare_does():
    random, runs = np.random.RandomState(0), []
    hard = {(dataset, method): random.rand(80) for dataset in "ab" for method in ("random_order", "pdo_up")}
    for item in by_shots("a", 0.4) + by_shots("b", 0.5):
        own = hard[item.params["dataset"], item.params["method"]] + random.normal(0, 0.05, 80)
        runs.append(answered(item, own < item.metrics["accuracy"]))
    ours, theirs = (
        [item for item in runs if (item.params["method"], item.params["shots"]) == (method, "4")]
        for method in ("pdo_up", "random_order")
    )
    low, high = difference_of(ours, theirs, "accuracy").interval
    assert blocks(runs)[1]["ordering-mean-by-shots"].rows[1][7] == f"{100 * low:.1f} to {100 * high:.1f}"
    assert high - low > 0.15


def test_each_retriever_is_set_against_the_random_shots_of_its_own_setting():
    runs = curve((0.7, 0.7), method="icl", shots=4) + curve((0.3, 0.3), method="icl", shots=8)
    runs += curve((0.75, 0.6), method="icl_similar", shots=4, **{"method.embedder": "minilm"})
    runs += curve((0.5, 0.9), method="icl_similar", shots=4, **{"method.retriever": "bm25"})
    runs += curve((0.1, 0.1), TUNED, method="instruction_tune_icl", shots=4)
    figures, tables, _ = blocks(runs)
    assert lines(figures["similar-shots"]) == {
        "t5 ICL (shots=4)": [70, 70],
        "t5 ICL with similar shots (retriever=bm25)": [50, 90],
        "t5 ICL with similar shots (retriever=default)": [75, 60],
    }
    assert [row[4] for row in tables["similar-shots"].rows] == ["", "", "-20.0", "20.0", "5.0", "-10.0"]


def test_each_schedule_is_set_against_the_fixed_one():
    def scheduled(scores, schedule, lr=1, **keys):
        keys = {f"method.{key}": value for key, value in (keys | {"schedule": schedule, "lr": lr}).items()}
        return curve(scores, TUNED, method="instruction_tune", **keys)

    runs = scheduled((0.9, 0.9), "fixed", steps=150) + scheduled((0.9, 0.8), "shrinking", steps=150)
    runs += scheduled((0.7, 0.5), "epochs", epochs=5)
    figures, tables, _ = blocks(runs)
    assert lines(figures["tuning-schedules"]) == {
        "t5 instruction-tuning (schedule=fixed)": [90, 90],
        "t5 instruction-tuning (schedule=epochs)": [70, 50],
        "t5 instruction-tuning (schedule=shrinking)": [90, 80],
    }
    assert [row[4] for row in tables["tuning-schedules"].rows] == ["", "", "-20.0", "-40.0", "0.0", "-10.0"]
    more = runs + scheduled((0.2, 0.2), "epochs", epochs=1) + scheduled((0.1, 0.1), "shrinking", lr=2, steps=150)
    assert sorted(lines(blocks(more)[0]["tuning-schedules"]).values()) == [[20, 20], [70, 50], [90, 80], [90, 90]]


def test_energy_follows_the_papers_arithmetic():
    """Its 2,000 hours at 250 W give 216 kg, and it leaves out the model behind an API."""
    runs = [measured(item, seconds=2000 * 3600 / 9) for item in tuned()]
    runs += [measured(item, seconds=3600) for item in prompted(**{"model.base_url": "address"})]
    own_server = [measured(item, seconds=3600) for item in prompted(**{"model.server": "vLLM"})]
    assert blocks(own_server)[1]["energy"].rows == [["t5", "3", "3.00", "0.75", "0.32"]]
    assert blocks(runs)[1]["energy"].rows == [
        ["BERT", "9", "2,000.00", "500.00", "216.00"],
        ["t5", "3", "", "", ""],
        ["All", "12", "2,000.00", "500.00", "216.00"],
    ]
    table = blocks(runs, prices=Prices(watts=700, co2_per_kwh=0.05))[1]["energy"]
    assert table.rows[-1][2:] == ["2,000.00", "1,400.00", "70.00"] and "700 W and 0.05 kg" in table.caption


def test_the_report_takes_the_wattage(cli, out):
    seconds = icl_bench.run("dataset=sample", "method=tfidf", "train_size=10", output_dir=out).seconds.sum()
    cli("report --watts 3600000 --co2-per-kwh 2")
    *_, energy, co2 = (out / "report/tables/energy.csv").read_text().splitlines()[1].split(",")
    assert [float(energy), float(co2)] == pytest.approx([seconds, 2 * seconds], rel=0.06)
    assert "finite number" in cli("report --watts inf", status=1).err


@pytest.mark.parametrize(
    ("experiment", "runs"),
    [
        ("ordering_shots", 2 * 2 * 5),
        ("similar_shots", 2 * 5),
        ("tuning_schedules", 4 * 5),
        ("small_ordering_shots", 2 * 2 * 3),
        ("small_similar_shots", 2 * 2),
        ("small_tuning_schedules", 4),
    ],
)
def test_the_figures_presets_hold_only_valid_runs(plan, no_hub, experiment, runs):
    found = plan(f"experiment={experiment} dataset=sample seed=0 dev_size=64")
    assert not found.causes(skipped=False) and len(found.runs) == runs


def test_schedules_that_give_the_same_batches_go_to_one_worker(plan, no_hub):
    found = plan("experiment=tuning_schedules dataset=sample seed=0 train_size=10,100,250")
    shared = [[spec.method.schedule for spec in own] for own in bundles(found.pending) if len(own) > 1]
    assert shared == [["fixed", "growing_batch", "shrinking"], ["fixed", "growing_batch"]]


@pytest.mark.parametrize(("labels", "trainings"), [(100, 1), (250, 2)])
def test_the_bill_counts_schedules_once_only_where_their_batches_are_the_same(plan, tiny, labels, trainings):
    line = f"model.name={tiny('t5')} method=instruction_tune method.schedule=fixed,growing_batch train_size={labels}"
    assert sum(plan(line).costs(Rate(0.1, gpu=False)).values(), Cost()).steps == 150 * trainings
