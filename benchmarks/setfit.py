"""`method=setfit` beside the setfit package, on the same labelled rows and test rows, with as many pairs."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.common import device, isolated, parser, planned, timed
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.metrics import f1_macro


def ours(line: list[str]) -> list[tuple[float, float]]:
    """Seconds from loading to the last prediction, and macro-F1, for each run."""
    import sentence_transformers  # noqa: F401  so that neither side's clock counts its imports

    found = []
    for spec, task in planned(line):
        seconds, result = timed(lambda: evaluate(fit_method(spec.method, task), task))  # noqa: B023
        found.append((seconds, result.metrics["f1_macro"]))
    return found


def peer(line: list[str]) -> list[tuple[float, float]]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    def run(spec: Any, task: Any) -> np.ndarray:
        model = SetFitModel.from_pretrained(spec.model.name, device=device())
        rows = {"text": [text for (text,) in task.texts(task.labelled)], "label": task.corpus.labels[task.labelled]}
        quiet = {"show_progress_bar": False, "report_to": "none", "save_strategy": "no", "logging_strategy": "no"}
        arguments = TrainingArguments(
            str(spec.output_dir), num_iterations=spec.method.iterations, seed=task.setup.seed, **quiet
        )
        Trainer(model, arguments, Dataset.from_dict(rows)).train()
        return model.predict([text for (text,) in task.texts(task.test)], as_numpy=True)

    found = []
    for spec, task in planned(line):
        seconds, predicted = timed(lambda: run(spec, task))  # noqa: B023
        found.append((seconds, f1_macro(task.corpus.labels[task.test], predicted)))
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--labels", type=int, default=24)
    args = arguments.parse_args()
    with TemporaryDirectory() as folder:
        line = ["model=minilm", "method=setfit", f"train_size={args.labels}", "test_size=500", "seed=0,1,2"]
        line += ["dataset=sst2,trec", f"data_dir='{args.data_dir or ''}'", f"output_dir={Path(folder)}"]
        theirs, mine = (np.reshape(isolated(side, line), (2, 3, 2)).mean(axis=1) for side in (peer, ours))
    print(f"MiniLM, {args.labels} labels, 500 test rows, the mean of 3 seeds, {device()}")
    for name, (their_time, their_score), (time, score) in zip(("sst2", "trec"), theirs, mine, strict=True):
        print(
            f"  {name}: setfit {100 * their_score:.1f} in {their_time:.1f} s, icl-bench {100 * score:.1f} in "
            f"{time:.1f} s, {their_time / time:.2f}x faster"
        )


if __name__ == "__main__":
    main()
