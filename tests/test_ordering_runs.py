"""The ordering study through `icl-bench run`."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import records, tracked, write_rows

from icl_bench import load_scorer
from icl_bench.data.dataset import Places
from icl_bench.data.own import FileDataset, SampleDataset
from icl_bench.engine.backend import Workbench
from icl_bench.engine.local_model import LocalModel
from icl_bench.engine.scorer import Scorer
from icl_bench.methods import ordering
from icl_bench.methods.base import Context
from icl_bench.methods.cond_acc import CondAcc
from icl_bench.methods.task import Setup, Task

SEVEN = "random_order,local_e,global_e,pdo_fewshot,pdo_u,pdo_up,oracle"


@pytest.fixture
def small(tiny):
    return f"model.name={tiny('gpt2')} shots=3 dev_size=6 test_size=8"


def test_all_methods_and_rules_cost_one_pass_and_a_repeat_costs_nothing(cli, out, small, monkeypatch):
    scored, score = [], Scorer.score
    monkeypatch.setattr(Scorer, "score", lambda self, requests: (scored.extend(requests), score(self, requests))[1])
    line = f"run -m {small} method={SEVEN} scoring=direct,pmi,contextual,batch"
    first = cli(line)
    assert first.err.count("Loading ") == 1
    assert len(scored) == len({tuple(request.prompt) for request in scored}) == 6 * (3 + 6 + 8)
    logged = {run.info.run_id for run in tracked(out)}
    second = cli(line)
    assert "Loading" not in second.err and second.out == first.out
    assert len(logged) == 28 and {run.info.run_id for run in tracked(out)} == logged


def test_a_run_is_what_the_scorer_and_the_equations_give(cli, out, small, tiny):
    cli(f"run {small} method=pdo_fewshot method.top=2 scoring=pmi")
    [record] = records(out, details=True)
    details, corpus = record["details"], SampleDataset().load(Places(None, out))
    rows = {
        name: (text, corpus.classes[label])
        for name, (text,), label in zip(corpus.ids, corpus.texts, corpus.labels, strict=True)
    }
    scorer, found = load_scorer(tiny("gpt2")), []
    for candidate in details["candidates"]:
        prefix = "".join("Review: {}\nSentiment: {}\n\n".format(*rows[name]) for name in candidate["examples"])
        texts = ["", *(rows[name][0] for name in details["test"])]
        probs = np.exp(
            scorer.logprobs([f"{prefix}Review: {text}\nSentiment:" for text in texts], [" negative", " positive"])
        )
        null = probs[0] / probs[0].sum()
        found.append(((null * np.log(2 * null)).sum(), np.mean((probs[1:] / null).argmax(axis=1) == details["labels"])))
    assert [entry["criterion"] for entry in details["candidates"]] == pytest.approx(
        [loss for loss, _ in found], abs=1e-4
    )
    assert record["metrics"]["accuracy"] == pytest.approx(np.mean([accuracy for _, accuracy in sorted(found)[:2]]))
    [run] = tracked(out)
    assert run.data.metrics["accuracy"] == record["metrics"]["accuracy"] and run.data.params["shots"] == "3"
    files = {path.name for path in Path(run.info.artifact_uri.removeprefix("file://")).iterdir()}
    assert files >= {"config.yaml", "predictions.csv", "prompt.txt", "candidates.csv"}


def outcome(method, corpus, bench, model, **setup):
    template = SampleDataset().wording("minimal", corpus.classes)
    setup = method.settle(Setup(split="pooled", shots=3, dev_size=8, **setup))
    task = Task(corpus, template, setup)
    return task, method.run(task, Context(bench=bench, model=model, template=template, setup=setup, weights=Path()))


@pytest.mark.parametrize("scoring", ["direct", "batch"])
def test_shuffling_labels_that_a_method_may_not_read_changes_no_selection(tiny, tmp_path, scoring):
    corpus, bench = SampleDataset().load(Places(None, tmp_path)), Workbench(tmp_path)
    model = LocalModel(tiny("gpt2")).resolve(tmp_path)
    blind = [
        ordering.LocalE(),
        ordering.GlobalE(),
        ordering.PdoFewShot(),
        ordering.PdoU(),
        ordering.PdoUP(prior=(1, 1)),
    ]
    for method in [*blind, ordering.PdoUP(), ordering.Oracle(), CondAcc(orderings=10)]:
        task, first = outcome(method, corpus, bench, model, test_size=8, scoring=scoring)
        hidden = np.concatenate([task.split.test, first.examples["dev"] if method in blind else []]).astype(int)
        labels = corpus.labels.copy()
        labels[hidden] = np.random.RandomState(0).permutation(1 - labels[hidden])
        _, second = outcome(method, replace(corpus, labels=labels), bench, model, test_size=8, scoring=scoring)
        assert str(first.candidates) == str(second.candidates) and first.prompt == second.prompt
        assert not set(first.examples["dev"]) & {*first.examples["pool"], *task.split.test}


def test_memory_grows_only_by_the_results(tiny, tmp_path):
    path = write_rows(
        tmp_path / "rows.csv", [("text", "label"), *((f"item number {row}", "ab"[row % 2]) for row in range(15000))]
    )
    corpus, model = (
        FileDataset(path=str(path), text="text", label="label").load(Places(None, tmp_path)),
        LocalModel(tiny("gpt2")).resolve(tmp_path),
    )
    peaks = []
    for rows in (10, 300, 3000):  # the first loads the libraries
        tracemalloc.start()
        outcome(ordering.RandomOrder(orderings=2), corpus, Workbench(tmp_path / str(rows)), model, test_size=rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * 2700 * 400  # bytes a prompt; its token ids alone would take more


def test_example_selection_and_flan_t5(cli, out, small, tiny):
    cli(f"run -m {small} method=pdo_u,cond_acc method.candidates=sets method.orderings=20")
    cli(f"run {small} model.name={tiny('t5')} method=pdo_up")
    found = {record["names"]["method"]: record for record in records(out, details=True)}
    assert len({frozenset(entry["examples"]) for entry in found["pdo_u"]["details"]["candidates"]}) > 5
    assert len(found["cond_acc"]["details"]["predicted"]) == 1
    assert found["pdo_up"]["environment"]["path"] == "seq2seq"


def test_a_long_prompt_is_an_error_or_a_recorded_reduction(cli, out, small):
    line = f"run {small} shots=8 model.context=128 method.orderings=4"
    result = cli(line, status=1)
    assert "overflow=drop_shots" in result.err and "Loading" not in result.err
    cli(line, "overflow=drop_shots")
    cli(line, "overflow=truncate", "shots=4")
    found = {record["settings"]["overflow"]: record for record in records(out, details=True)}
    sets = {frozenset(entry["examples"]) for entry in found["drop_shots"]["details"]["candidates"]}
    assert len(sets) == 1 and 0 < len(sets.pop()) == found["drop_shots"]["metrics"]["shots_used"] < 8
    assert found["truncate"]["metrics"]["truncated_share"] > 0


def test_prompt_shows_what_the_run_sends(cli, small, monkeypatch):
    shown = cli(f"prompt {small}")
    text, about = shown.out.split("\n---\n")
    sent, score = [], Scorer.score
    monkeypatch.setattr(
        Scorer,
        "score",
        lambda self, requests: (
            sent.extend((self.tokens.decode(ids), len(ids)) for ids, _ in requests),
            score(self, requests),
        )[1],
    )
    cli(f"run {small} method=random_order")
    assert (text, int(about.split()[0])) in sent and "Loading" not in shown.err
