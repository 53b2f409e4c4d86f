"""The strong contenders of each side, against plain references."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from helpers import FLAN, arbitrary_labels, pretrained, records, write_rows
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F

import icl_bench
from icl_bench.data.dataset import DataFolders
from icl_bench.data.file_dataset import SampleDataset
from icl_bench.data.wordings import BUILT_IN
from icl_bench.engine import embedding
from icl_bench.engine.models.loading import load_weights
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.training.adapters import with_adapters
from icl_bench.engine.training.contrastive import PairTraining
from icl_bench.engine.training.instruction_tuning import AnswerTraining
from icl_bench.engine.training.loop import train
from icl_bench.engine.training.optimisation import trainable_copy, warm_then_decay
from icl_bench.methods.prompting.best_prompt import balanced_brier
from icl_bench.methods.tuning.linear_probe import apply_head, fit_head
from icl_bench.methods.tuning.setfit import sample_pairs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def texts_of(names, folder):
    corpus = SampleDataset().load(DataFolders(None, folder))
    return [corpus.texts[corpus.ids.index(name)] for name in names]


def test_the_ensemble_is_the_mean_of_wordings_calibrated_on_training_texts(cli, plan, out, tiny):
    line = f"model.name={tiny('gpt2')} method=prompt_ensemble dev_size=6 test_size=5"
    cli(f"run {line}")
    [record], [spec], scorer = records(out, details=True), plan(line).runs.values(), icl_bench.load_scorer(tiny("gpt2"))
    details, members = record["details"], []
    for template in (spec.dataset.wording(name, ("negative", "positive")) for name in BUILT_IN):
        prompts = [
            template.prefix([]) + template.item(text)
            for text in texts_of(details["examples"]["dev"] + details["test"], out)
        ]
        scores = log_softmax(scorer.logprobs(prompts, template.continuations), axis=1)
        members.append(scores[6:] - scores[:6].mean(axis=0))
    np.testing.assert_allclose(details["probs"][0], softmax(np.mean(members, axis=0), axis=1), atol=1e-4)
    assert record["metrics"]["labels_used"] == 0 and not set(details["examples"]["dev"]) & set(details["test"])


def test_the_brier_criterion_weighs_classes_equally_and_ignores_mere_confidence():
    scores, labels = np.array([[1.0, 0], [1, 0], [1, 0], [1, 0]]), np.array([0, 0, 0, 1])
    p = softmax([0.25, 0])[0]
    assert balanced_brier(scores, labels) == pytest.approx((1 - p) ** 2 + p**2)
    mixed = np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    assert balanced_brier(2 * mixed, labels) == pytest.approx(balanced_brier(mixed, labels))


def test_best_prompt_finds_the_one_wording_that_works_and_tests_only_it(cli, out):
    pretrained(FLAN)
    swapped = "+dataset.styles.swapped={template:'{text} Is this review {labels}?',words:[positive,negative]}"
    line = "run model=flan_t5_small method=best_prompt method.wordings=[swapped,question] method.rules=[direct]"
    cli(line, swapped, "train_size=8", "test_size=20", "method.shot_counts=[0]")
    [record] = records(out, details=True)
    assert [trial["wording"] for trial in record["details"]["trials"]] == ["question", "swapped"]
    assert record["metrics"]["prompts_computed"] <= 2 * (3 + 64) + 20 and record["metrics"]["labels_used"] == 8


def test_nli_is_transformers_zero_shot_pipeline(cli, out, tiny, tmp_path):
    labels = {"contradiction": 0, "entailment": 1, "neutral": 2}
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        tiny("bert"), label2id=labels, id2label={at: name for name, at in labels.items()}
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny("bert"))
    model.save_pretrained(tmp_path / "nli"), tokenizer.save_pretrained(tmp_path / "nli")
    cli(f"run model.name={tmp_path}/nli method=nli test_size=6")
    rows = icl_bench.predictions(records(out)[0]["id"], out)
    classify = transformers.pipeline("zero-shot-classification", model=model.eval(), tokenizer=tokenizer)
    found = classify(
        rows.text.tolist(), ["negative", "positive"], hypothesis_template="The sentiment of this text is {}."
    )
    np.testing.assert_allclose(
        rows["p(positive)"], [row["scores"][row["labels"].index("positive")] for row in found], atol=1e-5
    )
    written = cli(f"predict {records(out)[0]['id']}", write_rows(tmp_path / "new.csv", [["text"], *zip(rows.text)])).out
    assert pd.read_csv(written.strip()).label.tolist() == rows.predicted.tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=gpt2 method=nli", "trained on entailment"),
        ("model=gpt2 method=linear_probe", "needs an encoder"),
        ("model=bert method=best_prompt", "to give label probabilities"),
        ("model=minilm model.quantization=nf4 method=setfit", "weights that can be trained"),
        ("model=openai model.name=x method=lora", "that runs here"),
        ("model=openai model.name=x method=prompt_ensemble", "is a chat endpoint"),
    ],
)
def test_a_model_that_cannot_do_a_method_is_refused_before_it_loads(cli, no_hub, line, message):
    result = cli(f"run {line}", status=1)
    assert message in result.err and "Loading" not in result.err


@pytest.mark.parametrize("seen", [[0, 1, 2], [0, 2], [1]])
def test_the_head_is_scikit_learns_and_never_answers_an_unseen_class(seen):
    vectors, labels = np.random.RandomState(0).randn(30, 4), np.resize([seen[0], *seen], 30)
    probs = apply_head(fit_head(vectors, labels, 3, 10), vectors)
    expected = (
        LogisticRegression(C=10, class_weight="balanced").fit(vectors, labels).predict_proba(vectors) if seen[1:] else 1
    )
    np.testing.assert_allclose(probs[:, seen], expected, atol=1e-4)


def test_each_text_is_embedded_once_for_all_seeds_sizes_and_commands(cli, tiny, monkeypatch):
    seen, embed = [], embedding.embed
    monkeypatch.setattr(
        embedding, "embed", lambda model, texts, *more: seen.extend(texts) or embed(model, texts, *more)
    )
    for seeds in ("0,1", "2,3"):
        cli(f"run -m model.name={tiny('bert')} method=linear_probe train_size=20,full seed={seeds}")
    assert len(seen) == len(set(seen)) == 440


def test_half_of_setfits_pairs_are_within_a_class():
    labels = np.array([0] * 9 + [1, 1, 2])
    pairs = sample_pairs(labels, 240, np.random.RandomState(0))
    assert pairs.shape == (240, 2) and (labels[pairs[:, 0]] == labels[pairs[:, 1]]).mean() == pytest.approx(0.5)
    assert set(pairs[pairs[:, 0] == pairs[:, 1], 0]) == {11}


def without_dropout(model):
    for part in model.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
    return model


def test_contrastive_tuning_matches_a_plain_loop(tiny):
    frozen = without_dropout(embedding.load_sentence_model(LocalModel(tiny("bert")).resolve()))
    texts, labels = (
        ["Good.", "A long and tedious film", "I loved all of it", "No", "Awful work by all of them"],
        np.array([1, 0, 1, 0, 0]),
    )
    batches = sample_pairs(labels, 40, np.random.RandomState(0)).reshape(10, 4, 2)
    plain, expected = trainable_copy(frozen, 0).train(), []
    optimiser = torch.optim.Adam(plain.parameters())
    for step, pairs in enumerate(batches):
        first, second = (
            plain(plain.preprocess([texts[row] for row in side]))["sentence_embedding"] for side in pairs.T
        )
        loss = F.mse_loss(
            F.cosine_similarity(first, second), torch.tensor(labels[pairs[:, 0]] == labels[pairs[:, 1]]).float()
        )
        optimiser.param_groups[0]["lr"] = 1e-3 * warm_then_decay(step, 10)
        optimiser.zero_grad(), loss.backward(), optimiser.step(), expected.append(loss.item())
    history = train(PairTraining(trainable_copy(frozen, 0), texts, labels, batches, 1e-3, "float32")).history
    np.testing.assert_allclose([loss for _, loss in history.curves["train_loss"]], expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_decoders_adapters_match_a_plain_loop_and_leave_the_frozen_weights(tiny, kind):
    frozen = without_dropout(load_weights(LocalModel(tiny(kind)).resolve()))
    before, prompts, answers = (
        {k: v.clone() for k, v in frozen.state_dict().items()},
        [[5, 6, 7, 8], [9, 10]],
        [[11], [12, 13]],
    )
    plain, expected = with_adapters(frozen, 0, 4, 8, 0.0).train(), []
    optimiser = torch.optim.Adam([weight for weight in plain.parameters() if weight.requires_grad], lr=1e-2)
    for _ in range(5):
        loss = sum(
            len(answer)
            / 3
            * plain(torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])).loss
            for prompt, answer in zip(prompts, answers, strict=True)
        )
        optimiser.zero_grad(), loss.backward(), optimiser.step(), expected.append(loss.item())
    adapted = with_adapters(frozen, 0, 4, 8, 0.0)
    history = train(AnswerTraining(adapted, prompts, answers, [np.arange(2)] * 5, 1e-2)).history
    np.testing.assert_allclose([loss for _, loss in history.curves["train_loss"]], expected, atol=1e-3)
    assert expected[-1] < expected[0] and frozen.state_dict().keys() == before.keys()
    assert all(torch.equal(weight, before[name]) for name, weight in frozen.state_dict().items())


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (MINILM, "model=minilm method=lora method.min_steps=40"),
        (
            "distilbert/distilgpt2",
            "model=distilgpt2 method=lora prompt=minimal method.lr=2e-3 method.min_steps=50 model.quantization=nf4",
        ),
        (MINILM, "model=minilm method=setfit method.max_steps=5"),
    ],
)
def test_real_models_learn_arbitrary_labels(cli, out, tmp_path, name, line):
    pretrained(name)
    cli(f"run {line} train_size=32", *arbitrary_labels(tmp_path))
    [record] = records(out, details=True)
    losses = [loss for _, loss in record["details"]["curves"]["train_loss"]]
    assert record["metrics"]["f1_macro"] >= 0.9 and np.mean(losses[-2:]) < np.mean(losses[:2])
