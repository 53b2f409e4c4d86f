"""Prompts, stored answers and the methods that build on them, where a row has several labels."""

import numpy as np
import pytest
from helpers import records, topics
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import icl_bench
from icl_bench.data.file_dataset import FileDataset
from icl_bench.data.listed_replies import read_label_set
from icl_bench.errors import InputError
from icl_bench.methods.combined.label_joining import LabelJoining
from icl_bench.methods.fitted import Predictions
from icl_bench.methods.prompting.label_questions import leans, one_label_a_row
from icl_bench.metrics import f1_micro

WORDS = ("card_arrival", "refund", "Shipping, delivery", "terms and conditions")


def saved(folder, frame):
    frame.to_json(path := folder / "topics.jsonl", orient="records", lines=True)
    return f"dataset=file dataset.path={path}"


@pytest.mark.parametrize(
    ("reply", "labels"),
    [
        ('["refund", "card_arrival"]', {0, 1}),
        ("['Refund']", {1}),
        ('```json\n{"labels": ["refund", "Card Arrival"], "reason": "terms and conditions"}\n```', {0, 1}),
        ('{"refund": true, "card_arrival": false}', {1}),
        ('{"labels": {"refund": "no", "card_arrival": 0.9}}', {0}),
        ('{"labels": [{"label": "refund", "confidence": 0.9}]}', {1}),
        ("refund, Shipping, delivery", {1, 2}),
        ("Labels: refund and card arrival.", {0, 1}),
        ("terms and conditions; refund", {1, 3}),
        ("- refund\n- card_arrival\n\nBoth are mentioned, unlike terms and conditions", {0, 1}),
        ("refund: no\ncard_arrival: yes", {0}),
        ("<think>refund, or not?</think>card_arrival", {0}),
        ("refund, invented", {1}),
        ("refund, not card_arrival", {1}),
        ("[]", set()),
        ('{"labels": []}', set()),
        ("None of the above.", set()),
        ("I cannot help with that.", None),
        ('["invented"]', None),
        ("", None),
    ],
)
def test_a_reply_gives_the_labels_that_it_lists(reply, labels):
    assert read_label_set(reply, WORDS) == labels


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(range(4)), min_size=1, unique=True), st.sampled_from([", ", "; ", "|", "\n", "#"]))
def test_any_separator_gives_the_same_set(labels, separator):
    assert read_label_set(separator.join(WORDS[label] for label in labels), WORDS) == set(labels)


def test_each_label_has_a_question_after_the_text():
    described = {"a": "is it urgent?", "b": "{label} back."}
    dataset = FileDataset(path="x.csv", text="text", label="label", descriptions=described)
    template = dataset.wording("question", ("a", "b"), several=True)
    assert [template.item(("{question}", own)) for own in template.questions] == [
        "Text: {question}\nQuestion: Is it urgent? Yes or no?\nAnswer:",
        'Text: {question}\nQuestion: Does the category "b" apply to this text ({label} back)? Yes or no?\nAnswer:',
    ]
    own = FileDataset(path="x.csv", text="text", label="label", template="{text} About {label}?\n")
    template = own.wording("minimal", ("a", "b"), several=True)
    assert (template.item(("Hi.", template.questions[1])), template.yes_or_no().continuations) == (
        "Hi. About b?\n",
        ["no", "yes"],
    )
    with pytest.raises(InputError, match=r"needs \{label\} or \{question\} after the text"):
        FileDataset(path="x.csv", text="text", label="label", template="{label}: {text}").wording(
            "minimal", ("a",), True
        )


def test_a_prompt_scores_as_plain_passes_do_and_loads_again(cli, tiny, tmp_path, out):
    frame = topics(40)
    cli(f"run {saved(tmp_path, frame)} method=icl shots=2 scoring=direct model=gpt2 model.name={tiny('gpt2')}")
    [record] = records(out, details=True)
    details, settings = record["details"], record["settings"]
    texts = [frame.text[int(name.partition(":")[2]) - 1] for name in details["test"]]
    shots = details["prompt"].rpartition("Text: {text}")[0]
    assert sorted(line[8:] for line in shots.splitlines() if line.startswith("Answer: ")) == ["no", "no", "yes", "yes"]
    prompts = [f"{shots}Text: {text}\nQuestion: {own}" for text in texts for own in settings["prompt.questions"]]
    scorer = icl_bench.load_scorer(tiny("gpt2"))
    plain = np.vstack([scorer.logprobs([prompt], [" no", " yes"]) for prompt in prompts])
    assert np.allclose(details["probs"][0], expit(plain[:, 1] - plain[:, 0]).reshape(-1, 3), atol=1e-3)
    assert record["metrics"]["tokens_computed"] < 0.3 * record["metrics"]["tokens"]
    icl_bench.load(record["id"], output_dir=out).save(tmp_path / "model")
    assert (tmp_path / "model/prompt.txt").read_text().count("---") == 2
    assert np.allclose(icl_bench.load(tmp_path / "model").predict_proba(texts), details["probs"][0], atol=1e-3)


