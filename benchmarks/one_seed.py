"""How often `compare`'s interval for one seed covers the difference of two classifiers on all rows of their kind."""

import argparse
from itertools import product

import numpy as np

from icl_bench.analysis.paired_runs import one_seed_difference
from icl_bench.metrics import Scale, label_scores
from icl_bench.tracking.runs import RowResults, Run

SHARES = {"2 even classes": [0.5] * 2, "a class of 5%": [0.95, 0.05], "10 even classes": [0.1] * 10}
POPULATION = 200_000


def coverage(shares: list[float], rows: int, apart: float, copies: int, metric: str, trials: int, seed: int) -> float:
    """The second is like the first, but on a share `apart` of the rows. Each test row stands `copies` times."""
    random, classes = np.random.RandomState(seed), len(shares)
    labels = random.choice(classes, POPULATION, p=shares)

    def answers(right: float) -> np.ndarray:
        return np.where(random.rand(POPULATION) < right, labels, random.choice(classes, POPULATION, p=shares))

    def run(said: np.ndarray, drawn: np.ndarray) -> Run:
        scale = Scale((), classes - len(np.unique(true := labels[drawn])))
        tested = RowResults(drawn, true, said[None, drawn], scale, families=drawn)
        return Run("", "finished", {}, label_scores(true, said[drawn], scale), rows=tested)

    first = answers(0.8)
    second = np.where(random.rand(POPULATION) < apart, answers(0.4), first)
    ours, theirs = (run(said, np.arange(POPULATION)).metrics[metric] for said in (first, second))
    covered = 0
    for _ in range(trials):
        drawn = random.randint(POPULATION, size=rows // copies).repeat(copies)
        found = one_seed_difference([(run(first, drawn), run(second, drawn))], metric).difference
        covered += found.low <= ours - theirs <= found.high
    return covered / trials


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--trials", type=int, default=500)
    trials, sizes = arguments.parse_args().trials, (50, 200, 1000)
    print("Percent covered, with", ", ".join(map(str, sizes)), "test rows")
    cases = product(("accuracy", "f1_macro"), SHARES, ((0.1, 1), (1.0, 1), (1.0, 5)))
    for seed, (metric, name, (apart, copies)) in enumerate(cases, start=1000):
        found = (coverage(SHARES[name], rows, apart, copies, metric, trials, seed) for rows in sizes)
        case = f"{metric}, {name}, {apart:.0%} of the answers apart, groups of {copies}"
        print(f"{case:70}", *(f"{100 * share:5.1f}" for share in found), flush=True)


if __name__ == "__main__":
    main()
