"""The fast paths on random weights of real shapes. Needs no download, and only torch, transformers and accelerate.

Packed against plain scoring on a 7B LLaMA, the trainer against a plain loop on BERT-base, and a group of 16 RoBERTas
against Trainer. --tiny tries the command on a CPU.
"""

import argparse
import copy
import sys
from contextlib import redirect_stdout
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional as F

from benchmarks.common import device, timed
from benchmarks.groups import GROUP, ROBERTA, classifier_training, sentences
from icl_bench.engine.batching import Budget, padded
from icl_bench.engine.models.tokenizer import Request
from icl_bench.engine.scoring.packed import score_packed
from icl_bench.engine.scoring.packing_check import TOLERANCE, score_plain
from icl_bench.engine.scoring.padded import score_padded
from icl_bench.engine.training.classifier import Classifier, ClassifierTraining, Encoded
from icl_bench.engine.training.groups import train_together
from icl_bench.engine.training.loop import train

TINY = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
PROMPTS, PREFIX, STEPS, BATCH, LR = 256, 280, 100, 8, 1e-5
GROUP_STEPS = 125
"""Those of 100 labels for 5 epochs."""


def sentence(random: np.random.RandomState) -> list[int]:
    return random.randint(1000, 30000, random.randint(8, 56)).tolist()


def scoring(shape: dict[str, Any]) -> bool:
    random, dtype = np.random.RandomState(0), torch.bfloat16 if device() == "cuda" else torch.float32
    with torch.device(device()):
        model = transformers.AutoModelForCausalLM.from_config(transformers.LlamaConfig(**shape), dtype=dtype).eval()
    prefix = random.randint(1000, 30000, PREFIX).tolist()
    requests = [Request(prefix + sentence(random), [[5], [6]]) for _ in range(PROMPTS)]
    budget, results = Budget(torch.device(device())), {}
    paths = {
        "plain, a pass for each prompt and label": lambda some: budget.run(lambda _: score_plain(model, some)),
        "padded batches": lambda some: budget.run(partial(score_padded, model, some)),
        "packed": lambda some: budget.run(partial(score_packed, model, some)),
    }
    for name, path in paths.items():
        path(requests[:8])
        results[name] = timed(partial(path, requests))
    print(
        f"LLaMA of {model.num_parameters() / 1e6:,.0f}M parameters, {dtype}, {PROMPTS} prompts sharing {PREFIX} tokens"
    )
    for name, (seconds, _) in results.items():
        print(f"  {name}: {seconds:.2f} s, {seconds / results['packed'][0]:.1f}x the time of packed")
    difference = np.abs(results["packed"][1] - next(iter(results.values()))[1]).mean()
    return agreement("log-probabilities", difference, TOLERANCE[dtype])


def training(shape: dict[str, Any]) -> bool:
    config = transformers.BertConfig(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, **shape)
    random = np.random.RandomState(0)
    fast = Classifier(transformers.BertModel(config).to(device()), 2, 0.0, 0, seed=0)
    rows, labels = (
        [Encoded(sentence(random), None, False) for _ in range(STEPS * BATCH)],
        random.randint(0, 2, STEPS * BATCH),
    )
    batches = np.split(np.arange(len(rows)), STEPS)

    def plain(model: Classifier, batches: list[np.ndarray]) -> list[float]:
        optimiser, losses = torch.optim.Adam(model.parameters(), lr=LR), []
        for batch in batches:
            pooled = model.encoder(**padded([rows[row].ids for row in batch], 0, torch.device(device()))).pooler_output
            loss = F.cross_entropy(model.head(pooled), torch.as_tensor(labels[batch], device=device()))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        return losses

    def ours(model: Classifier, batches: list[np.ndarray]) -> list[float]:
        history = train(ClassifierTraining(model, rows, labels, [batches], LR)).history
        return [loss for _, loss in history.curves["train_loss"]]

    for loop in (plain, ours):
        loop(copy.deepcopy(fast), batches[:3])
    (theirs, expected), (mine, found) = (timed(partial(loop, copy.deepcopy(fast), batches)) for loop in (plain, ours))
    print(f"BERT of {fast.encoder.num_parameters() / 1e6:,.0f}M parameters, float32, {STEPS} steps of batch {BATCH}")
    print(f"  plain loop: {theirs:.2f} s\n  icl-bench: {mine:.2f} s, {theirs / mine:.2f}x faster")
    return agreement("losses", np.abs(np.subtract(found, expected)).mean(), TOLERANCE[torch.float32])


def groups(shape: dict[str, Any]) -> bool:
    """Each side copies the model for every run, and takes the same batches of 4 in float32."""
    frozen = transformers.RobertaModel(config := transformers.RobertaConfig(**ROBERTA, **shape)).to(device())
    peer, steps = transformers.RobertaForSequenceClassification(config).to(device()), 4 if shape else GROUP_STEPS

    def trainer(seed: int) -> None:
        random = np.random.RandomState(seed)
        rows = [{"input_ids": ids, "labels": random.randint(2)} for ids in sentences(random, 4 * steps)]

        def collate(batch: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
            inputs = padded([row["input_ids"] for row in batch], config.pad_token_id, torch.device("cpu"))
            return inputs | {"labels": torch.tensor([row["labels"] for row in batch])}

        with TemporaryDirectory() as folder, redirect_stdout(None):
            options = transformers.TrainingArguments(
                folder,
                per_device_train_batch_size=4,
                num_train_epochs=1,
                learning_rate=LR,
                lr_scheduler_type="constant",
                max_grad_norm=0,
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
                dataloader_pin_memory=False,
            )
            transformers.Trainer(copy.deepcopy(peer), options, collate, rows).train()

    def together() -> list[Any]:
        train_together(runs := [classifier_training(frozen, seed, steps) for seed in range(GROUP)])
        return runs

    trainer(0)
    train_together([classifier_training(frozen, seed, 2) for seed in range(2)])
    theirs, (mine, runs) = sum(timed(partial(trainer, seed))[0] for seed in range(4)) / 4, timed(together)
    print(f"RoBERTa of {frozen.num_parameters() / 1e6:,.0f}M parameters, float32, {steps} steps of batch 4")
    print(f"  Trainer: {3600 / theirs:,.0f} runs an hour")
    print(
        f"  icl-bench, {GROUP} at once: {3600 * GROUP / mine:,.0f} runs an hour, {theirs * GROUP / mine:.1f}x as many"
    )
    alone = train(classifier_training(frozen, 0, steps)).history.curves["train_loss"]
    difference = np.abs(np.subtract(runs[0].history.curves["train_loss"], alone))[:, 1].mean()
    return agreement("a run's losses in the group and alone", difference, 1e-4)


def agreement(what: str, difference: float, tolerance: float) -> bool:
    agrees = bool(difference <= tolerance)
    print(f"  {what} differ by {difference:.1e} on average: {'within' if agrees else 'BEYOND'} {tolerance:g}")
    return agrees


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--tiny", action="store_true", help="two small layers in place of the real shapes")
    tiny = arguments.parse_args().tiny
    if device() == "cpu" and not tiny:
        sys.exit("There is no GPU. To try the command on a CPU, pass --tiny.")
    print(torch.cuda.get_device_name() if device() == "cuda" else "CPU", f"with torch {torch.__version__}")
    torch.manual_seed(0)
    agreed = [part(TINY if tiny else {}) for part in (scoring, training, groups)]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
