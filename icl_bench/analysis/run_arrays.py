"""Runs as the arrays that crossings are computed from."""

from collections.abc import Mapping, Sequence

import numpy as np

from icl_bench.analysis.paired_runs import row_gaps
from icl_bench.analysis.statistics.row_variance import units_of
from icl_bench.analysis.statistics.score_table import ScoreTable
from icl_bench.tracking.runs import Run


def table_of(contenders: Sequence[Mapping[int, Mapping[int, Run]]], metric: str) -> tuple[ScoreTable, bool]:
    """From each contender's runs by increasing labels and by seed. Also says whether their rows are known."""
    cells = [runs for own in contenders for runs in own.values()]
    by_seed = [[runs.get(seed) for runs in cells] for seed in sorted({seed for runs in cells for seed in runs})]
    scores = np.array([[run.metrics[metric] if run else np.nan for run in runs] for runs in by_seed]).T
    contender, labels = np.array([(at, read) for at, own in enumerate(contenders) for read in own]).T
    values, rows = [own for runs in by_seed if (own := _contributions(runs, metric)) is not None], None
    if len(values) == len(by_seed):
        units = units_of([run.rows for run in runs if run and run.rows] for runs in by_seed)
        rows = list(zip(units, values, strict=True))
    return ScoreTable.of(contender, labels, scores, rows), rows is not None


def _contributions(runs: Sequence[Run | None], metric: str) -> np.ndarray | None:
    """[cell, row]: of one seed's rows to each cell's score. None if its runs' rows differ or are lost."""
    found = {cell: row_gaps(run, None, metric) for cell, run in enumerate(runs) if run}
    if not (first := next(iter(found.values()))):
        return None
    values = np.zeros((len(runs), len(ids := first[0])), dtype=np.float32)
    for cell, own in found.items():
        if not own or not (own[0] is ids or np.array_equal(own[0], ids)):
            return None
        values[cell] = own[1]
    return values
