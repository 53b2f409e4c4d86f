"""How often `predict --target-accuracy` breaks its promise, or withholds it from rows like the labelled ones.

Each draw labels some rows, tests `strong_probe`'s head on them in five folds, and trains it again on all, as `advise`
does. That last head then labels the dataset's other rows.
"""

import warnings
from functools import cache

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.common import embedded, parser
from icl_bench.advice.contenders.class_offsets import class_offsets
from icl_bench.classifiers.nearness import PARTS, centres_of
from icl_bench.classifiers.review import Signs, Tested
from icl_bench.methods.prompting.calibration import fit_temperature, tempered
from icl_bench.methods.tuning.discriminant import Names, fit_discriminant
from icl_bench.methods.tuning.linear_probe import apply_head

ROWS, KNOWN, TARGETS, RARE, COPIES = 3000, 300, (0.8, 0.9, 0.95), 0.03, 3
DATASETS = ["sst2", "trec", "tweet_offensive:rare", "subj", "financial_phrasebank", "sst2:families"]


def trial(vectors: np.ndarray, labels: np.ndarray, seed: int, copies: int) -> np.ndarray:
    """[target, figure]: the shares that are withheld, promised, broken, cleared and unfamiliar.

    Each labelled row stands `copies` times, as one family.
    """
    drawn, new = np.split(np.random.RandomState(seed).permutation(len(labels)), [KNOWN])
    own, units, classes = drawn.repeat(copies), np.arange(KNOWN).repeat(copies), labels.max() + 1

    def probs(rows: np.ndarray, asked: np.ndarray) -> np.ndarray:
        names = Names(np.zeros((classes, vectors.shape[1]), np.float32), np.zeros(classes, dtype=bool))
        learnt = fit_discriminant(vectors[rows], labels[rows], names, vectors[:0], 1, families=rows)
        return apply_head(learnt.head, vectors[asked])

    def nearness(rows: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return (vectors[asked] @ centres_of(vectors[rows], labels[rows]).T).max(axis=1)

    held_out, near = np.zeros((len(own), classes)), np.zeros(len(own))
    for train, test in StratifiedGroupKFold(5).split(own, labels[own], units):
        held_out[test] = probs(own[train], own[test])
    for part in (units % PARTS == number for number in range(PARTS)):
        near[part] = nearness(own[~part], own[part])
    factors = np.exp(class_offsets(np.log(held_out.clip(1e-30)), labels[own]))
    held_out, found = (tempered(factors * raw, 1) for raw in (held_out, probs(own, new)))
    temperature = fit_temperature(held_out, labels[own])
    held_out, found = tempered(held_out, temperature), tempered(found, temperature)
    kept = {"confidence": held_out.max(axis=1), "right": held_out.argmax(axis=1) == labels[own], "nearness": near}
    tested = Tested.of({"classes": range(classes), "held_out": kept | {"units": units}})
    assert tested
    signs, right, results = Signs(found.max(axis=1), nearness(own, new)), found.argmax(axis=1) == labels[new], []
    for target in TARGETS:
        cleared = ~tested.needs_review(signs, clearance := tested.clearance(target, signs))
        broken = cleared.any() and right[cleared].mean() < target
        results.append([clearance.withheld, cleared.any(), broken, cleared.mean(), tested.unfamiliar(signs).mean()])
    return np.array(results)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=DATASETS, help="NAME, NAME:rare or NAME:families")
    arguments.add_argument("--draws", type=int, default=300)
    args = arguments.parse_args()
    warnings.filterwarnings("ignore", "The least populated class")
    embedded_once = cache(embedded)
    for entry in args.datasets:
        name, _, kind = entry.partition(":")
        vectors, labels = embedded_once(name, args.data_dir, ROWS)
        if kind == "rare":
            rare = labels == np.bincount(labels).argmin()
            kept = ~rare | (rare.cumsum() <= (~rare).sum() * RARE / (1 - RARE))
            vectors, labels = vectors[kept], labels[kept]
        copies = COPIES if kind == "families" else 1
        found = np.mean([trial(vectors, labels, seed, copies) for seed in range(args.draws)], axis=0)
        for target, shares in zip(TARGETS, found, strict=True):
            line = "draws: {:.1%} withheld, {:.1%} promised, {:.1%} broken; rows: {:.1%} cleared, {:.1%} unfamiliar"
            print(f"{entry}, {target}: {line.format(*shares)}", flush=True)


if __name__ == "__main__":
    main()
