"""Learning curves as the arrays that crossings are computed from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from icl_bench.analysis.paired_runs import row_gaps
from icl_bench.analysis.statistics.score_table import ScoreTable
from icl_bench.analysis.statistics.sides import Sides
from icl_bench.tracking.runs import Run

if TYPE_CHECKING:
    from icl_bench.analysis.curves import Comparison, Curve


@dataclass(frozen=True, eq=False)
class Study:
    """Each curve is a contender, which counts at the labels that it read."""

    curves: Sequence["Curve"]
    cells: list[tuple["Curve", dict[int, Run]]]
    sides: Sides
    has_rows: bool  # whether a seed's runs are known to have the same rows; if not, only the seeds vary
    compared: dict[tuple[tuple["Curve", ...], ...], "Comparison"] = field(default_factory=dict)  # by its two sides

    @classmethod
    def of(cls, curves: Sequence["Curve"]) -> "Study":
        cells = [(curve, curve.runs[size]) for curve in curves for size in curve.labels_read.values()]
        seeds, metric = sorted({seed for _, runs in cells for seed in runs}), curves[0].metric
        scores = [[runs[seed].metrics[metric] if seed in runs else np.nan for seed in seeds] for _, runs in cells]
        contender, labels = np.array([(at, read) for at, own in enumerate(curves) for read in own.labels_read]).T
        rows = [own for seed in seeds if (own := _rows([runs.get(seed) for _, runs in cells], metric))]
        table = ScoreTable.of(contender, labels, np.array(scores), rows if len(rows) == len(seeds) else None)
        return cls(curves, cells, Sides(table, np.array([curve.role for curve, _ in cells])), len(rows) == len(seeds))

    def cells_of(self, curves: Collection["Curve"]) -> np.ndarray:
        """[cell]: whether it is one of theirs."""
        return np.array([curve in curves for curve in self.curves])[self.sides.table.contender]


def _rows(runs: Sequence[Run | None], metric: str) -> tuple[np.ndarray, np.ndarray] | None:
    """One seed's row ids, and their contributions to each cell's score. None if its runs' rows differ or are lost."""
    found = {cell: row_gaps(run, None, metric) for cell, run in enumerate(runs) if run}
    if not (first := next(iter(found.values()))):
        return None
    values = np.zeros((len(runs), len(ids := first[0])), dtype=np.float32)
    for cell, own in found.items():
        if not own or not (own[0] is ids or np.array_equal(own[0], ids)):
            return None
        values[cell] = own[1]
    return ids, values
