"""Each model gets the scoring that works for it, and a prompt that does not work is never "prompting"."""

from dataclasses import replace

import made_up_runs
import numpy as np
import pytest
from helpers import TESTS, pretrained, records

from icl_bench.analysis.curves import panels
from icl_bench.analysis.run_sets import headline_of
from icl_bench.errors import InputError
from icl_bench.methods.prompting.calibration import bias
from icl_bench.metrics import one_class_share


def accuracies(margins, labels):
    scores = np.stack([0 * margins, margins], axis=-1)[None]
    rules = ("direct", "batch", "auto")
    return [((scores - bias(rule, scores, scores)).argmax(axis=-1) == labels).mean() for rule in rules]


def test_auto_calibrates_a_model_that_leans_and_not_one_that_knows_a_rare_class():
    random, even, rare = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) < 12
    direct, batch, auto = accuracies(random.normal(3 + 2 * even, 0.5), even)
    assert direct == 0.5 and auto == batch > 0.9
    direct, batch, auto = accuracies(random.normal(12 * rare - 6, 2), rare)
    assert batch < 0.7 and auto == direct > 0.99


def test_a_small_model_whose_answers_are_all_one_word_is_calibrated_by_default(cli, out, data_dir):
    pretrained("distilbert/distilgpt2")
    said = cli(
        f"run -m model=distilgpt2 dataset=trec data_dir={data_dir} method=icl shots=1 test_size=48",
        "scoring=null,direct",
    ).err
    found = {record["settings"]["scoring"]: record["metrics"] for record in records(out)}
    assert found["auto"]["f1_macro"] > found["direct"]["f1_macro"] + 0.1 and "one_class_share" not in found["auto"]
    assert "in 1 run of distilgpt2 on trec, nearly all answers are one class" in said


def test_the_default_follows_the_model_and_the_presets_keep_the_papers_way(plan, no_hub):
    def used(line):
        return {(run.setup.scoring, run.settings.get("method.max_tokens")) for run in plan(line).runs.values()}

    assert used("model=flan_t5_base method=prompting,icl") == {("auto", None)}
    assert used("model=openai model.name=m method=prompting") == {("generate", None)}
    preset = "experiment=break_even dataset=sample train_size=10 seed=0 model=flan_t5_base"
    assert used(f"{preset} method=prompting,icl,instruction_tune") == {("generate", 4)}


def test_one_class_is_a_fault_only_where_the_others_are_lost():
    labels = (np.arange(300) < 9).astype(int)
    assert one_class_share(labels, labels) == 0 and one_class_share(labels, 0 * labels) == 1
    assert one_class_share(np.arange(300) % 2, labels) == pytest.approx(0.97)


@pytest.mark.parametrize("fault", [{"unparsed_share": 0.9}, {"one_class_share": 0.97}])
def test_a_prompt_that_does_not_work_gives_no_headline_outside_the_papers_presets(fault):
    broken = [made_up_runs.measured(run, **fault) for run in made_up_runs.prompted(scoring="generate")]
    with pytest.raises(InputError, match=r"prompting does not count as prompting: 9.% of its answers are"):
        headline_of([*made_up_runs.tuned(), *broken], "f1_macro")
    runs = [*made_up_runs.tuned(), *broken, *made_up_runs.prompted(scoring="auto")]
    assert [item.general.settings["scoring"] for item in panels(runs, "f1_macro")[0].comparisons] == ["auto"]
    assert any("does not count as prompting" in line for line in made_up_runs.blocks(runs)[2])
    papers = [replace(run, arguments=["experiment=break_even"]) for run in broken]
    assert 10 < headline_of([*made_up_runs.tuned(), *papers], "f1_macro").on_average < 100


def test_bare_numbers_are_not_prompted_without_a_word_or_an_example(plan, cli, no_hub):
    line = f"dataset=file dataset.path={TESTS / 'inputs/classes/numbered-labels.csv'} method=prompting"
    for more in ("", "method=nli model=bart_large_mnli"):
        assert "The labels are bare numbers" in cli(f"run {line} {more}", status=1).err
    assert plan(f"{line} dataset.label_name=stars").pending and plan(f"{line} method=icl").pending


def test_a_local_model_has_room_for_a_label_of_more_than_four_tokens(cli, out, tiny):
    words = "dataset.words=[wrong_exchange_rate_for_cash,positive] whole_replies=true,false"
    cli(f"run -m model.name={tiny('gpt2')} method=prompting scoring=generate test_size=2 {words}")
    assert all(len(record["details"]["replies"][0]) > 25 for record in records(out, details=True))
