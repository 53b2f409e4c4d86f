"""Each side's best method at each size, chosen on other seeds and other test rows than those that score it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icl_bench.analysis.curves import Comparison, Curve, Panel
from icl_bench.analysis.paired_runs import row_gaps
from icl_bench.analysis.statistics.choice import choose
from icl_bench.analysis.statistics.crossing import crossing_of
from icl_bench.analysis.statistics.row_variance import contributions
from icl_bench.analysis.statistics.score_table import ScoreTable, interpolation
from icl_bench.analysis.statistics.sides import PAIRS, Pair, Saving, Sides
from icl_bench.metrics import label_scores
from icl_bench.tracking.runs import RowResults, Run

SIDES = {"specialised": "the best tuned method", "general": "the best prompt", "combined": "the best combined method"}
NAMED = 0.2
"""A contender with this share of the largest weight is named among the winners."""


@dataclass(frozen=True, eq=False)
class Study:
    """Curves as the arrays that crossings are computed from, with the way back from those."""

    sides: Sides
    cells: list[tuple[Curve, dict[int, Run]]]
    seeds: list[int]

    def best(self, cells: np.ndarray, sizes: np.ndarray) -> dict[int, tuple[dict[int, Run], list[Curve]]]:
        """By size: a run for each seed that stands for the best of `cells`, a mask, and the winners."""
        table, found = self.sides.table, {}
        last, way = (part * cells for part in table.bracketed(sizes))
        votes, scores, counts, _ = choose(table, cells, interpolation(last, way))
        members = table.contender == np.unique(table.contender[cells])[:, None]
        for at, size in enumerate(sizes):
            own = (members & (last[at] > 0)).argmax(axis=1)  # [contender]: its cell
            weights, summed = votes[:, at] * counts[:, at], (votes[:, at] * scores[:, at]).sum(axis=(0, 2))
            held, shares = weights.sum(axis=(0, 2)), weights.sum(axis=(1, 2))
            ran = votes[:, at] * table.present[own][..., None]  # [contender, seed, half]
            runs, enough = {}, ran.sum(axis=(0, 2))
            for seed in np.flatnonzero(enough >= enough.max() / 2):  # not those that only losers have
                number, metric = self.seeds[seed], self.cells[0][0].metric
                run = _joined([self.cells[cell][1][number] for cell in own[ran[:, seed].argmax(axis=0)]])
                run.metrics[metric] = round(float(summed[seed] / held[seed]), 7)
                runs[number] = run
            named = [place for place in np.argsort(-shares, kind="stable") if shares[place] >= NAMED * shares.max()]
            found[int(size)] = runs, [self.cells[own[place]][0] for place in named]
        return found


def study_of(curves: Sequence[Curve]) -> Study | None:
    """Each contender counts at the labels that it read. None unless a seed's runs are known to have the same rows."""
    contenders = [curve for curve in curves if curve.role in SIDES]
    cells = [(curve, curve.runs[size]) for curve in contenders for size in curve.labels_read.values()]
    ids = {seed: run.rows.ids for _, runs in cells for seed, run in runs.items() if run.rows}
    for seed, run in (item for _, runs in cells for item in runs.items()):
        if run.rows is None or not (run.rows.ids is ids[seed] or np.array_equal(run.rows.ids, ids[seed])):
            return None
    if not (seeds := sorted(ids)):
        return None
    scores = np.full((len(cells), len(seeds)), np.nan)
    rows = [(ids[seed], np.zeros((len(cells), len(ids[seed])), dtype=np.float32)) for seed in seeds]
    for cell, (curve, runs) in enumerate(cells):
        for at, seed in enumerate(seeds):
            if seed in runs:
                scores[cell, at], rows[at][1][cell] = _scored(runs[seed], curve.metric)
    contender, labels = np.array([(at, read) for at, own in enumerate(contenders) for read in own.labels_read]).T
    table = ScoreTable.of(contender, labels, scores, rows)
    return Study(Sides(table, np.array([curve.role for curve, _ in cells])), cells, seeds)


