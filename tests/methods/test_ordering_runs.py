"""The ordering study through `icl-bench run`."""

import math
import tracemalloc
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from helpers import records, tracked, write_rows
from transformers import AutoModelForCausalLM, AutoTokenizer

from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import SAMPLE, FileDataset, SampleDataset
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.scoring.scorer import Scorer
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.ordering import selectors
from icl_bench.methods.ordering.cond_acc import CondAcc
from icl_bench.methods.prompting.calibration import probabilities
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.methods.task import Context, Setup, Task
from icl_bench.sweep.planning.spec import Corpora

SEVEN = "random_order,local_e,global_e,pdo_fewshot,pdo_u,pdo_up,oracle"


@pytest.fixture
def small(tiny):
    return f"model.name={tiny('gpt2')} shots=3 dev_size=6 test_size=8"


def test_all_methods_and_rules_cost_one_pass_and_a_repeat_costs_nothing(cli, out, small, monkeypatch):
    scored, score = [], Scorer.score
    monkeypatch.setattr(Scorer, "score", lambda *given: (scored.extend(given[1]), score(*given))[1])
    line = f"run -m {small} method={SEVEN} scoring=direct,pmi,contextual,batch"
    first = cli(line)
    assert first.err.count("Loading ") == 1
    assert len(scored) == len({tuple(request.prompt) for request in scored}) == 6 * (3 + 6 + 8)
    logged = {run.info.run_id for run in tracked(out)}
    second = cli(line)
    assert "Loading" not in second.err and second.out == first.out
    assert len(logged) == 28 and {run.info.run_id for run in tracked(out)} == logged


def kl(p, q):
    return sum(one * math.log(one / other) for one, other in zip(p, q, strict=True) if one)


UNIFORM = [1 / 3] * 3
EQUATIONS = {  # of a candidate's null distribution, its distributions for the dev rows, and those rows' labels
    "pdo_fewshot": lambda null, probs, labels: kl(null, UNIFORM),
    "local_e": lambda null, probs, labels: sum(kl(row, UNIFORM) for row in probs),
    "global_e": lambda null, probs, labels: kl([np.mean(probs.argmax(1) == label) for label in range(3)], UNIFORM),
    "pdo_u": lambda null, probs, labels: kl(probs.mean(0), UNIFORM),
    "pdo_up": lambda null, probs, labels: kl(probs.mean(0), [np.mean(labels == label) for label in range(3)]),
    "oracle": lambda null, probs, labels: np.mean(probs.argmax(1) != labels),
    "cond_acc": lambda null, probs, labels: np.mean(probs.argmax(1) != labels),
}


@pytest.mark.parametrize("scoring", ["direct", "pmi"])
def test_each_criterion_is_its_equation_on_plain_forward_passes(cli, out, tiny, tmp_path, scoring):
    """Three classes of unequal size, so that no two criteria agree."""
    words, texts = ["bad", "fine", "good"], [line.split(",")[0].strip('"') for line in SAMPLE.read_text().splitlines()]
    table = [(f"{text} {row}", [0, 0, 0, 1, 1, 2][row % 6]) for row, text in enumerate(texts[1:91])]
    path = write_rows(tmp_path / "rows.csv", [("text", "label"), *((text, words[label]) for text, label in table)])
    line = f"run -m model.name={tiny('gpt2')} dataset=file dataset.path={path} scoring={scoring} shots=3 dev_size=24"
    cli(line, f"method={SEVEN},cond_acc", "method.orderings=6", "method.top=2", "test_size=10")
    model, tokenizer = (auto.from_pretrained(tiny("gpt2")) for auto in (AutoModelForCausalLM, AutoTokenizer))
    rows = {f"train:{row + 2}": pair for row, pair in enumerate(table)}

    @cache
    def direct(shots, text):
        prefix = "".join(f"Text: {rows[name][0]}\nLabel: {words[rows[name][1]]}\n\n" for name in shots)
        logits = model(**tokenizer(f"{prefix}Text: {text}\nLabel:", return_tensors="pt")).logits[0, -1]
        return logits[[tokenizer.encode(f" {word}")[0] for word in words]].detach().double().softmax(0).numpy()

    def scored(shots, names):
        null = direct(tuple(shots), "")
        probs = np.reshape([direct(tuple(shots), rows[name][0]) for name in names], (-1, 3))
        probs = probs / (null if scoring == "pmi" else 1)
        return null, probs / probs.sum(1, keepdims=True), np.array([rows[name][1] for name in names])

    seen = set()
    for record in records(out, details=True):
        method, details = record["names"]["method"], record["details"]
        kept = candidates = [entry["examples"] for entry in details["candidates"][:6]]
        if method != "random_order":
            losses = [EQUATIONS[method](*scored(shots, details["examples"]["dev"])) for shots in candidates]
            assert [entry["criterion"] for entry in details["candidates"][:6]] == pytest.approx(losses, abs=1e-4), (
                method
            )
            kept = [candidates[place] for place in np.argsort(np.round(losses, 9), kind="stable")[:2]]
            seen.add(tuple(np.round(losses, 4)))
        if method == "cond_acc":
            pool = sorted({name for shots in candidates for name in shots}, key=lambda name: int(name[6:]))
            errors = [np.mean([losses[at] for at in range(6) if name in candidates[at]]) for name in pool]
            kept = [[pool[place] for place in np.argsort(np.round(errors, 9), kind="stable")[:3]][::-1]]
        tested = [scored(shots, details["test"]) for shots in kept]
        np.testing.assert_allclose(details["probs"], [probs for _, probs, _ in tested], atol=1e-4, err_msg=method)
        accuracy = np.mean([probs.argmax(1) == labels for _, probs, labels in tested])
        assert record["metrics"]["accuracy"] == pytest.approx(accuracy), method
    assert len(seen) == len(EQUATIONS)


