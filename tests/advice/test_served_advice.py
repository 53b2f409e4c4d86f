"""`advise --api-model`, against a stand-in on loopback that computes a real model's probabilities."""

import pandas as pd
import pytest
from helpers import records, write_rows
from servers import stand_in

from benchmarks.replies import replaying
from icl_bench.advice import advise as advising
from icl_bench.classifiers.folders import read_manifest

ROWS = [
    (f"{text} {row}", label) for row in range(15) for text, label in (("Superb", "positive"), ("Awful", "negative"))
]


@pytest.fixture
def advise(cli, tiny, tmp_path, monkeypatch):
    """Ships the API's contender, whoever wins, and leaves out all that need not run."""

    def last_served(_, trials):
        return next((one for one in trials[::-1] if "API" in one.title and one.status == "tested"), None)

    monkeypatch.setattr(advising, "cheaper_than", last_served)
    monkeypatch.setattr(advising, "publish_report", lambda _, folder, **__: folder)  # which takes seconds
    design = advising.design_contenders
    monkeypatch.setattr(
        advising,
        "design_contenders",
        lambda *given: [one for one in design(*given) if not one.stage or "API" in one.title],
    )
    path = write_rows(tmp_path / "rows.csv", [("text", "label"), *ROWS])
    line = f"advise {path} --api-model=smol --model={tiny('gpt2')} --tuned-model={tiny('bert')}"
    return lambda *more: cli(line, "--minutes=30", "--ship=cheaper", *more)


@pytest.mark.parametrize("server", ["openai", "vllm"])
def test_scores_give_calibration_confidence_and_a_review_threshold(advise, cli, out, tmp_path, server):
    with stand_in() as endpoint:
        result = advise(f"--server={server}", f"--base-url={endpoint.url}/v1")
        [folder] = out.glob("models/*")
        new = write_rows(tmp_path / "new.csv", [["text"], ["Superb 20"], ["Awful 20"]])
        labelled = cli("predict", folder, new, "--target-accuracy=0.7")
    served = [run for run in records(out) if run["names"]["model"] == "smol"]
    assert {run["settings"]["scoring"] for run in served} == {"direct", "batch"} and "by its answers" not in result.out
    assert not any(run["metrics"].get("requests") for run in served if run["settings"]["scoring"] == "batch")
    assert read_manifest(folder)["temperature"] != 1 and any(read_manifest(folder)["prompts"][0]["bias"])
    found = pd.read_csv(labelled.out.strip())
    assert found.label.tolist() == ["positive", "negative"] and found.confidence.between(0.5, 1).all()
    assert "have an accuracy of 70% or more, with 95% probability" in labelled.err


def test_an_endpoint_without_probabilities_is_tested_on_its_answers(advise, out):
    with stand_in("no logprobs") as endpoint:
        result = advise(f"--base-url={endpoint.url}/v1", "--seeds=1")
    assert "by its answers" in result.out and "Could not test prompting smol through its API: " in result.out
    assert read_manifest(next(out.glob("models/*")))["library"] == "generation"


def test_a_model_that_reasons_and_refuses_a_temperature_is_tested_as_it_is_used(advise, out):
    with replaying(dict(ROWS), "hidden reasoning") as endpoint:
        result = advise(f"--base-url={endpoint.url}")
    assert "Score 100.0 for prompting smol through its API, by its answers" in result.err
    assert "reasoning_effort" not in endpoint.paid[-1] and "temperature" not in endpoint.paid[-1]


def test_a_prompt_that_gives_one_class_is_not_what_prompting_means(advise):
    with replaying(dict.fromkeys(dict(ROWS), "positive"), "plain") as endpoint:
        result = advise(f"--base-url={endpoint.url}")
    assert "100% of its answers are one class" in result.out and "No prompt has been tested" in result.out