@dataclass(frozen=True, eq=False)
class BestAgainstBest:
    panel: Panel
    comparison: Comparison  # the first of `comparisons`: tuning against prompting, if both ran
    winners: dict[str, dict[int, list[Curve]]]  # by side and size: one, or several that can't be told apart
    curves: dict[str, Curve]  # by side
    comparisons: dict[Pair, Comparison]  # by those of PAIRS that ran
    savings: list[Saving]  # for each size of the combined side
    study: Study

    def combined_scores(self, labels: int) -> list[float]:
        """By seed, with the labels of one of `savings`. Those may be none, where a curve in log size has no point."""
        [(runs, _)] = self.study.best(self.study.sides.roles == "combined", np.array([labels or 0.5])).values()
        return [run.metrics[self.comparison.specialised.metric] for run in runs.values()]

    def against(self, prompt: Curve) -> Comparison:
        """The best tuned method against one of the panel's prompts."""
        table, roles = self.study.sides
        other = np.array([curve is not prompt and curve.role == "general" for curve, _ in self.study.cells])
        return _compared(Sides(table, np.where(other, "", roles)), PAIRS[0], self.curves["specialised"], prompt)


def best_against_best(panel: Panel) -> BestAgainstBest | None:
    """None unless two sides ran, their rows are known, and they are more than one tuned method and one prompt."""
    usable = [curve for curve in panel.curves if not curve.unusable]
    roles = [curve.role for curve in usable if curve.role in SIDES]
    if len({*roles}) < 2 or sorted(roles) == sorted(PAIRS[0]) or not (study := study_of(usable)):
        return None
    sides, curves, winners = study.sides, {}, {}
    for side in SIDES:
        sizes = sides.sizes(side)
        if not len(sizes):  # it does not learn from labels, and is shown at the sizes of those that do
            sizes = np.unique(np.concatenate([sides.sizes(side, other) for other in SIDES]))
        if len(sizes):
            found = study.best(sides.roles == side, sizes)
            curves[side] = Curve(SIDES[side], panel.curves[0].metric, {size: own[0] for size, own in found.items()})
            winners[side] = {size: own[1] for size, own in found.items()}
    pairs = [pair for pair in PAIRS if {*pair} <= curves.keys()]
    if not (comparisons := {pair: _compared(sides, pair, curves[pair[0]], curves[pair[1]]) for pair in pairs}):
        return None
    return BestAgainstBest(panel, comparisons[pairs[0]], winners, curves, comparisons, sides.savings(), study)


def _compared(sides: Sides, pair: Pair, ours: Curve, theirs: Curve) -> Comparison:
    """Every run counts, with or without a partner of its seed."""
    band = sides.band(pair)
    return Comparison(ours, theirs, crossing_of(band) if band else None, 0)


def _rows(run: Run) -> RowResults:
    assert run.rows is not None
    return run.rows


def _scored(run: Run, metric: str) -> tuple[float, np.ndarray]:
    """The score, and each row's contribution. Of a run that kept several prompts, those of its best."""
    if len((rows := _rows(run)).predicted) == 1 and (found := row_gaps(run, None, metric)):
        return run.metrics[metric], found[1]
    best = rows._replace(predicted=rows.predicted[:1])
    return label_scores(rows.labels, rows.predicted[0], rows.scale)[metric], contributions(best, metric)


def _joined(halves: Sequence[Run]) -> Run:
    """Each half of the rows as one of two runs answered it. A row is in the same half for every seed."""
    first, second = map(_rows, halves)
    rows = first._replace(predicted=np.where(first.ids % 2 == 0, first.predicted[:1], second.predicted[:1]))
    return replace(halves[0], metrics=label_scores(rows.labels, rows.predicted[0], rows.scale), rows=rows)
