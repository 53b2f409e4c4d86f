"""`answer_probe` and its student beside a large model's stored answers and the probe alone, on real answers."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import command, parser, planned
from icl_bench.engine.cuts import counting_cuts
from icl_bench.engine.model_cache import ModelCache
from icl_bench.methods.evaluation import evaluate
from icl_bench.methods.fitting import fit_method

CHOSEN_ON, HARD = ["ag_news", "emotion", "banking77"], ["politeness", "imdb"]
MOST_ROWS = 3080


def scores(path: Path, line: str, draws: int, models: ModelCache) -> np.ndarray:
    """[draw, 2]: accuracy and macro-F1 in percent. Each draw has a split and labels of its own."""
    data = ["dataset=file", f"dataset.path={path}", "dataset.answer=answer", f"output_dir={models.output_dir}"]
    found = []
    for spec, task in planned([*data, f"seed=range({draws})", *line.split()]):
        with counting_cuts():
            task = type(task)(task.corpus, spec.context(models))
            found.append(evaluate(fit_method(spec.method, task), task).metrics)
    return 100 * pd.DataFrame(found)[["accuracy", "f1_macro"]].to_numpy()


def lead(ours: np.ndarray, *others: np.ndarray) -> str:
    """Over the other with the higher mean, in accuracy and in macro-F1, with standard errors over the draws."""
    gaps = [ours[:, at] - max((own[:, at] for own in others), key=np.mean) for at in (0, 1)]
    return " / ".join(f"{gap.mean():+.1f} ({gap.std(ddof=1) / np.sqrt(len(gap)):.1f})" for gap in gaps)


def compare(rows: pd.DataFrame, name: str, sizes: list[int], draws: int, student: bool, models: ModelCache) -> None:
    real, shuffled = (models.output_dir / f"{name}{ending}.parquet" for ending in ("", "-shuffled"))
    rows.to_parquet(real)
    rows.assign(answer=rows.answer.sample(frac=1, random_state=0).to_numpy()).to_parquet(shuffled)
    for size in (size for size in sizes if size < 0.79 * len(rows)):
        times, labels = draws if size <= 64 else max(2, draws // 4), f"train_size={size}"
        answers = scores(real, "method=stored_answers", times, models)
        probe = scores(real, f"method=linear_probe model=minilm {labels}", times, models)
        joined, misled = (scores(path, f"method=answer_probe {labels}", times, models) for path in (real, shuffled))
        more = {"with confidences": "method=answer_probe dataset.answer_confidence=answer_confidence"}
        more = (more if "answer_confidence" in rows else {}) | (
            {"student": "method=distill method.pool_size=3000"} if student else {}
        )
        found = {"answers": answers, "probe": probe, "joined": joined}
        found |= {key: scores(real, f"{line} {labels}", times, models) for key, line in more.items()}
        means = ", ".join(f"{key} {own[:, 0].mean():.1f}" for key, own in found.items())
        leads = f"Lead {lead(joined, answers, probe)}; shuffled, over the probe {lead(misled, probe)}"
        print(f"{name}, {size} labels, {times} draws: {means}. {leads}", flush=True)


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
    arguments.add_argument("--draws", type=int, default=40, help="up to 64 labels; a quarter as many above")
    arguments.add_argument("--student", action="store_true", help="test distill too")
    arguments.add_argument("--time", action="store_true", help="time advise on the first dataset instead")
    arguments.add_argument("--folder", type=Path, help="keep the embeddings here")
    args = arguments.parse_args()
    if not args.data_dir:
        sys.exit("This benchmark needs --data-dir, with answers/NAME.parquet in it.")
    with TemporaryDirectory() as scratch:
        (folder := Path(args.folder or scratch).absolute()).mkdir(parents=True, exist_ok=True)
        for name in args.datasets:
            rows = pd.read_parquet(Path(args.data_dir, "answers", f"{name}.parquet")).sample(frac=1, random_state=0)
            if args.time:
                return time_advise(rows, Path(scratch))
            compare(rows[:MOST_ROWS], name, args.sizes, args.draws, args.student, ModelCache(folder))


if __name__ == "__main__":
    main()
