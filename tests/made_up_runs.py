"""Runs with known scores, for tests of analysis."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from icl_bench.analysis.report import Report, drawing
from icl_bench.tracking.runs import AXES, NONE, RowResults, Run


def run(score, about, **params):
    params = (
        dict.fromkeys(AXES, NONE)
        | {"dataset": "d", "dataset.digest": "0"}
        | {key: str(value) for key, value in params.items()}
    )
    metrics = {"accuracy": score, "f1_macro": score, "ece": 0.1, "train_rows": 2000, "test_rows": 500}
    return Run(
        str(sorted(params.items())), "finished", params, metrics, about, [f"method={params['method']}", "seed=0"]
    )


def tuned(scores=(0.5, 0.7, 0.9), seeds=range(3), **params):
    about = {"study": "break-even", "role": "specialised"}
    return [
        run(score + 0.01 * (seed - 1), about, model="bert", method="finetune", train_size=size, seed=seed, **params)
        for size, score in zip((10, 100, 1000), scores, strict=True)
        for seed in seeds
    ]


def prompted(seeds=range(3), **params):
    return [
        run(0.6, {"study": "break-even", "role": "general"}, model="t5", method="prompting", seed=seed, **params)
        for seed in seeds
    ]


def ordered(method, scores, balanced=True, **params):
    about = {"study": "ordering", "role": "none", "balanced": balanced, "reliability": [[0, 4], [0, 3], [0, 2]]}
    about |= {"accuracies": [0.5, 0.7]} if method == "random_order" else {"criteria": [0.3, 0.1]}
    params = {"model": "gpt2", "scoring": "direct", "shots": 8} | params
    return [run(score, about, method=method, seed=seed, **params) for seed, score in enumerate(scores)]


def answered(item, right):
    """With rows of two classes, of which it has those in `right` right."""
    ids = np.arange(len(right))
    rows = RowResults(ids, labels := ids // 2 % 2, np.where(right, labels, 1 - labels)[None])
    return replace(item, rows=rows, metrics=item.metrics | dict.fromkeys(("accuracy", "f1_macro"), right.mean()))


def measured(item, **metrics):
    return replace(item, metrics=item.metrics | metrics)


def three_sides(dataset="d", prompt=0.72, ceiling=0.93, seeds=range(5), sizes=(4, 16, 64, 256, 1024), rows=600):
    """Two methods on each side, with rows and costs. A prompt takes 0.3 s a row, and an embedding 0.02 s."""
    random = np.random.RandomState(sum(dataset.encode()))
    difficulty, runs = random.rand(rows), []

    def add(role, model, method, score, seconds, size=None, more=None, **params):
        about = {"study": "break-even", "role": role}
        params |= {"dataset": dataset, "dataset.digest": dataset} | ({} if size is None else {"train_size": size})
        costs = {"labels_used": size or 0, "seconds_per_prediction": seconds} | (more or {})
        costs |= {} if role == "general" else {"train_seconds": seconds * (size or 0)}
        for seed in seeds:
            right = np.where(random.rand(rows) < 0.1, random.rand(rows), difficulty) < score + random.normal(0, 0.01)
            item = run(0, about, model=model, method=method, seed=seed, **params)
            runs.append(measured(answered(item, right), **costs))

    add("general", "flan_t5_large", "prompting", prompt, 0.3, prompt="question", scoring="batch")
    add("general", "flan_t5_large", "prompting", prompt - 0.08, 0.3, prompt="instruction", scoring="generate")
    taught = {"teacher_calls": 2000, "teacher_seconds": 600, "teacher_tokens": 100_000}
    add("combined", "flan_t5_large", "distill", prompt - 0.03, 0.02, 0, taught)
    add("combined", "flan_t5_large", "prompt_probe", prompt, 0.32, 0)
    for size in sizes:
        add("specialised", "mpnet", "linear_probe", ceiling - 0.7 * size**-0.4, 0.02, size)
        add("specialised", NONE, "tfidf", ceiling - 0.6 * size**-0.2, 0.0001, size)
        add(
            "combined",
            "flan_t5_large",
            "prompt_probe",
            ceiling - (ceiling - prompt) * (1 + size / 8) ** -0.5,
            0.32,
            size,
        )
    return runs


def blocks(runs, **options):
    """The report's figures and its tables, each by name, and its sentences. Nothing is drawn."""
    found = Report(runs, **options).blocks()
    figures, tables = ({block.name: block for block in found if block.kind == kind} for kind in ("figure", "table"))
    return figures, tables, [line for block in found if block.kind == "text" for line in block.lines]


def no_pictures():
    """Where a test reads only a report's text, as drawing takes most of its time."""
    return patch.object(drawing, "_render", lambda _: {"png": b"", "pdf": b""})
