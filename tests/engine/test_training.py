"""The fast trainers against plain PyTorch loops."""

import copy

import numpy as np
import pytest
import torch
from helpers import FLAN, pretrained
from torch.nn import functional as F

from icl_bench.engine.models.loading import load_tokenizer, load_weights
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.training.checkpoints import restore_weights, weights_of
from icl_bench.engine.training.classifier import Classifier, ClassifierTraining, encode
from icl_bench.engine.training.instruction_tuning import AnswerTraining
from icl_bench.engine.training.loop import train
from icl_bench.engine.training.optimisation import trainable_copy
from icl_bench.errors import NonFinite
from icl_bench.methods.tuning.instruction_tune import InstructionTune

TEXTS = [
    "Good.",
    "A long and tedious film, with nothing to say.",
    "I loved all of it",
    "No",
    "Fine work by all",
    "Awful",
]
LABELS = np.array([1, 0, 1, 0, 1, 0])
BATCHES = [np.array([0, 1, 2]), np.array([3, 4]), np.array([5, 1, 0])]


def loaded(name):
    """With dropout off."""
    spec = LocalModel(name, device="cpu").resolve()
    model = load_weights(spec)
    for part in model.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0
    return model, load_tokenizer(spec)


def plain_losses(model, loss_of):
    optimiser, losses = torch.optim.Adam(model.parameters(), lr=1e-3), []
    for batch in BATCHES * 3:
        optimiser.zero_grad()
        (loss := loss_of(batch)).backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "modernbert"])
@pytest.mark.parametrize("pairs", [False, True])
def test_fine_tuning_matches_a_plain_loop(tiny, kind, pairs):
    frozen, tokens = loaded(tiny(kind))
    texts = [(text, TEXTS[row - 1]) if pairs else (text,) for row, text in enumerate([*TEXTS, "Unseen vocabulary"])]
    fast = Classifier(frozen, 2, 0.0, tokens.pad, seed=0)
    plain = copy.deepcopy(fast).train()

    def logits(batch):
        inputs = tokens.tokenizer(
            *map(list, zip(*(texts[row] for row in batch), strict=True)), padding=True, return_tensors="pt"
        )
        output = plain.encoder(**inputs)
        return plain.head(output.pooler_output if kind in ("bert", "roberta") else output.last_hidden_state[:, 0])

    expected = plain_losses(plain, lambda batch: F.cross_entropy(logits(batch), torch.tensor(LABELS[batch])))
    rows = encode(tokens, texts, 64)
    history = train(ClassifierTraining(fast, rows, LABELS, [BATCHES] * 3, 1e-3)).history
    np.testing.assert_allclose([loss for _, loss in history.curves["train_loss"]], expected, atol=1e-4)
    np.testing.assert_allclose(fast.logprobs(rows), logits(range(7)).log_softmax(-1).detach(), atol=1e-3)


@pytest.mark.parametrize("real", [False, True])
def test_instruction_tuning_matches_a_plain_loop_and_leaves_the_frozen_model(tiny, real, tmp_path):
    frozen, tokens = loaded(pretrained(FLAN) if real else tiny("t5"))
    before, words = copy.deepcopy(frozen.state_dict()), [["No", "Yes it is"][label] for label in LABELS]
    fast, plain = trainable_copy(frozen, 0), trainable_copy(frozen, 0).train()

    def loss(batch):
        inputs, targets = (
            tokens.tokenizer([side[row] for row in batch], padding=True, return_tensors="pt") for side in (TEXTS, words)
        )
        return plain(**inputs, labels=targets.input_ids.masked_fill(targets.attention_mask == 0, -100)).loss

    expected = plain_losses(plain, loss)
    history = train(AnswerTraining(fast, tokens.encode(TEXTS), tokens.encode(words), BATCHES * 3, 1e-3)).history
    np.testing.assert_allclose([value for _, value in history.curves["train_loss"]], expected, atol=2e-3)
    assert expected[-1] < expected[2]
    assert all(torch.equal(weight, before[name]) for name, weight in frozen.state_dict().items())
    restore_weights(restored := trainable_copy(frozen, 0), weights_of(fast))
    assert all(torch.equal(weight, fast.state_dict()[name]) for name, weight in restored.state_dict().items())
    assert torch.equal(restored.lm_head.weight, restored.shared.weight) != real


def test_early_stopping_ends_at_the_best_epoch(tiny):
    frozen, tokens = loaded(tiny("bert"))
    model, rows = Classifier(frozen, 2, 0.0, tokens.pad, seed=0), encode(tokens, [(text,) for text in TEXTS * 2], 64)
    labels = np.concatenate([LABELS, 1 - LABELS])  # so that learning raises the validation loss
    history = train(ClassifierTraining(model, rows, labels, [BATCHES] * 20, 3e-3, validation=range(6, 12))).history
    losses = [loss for _, loss in history.curves["validation_loss"]]
    assert len(losses) == np.argmin(losses) + 3 < 20
    assert -model.logprobs(rows[6:])[range(6), labels[6:]].mean() == pytest.approx(min(losses), abs=1e-5)


def test_a_non_finite_loss_is_an_error(tiny):
    frozen, tokens = loaded(tiny("bert"))
    model = Classifier(frozen, 2, 0.0, tokens.pad, seed=0)
    model.head.bias.data[0] = torch.nan
    with pytest.raises(NonFinite):
        train(ClassifierTraining(model, encode(tokens, [(text,) for text in TEXTS], 64), LABELS, [BATCHES], 1e-3))


@pytest.mark.parametrize(
    ("schedule", "steps", "size"),
    [("fixed", 150, 4), ("growing_batch", 150, 8), ("shrinking", 50, 8), ("epochs", 625, 8)],
)
def test_schedules_for_a_thousand_labels(schedule, steps, size):
    batches = InstructionTune(schedule=schedule).batches(np.arange(1000), np.random.RandomState(0))
    assert (len(batches), {len(batch) for batch in batches}) == (steps, {size})
