"""`answer_probe` and its student beside a large model's stored answers and the probe alone, on real answers."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import command, parser, planned
from icl_bench.data.frames import frame_as_file
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method

CHOSEN_ON, HARD = ["ag_news", "emotion", "banking77"], ["politeness", "imdb"]
MOST_ROWS, EACH = 3080, 10
"""The rows of a dataset that are used, and the draws for each shuffle of its answers."""
JOINED = "method=answer_probe"


def scores(rows: pd.DataFrame, line: str, seeds: range, models: ModelCache) -> np.ndarray:
    """[draw, 2]: accuracy and macro-F1 in percent. Each draw has a split and labels of its own."""
    path = frame_as_file(rows, [], models.output_dir / "data")
    data = ["dataset=file", f"dataset.path={path}", "dataset.answer=answer", f"output_dir={models.output_dir}"]
    found = []
    for spec, task in planned([*data, f"seed={','.join(map(str, seeds))}", *line.split()]):
        with counting_cuts():
            task = replace(task, context=spec.context(models))
            found.append(evaluate(fit_method(spec.method, task), task).metrics)
    return 100 * pd.DataFrame(found)[["accuracy", "f1_macro"]].to_numpy()


def shuffled(rows: pd.DataFrame, columns: list[str], seed: int) -> pd.DataFrame:
    return rows.assign(**rows[columns].sample(frac=1, random_state=seed).set_index(rows.index))


def lead(ours: np.ndarray, *others: np.ndarray) -> str:
    """Over the other with the higher mean, in accuracy and in macro-F1, with standard errors over the draws."""
    gaps = [ours[:, at] - max((own[:, at] for own in others), key=np.mean) for at in (0, 1)]
    return " / ".join(f"{gap.mean():+.1f} ({gap.std(ddof=1) / np.sqrt(len(gap)):.1f})" for gap in gaps)


def compare(rows: pd.DataFrame, size: int, draws: int, student: bool, models: ModelCache) -> str:
    lines = {
        "answers": "method=stored_answers",
        "probe": "method=strong_probe method.tuning_tokens=0 model=minilm",
        "joined": JOINED,
    }
    if "answer_confidence" in rows:
        lines["with confidences"] = f"{JOINED} dataset.answer_confidence=answer_confidence"
    if student:
        lines["student"] = f"method=distill method.pool_size={MOST_ROWS}"
    found = {key: scores(rows, f"{line} train_size={size}", range(draws), models) for key, line in lines.items()}
    misled = np.vstack(
        [
            scores(
                shuffled(rows, ["answer"], first), f"{JOINED} train_size={size}", range(draws)[first:][:EACH], models
            )
            for first in range(0, draws, EACH)
        ]
    )
    means = ", ".join(f"{key} {own[:, 0].mean():.1f}" for key, own in found.items())
    leads = lead(found["joined"], found["answers"], found["probe"]), lead(misled, found["probe"])
    return f"{means}. Lead {leads[0]}; with shuffled answers, over the probe {leads[1]}"


def blind(rows: pd.DataFrame, size: int, draws: int, _: bool, models: ModelCache) -> str:
    """With the texts shuffled, as on a task of which the probe can learn nothing."""
    rows = shuffled(rows, ["text"], 0)
    answers, joined = (
        scores(rows, f"{line} train_size={size}", range(draws), models) for line in ("method=stored_answers", JOINED)
    )
    return f"lead over the answers {lead(joined, answers)}"


def time_advise(rows: pd.DataFrame, folder: Path) -> None:
    rows = rows[:3000].copy()
    rows.loc[rows.index[300:], "label"] = None
    rows[["text", "label", "answer"]].to_csv(path := folder / "rows.csv", index=False)
    seconds, said = command("advise", folder / "advice", str(path), "--answer", "answer")
    print(f"{said}\nadvise took {seconds:.0f} s on {len(rows):,} rows, of which 300 have labels.")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=[*CHOSEN_ON, *HARD])
    arguments.add_argument("--sizes", nargs="+", type=int, default=[16, 64, 256, 1024])
    arguments.add_argument("--draws", type=int, default=96, help="at 16 labels; a fourth at 64, and a sixteenth above")
    arguments.add_argument("--student", action="store_true", help="test distill too")
    arguments.add_argument("--blind", action="store_true", help="make the probe useless instead")
    arguments.add_argument("--time", action="store_true", help="time advise on the first dataset instead")
    arguments.add_argument("--folder", type=Path, help="keep the embeddings here")
    args = arguments.parse_args()
    if not args.data_dir:
        sys.exit("This benchmark needs --data-dir, with answers/NAME.parquet in it.")
    with TemporaryDirectory() as scratch:
        (folder := Path(args.folder or scratch).absolute()).mkdir(parents=True, exist_ok=True)
        models = ModelCache(folder)
        for name in args.datasets:
            rows = pd.read_parquet(Path(args.data_dir, "answers", f"{name}.parquet")).sample(frac=1, random_state=0)
            if args.time:
                return time_advise(rows, Path(scratch))
            for size in (size for size in args.sizes if size < 0.79 * len(rows)):
                draws = args.draws // (1 if size <= 16 else 4 if size <= 64 else 16)
                found = (blind if args.blind else compare)(rows[:MOST_ROWS], size, draws, args.student, models)
                print(f"{name}, {size} labels, {draws} draws: {found}", flush=True)


if __name__ == "__main__":
    main()
