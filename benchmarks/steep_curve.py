"""The interval on a real curve that rises steeply: MiniLM fine-tuned on TREC, in macro-F1, on a dense grid of sizes.

The truth is where the mean of all seeds on the dense grid passes a constant, which stands for a prompt. A study keeps
every third, fourth or sixth size, from any offset, and draws its seeds from the measured ones with replacement. So
that truth is exact for it, and the test rows add no doubt: the interval gets no margin for them.
"""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import optimize, special

from benchmarks.common import parser, planned
from icl_bench.analysis.statistics.crossing import break_even, lasting_crossing
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method
from icl_bench.methods.task import Task
from icl_bench.metrics import f1_macro

SIZES, SEEDS = (12, 15, 19, 24, 30, 38, 48, 60, 76, 96, 121, 152, 192), 16
RUN = (
    *("dataset=trec", "split=official", "test_size=250", "sampling=balanced", "train_size=12", "model=minilm"),
    *("method=finetune", "method.lr=3e-4", "method.epochs=2", "method.batch_size=8"),
)


STRIDES, COUNTS, LEVELS = (3, 4, 6), (3, 5, 10, 30), (0.2, 0.35, 0.5, 0.65, 0.8)
"""Of the studies: every so-manyth size, the seeds, and the prompt's place between the curve's lowest and highest."""


def measure(data_dir: str, folder: Path, seeds: int) -> None:
    """Into a file for each seed: its test rows, their labels, and the answers at each size."""
    from icl_bench.engine.model_cache import ModelCache

    if all((folder / f"seed-{seed}.npz").exists() for seed in range(seeds)):
        return
    [(spec, task)], models = planned([*RUN, f"data_dir={data_dir}", f"output_dir={folder}"]), ModelCache(folder)
    for seed in range(seeds):
        if not (path := folder / f"seed-{seed}.npz").exists():
            tasks = [Task(task.corpus, spec.context(models)).with_setup(seed=seed, train_size=size) for size in SIZES]
            said = [evaluate(fit_method(spec.method, own), own).predicted for own in tasks]
            np.savez(path, ids=tasks[0].test, labels=task.corpus.labels[tasks[0].test], said=said)


def slope_of(means: np.ndarray) -> float:
    """Of the nearest logistic in log size."""

    def logistic(logs: np.ndarray, floor: float, rise: float, slope: float, middle: float) -> np.ndarray:
        return floor + rise * special.expit(slope * (logs - middle))

    return optimize.curve_fit(logistic, np.log(SIZES), means, [means[0], np.ptp(means), 1, np.log(SIZES).mean()])[0][2]


def studies(scores: np.ndarray, each: int) -> pd.DataFrame:
    """From scores, [seed, size]. A grid that does not hold the truth between its sizes is left out."""
    random, sizes, means, found = np.random.default_rng(0), np.array(SIZES), scores.mean(axis=0), []
    grids = [(stride, np.s_[offset::stride]) for stride in STRIDES for offset in range(stride)]
    for (stride, kept), seeds, place in product(grids, COUNTS, LEVELS):
        truth = lasting_crossing(sizes, means - (level := means.min() + place * np.ptp(means)))
        for _ in range(each * (sizes[kept][0] < truth < sizes[kept][-1])):
            ours = scores[random.integers(len(scores), size=seeds), kept]
            result = break_even(sizes[kept], ours, np.full(ours.shape, level))
            low, high = result.interval
            figures = 100 * (low <= truth <= high), high / min(low, result.sizes[-1]), result.on_average / truth
            found.append((f"{2 ** (stride / 3):.1f}x", seeds, round(100 * level), *figures))
    return pd.DataFrame(found, columns=["spacing", "seeds", "prompt", "held", "ratio", "estimate"])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--folder", type=Path, help="keep the runs here, and reuse them")
    arguments.add_argument("--seeds", type=int, default=SEEDS)
    arguments.add_argument("--studies", type=int, default=20, help="for each grid, number of seeds and prompt")
    args = arguments.parse_args()
    with TemporaryDirectory() as scratch:
        measure(args.data_dir, folder := Path(args.folder or scratch), args.seeds)
        seeds = [np.load(folder / f"seed-{seed}.npz") for seed in range(args.seeds)]
        scores = np.array([[f1_macro(own["labels"], said[0]) for said in own["said"]] for own in seeds])
    means, found = scores.mean(axis=0), studies(scores, args.studies)
    print(", ".join(f"{size}: {100 * mean:.0f}" for size, mean in zip(SIZES, means, strict=True)))
    print(f"Slope {slope_of(means):.1f}. Of {len(found):,} studies, {found.held.mean():.1f}% hold the truth.")
    for key in ("spacing", "seeds", "prompt"):
        print(found.groupby(key).agg({"held": "mean", "ratio": "median", "estimate": "median"}).round(2))


if __name__ == "__main__":
    main()
