"""The forecast from 400 to 1,600 labels, back-tested on real `tfidf` and `linear_probe` curves.

Each dataset is cut to 2,500 rows, which five seeds split again. Its forecasts use constants that were fitted to the
other datasets alone.
"""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.common import parser, planned
from icl_bench.analysis.statistics.differences import squared_margins
from icl_bench.analysis.statistics.forecast import LAW, PowerLaw, extrapolate
from icl_bench.analysis.statistics.row_variance import contributions, shared_variance
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.task import Task
from icl_bench.metrics import f1_macro
from icl_bench.tracking.runs import RowResults

SIZES, SEEDS, ROWS = (25, 50, 100, 200, 400, 800, 1600), 5, 2500
DATASETS = (
    *("ag_news", "boolq", "cr", "dbpedia", "financial_phrasebank", "mr", "mrpc", "sst2", "sst5", "subj", "trec"),
    *("tweet_irony", "tweet_offensive"),
)


def measure(name: str, data_dir: str, folder: Path, methods: str) -> list[dict[str, Any]]:
    """For each method: its mean macro-F1 and that mean's squared margin, by size."""
    from icl_bench.engine.model_cache import ModelCache

    line = [f"dataset={name}", "model=minilm", f"method={methods}", "train_size=25", "sampling=natural"]
    curves, models = [], ModelCache(folder)
    for spec, task in planned([*line, f"data_dir={data_dir}", f"output_dir={folder}"]):
        kept = np.random.RandomState(0).permutation(len(task.corpus.texts))[:ROWS]
        cut = {key: [getattr(task.corpus, key)[row] for row in kept] for key in ("texts", "ids")}
        corpus = replace(task.corpus, **cut, labels=task.corpus.labels[kept], parts=task.corpus.parts[kept])
        means, margins = [], []
        for size in SIZES:
            scores, rows = [], []
            for seed in range(SEEDS):
                own = Task(corpus, spec.context(models)).with_setup(seed=seed, train_size=size)
                said, labels = evaluate(fit_method(spec.method, own), own).predicted, corpus.labels[own.test]
                scores.append(f1_macro(labels, said[0]))
                rows.append((own.test, contributions(RowResults(own.test, labels, said), "f1_macro")))
            of_seeds, factor = squared_margins(np.var(scores, ddof=1) / SEEDS, SEEDS)
            means.append(float(np.mean(scores)))
            margins.append(float(of_seeds + factor * shared_variance(rows)))
        curves.append({"dataset": name, "method": spec.names["method"], "means": means, "margins": margins})
    return curves


def errors(curves: list[dict[str, Any]], law: PowerLaw, start: int = 400, factor: int = 4) -> np.ndarray:
    """[curve, (absolute error, half-width)]"""
    at, found = SIZES.index(start), []
    for curve in curves:
        ahead = extrapolate(SIZES[: at + 1], curve["means"][: at + 1], curve["margins"][at], factor, law)
        assert ahead
        found.append((abs(ahead.score - curve["means"][SIZES.index(ahead.size)]), (ahead.high - ahead.low) / 2))
    return np.array(found)


def fitted(curves: list[dict[str, Any]]) -> PowerLaw:
    """The least mean error, and then the narrowest interval that holds every curve."""
    laws = (PowerLaw(weight / 10, -drift / 50) for weight, drift in product(range(11), range(11)))
    law = min(laws, key=lambda law: errors(curves, law)[:, 0].mean())
    wide = (law._replace(gain_error=share / 10, floor=floor / 200) for share, floor in product(range(7), range(13)))
    holding = {law: found[:, 1].mean() for law in wide if ((found := errors(curves, law))[:, 0] <= found[:, 1]).all()}
    return min(holding, key=holding.__getitem__)


def show(title: str, found: np.ndarray) -> None:
    error, width = 100 * found.mean(axis=0)
    held = int((found[:, 0] <= found[:, 1]).sum())
    print(f"{title}: off by {error:.1f} points, covers {held} of {len(found)}, half-width {width:.1f}")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--folder", type=Path, help="keep the curves here, and reuse them")
    arguments.add_argument("--methods", default="tfidf,linear_probe")
    args, curves = arguments.parse_args(), []
    with TemporaryDirectory() as scratch:
        for name in DATASETS:
            if not (path := Path(args.folder or scratch, f"{name}-{args.methods}.json")).exists():
                path.write_text(json.dumps(measure(name, args.data_dir, path.parent, args.methods)))
            curves += json.loads(path.read_text())
    parts = (
        ([c for c in curves if c["dataset"] == name], [c for c in curves if c["dataset"] != name]) for name in DATASETS
    )
    show("400 to 1,600, each dataset left out", np.concatenate([errors(own, fitted(rest)) for own, rest in parts]))
    print(f"Fitted to all: {fitted(curves)}\nIn use: {LAW}")
    for start, factor in ((400, 4), (400, 2), (200, 4), (100, 4), (100, 2)):
        show(f"In use, {start} to {start * factor:,}", errors(curves, LAW, start, factor))


if __name__ == "__main__":
    main()
