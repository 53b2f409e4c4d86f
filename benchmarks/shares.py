"""How often the intervals of `predict`'s class shares hold the true shares, for stored answers and for a probe."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import parser
from icl_bench.advice.contenders.sweep_design import ENGLISH
from icl_bench.analysis.statistics.class_shares import Answers, Sample
from icl_bench.classifiers.shares import Shares
from icl_bench.data.corpus import Corpus
from icl_bench.data.replies import read_replies
from icl_bench.data.sampling import FOLDS, split_rows
from icl_bench.methods.tuning.linear_probe import apply_head, fit_head


def vectors_of(texts: list[str]) -> np.ndarray:
    from icl_bench.engine.embedding import Embedder
    from icl_bench.engine.models.local_model import LocalModel

    return Embedder(LocalModel(ENGLISH).resolve())(texts)


def probe_answers(vectors: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """As in `advise`: out of fold for the `known` rows, and for the others by a probe on all of those."""

    def fitted(rows: np.ndarray) -> np.ndarray:
        return fit_head(vectors[rows], labels[rows], labels.max() + 1, 10)

    said, names = apply_head(fitted(known), vectors).argmax(axis=1), list(map(str, known))
    corpus = Corpus(list(zip(names)), labels[known], (), np.full(len(known), "train"), names)
    for split in (split_rows(corpus, "folds", seed) for seed in range(FOLDS)):
        said[known[split.test]] = apply_head(fitted(known[split.train]), vectors[known[split.test]]).argmax(axis=1)
    return said


def judged(labels: np.ndarray, said: np.ndarray, known: np.ndarray, new: np.ndarray) -> pd.DataFrame:
    """A row for each class, with NaN where it gets no corrected share."""
    classes, new = labels.max() + 1, new[said[new] >= 0]
    held_out = {"sample": Sample.of(labels[known], said[known], classes)._asdict()}
    table = Shares.of(range(classes), Answers.of(said[new], np.ones(len(new)), classes), held_out).table
    true = pd.Series(np.bincount(labels[new], minlength=classes) / len(new), table.index)
    found = {
        "corrected": table.share.notna(),
        "covers": true.between(table.low, table.high).astype(float).where(table.share.notna()),
        "width": table.high - table.low,
        "error": abs(table.share - true),
        "raw error": abs(table.raw_share - true),
        "any mix covers": true.between(table.any_mix_low, table.any_mix_high),
        "any mix width": table.any_mix_high - table.any_mix_low,
    }
    return pd.DataFrame(found, dtype=float)


def summary(draws: list[pd.DataFrame]) -> pd.Series:
    """In percent: the means over classes, and the coverage of the worst."""
    by_class = 100 * pd.concat(draws).groupby("label").mean()
    return pd.concat([by_class.mean(), by_class[["covers", "any mix covers"]].min().add_prefix("worst ")])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=["politeness", "emotion"])
    arguments.add_argument("--labels", nargs="+", type=int, default=[50, 100, 300, 600])
    arguments.add_argument("--draws", type=int, default=400)
    args = arguments.parse_args()
    for name in args.datasets:
        rows = pd.read_parquet(Path(args.data_dir, "answers", f"{name}.parquet"))
        labels, classes = rows.label.astype(str).factorize(sort=True)
        stored, vectors = (
            read_replies(rows.answer.fillna("").tolist(), classes.tolist()),
            vectors_of(rows.text.tolist()),
        )
        print(f"{name}: true shares {np.round(np.bincount(labels) / len(labels), 3).tolist()}")
        for size in args.labels:
            found: dict[str, list[pd.DataFrame]] = {}
            for seed in range(args.draws):
                known, new = np.split(np.random.RandomState([seed, size]).permutation(len(labels)), [size])
                files = {"the other rows": new, "50 rows": new[:50]}
                files["half of a class gone"] = new[(labels[new] != 0) | (np.arange(len(new)) % 2 == 0)]
                for model, said in (("stored answers", stored), ("probe", probe_answers(vectors, labels, known))):
                    for file, own in files.items():
                        found.setdefault(f"{model}, {file}", []).append(judged(labels, said, known, own))
            table = pd.DataFrame({case: summary(draws) for case, draws in found.items()}).T
            print(f"{size} labels", table.round(1).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
