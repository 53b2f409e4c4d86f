"""Racing against the full search of 24 orderings on 256 dev rows: its accuracy, and its time beside lm-eval's."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import icl_bench
from benchmarks.common import isolated, parser, planned, timed
from benchmarks.scoring import LABELS, peer
from icl_bench.analysis.statistics.differences import paired_test
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method

SAMPLE = 32
SEARCHES = {
    "full search": ["method=pdo_up"],
    "racing": ["method=pdo_up", "method.racing=true"],
    "racing 200": ["method=pdo_up", "method.racing=true", "method.orderings=200"],
    "random order": ["method=random_order", "method.orderings=4"],
    "random order, batch": ["method=random_order", "method.orderings=4", "scoring=batch"],
}


def choosing_time(model: str, data_dir: str | None) -> tuple[float, int]:
    """Of a run on MR that has one test row, with an empty cache and the model loaded; and its prompts."""
    from icl_bench.engine.model_cache import ModelCache

    line = [f"model.name={model}", "dataset=mr", "method.racing=true", "test_size=1", f"data_dir={data_dir or 'null'}"]
    [(spec, task)] = planned(line)
    with TemporaryDirectory() as folder:
        (models := ModelCache(Path(folder))).local(spec.model).scorer.logprobs(["Warm up"], LABELS)
        task = replace(task, context=spec.context(models))
        seconds, result = timed(lambda: evaluate(fit_method(spec.method, task), task))
    return seconds, int(result.metrics["prompts_computed"])


def speed(model: str, data_dir: str | None) -> None:
    """lm-eval gets the same shots before a sample of the texts."""
    [(spec, task)] = planned([f"model.name={model}", "dataset=mr", f"data_dir={data_dir or 'null'}"])
    shots = task.examples(task.draw(task.labelled, "shots")[:8])
    prompts = [spec.template.prefix(shots) + spec.template.item(text) for text in task.texts(task.unlabelled(SAMPLE))]
    theirs = isolated(peer, model, "float32", prompts, [1, 4])["seconds"] * 24 * 256 / SAMPLE
    ours, computed = isolated(choosing_time, model, data_dir)
    print(
        f"{model} on MR: {ours:.1f} s for {computed} prompts; lm-eval {theirs:.0f} s for all, {theirs / ours:.0f}x",
        flush=True,
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="openai-community/gpt2")
    arguments.add_argument("--datasets", nargs="*", default=["sst2", "cr", "trec"], help="none, for the time alone")
    arguments.add_argument("--searches", nargs="+", default=list(SEARCHES), choices=SEARCHES)
    arguments.add_argument("--test-rows", type=int, default=256)
    arguments.add_argument("--folder", type=Path, help="keep the runs here, and reuse them")
    args = arguments.parse_args()
    if not args.datasets:
        return speed(args.model, args.data_dir)
    grid = [
        f"model.name={args.model}",
        f"dataset={','.join(args.datasets)}",
        "seed=range(3)",
        f"test_size={args.test_rows}",
    ]
    with TemporaryDirectory() as scratch:
        scores = {}
        for name in args.searches:
            runs = icl_bench.run(
                *grid, f"data_dir={args.data_dir or 'null'}", *SEARCHES[name], output_dir=args.folder or scratch
            )
            scores[name] = 100 * runs.set_index(["dataset", "seed"]).accuracy.sort_index().astype(float)
            gap = paired_test(scores[name] - scores[args.searches[0]]).difference
            each = ", ".join(
                f"{dataset} {score:.1f}" for dataset, score in scores[name].groupby("dataset").mean().items()
            )
            print(
                f"{name}: {each}; all {scores[name].mean():.1f}, {gap.mean:+.1f} ({gap.low:+.1f} to {gap.high:+.1f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
