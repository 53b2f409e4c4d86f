"""The report's first section: which methods win, where they cross, and the tables in which to check that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes

from icl_bench.analysis.best_against_best import SIDES, BestAgainstBest
from icl_bench.analysis.cells import grouped, spread
from icl_bench.analysis.curves import METRICS, Comparison, Curve, Panel, compare
from icl_bench.analysis.paired_runs import mean_difference
from icl_bench.analysis.report.blocks import COLUMN_WIDTH, Block, Facet, Figure, Table, Text
from icl_bench.analysis.report.break_even.plots import CROSSINGS, OPEN_ENDS, draw_crossings, draw_curves
from icl_bench.analysis.report.break_even.wordings import is_papers_protocol
from icl_bench.analysis.report.drawing import Style, Styles
from icl_bench.analysis.report.marks import MARKS, Place, best_and_tied
from icl_bench.analysis.report.protocol import cells_of, with_protocol
from icl_bench.analysis.sentences import crossing_text, gap_text, interval_text, saving_sentence, sentence, size_text
from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.analysis.statistics.sides import PAIRS, Pair
from icl_bench.terminal import count
from icl_bench.tracking.runs import Run

KINDS = {"specialised": "tuned method", "general": "prompt", "combined": "combined method"}


@dataclass(frozen=True)
class Headline:
    """The winners of two sides on one panel."""

    panel: Panel
    winners: tuple[Curve, Curve]
    result: BreakEven  # its interval allows for their choice
    alone: BreakEven  # as these two have it anywhere else

    @property
    def pair(self) -> Pair:
        return self.winners[0].role, self.winners[1].role

    @property
    def contenders(self) -> list[int]:
        return [sum(own.role == side and not own.unusable for own in self.panel.curves) for side in self.pair]

    @property
    def labels(self) -> int:
        """At which their scores are given: the first size past the crossing that both ran, or in doubt the last."""
        sizes = [int(size) for size in self.alone.sizes]
        sizes = [size for size in sizes if all(own.counted_at(size) for own in self.winners)] or sizes
        past = (size for size in sizes if size >= self.result.on_average and not math.isinf(self.result.interval[1]))
        return next(past, sizes[-1])

    @property
    def scores(self) -> list[str]:
        return [_spread(own.within(self.labels), own.metric).partition(" ")[0] for own in self.winners]


def headlines(panels: Sequence[Panel], best: Sequence[BestAgainstBest]) -> list[Headline]:
    """A side of one method is its own best."""
    chosen, found = {item.panel.name: [*item.comparisons.values()] for item in best}, []
    for panel in panels:
        prompted = [item for item in panel.comparisons if item.general.role == PAIRS[0][1]]
        for item in chosen.get(panel.name, prompted if len(prompted) == 1 else []):
            if item.result and (alone := compare([item.specialised], [item.general], panel.study).result):
                found.append(Headline(panel, (item.specialised, item.general), item.result, alone))
    return found


def headline_blocks(
    found: Sequence[Headline], best: Sequence[BestAgainstBest], metric: str, styles: Mapping[Curve, Style]
) -> list[Block]:
    by_panel, savings = grouped(found, lambda item: item.panel.name), {item.panel.name: item for item in best}
    lines = [
        f"On {own[0].panel.title}, {line}"
        for name, own in by_panel.items()
        for line in (*map(_sentence, own), *(_saving(savings[name]) if name in savings else ()))
    ]
    winners = dict.fromkeys(curve for item in found for curve in item.winners)
    every = (curve for item in best for curve in item.study.curves)
    return [
        Text(lines),
        *with_protocol([_table(found, metric), _figure([*by_panel.values()], metric, styles)], cells_of(winners)),
        *with_protocol([_leaders(best, metric), _savings(best, metric)], cells_of(every)),
    ]


def _spread(runs: Mapping[int, Run], metric: str) -> str:
    return spread([run.metrics[metric] for run in runs.values()])


def _sentence(item: Headline) -> str:
    ours, theirs = (
        f"{curve.title} (the best of {count(number, KINDS[curve.role])})" if number > 1 else curve.title
        for curve, number in zip(item.winners, item.contenders, strict=True)
    )
    first, second = item.winners
    scores = f"With {count(item.labels, 'label')} its {METRICS[first.metric]} is {' against '.join(item.scores)}"
    if lead := mean_difference([(first.within(item.labels), second.within(item.labels))], first.metric):
        scores += f", {gap_text(lead.difference)}"
    return sentence(Comparison(first, second, item.result), (ours, theirs), sum(item.contenders) > 2, f"{scores}.")


def _saving(best: BestAgainstBest) -> list[str]:
    """At one size: the largest that tuning alone is seen to catch up with."""
    bounded = [saving for saving in best.savings if math.isfinite(saving.needs.interval[1])]
    return [saving_sentence(own, best.combined(own.labels).title) for own in bounded[-1:] or best.savings[:1]]


def _table(found: Sequence[Headline], metric: str) -> Table:
    chosen = any(sum(item.contenders) > 2 for item in found)
    rows = [
        {
            "Dataset": item.panel.title,
            "Method": item.winners[0].title,
            "Against": item.winners[1].title,
            "Break-even": size_text(item.result.on_average, item.result),
            "95% interval": interval_text(item.alone),
            **({"With the choice": interval_text(item.result)} if chosen else {}),
            "Labels": f"{item.labels:,}",
            "Score": item.scores[0],
            "Other score": item.scores[1],
        }
        for item in found
    ]
    caption = (
        "The winners: the method of one side that is first to stay ahead of all of the other side, and the last that "
        "it overtakes. The break-even point and its interval, in labels, are those of that pair. "
    )
    caption += "The second interval also allows for having chosen the best of several. " * chosen
    caption += f"The two scores are their mean {METRICS[metric]} (%) with so many labels."
    return Table.of("headline", caption, rows, headings=1)


def _figure(by_panel: Sequence[Sequence[Headline]], metric: str, styles: Mapping[Curve, Style]) -> Figure:
    facets = []
    for own in (own for own in by_panel if any(len(item.result.sizes) > 1 for item in own)):
        panel, curves = own[0].panel, list(dict.fromkeys(curve for item in own for curve in item.winners))
        style = {curve.name: styles[curve] | {"label": f" {curve.title}"} for curve in curves}
        papers = [curve for curve in panel.curves if curve.flat and is_papers_protocol(curve) and curve not in curves]
        papers = [curve for curve in papers if curve.example.params["method"] == "prompting"]
        for curve in sorted(papers, key=lambda curve: curve.mean(curve.sizes[0]))[-1:]:
            style[curve.name] = styles[curve] | {"label": f" {curve.title.partition(' (')[0]}, the paper's protocol"}
            curves.append(curve)
        title = f"{panel.title}\nbreak-even: {crossing_text(own[0].result)}"
        facets.append(Facet(title, partial(_draw, curves, style, {item.pair: item.result for item in own}), panel.name))
    about = (
        f"Mean {METRICS[metric]} of each side's winning method, ± one standard deviation over seeds. On the labels' "
        "axis is the break-even point of the title, with a 95% interval that allows for any choice among methods. "
        f"“a > b” is where a overtakes b. {OPEN_ENDS}"
    )
    return Figure("best-against-best", about, facets, (COLUMN_WIDTH, 2.4), share_x=False, share_y=False, named=True)


def _draw(curves: list[Curve], style: Styles, crossings: dict[Pair, BreakEven], axes: Axes) -> None:
    draw_curves(curves, style, axes, ahead=curves[:1], crossing=True)
    draw_crossings([(result, CROSSINGS[pair]) for pair, result in crossings.items()], axes)


def _leaders(found: Sequence[BestAgainstBest], metric: str) -> Table:
    sides = [side for side in SIDES if any(side in best.curves for best in found)]
    rows: list[list[str]] = []
    rivals: list[dict[Place, dict[int, Run]]] = []
    for best in found:
        for size in sorted({size for curve in best.curves.values() for size in curve.sizes}):
            row = [best.panel.title, f"{size:,}"]
            rivals.append({})
            for side in sides:
                winners = best.winners.get(side, {}).get(size, ())
                if runs := winners[0].within(size) if winners else {}:
                    rivals[-1][len(rows), len(row) + 1] = runs
                row += [" or ".join(winner.title for winner in winners), _spread(runs, metric)]
            rows.append(row)
    bold, tied = best_and_tied(rivals, metric)
    caption = (
        f"Each side's highest {METRICS[metric]} (%) with no more than so many labels, mean ± standard deviation over "
        f"seeds, and the method that has it. {MARKS.format('row')}"
    )
    header = ["Dataset", "Labels", *(name for side in sides for name in (f"Best {KINDS[side]}", "Score"))]
    return Table("best-against-best", caption, header, rows, bold, 1, tied)


def _savings(found: Sequence[BestAgainstBest], metric: str) -> Table:
    return Table(
        "labels-saved",
        f"The labels that the best tuned method needs to reach the {METRICS[metric]} of the best combined method, "
        "which learns from a prompt as well as from labels. Each interval holds for its own row.",
        ["Dataset", "Labels", "Combined score (%)", "Tuning alone needs", "95% interval", "Combined method"],
        [
            [
                best.panel.title,
                f"{labels:,}",
                _spread(best.combined(labels).within(labels), metric),
                size_text(needs.on_average, needs),
                interval_text(needs),
                best.combined(labels).title,
            ]
            for best in found
            for labels, needs in best.savings
        ],
        headings=1,
    )
