"""The interval on a real curve that rises steeply: MiniLM fine-tuned on TREC, on a dense grid of sizes."""

from pathlib import Path

import numpy as np

from benchmarks.common import planned
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.task import Task

SIZES, SEEDS = (12, 15, 19, 24, 30, 38, 48, 60, 76, 96, 121, 152, 192), 16
RUN = (
    *("dataset=trec", "split=official", "test_size=250", "sampling=balanced", "train_size=12", "model=minilm"),
    *("method=finetune", "method.lr=3e-4", "method.epochs=2", "method.batch_size=8"),
)


def measure(data_dir: str, folder: Path) -> None:
    """Into a file for each seed: its test rows, their labels, and the answers at each size."""
    from icl_bench.engine.model_cache import ModelCache

    [(spec, task)], models = planned([*RUN, f"data_dir={data_dir}", f"output_dir={folder}"]), ModelCache(folder)
    for seed in range(SEEDS):
        if not (path := folder / f"seed-{seed}.npz").exists():
            tasks = [Task(task.corpus, spec.context(models)).with_setup(seed=seed, train_size=size) for size in SIZES]
            said = [evaluate(fit_method(spec.method, own), own).predicted for own in tasks]
            np.savez(path, ids=tasks[0].test, labels=task.corpus.labels[tasks[0].test], said=said)
