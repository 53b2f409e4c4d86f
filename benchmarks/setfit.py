"""`method=setfit`, with as many pairs, or `strong_probe` beside the setfit package, on the same rows and encoder."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.stats import sem

from benchmarks.common import device, isolated, parser, planned, timed
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.metrics import f1_macro

Measured = np.ndarray
"""[seed, 3]: the seconds from loading to the last prediction, the CPU seconds, and the macro-F1."""


def measured(line: list[str], run: Callable[[Any, Any], np.ndarray]) -> Measured:
    found = []
    for spec, task in planned(line):
        start = time.process_time()
        seconds, predicted = timed(lambda: run(spec, task))  # noqa: B023
        cpu, score = time.process_time() - start, 100 * f1_macro(task.corpus.labels[task.test], predicted)
        found.append((seconds, cpu, score))
    return np.array(found)


def summary(runs: Measured) -> str:
    seconds, cpu, score = runs.mean(axis=0)
    return f"{score:.1f} in {seconds:.1f} s ({cpu:.1f} s of CPU)"


def ours(line: list[str]) -> Measured:
    import sentence_transformers  # noqa: F401  so that neither side's clock counts its imports

    def run(spec: Any, task: Any) -> np.ndarray:
        task = replace(task, context=spec.context(ModelCache()))  # with nothing cached
        return evaluate(fit_method(spec.method, task), task).predicted[0]

    return measured(line, run)


def peer(line: list[str], own_pairs: bool) -> Measured:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    def run(spec: Any, task: Any) -> np.ndarray:
        model = SetFitModel.from_pretrained(spec.model.name, device=device())
        rows = {"text": [text for (text,) in task.texts(task.labelled)], "label": task.corpus.labels[task.labelled]}
        quiet = {"show_progress_bar": False, "report_to": "none", "save_strategy": "no", "logging_strategy": "no"}
        iterations = None if own_pairs else spec.method.iterations
        arguments = TrainingArguments(str(spec.output_dir), num_iterations=iterations, seed=task.setup.seed, **quiet)
        Trainer(model, arguments, Dataset.from_dict(rows)).train()
        return model.predict([text for (text,) in task.texts(task.test)], as_numpy=True)

    return measured(line, run)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--method", nargs="+", default=["setfit"], help="each with any overrides, after spaces")
    arguments.add_argument("--labels", type=int, default=24)
    arguments.add_argument("--per-class", action="store_true", help="that many labels for each class")
    arguments.add_argument("--own-pairs", action="store_true", help="the package's default pairs, not its paper's")
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--split", default="pooled")
    arguments.add_argument("--datasets", nargs="+", default=["sst2", "trec"])
    args = arguments.parse_args()
    print(f"MiniLM, up to 500 test rows, the mean of {args.seeds} seeds, {device()}")
    for name in args.datasets:
        with TemporaryDirectory() as folder:
            line = ["model=minilm", f"dataset={name}", f"split={args.split}", "test_size=500"]
            line += [f"data_dir='{args.data_dir or ''}'", f"output_dir={Path(folder)}"]
            [(_, task)] = planned([*line, "method=majority"])
            labels = args.labels * (len(task.corpus.classes) if args.per_class else 1)
            line += [f"train_size={labels}", f"seed=range({args.seeds})"]
            package = isolated(peer, [*line, "method=setfit"], args.own_pairs)
            print(f"{name}, {labels} labels: the package {summary(package)}")
            for method in args.method:
                own = isolated(ours, [*line, *f"method={method}".split()])
                leads, ratio = (own - package)[:, 2], package[:, 0].sum() / own[:, 0].sum()
                print(f"  {method}: {summary(own)}, {ratio:.2f}x faster")
                print(f"    lead {leads.mean():+.1f} (standard error {sem(leads):.1f}): {leads.round(1)}", flush=True)


if __name__ == "__main__":
    main()
