"""The sides of the break-even question, and the crossings of their best, as functions of arrays."""

from typing import NamedTuple

import numpy as np

from icl_bench.analysis.statistics.band import Band, places_of
from icl_bench.analysis.statistics.choice import best_of
from icl_bench.analysis.statistics.crossing import BreakEven, band_between, crossing_of
from icl_bench.analysis.statistics.score_table import ScoreTable

Pair = tuple[str, str]
PAIRS = (("specialised", "general"), ("combined", "general"), ("specialised", "combined"))
"""The side that gains more from labels, and the side that it may overtake."""


class Saving(NamedTuple):
    """With `labels`, the best combined method scores what tuning alone reaches with `needs.on_average`."""

    labels: int
    needs: BreakEven


class Sides(NamedTuple):
    table: ScoreTable
    roles: np.ndarray  # [cell]

    def sizes(self, *sides: str) -> np.ndarray:
        """The sizes at which all these sides are known. A prompt keeps its score with more labels than it reads."""
        labels = {side: self.table.labels[self.roles == side] for side in sides}
        learning = [own for side, own in labels.items() if side != "general" and own.any()]
        if not learning or not all(map(len, labels.values())):
            return np.zeros(0)
        first = max(own.min() for own in labels.values())
        sizes = np.unique(np.concatenate([*learning, [first]]))
        return sizes[(sizes >= max(1, first)) & (sizes <= min(own.max() for own in learning))].astype(float)

    def band(self, pair: Pair) -> Band | None:
        if not len(sizes := self.sizes(*pair)):
            return None
        return band_between(self.table, self.roles == pair[0], self.roles == pair[1], sizes)

    def savings(self) -> list[Saving]:
        """For each size of the combined side, where tuning overtakes the score that it has there."""
        sizes, own = self.sizes("specialised"), np.unique(self.table.labels[self.roles == "combined"])
        if not len(sizes) or not len(own):
            return []
        tuned = best_of(self.table, self.roles == "specialised", places := places_of(sizes))
        combined = best_of(self.table, self.roles == "combined", own.clip(0.5))
        return [
            Saving(int(size), crossing_of(Band(self.table, places, tuned, combined.at(np.full(len(places), at)))))
            for at, size in enumerate(own)
        ]
