"""`prompt_probe` beside the calibrated prompt and `linear_probe`, and a sweep's time against one pass."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import icl_bench
from benchmarks.common import command, isolated, parser, planned, sampled, timed
from icl_bench.methods.prompting.prompter import Prompter
from icl_bench.sweep.planning.overrides import literal

CHOSEN_ON = ["financial_phrasebank", "subj", "trec", "tweet_irony", "tweet_offensive"]


def scores(data: list[str], model: list[str], folder: Path, sampling: str) -> Any:
    """Mean macro-F1 in percent, by method and size."""
    common = [*data, "seed=range(8)", f"sampling={sampling}", "overflow=truncate"]
    grids = [
        [*model, "method=prompt_probe", "train_size=0,16,64,256"],
        ["model=mpnet", "method=linear_probe", "train_size=16,64,256"],
    ]
    runs = [icl_bench.run(*common, *grid, output_dir=folder) for grid in grids]
    return 100 * np.concatenate([own.groupby("train_size").f1_macro.mean() for own in runs])


def shuffled(data: list[str]) -> list[str]:
    """Each class gets the next one's label word."""
    [(spec, task)] = planned([*data, "method=majority"])
    classes = task.corpus.classes
    words = np.roll(spec.dataset.wording("question", classes).label_words, 1).tolist()
    return [f"++dataset.styles.question.words={literal(dict(zip(classes, words, strict=True)))}"]


def one_pass(arguments: list[str]) -> tuple[int, float, float]:
    """The sweep's distinct texts, and the seconds in which each of its two models loads and reads them."""
    from icl_bench.engine.model_cache import ModelCache

    runs = planned(arguments)
    spec, task = runs[0]
    rows = {row for _, own in runs for row in (*own.labelled, *own.test, *own.split.train[: max(0, 256 - own.size)])}
    texts, models = task.texts(sorted(rows)), ModelCache(spec.output_dir)
    prompting = timed(lambda: Prompter.of(spec.context(models)).scores([()], texts))[0]
    return (
        len(texts),
        prompting,
        timed(lambda: models.embedder(spec.traits.helpers[0])(list(map(" ".join, texts))))[0],
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=CHOSEN_ON, help="or fomc and github_issues")
    arguments.add_argument("--model", nargs="+", default=["model=flan_t5_base"], help="overrides")
    arguments.add_argument("--pool", type=int, default=600, help="training rows from which the labels are drawn")
    arguments.add_argument("--test", type=int, default=500, help="test rows")
    arguments.add_argument("--sampling", nargs="+", default=["balanced"])
    arguments.add_argument("--shuffle", action="store_true", help="make the prompt useless")
    arguments.add_argument("--time", action="store_true", help="time a sweep on the first dataset instead")
    arguments.add_argument("--folder", type=Path, help="keep the outputs here")
    args = arguments.parse_args()
    with TemporaryDirectory() as scratch:
        if args.time:
            grid = [
                f"dataset={args.datasets[0]}",
                f"data_dir={args.data_dir or ''}",
                *args.model,
                "method=prompt_probe",
            ]
            grid += ["seed=range(8)", "seeds.split=0", "train_size=16,32,64,128,256", "test_size=500"]
            sweep = command("run", Path(scratch, "sweep"), "-m", *grid)[0]
            texts, prompting, embedding = isolated(one_pass, [*grid, f"output_dir={scratch}"])
            print(f"40 runs: {sweep:.0f} s. {texts:,} texts: prompt {prompting:.0f} s, embedding {embedding:.0f} s.")
            print(f"{sweep / (prompting + embedding):.2f}x one pass of both, {sweep / prompting:.2f}x the prompt's.")
            return
        folder = Path(args.folder or scratch)
        print("The prompt; prompt_probe at 16, 64 and 256 labels; linear_probe on MPNet at the same")
        for sampling in args.sampling:
            rows = []
            for name in args.datasets:
                data = sampled(name, args.data_dir, args.pool, args.test, folder)
                rows.append(scores(data, [*args.model, *(shuffled(data) if args.shuffle else [])], folder, sampling))
                print(f"{name}, {sampling}: {' '.join(f'{score:.1f}' for score in rows[-1])}", flush=True)
            print(f"Mean: {' '.join(f'{score:.1f}' for score in np.mean(rows, axis=0))}", flush=True)


if __name__ == "__main__":
    main()