@pytest.mark.parametrize("keys", ["scoring=generate", "scoring=pmi", "scoring=batch", "method=icl_similar shots=2"])
def test_other_ways_of_prompting_answer_for_each_label(cli, tiny, tmp_path, out, keys):
    method = "method.retriever=bm25" if "method" in keys else "method=prompting"
    cli(f"run {saved(tmp_path, topics(60))} model=gpt2 model.name={tiny('gpt2')} {keys} {method}")
    [record] = records(out, details=True)
    assert (predicted := np.array(record["details"]["predicted"][0])).shape == (12, 3)
    assert keys != "scoring=batch" or predicted.sum() == 12


@pytest.mark.parametrize("keys", ["method=prompting scoring=channel", "method=icl_similar method.order=mdl"])
def test_what_weighs_classes_against_each_other_is_refused(cli, tiny, tmp_path, keys):
    result = cli(f"run {saved(tmp_path, topics(40))} model=gpt2 model.name={tiny('gpt2')} {keys}", status=None)
    assert result.status and "everal labels" in result.err


def test_a_model_that_says_no_to_everything_is_calibrated():
    labels = np.eye(6, dtype=int)[np.arange(120) % 6]
    assert not leans(8 * labels - 4.0)
    assert not leans(8 * labels * (np.arange(120) < 12)[:, None] - 4.0), "most rows may have no label"
    assert leans(shy := 4 * labels - 9.0 - np.arange(6)) and leans(-shy)
    assert np.array_equal(shy > one_label_a_row(shy), labels)


def test_stored_lists_are_scored_joined_and_distilled(cli, tmp_path, out):
    frame = topics(260)
    frame.loc[::10, "said"] = "I cannot tell."
    frame.loc[60:, "label"] = None
    data = f"{saved(tmp_path, frame)} dataset.answer=said test_size=12"
    cli(f"run {data} method=stored_answers")
    for method in ("answer_probe", "distill method.teacher=stored_answers"):
        cli(f"run {data} train_size=6 method={method} method.student=tfidf")
    found = {record["names"]["method"]: record for record in records(out, details=True)}
    details = found["stored_answers"]["details"]
    unread = np.array([int(name.partition(":")[2]) % 10 == 1 for name in details["test"]])
    assert np.array_equal(details["predicted"][0], details["labels"] * ~unread[:, None])
    assert found["stored_answers"]["metrics"]["unparsed_share"] == unread.mean()
    joined = np.array(found["answer_probe"]["details"]["predicted"][0])
    assert np.array_equal(joined[~unread], np.array(details["labels"])[~unread])
    assert found["distill"]["metrics"]["f1_micro"] > 0.9
    assert 180 < found["distill"]["metrics"]["teacher_labels"] < 230


def test_joining_trusts_the_answers_only_for_the_labels_that_they_know():
    random = np.random.default_rng(0)
    labels = (random.random((3000, 4)) < 0.25).astype(int)
    probe = expit(3 * labels - 1.5 + 1.5 * random.normal(size=labels.shape))
    said = np.where(random.random(labels.shape) < [0.03, 0.03, 0.03, 0.5], 1 - labels, labels)
    joining = LabelJoining.fit([probe[:200]], [Predictions(said[:200])], [labels[:200]])
    joined = joining.predictions(probe[200:], Predictions(said[200:])).labels
    for at in ([0, 1, 2], [3]):
        better = max(f1_micro(labels[200:, at], own[200:, at]) for own in (said, probe > 0.5))
        assert f1_micro(labels[200:, at], joined[:, at]) > better - 0.05
