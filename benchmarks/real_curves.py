"""The interval on real curves of `tfidf` and `linear_probe` (MiniLM), in macro-F1, with 200 seeds as the truth.

Each dataset is cut to 1,500 rows, which every seed splits again. The rivals are constant, as prompts are: probes with
24 and with 96 labels of their own. Small studies are drawn from the 200 seeds. These all share one file, so the margin
for its rows covers an error that this truth does not have, and coverage is also given without that margin.
"""

import math
import pickle
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import parser, planned
from icl_bench.analysis.curves import Curve, study_of
from icl_bench.analysis.statistics.crossing import BreakEven, crossing_of
from icl_bench.analysis.statistics.sides import PAIRS
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.task import Task
from icl_bench.metrics import f1_macro
from icl_bench.tracking.runs import RowResults, Run

DATASETS = ("subj", "trec", "financial_phrasebank")
SIZES, RIVALS, SEEDS, ROWS = (8, 16, 32, 64, 128, 256, 512), (24, 96), 200, 1500
QUESTIONS = (
    ("tfidf", "probe of 24"),
    ("linear_probe", "probe of 96"),
    ("tfidf+linear_probe", "probe of 24+probe of 96"),
)
Runs = dict[str, dict[int, list[Run]]]
"""By curve, size and seed."""


def measure(name: str, data_dir: str, folder: Path) -> Runs:
    from icl_bench.engine.model_cache import ModelCache

    line = [f"dataset={name}", "model=minilm", "method=tfidf,linear_probe", "train_size=8", "sampling=natural"]
    found: Runs = {}
    models = ModelCache(folder)
    for spec, task in planned([*line, "split=pooled", f"data_dir={data_dir}", f"output_dir={folder}"]):
        kept = np.random.RandomState(0).permutation(len(task.corpus.texts))[:ROWS]
        cut = {key: [getattr(task.corpus, key)[row] for row in kept] for key in ("texts", "ids")}
        corpus = replace(task.corpus, **cut, labels=task.corpus.labels[kept], parts=task.corpus.parts[kept])
        method = spec.names["method"]
        for seed in range(SEEDS):
            for size in SIZES + RIVALS * (method == "linear_probe"):
                seeds = replace(task.setup.seeds, labels=SEEDS + seed) if size in RIVALS else task.setup.seeds
                own = Task(corpus, spec.context(models)).with_setup(seed=seed, seeds=seeds, train_size=size)
                said, labels = evaluate(fit_method(spec.method, own), own).predicted, corpus.labels[own.test]
                curve, role = (f"probe of {size}", "general") if size in RIVALS else (method, "specialised")
                scores, rows = {"f1_macro": f1_macro(labels, said[0])}, RowResults(own.test, labels, said)
                run = Run("", "finished", {}, scores, {"role": role}, rows=rows)
                found.setdefault(curve, {}).setdefault(size, []).append(run)
    return found


def crossings(runs: Runs, names: list[str], seeds: np.ndarray) -> list[BreakEven]:
    """As in the report, and without the margin for the file's rows."""
    curves = [
        Curve(name, "f1_macro", {size: {seed: own[seed] for seed in seeds} for size, own in runs[name].items()})
        for name in names
    ]
    study = study_of(curves)
    assert study
    alone = study.sides._replace(table=replace(study.sides.table, shared=0 * study.sides.table.shared))
    return [crossing_of(band) for sides in (study.sides, alone) if (band := sides.band(PAIRS[0]))]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--folder", type=Path, help="keep the runs here, and reuse them")
    arguments.add_argument("--studies", type=int, default=400)
    args, random = arguments.parse_args(), np.random.default_rng(0)
    print("By seeds: coverage (%), that without the margin for the file's rows, and the median ratio of the ends")
    with TemporaryDirectory() as scratch:
        for dataset in DATASETS:
            if not (path := Path(args.folder or scratch, f"{dataset}.pickle")).exists():
                path.write_bytes(pickle.dumps(measure(dataset, args.data_dir, path.parent)))
            runs = pickle.loads(path.read_bytes())
            for ours, theirs in QUESTIONS:
                names, cells = f"{ours}+{theirs}".split("+"), []
                truth = crossings(runs, names, np.arange(SEEDS))[0].on_average
                for seeds in (3, 5):
                    drawn = (random.permutation(SEEDS)[:seeds] for _ in range(args.studies))
                    low, high = np.array([[own.interval for own in crossings(runs, names, at)] for at in drawn]).T
                    held = 100 * ((low <= truth) & (truth <= high)).mean(axis=1)
                    ratio = np.median(np.where(np.isfinite(high[0]), high[0] / low[0].clip(max=SIZES[-1]), math.inf))
                    cells.append(f"{seeds}: {held[0]:5.1f} {held[1]:5.1f} {ratio:4.1f}x")
                print(f"{dataset:21}{ours:19}{theirs:24}{truth:5.0f}   " + "   ".join(cells), flush=True)


if __name__ == "__main__":
    main()
