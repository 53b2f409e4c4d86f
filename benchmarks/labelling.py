"""The rows that `advise` proposes for labelling against random ones, by a linear probe's macro-F1 on other rows."""

import numpy as np

from benchmarks.common import embedded, parser
from icl_bench.advice.labelling.next_rows import uncertain, varied
from icl_bench.analysis.statistics.differences import paired_test
from icl_bench.methods.tuning.linear_probe import apply_head, fit_head
from icl_bench.metrics import f1_macro

ROWS, TESTED, BATCH, STARTS = 2000, 800, 50, (0, 100, 300)


def trial(vectors: np.ndarray, labels: np.ndarray, known: int, seed: int) -> tuple[float, float]:
    """The scores after a proposed batch and after a random one, each added to `known` random labels."""
    test, own, pool = np.split(np.random.RandomState(seed).permutation(len(labels)), [TESTED, TESTED + known])

    def probs(rows: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return apply_head(fit_head(vectors[rows], labels[rows], labels.max() + 1, 10), vectors[asked])

    def score(batch: np.ndarray) -> float:
        return f1_macro(labels[test], probs(np.concatenate([own, batch]), test).argmax(axis=1))

    proposed = uncertain(vectors[pool], probs(own, pool), BATCH) if known else varied(vectors[pool], BATCH)
    return score(pool[proposed]), score(pool[:BATCH])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=["trec", "financial_phrasebank", "cr"])
    arguments.add_argument("--seeds", type=int, default=40)
    args = arguments.parse_args()
    for name in args.datasets:
        vectors, labels = embedded(name, args.data_dir, ROWS)
        for known in STARTS:
            ours, random = 100 * np.array([trial(vectors, labels, known, seed) for seed in range(args.seeds)]).T
            gain = paired_test(ours - random).difference
            shown = f"{gain.mean:+.1f} ({gain.low:+.1f} to {gain.high:+.1f})"
            print(f"{name}, {known} + {BATCH} labels: random {random.mean():.1f}, proposed {shown}", flush=True)


if __name__ == "__main__":
    main()
