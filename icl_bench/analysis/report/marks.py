"""Which cell of a table is the best of its rivals, and which can't be told from it."""

from collections.abc import Iterable, Mapping

import numpy as np

from icl_bench.analysis.paired_runs import mean_difference
from icl_bench.tracking.runs import Run

Place = tuple[int, int]
"""A row and a column."""
MARKS = (
    "The best mean of each {} is bold. Underlined means tie with it: the 95% interval of the paired difference, over "
    "seeds and test rows, includes zero."
)


def best_and_tied(groups: Iterable[Mapping[Place, Mapping[int, Run]]], metric: str) -> tuple[set[Place], set[Place]]:
    """From each group's rivals, with their runs by seed. Means that are printed alike are all bold."""
    bold, tied = set(), set()
    for rivals in (own for own in groups if len(own) > 1):
        means = {at: np.mean([100 * run.metrics[metric] for run in runs.values()]) for at, runs in rivals.items()}
        best = max(means, key=means.__getitem__)
        for place, runs in rivals.items():
            if f"{means[place]:.1f}" == f"{means[best]:.1f}":
                bold.add(place)
            elif not (lead := mean_difference([(rivals[best], runs)], metric)) or not lead.difference.low > 0:
                tied.add(place)  # also where no interval can be had, as then no lead is shown
    return bold, tied
