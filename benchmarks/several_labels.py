"""What `advise` ships where a row has several labels, beside a balanced regression for each label on MiniLM.

NLU++'s banking rows are learnt from two of their twenty folds, and tested on the rest. GoEmotions is learnt from 500
random training rows, and tested on its test file. The regression gets the better of two penalties on the test rows.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import icl_bench
from benchmarks.common import parser, timed
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.engine.model_cache import ModelCache
from icl_bench.engine.models.local_model import LocalModel


def split(data_dir: Path, name: str, draw: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    if name == "nlupp_banking":
        rows = pd.read_parquet(data_dir / name / "rows.parquet")
        return rows[rows.fold // 2 == draw], rows[rows.fold // 2 != draw]
    train, test = (pd.read_parquet(data_dir / name / f"{part}.parquet") for part in ("train", "test"))
    return train.sample(500, random_state=draw), test


def columns(sets: list, classes: list[str]) -> np.ndarray:
    return np.array([np.isin(classes, list(own)) for own in sets], dtype=int)


def scores(true: np.ndarray, said: np.ndarray) -> np.ndarray:
    return 100 * np.array([f1_score(true, said, average=own, zero_division=0) for own in ("micro", "macro")])


def regressions(train: np.ndarray, labels: np.ndarray, test: np.ndarray, c: float) -> np.ndarray:
    model, never = LogisticRegression(C=c, class_weight="balanced", max_iter=1000), np.zeros(len(test), dtype=int)
    return np.column_stack([model.fit(train, own).predict(test) if own.any() else never for own in labels.T])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=["nlupp_banking", "go_emotions"])
    arguments.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2])
    arguments.add_argument("--minutes", type=float, default=3)
    options, embed = arguments.parse_args(), ModelCache().embedder(LocalModel(ENGLISH).resolve())
    print("Micro- and macro-F1")
    for name in options.datasets:
        for draw in options.draws:
            train, test = split(Path(options.data_dir), name, draw)
            classes = sorted(set(test.labels.explode().dropna()))
            with tempfile.TemporaryDirectory() as folder:
                keys = {"label": "labels", "minutes": options.minutes, "output_dir": folder}
                seconds, advice = timed(lambda: icl_bench.advise(train[["text", "labels"]], **keys))  # noqa: B023
                said = columns(advice.model.predict(test.text), classes)
            true, known = columns(test.labels, classes), (embed(list(train.text)), columns(train.labels, classes))
            peer = np.max([scores(true, regressions(*known, embed(list(test.text)), c)) for c in (1, 10)], axis=0)
            shipped = advice.evidence[advice.evidence.shipped].iloc[0]
            print(
                f"{name}, draw {draw}: {scores(true, said).round(1)}, regressions {peer.round(1)}. In {seconds:.0f} s "
                f"it shipped {shipped.contender}, and claimed a macro-F1 of {100 * shipped.f1_macro:.1f} ± "
                f"{100 * shipped.margin:.1f}.",
                flush=True,
            )


if __name__ == "__main__":
    main()