def test_a_run_reaches_mlflow_with_its_files(cli, out, small):
    cli(f"run {small} method=pdo_fewshot")
    [record] = records(out)
    [run] = tracked(out)
    assert run.data.metrics["accuracy"] == record["metrics"]["accuracy"] and run.data.params["shots"] == "3"
    files = {path.name for path in Path(run.info.artifact_uri.removeprefix("file://")).iterdir()}
    assert files >= {"config.yaml", "predictions.csv", "prompt.txt", "candidates.csv"}


def outcome(method, corpus, model_cache, model, **setup):
    template = SampleDataset().wording("minimal", corpus.classes)
    setup = method.resolve_defaults(Setup(split="pooled", shots=3, dev_size=8, **setup))
    task = Task(corpus, Context(model_cache=model_cache, model=model, template=template, setup=setup))
    evaluate(fitted := fit_method(method, task), task)
    return task, fitted.account


@pytest.mark.parametrize("scoring", ["direct", "batch"])
def test_shuffling_labels_that_a_method_may_not_read_changes_no_selection(tiny, tmp_path, scoring):
    corpus, model_cache = SampleDataset().load(DataFolders(None, tmp_path)), ModelCache(tmp_path)
    model = LocalModel(tiny("gpt2")).resolve(tmp_path)
    blind = [
        selectors.LocalE(),
        selectors.GlobalE(),
        selectors.PdoFewShot(),
        selectors.PdoU(),
        selectors.PdoUP(prior=(1, 1)),
    ]
    for method in [*blind, selectors.PdoUP(), selectors.Oracle(), CondAcc(orderings=10)]:
        task, first = outcome(method, corpus, model_cache, model, test_size=8, scoring=scoring)
        hidden = np.concatenate([task.split.test, first.examples["dev"] if method in blind else []]).astype(int)
        labels = corpus.labels.copy()
        labels[hidden] = np.random.RandomState(0).permutation(1 - labels[hidden])
        _, second = outcome(method, replace(corpus, labels=labels), model_cache, model, test_size=8, scoring=scoring)
        assert str(first.candidates) == str(second.candidates) and first.prompt == second.prompt
        assert not set(first.examples["dev"]) & {*first.examples["pool"], *task.split.test}


def test_memory_grows_only_by_the_results(tiny, tmp_path):
    path = write_rows(
        tmp_path / "rows.csv", [("text", "label"), *((f"item number {row}", "ab"[row % 2]) for row in range(15000))]
    )
    corpus, model = (
        FileDataset(path=str(path), text="text", label="label").load(DataFolders(None, tmp_path)),
        LocalModel(tiny("gpt2")).resolve(tmp_path),
    )
    peaks = []
    for rows in (10, 300, 3000):  # the first loads the libraries
        tracemalloc.start()
        outcome(selectors.RandomOrder(orderings=2), corpus, ModelCache(tmp_path / str(rows)), model, test_size=rows)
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
    line = f"run {small} shots=8 model.context=80 method.orderings=4"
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
        lambda self, requests, states=None: (
            sent.extend((self.tokens.decode(ids), len(ids)) for ids, _ in requests),
            score(self, requests),
        )[1],
    )
    cli(f"run {small} method=random_order")
    assert (text, int(about.split()[0])) in sent and "Loading" not in shown.err


@pytest.mark.parametrize("method", ["oracle", "local_e"])
def test_a_race_drops_the_losers_of_each_round_and_bills_only_the_rows_it_read(cli, out, plan, tiny, method):
    line = f"model.name={tiny('gpt2')} method={method} shots=4 dev_size=100 test_size=1 method.racing=true"
    [spec] = plan(line).runs.values()
    cli(f"run {line}")
    [record], task = records(out, details=True), spec.task(Corpora())
    assert record["metrics"]["labels_used"] == 4 + 96 * (method == "oracle")
    assert record["metrics"]["prompts_computed"] == 24 * (3 + 8) + 13 * 16 + 7 * 72 + 4
    row_of = {name: row for row, name in enumerate(task.corpus.ids)}
    candidates, dev = record["details"]["candidates"], [row_of[name] for name in record["details"]["examples"]["dev"]]
    shots = [task.examples(map(row_of.get, entry["examples"])) for entry in candidates]
    probs = probabilities(Prompter.of(task.context).scores(shots, task.texts(dev))[0])
    wrong = probs.argmax(axis=-1) != task.corpus.labels[dev]
    losses, alive = wrong if method == "oracle" else (probs * np.log(probs)).sum(axis=-1), list(range(24))
    for rows, kept in ((8, 13), (24, 7), (96, 4)):
        alive = sorted(alive, key=lambda at: (losses[at, :rows].sum(), at))[:kept]
    assert [candidates[at]["rank"] for at in alive] == [0, 1, 2, 3]


def test_racing_makes_another_run_only_where_it_can_race(plan, tiny):
    runs = plan(
        f"model.name={tiny('gpt2')} method=pdo_u,pdo_fewshot,random_order,cond_acc method.racing=true,false"
    ).runs
    assert sorted(spec.names["method"] for spec in runs.values()) == [
        "cond_acc",
        "pdo_fewshot",
        "pdo_u",
        "pdo_u",
        "random_order",
    ]
