"""Each side's best method at each size, and where the best of one side overtakes the best of another."""

from dataclasses import dataclass

import numpy as np

from icl_bench.analysis.curves import Comparison, Curve, Panel, Study, compare
from icl_bench.analysis.statistics.sides import PAIRS, Pair, Saving

SIDES = {"specialised": "the best tuned method", "general": "the best prompt", "combined": "the best combined method"}


@dataclass(frozen=True, eq=False)
class BestAgainstBest:
    panel: Panel
    comparison: Comparison  # the first of `comparisons`: tuning against prompting, if both ran
    winners: dict[str, dict[int, list[Curve]]]  # by side and size: that with the highest mean, or several that tie
    curves: dict[str, Curve]  # by side: at each size, the runs of its first winner there
    comparisons: dict[Pair, Comparison]  # by those of PAIRS that ran
    savings: list[Saving]  # for each size of the combined side
    study: Study

    def combined(self, labels: int) -> Curve:
        """The best combined method with the labels of one of `savings`. Those may be none."""
        return _leaders(self.study, "combined", labels)[0]

    def against(self, prompt: Curve) -> Comparison:
        """The best tuned method against one of the panel's prompts."""
        return compare(_side(self.study, "specialised"), [prompt], self.study)


def best_against_best(panel: Panel) -> BestAgainstBest | None:
    """None unless two sides ran, their rows are known, and they are more than one tuned method and one prompt."""
    roles = [curve.role for curve in panel.curves if not curve.unusable]
    if len({*roles}) < 2 or sorted(roles) == sorted(PAIRS[0]) or not (study := panel.study):
        return None
    sides, curves, winners = study.sides, {}, {}
    for side in SIDES:
        sizes = sides.sizes(side)
        if not len(sizes):  # it does not learn from labels, and is shown at the sizes of those that do
            sizes = np.unique(np.concatenate([sides.sizes(side, other) for other in SIDES]))
        if len(sizes):
            winners[side] = {int(size): _leaders(study, side, int(size)) for size in sizes}
            runs = {size: own[0].within(size) for size, own in winners[side].items()}
            curves[side] = Curve(SIDES[side], panel.curves[0].metric, runs)
    pairs = [pair for pair in PAIRS if {*pair} <= curves.keys()]
    if not (comparisons := {pair: compare_sides(study, pair) for pair in pairs}):
        return None
    return BestAgainstBest(panel, comparisons[pairs[0]], winners, curves, comparisons, sides.savings(), study)


def compare_sides(study: Study, pair: Pair) -> Comparison:
    """The headline's crossing, wherever it is shown."""
    return compare(_side(study, pair[0]), _side(study, pair[1]), study)


def _side(study: Study, side: str) -> list[Curve]:
    return [curve for curve in study.curves if curve.role == side]


def _leaders(study: Study, side: str, labels: int) -> list[Curve]:
    """Those with the highest mean among the runs that read no more labels."""
    table = study.sides.table
    cells = np.flatnonzero((study.sides.roles == side) & (table.labels <= labels) & (labels < table.next_labels))
    means = table.mean[cells].round(12)
    return [study.cells[cell][0] for cell in cells[means == means.max()]]
