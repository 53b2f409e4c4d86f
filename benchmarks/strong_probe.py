"""`strong_probe` beside `linear_probe` on the same encoder and rows: part by part, on hard tasks, and as a student."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import parser, planned, sampled
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.task import Task
from icl_bench.methods.tuning.strong_probe import meanings
from icl_bench.sweep.planning.spec import RunSpec

Run = tuple[RunSpec, Task]
CHOSEN_ON = ["mr", "subj", "trec", "ag_news", "tweet_offensive", "answers/emotion"]
HARD = ["fomc", "github_issues", "tweet_irony", "financial_phrasebank", "sst5", "hint3_curekart"]
SIZES, TRAIN, TEST = (16, 64, 256), 800, 600
PARTS = {"layers": False, "names": False, "ngrams": False, "unlabelled": 0}


def rows_of(name: str, data_dir: str, folder: Path) -> list[str]:
    """The overrides for fixed samples of its training and test rows."""
    if name == "hint3_curekart":  # without the test rows that are of no class
        test = pd.read_parquet(Path(data_dir, name, "test.parquet")).query("label != 'NO_NODES_DETECTED'")
        train, more = pd.read_parquet(Path(data_dir, name, "train.parquet")), ["dataset.text=sentence"]
    elif name.startswith("answers/"):
        rows = pd.read_parquet(Path(data_dir, f"{name}.parquet")).sample(frac=1, random_state=0)
        train, test, more = rows[:TRAIN], rows[TRAIN:][:TEST], []
    else:
        return sampled(name, data_dir, TRAIN, TEST, folder)
    paths = [folder / f"{Path(name).name}-{part}.parquet" for part in ("train", "test")]
    for rows, path in zip((train, test), paths, strict=True):
        rows.to_parquet(path, index=False)
    return ["dataset=file", f"dataset.path={paths[0]}", f"dataset.test_path={paths[1]}", *more]


def runs_of(line: list[str], models: ModelCache) -> list[Run]:
    found = planned(["-m", *line, f"output_dir={models.output_dir}"])
    return [(spec, replace(task, context=spec.context(models))) for spec, task in found]


def scores(runs: list[Run], **keys: Any) -> pd.Series:
    """Macro-F1 in percent, by size and seed. `keys` replace the method's."""
    found = {}
    for spec, task in runs:
        with counting_cuts():
            result = evaluate(fit_method(replace(spec.method, **keys), task), task)
        found[task.size, task.setup.seed] = 100 * result.metrics["f1_macro"]
    return pd.Series(found)


def by_size(leads: pd.Series) -> str:
    return ", ".join(f"{own.mean():+.1f} ({own.sem():.1f})" for _, own in leads.groupby(level=0))


def compare(datasets: list[str], ablate: bool, line: list[str], data_dir: str, models: ModelCache) -> None:
    print(f"The lead over linear_probe in macro-F1, with its standard error, at {SIZES} labels")
    cells: dict[str, list[pd.Series]] = {}
    for name in datasets:
        rows = [*line, *rows_of(name, data_dir, models.output_dir), f"train_size={','.join(map(str, SIZES))}"]
        runs = runs_of([*rows, "method=strong_probe"], models)
        found = {title: scores(runs, **keys) for title, keys in variants(*runs[0], ablate)}
        plain = scores(runs_of([*rows, "method=linear_probe"], models))
        print(f"{name}: linear_probe {', '.join(f'{own:.1f}' for own in plain.groupby(level=0).mean())}")
        for title, own in found.items():
            cells.setdefault(title, []).append((own - plain).groupby(level=0).mean())
            print(f"  {title}: {by_size(own - plain)}", flush=True)
    for title, leads in cells.items():
        means = ", ".join(f"{own:+.1f}" for own in np.mean(leads, axis=0))
        print(f"{title}: {means}; mean {np.mean(leads):+.1f}, lowest {np.min(leads):+.1f}")


def variants(spec: RunSpec, task: Task, ablate: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "strong_probe", {}
    if ablate:
        yield "without tuning", {"tuning_tokens": 0}
        yield from ((f"and without {key}", {"tuning_tokens": 0, key: value}) for key, value in PARTS.items())
        return
    classes = task.corpus.classes
    renamed = replace(spec.dataset, words=tuple(f"c{at + 1}" for at in range(len(classes))), styles={})
    yield "named c1, c2", {"class_texts": meanings(renamed, classes)}
    yield "without tuning", {"tuning_tokens": 0}


def as_student(datasets: list[str], line: list[str], data_dir: str, models: ModelCache) -> None:
    print(f"The lead in macro-F1 with strong_probe in place of linear_probe as the student, at {SIZES} labels")
    for name, method in product(datasets, ("answer_probe", "distill")):
        rows = [*line, *rows_of(f"answers/{name}", data_dir, models.output_dir), "dataset.answer=answer"]
        rows += [f"method={method}", f"train_size={','.join(map(str, SIZES))}"]
        rows += ["method.teacher=stored_answers"] * (method == "distill")
        strong, plain = (
            scores(runs_of([*rows, f"method.student={own}_probe"], models)) for own in ("strong", "linear")
        )
        print(f"  {name}, {method}: {by_size(strong - plain)}", flush=True)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("study", choices=["ablation", "hard", "student"])
    arguments.add_argument("--datasets", nargs="+")
    arguments.add_argument("--model", default="minilm")
    arguments.add_argument("--seeds", type=int, default=10)
    arguments.add_argument("--first-seed", type=int, default=10, help="constants were chosen with lower ones")
    arguments.add_argument("--output-dir", type=Path, help="to keep the embeddings")
    args = arguments.parse_args()
    if not args.data_dir:
        sys.exit("This benchmark needs --data-dir.")
    line = [f"model={args.model}", f"seed=range({args.first_seed},{args.first_seed + args.seeds})"]
    with TemporaryDirectory() as folder:
        (output_dir := (args.output_dir or Path(folder)).absolute()).mkdir(exist_ok=True)
        if args.study == "student":
            as_student(
                args.datasets or ["emotion", "politeness", "ag_news"], line, args.data_dir, ModelCache(output_dir)
            )
        else:
            datasets = args.datasets or (CHOSEN_ON if args.study == "ablation" else HARD)
            compare(datasets, args.study == "ablation", line, args.data_dir, ModelCache(output_dir))


if __name__ == "__main__":
    main()
