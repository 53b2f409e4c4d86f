"""How often `compare`'s interval for one seed covers the difference of two classifiers on all rows of their kind."""

import argparse
from itertools import product

import numpy as np

from icl_bench.analysis.statistics.differences import rows_test
from icl_bench.analysis.statistics.row_variance import contributions
from icl_bench.metrics import NOMINAL, label_scores
from icl_bench.tracking.runs import RowResults

SHARES = {"2 even classes": [0.5] * 2, "a class of 5%": [0.95, 0.05], "10 even classes": [0.1] * 10}
POPULATION = 200_000


def coverage(shares: list[float], rows: int, apart: float, copies: int, metric: str, trials: int, seed: int) -> float:
    """The second is like the first, but on a share `apart` of the rows. Each test row stands `copies` times."""
    random, classes = np.random.RandomState(seed), len(shares)
    labels = random.choice(classes, POPULATION, p=shares)

    def answers(right: float) -> np.ndarray:
        return np.where(random.rand(POPULATION) < right, labels, random.choice(classes, POPULATION, p=shares))

    def gap(drawn: np.ndarray) -> float:
        ours, theirs = (label_scores(labels[drawn], own[drawn], NOMINAL)[metric] for own in both)
        return ours - theirs

    first = answers(0.8)
    both = first, np.where(random.rand(POPULATION) < apart, answers(0.4), first)
    truth, covered = gap(np.arange(POPULATION)), 0
    for _ in range(trials):
        drawn = random.randint(POPULATION, size=rows // copies).repeat(copies)
        ours, theirs = (contributions(RowResults(drawn, labels[drawn], own[None, drawn]), metric) for own in both)
        found = rows_test(gap(drawn), [(ours - theirs, drawn)]).difference
        covered += found.low <= truth <= found.high
    return covered / trials


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--trials", type=int, default=500)
    trials, sizes = arguments.parse_args().trials, (50, 200, 1000)
    print("Percent covered, with", ", ".join(map(str, sizes)), "test rows")
    cases = product(("accuracy", "f1_macro"), SHARES, ((0.1, 1), (1.0, 1), (1.0, 5)))
    for seed, (metric, name, (apart, copies)) in enumerate(cases):
        found = (coverage(SHARES[name], rows, apart, copies, metric, trials, seed) for rows in sizes)
        case = f"{metric}, {name}, {apart:.0%} of the answers apart, groups of {copies}"
        print(f"{case:70}", *(f"{100 * share:5.1f}" for share in found), flush=True)


if __name__ == "__main__":
    main()
