"""`advise` at its default budget on real files: its timing, and its model beside a regression on MiniLM embeddings."""

import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import f1_by_name, labelled_texts, parser
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.classifiers.folders import read_manifest
from icl_bench.data.formats.base import ReadOptions
from icl_bench.predict.command import predict_file
from icl_bench.predict.streaming import Options

DATASETS = ["sst2", "trec", "tweet_offensive", "financial_phrasebank", "cr", "subj"]
DECISIONS = ("Just prompt", "Use the labels", "Label about", "Too close")


def advised(rows: pd.DataFrame, folder: Path, minutes: float) -> Path:
    """Prints the decision and the times, and returns the model's folder."""
    folder.mkdir(parents=True, exist_ok=True)
    rows.to_csv(path := folder / "rows.csv", index=False)
    command = [sys.executable, "-m", "icl_bench", "advise", str(path), f"--minutes={minutes}", f"--output-dir={folder}"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        lines = [(time.perf_counter() - start, line) for line in process.stdout or ()]
    (folder / "advise.log").write_text(log := "".join(f"{at:6.1f} {line}" for at, line in lines))
    if process.returncode:
        sys.exit(log)

    def first(*words: str) -> tuple[float, str]:
        return next(pair for pair in lines if any(word in pair[1] for word in words))

    early = first("Provisional", *DECISIONS)[0]
    silence, lines = np.diff([0, *dict(lines)]).max(), [pair for pair in lines if "Provisional" not in pair[1]]
    decided, decision = first(*DECISIONS)
    print(
        f"  {decision.strip()}\n  First score after {first('so far')[0]:.0f} s, the encoder's after "
        f"{first('for a classifier on')[0]:.0f} s, a first decision after {early:.0f} s, the last after "
        f"{decided:.0f} s, the end after "
        f"{lines[-1][0]:.0f} s. Longest silence: {silence:.1f} s.",
        flush=True,
    )
    return Path(shlex.split(first("icl-bench predict")[1].partition("icl-bench predict")[2])[0])


def compare(model: Path, known: pd.DataFrame, new: pd.DataFrame, target: float, encoder: Any) -> float:
    """Prints the scores on `new`, and returns the lead in macro-F1."""
    from sklearn.linear_model import LogisticRegression

    folder, truth = model.parents[1], new.label.to_numpy(str)
    new[["text"]].to_csv(path := folder / "new.csv", index=False)
    written = predict_file(str(model), path, None, None, ReadOptions(), folder, Options(target_accuracy=target))
    found = pd.read_csv(written, dtype={"label": str})
    vectors = [encoder.encode(rows.text.tolist(), normalize_embeddings=True) for rows in (known, new)]
    plain = LogisticRegression(C=10, class_weight="balanced", max_iter=1000).fit(vectors[0], known.label.to_numpy(str))
    ours, theirs = f1_by_name(truth, said := found.label.to_numpy(str)), f1_by_name(truth, plain.predict(vectors[1]))
    right, left = said == truth, ~found.needs_review.to_numpy()
    print(
        f"  {read_manifest(model)['method']}: macro-F1 {ours:.1%}, against {theirs:.1%}. Confidence "
        f"{found.confidence.mean():.1%} at an accuracy of {right.mean():.1%}. For {target:.0%}: "
        + (
            f"{left.mean():.0%} unreviewed, {right[left].mean():.1%} of them right." if left.any() else "not reachable."
        ),
        flush=True,
    )
    return ours - theirs


def intents(data_dir: str, new_rows: int) -> pd.DataFrame:
    """Five training rows of each of CLINC150's classes, and then random test rows."""
    known, new = (pd.read_parquet(Path(data_dir, "clinc150", f"{part}.parquet")) for part in ("train", "test"))
    rows = [known.groupby("intent").sample(5, random_state=0), new.sample(new_rows, random_state=0)]
    return pd.concat(rows).rename(columns={"intent": "label"}).astype(str)


def main() -> None:
    from sentence_transformers import SentenceTransformer

    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=DATASETS, help="or clinc150, with 5 labels a class")
    arguments.add_argument("--rows", type=int, default=300)
    arguments.add_argument("--new-rows", type=int, default=500, help="on which the model is scored; 0 for times alone")
    arguments.add_argument("--minutes", type=float, default=3)
    arguments.add_argument("--target", type=float, default=0.95)
    arguments.add_argument("--folder", type=Path, help="keep the outputs here")
    args = arguments.parse_args()
    encoder, leads = SentenceTransformer(ENGLISH), []
    with TemporaryDirectory() as scratch:
        for name in args.datasets:
            if name == "clinc150":
                rows, known = intents(args.data_dir, args.new_rows), 750
            else:
                rows, known = labelled_texts(name, args.data_dir, args.rows + args.new_rows), args.rows
            print(f"{name}, {known:,} rows", flush=True)
            model = advised(rows[:known], Path(args.folder or scratch, name), args.minutes)
            if args.new_rows:
                leads.append(compare(model, rows[:known], rows[known:], args.target, encoder))
    if leads:
        print(f"Lead in macro-F1: {100 * np.mean(leads):+.1f} points on average, and {100 * min(leads):+.1f} at worst.")


if __name__ == "__main__":
    main()
