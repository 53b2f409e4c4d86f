"""`prompt_probe` against plain references."""

import numpy as np
import pytest
import torch
from helpers import records
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

import icl_bench
from icl_bench.engine.scoring.reads import AnswerStates
from icl_bench.engine.scoring.scorer import Scorer
from icl_bench.methods.combined.probe_regression import fit_residual
from icl_bench.methods.trust import trust
from icl_bench.sweep.planning.bill import Cost, Rate
from icl_bench.sweep.planning.spec import Corpora

PROMPTS = ["Text: so good\nLabel:", "Text: so\nLabel:", "Text: so good\nLabel: very", "Text: so good\nLabel:", "No"]
LABELS = [" very good indeed", " very", " bad", " very bad"]


@pytest.mark.parametrize(
    ("kind", "path"), [("llama", "packed"), ("opt", "packed"), ("bloom", "padded"), ("t5", "seq2seq")]
)
@pytest.mark.parametrize("batch_tokens", [8, 1024])
def test_states_are_those_of_a_plain_pass(tiny, kind, path, batch_tokens):
    scorer, states = icl_bench.load_scorer(tiny(kind), batch_tokens=batch_tokens), AnswerStates()
    requests = scorer.tokens.requests(PROMPTS, LABELS)
    assert scorer.score(requests, states) == pytest.approx(scorer.score(requests)) and scorer.path == path
    for state, (prompt, _) in zip(states.total(), requests, strict=True):
        more = {"decoder_input_ids": torch.tensor([[0]])} if kind == "t5" else {}
        output = scorer.model(input_ids=torch.tensor([prompt]), output_hidden_states=True, **more)
        expected = (output.decoder_hidden_states if more else output.hidden_states)[-1][0, -1].numpy()
        assert state / np.linalg.norm(state) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-4)


def test_without_offsets_the_regression_is_scikit_learns():
    random = np.random.RandomState(0)
    inputs, labels = random.normal(size=(40, 6)), random.choice(3, 40, p=[0.7, 0.2, 0.1])
    plain = LogisticRegression(C=3, class_weight="balanced", fit_intercept=False, tol=1e-8).fit(inputs, labels)
    assert fit_residual(inputs, np.zeros((40, 3)), labels, 3) == pytest.approx(plain.coef_.T, abs=1e-3)


@given(st.integers(0, 99), st.integers(2, 6))
def test_a_prompt_is_trusted_as_far_as_it_foretells_the_labels(seed, classes):
    random = np.random.RandomState(seed)
    labels = random.randint(classes, size=64)
    prior = 3 * np.eye(classes)[labels] + random.normal(size=(64, classes))
    assert trust(prior, labels) == trust(prior[:0], labels[:0]) == 1
    assert trust(np.roll(prior, 1, axis=1), labels) == 0 and trust(random.permutation(prior), labels) < 0.4


def test_with_no_labels_it_is_the_calibrated_prompt(cli, plan, out, tiny):
    line = f"model.name={tiny('t5')} method=prompt_probe method.embedder=null train_size=0 dev_size=20"
    cli(f"run {line}")
    [record], [spec] = records(out, details=True), plan(line).runs.values()
    task, scorer = spec.task(Corpora()), icl_bench.load_scorer(tiny("t5"))

    def logprobs(rows):
        prompts = [task.template.prefix(()) + task.template.item(text) for text in task.texts(rows)]
        return log_softmax(scorer.logprobs(prompts, task.template.continuations, "text"), axis=1)

    expected = softmax(logprobs(task.test) - logprobs(task.split.train[:20]).mean(axis=0), axis=1)
    assert np.array(record["details"]["probs"][0]) == pytest.approx(expected, abs=1e-4)
    assert record["metrics"]["labels_used"] == 0 and record["about"]["role"] == "combined"


def test_a_text_passes_once_for_all_seeds_sizes_and_plain_prompts_as_the_bill_says(cli, plan, out, tiny, monkeypatch):
    asked, score = [], Scorer.score
    monkeypatch.setattr(
        Scorer, "score", lambda *given: asked.extend(str(one.prompt) for one in given[1]) or score(*given)
    )
    common = f"model.name={tiny('gpt2')} seed=range(3) prompt=question"
    line = f"{common} method=prompt_probe method.embedder={tiny('bert')} train_size=0,8,full dev_size=16"
    cli(f"run -m {line}")
    cli(f"run -m {common} method=prompting scoring=direct,batch")
    assert len(asked) == len(set(asked)) == 440 == sum(run["metrics"]["prompts_computed"] for run in records(out))
    alone, both = (
        sum(plan(f"{line} seed=7 {more}").costs(Rate(0.1, False)).values(), Cost()).tokens
        for more in ("", "method=prompt_probe,prompting scoring=batch")
    )
    assert alone == both > 0


def test_no_test_text_or_label_reaches_what_it_fits(plan, out, tiny):
    [spec] = plan(
        f"model.name={tiny('gpt2')} method=prompt_probe method.embedder={tiny('bert')} dev_size=30"
    ).runs.values()
    task = spec.task(Corpora())
    before = spec.method.fit(task).probe
    for row in task.split.test:
        task.corpus.texts[row], task.corpus.labels[row] = ("changed",), 0
    task.corpus.labels[np.setdiff1d(task.split.train, task.labelled)] = 1
    after = spec.method.fit(task).probe
    assert all(np.array_equal(before[name], after[name]) for name in before) and before["head"].any()


def test_it_is_refused_where_there_are_no_hidden_states(cli, tiny):
    line = "run method=prompt_probe method.embedder=null"
    assert "needs a decoder" in cli(line, f"model.name={tiny('bert')}", status=1).err
    served = ["model=openai", "model.name=m", "model.logprobs=true", "model.base_url=http://127.0.0.1:9/v1"]
    assert "is a chat endpoint" in cli(line.replace("run", "plan"), *served, status=1).err
    assert "train_size=0 is for" in cli("run method=tfidf train_size=0", status=1).err
