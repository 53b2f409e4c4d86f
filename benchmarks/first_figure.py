"""The README's figure: accuracy against labels on BANKING77 with GPT-4's stored answers, and the calls saved."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.cascade import tasks
from benchmarks.common import parser
from icl_bench.analysis.report.drawing import COLOURS, GREY, STYLE
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method

SIZES = [0, 100, 200, 400, 800, 1600]
LINES = {
    "stored_answers": ("GPT-4", GREY, "--"),
    "linear_probe": ("Small model", COLOURS[1], "o-"),
    "answer_probe": ("Both together", COLOURS[0], "s-"),
    "cascade": ("Cascade", COLOURS[2], "D-"),
}


def measured(path: Path, seeds: int, models: ModelCache) -> pd.DataFrame:
    """A row for each run. The stored answers are the same at every size, and the small model needs labels."""
    rows = []
    for name in LINES:
        for size in SIZES[name == "linear_probe" :]:
            keys = [f"method={name}", f"train_size={size}", "model=minilm"]
            for method, task in tasks(path, keys, range(seeds), models):
                with counting_cuts():
                    metrics = evaluate(fit_method(method, task), task).metrics
                saved = 100 * (1 - metrics.get("sent_share", 1))
                rows.append({"method": name, "labels": size, "accuracy": 100 * metrics["accuracy"], "saved": saved})
    return pd.DataFrame(rows)


def drawn(runs: pd.DataFrame) -> Figure:
    figure, groups = Figure(figsize=(8.4, 3.3), layout="constrained"), runs.groupby(["method", "labels"])
    means, errors = groups.mean(), groups.sem()
    scores, savings = figure.subplots(1, 2, width_ratios=[3, 2])
    heights = dict(means.accuracy.xs(SIZES[-1], level="labels").sort_values())
    for below, name in zip(heights, list(heights)[1:], strict=False):
        heights[name] = max(heights[name], heights[below] + 1.7)  # so that no name covers another
    for name, (title, colour, style) in LINES.items():
        mean, error = means.accuracy[name], errors.accuracy[name]
        places = [SIZES.index(size) for size in mean.index]
        scores.plot(places, mean, style, color=colour, linewidth=1.8, markersize=4)
        scores.fill_between(places, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
        scores.text(len(SIZES) - 0.85, heights[name], title, color=colour, va="center", weight="bold")
    scores.set(ylim=(68, 93), xlim=(-0.2, len(SIZES) + 0.5), ylabel="Accuracy (%)")
    scores.set_title("Which of 77 intents does a bank's customer have?", loc="left")
    bars = savings.bar(range(len(SIZES)), means.saved["cascade"], color=LINES["cascade"][1])
    savings.bar_label(bars, fmt="{:.0f}%", padding=2)
    savings.set(ylim=(0, 110), yticks=[])
    savings.spines["left"].set_visible(False)
    savings.set_title("GPT-4 calls that the cascade saves, within\n1 point of GPT-4 with 95% probability", loc="left")
    for axes in (scores, savings):
        axes.set_xticks(range(len(SIZES)), [f"{size:,}" for size in SIZES])
        axes.set_xlabel("True labels")
    return figure


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=10)
    arguments.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "large-model.png")
    arguments.add_argument("--folder", type=Path, help="keep the embeddings and the scores here")
    args = arguments.parse_args()
    if not args.data_dir:
        sys.exit("This benchmark needs --data-dir, with answers/banking77.parquet in it.")
    with TemporaryDirectory() as scratch:
        folder = Path(args.folder or scratch).absolute()
        if not (kept := folder / f"first-figure-{args.seeds}.csv").exists():
            path = Path(args.data_dir, "answers", "banking77.parquet")
            measured(path, args.seeds, ModelCache(folder)).to_csv(kept, index=False)
        runs = pd.read_csv(kept)
    print(runs.groupby(["method", "labels"]).agg(["mean", "sem"]).round(1).to_string())
    with matplotlib.rc_context(STYLE | {"font.size": 9.5, "axes.titlesize": 10}):
        drawn(runs).savefig(args.out, dpi=130)


if __name__ == "__main__":
    main()
