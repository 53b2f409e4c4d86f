"""How often the rows that `predict --target-accuracy` leaves unreviewed miss the target, with a probe on 300 labels."""

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks.common import embedded, parser
from icl_bench.classifiers.confidence import SHORTFALL, review_threshold
from icl_bench.methods.prompting.calibration import fit_temperature, tempered
from icl_bench.methods.tuning.linear_probe import apply_head, fit_head

ROWS, KNOWN, TARGETS = 2000, 300, (0.8, 0.9, 0.95)


def accuracies(vectors: np.ndarray, labels: np.ndarray, seed: int) -> list[float]:
    """Of the unreviewed rows, for each target. NaN where there are none."""
    own, new = np.split(np.random.RandomState(seed).permutation(len(labels)), [KNOWN])

    def probs(rows: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return apply_head(fit_head(vectors[rows], labels[rows], labels.max() + 1, 10), vectors[asked])

    held_out = np.zeros((KNOWN, labels.max() + 1))
    for train, test in StratifiedKFold(5).split(own, labels[own]):
        held_out[test] = probs(own[train], own[test])
    temperature = fit_temperature(held_out, labels[own])
    held_out, found = tempered(held_out, temperature), tempered(probs(own, new), temperature)
    right, results = found.argmax(axis=1) == labels[new], []
    for target in TARGETS:
        threshold = review_threshold(held_out.max(axis=1), held_out.argmax(axis=1) == labels[own], target)
        left = found.max(axis=1) >= (threshold or np.inf)
        results.append(right[left].mean() if left.any() else np.nan)
    return results


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=["financial_phrasebank", "subj", "tweet_offensive"])
    arguments.add_argument("--seeds", type=int, default=40)
    args = arguments.parse_args()
    for name in args.datasets:
        vectors, labels = embedded(name, args.data_dir, ROWS)
        found = np.array([accuracies(vectors, labels, seed) for seed in range(args.seeds)])
        given, missed = np.isfinite(found).sum(), (found < np.array(TARGETS) - SHORTFALL).sum()
        print(f"{name}: {given} thresholds in {found.size} trials, and {missed} fall over 3 points short", flush=True)


if __name__ == "__main__":
    main()
