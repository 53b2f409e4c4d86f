"""The report's summary of a study of several datasets."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from icl_bench.analysis.best_against_best import SIDES
from icl_bench.analysis.cells import grouped
from icl_bench.analysis.curves import METRICS, Curve, Panel
from icl_bench.analysis.report.blocks import COLUMN_WIDTH, Block, Facet, Figure, Table, Text, best_cells
from icl_bench.analysis.report.break_even.contenders import contender_titles
from icl_bench.analysis.report.break_even.headline import Headline
from icl_bench.analysis.report.break_even.plots import CROSSINGS, OPEN_ENDS, draw_interval, size_axis
from icl_bench.analysis.report.drawing import GREY, Style
from icl_bench.analysis.report.protocol import cells_of, with_protocol
from icl_bench.analysis.report.text_widths import SMALLEST, wrapped
from icl_bench.analysis.statistics.across_datasets import MedianCrossing, Standing, median_crossing, standing
from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.terminal import count

MOST_COLUMNS = 8
"""The methods with the best ranks, which get a column of chances and a line in the figure."""

Crossings = Mapping[tuple[str, str], Mapping[str, BreakEven]]
"""By pair of sides, and by dataset."""


def across_blocks(panels: Sequence[Panel], best: Sequence[Headline], styles: Mapping[Curve, Style]) -> list[Block]:
    titles, panels = contender_titles(panels), one_per_dataset(panels)
    if len(panels) < 2:
        return []
    crossings = _crossings(panels, best)
    by_title = {titles[curve]: styles[curve] for panel in panels for curve in panel.curves}
    found = _standings([{titles[curve]: curve for curve in panel.curves} for panel in panels])
    ranks = {title: [own.ranks[title] for own in found.values() if title in own.ranks] for title in by_title}
    order = sorted(filter(ranks.__getitem__, ranks), key=lambda title: float(np.mean(ranks[title])))
    facets, about = [], ""
    if crossings:
        facets.append(Facet("Break-even points", partial(_draw_crossings, crossings)))
        about += f"Each dataset's break-even point with its 95% interval, and their median. {OPEN_ENDS} "
        about += "“a > b” is where the best of side a overtakes the best of side b. "
    if len(found) > 1:
        shown = {title: by_title[title] for title in order[:MOST_COLUMNS]}
        facets.append(Facet("Mean ranks", partial(_draw_ranks, found, shown)))
        about += f"Mean ranks over {count(len(panels), 'dataset')}, where 1 is the best"
        about += f", of the {MOST_COLUMNS} best methods of {len(order)}." if len(order) > MOST_COLUMNS else "."
    height = max(2.6, 0.9 + (len(panels) + 1) * max(0.2, 0.11 * len(crossings)))
    blocks: list[Block] = [
        Text([_sentence(pair, median_crossing(list(own.values()))) for pair, own in crossings.items()]),
        Figure("across-datasets", about.strip(), facets, (COLUMN_WIDTH, height), share_x=False, share_y=False),
        _table(found, order, len(by_title), len(panels), panels[0].curves[0].metric),
    ]
    return with_protocol(blocks, cells_of(curve for panel in panels for curve in panel.curves))


def one_per_dataset(panels: Sequence[Panel]) -> list[Panel]:
    """A dataset that ran on several sets of test rows counts once, by the set with the most runs."""
    groups = grouped(panels, lambda panel: panel.curves[0].example.params["dataset"]).values()
    return [
        max(own, key=lambda panel: sum(len(runs) for curve in panel.curves for runs in curve.runs.values()))
        for own in groups
    ]


def bounds_text(bounds: tuple[float, float]) -> str:
    low, high = (f"{end:,.0f}" for end in bounds)
    if math.isinf(bounds[1]):
        return f"more than {low}" if bounds[0] else "unknown"
    return " to ".join(dict.fromkeys([low, high])) if bounds[0] else f"at most {high}"


def _standings(datasets: Sequence[Mapping[str, Curve]]) -> dict[int, Standing]:
    """From each dataset's curves by title. By the numbers of labels at which a method that learns ran on them all."""
    titles = [title for title in datasets[0] if all(title in curves for curves in datasets)]
    measured = (
        {size for title in titles if curves[title].role != "general" for size in curves[title].labels_read}
        for curves in datasets
    )
    found = {}
    for labels in sorted(set.intersection(*measured) - {0}):
        scores = {
            title: [
                {seed: run.metrics[curves[title].metric] for seed, run in curves[title].within(labels).items()}
                for curves in datasets
            ]
            for title in titles
        }
        if len(scores := {title: own for title, own in scores.items() if all(own)}) > 1:
            found[labels] = standing(scores)
    return found


def _crossings(panels: Sequence[Panel], best: Sequence[Headline]) -> Crossings:
    found: dict[tuple[str, str], dict[str, BreakEven]] = {}
    for item in (item for item in best if item.panel.name in {panel.name for panel in panels}):
        found.setdefault(item.pair, {})[item.panel.title] = item.result
    return {pair: own for pair, own in found.items() if len(own) > 1}


def _sentence(pair: tuple[str, str], median: MedianCrossing) -> str:
    text = f"Over {median.datasets} datasets, the median number of labels at which {SIDES[pair[0]]} overtakes "
    text += f"{SIDES[pair[1]]} is {bounds_text(median.bounds)}"
    if median.interval != (0, math.inf):
        text += f" (95% interval over datasets: {bounds_text(median.interval)})"
    text += "." + f" On {median.at_most} it is ahead from the smallest size." * bool(median.at_most)
    return text + f" On {median.not_reached} it is not ahead at the largest size." * bool(median.not_reached)


def _table(found: Mapping[int, Standing], order: Sequence[str], methods: int, datasets: int, metric: str) -> Table:
    sizes, rivals = list(found), order[:MOST_COLUMNS]
    rows: list[list[str]] = []
    ranks = {}
    for size in dict.fromkeys(sizes[at] for at in (0, len(sizes) // 2, -1) if sizes):
        own = found[size]
        for title in sorted(own.ranks, key=own.ranks.__getitem__):
            ranks[len(rows), 4] = -own.ranks[title]
            chances = (math.nan if rival == title else own.chances.get((title, rival), math.nan) for rival in rivals)
            numbers = [f"{100 * own.scores[title]:.1f}", f"{own.ranks[title]:.1f}"]
            numbers += ["" if math.isnan(chance) else f"{100 * chance:.0f}" for chance in chances]
            rows.append([count(size, "label"), str(order.index(title) + 1), title, *numbers])
    caption = (
        f"Each method with no more than so many labels, over {datasets} datasets: its mean {METRICS[metric]}, its mean "
        "rank, and the chance (%) that it beats each numbered method, on one of these datasets under one seed."
    )
    if methods > len(order):
        caption += f" Left out: {count(methods - len(order), 'method')} that did not run on all of them."
    header = ["Labels", "No.", "Method", "Score (%)", "Mean rank", *(f"Beats {at + 1}" for at in range(len(rivals)))]
    return Table("across-datasets", caption, header, rows, best_cells(ranks, lambda row, _: rows[row][0]), headings=1)


def _draw_crossings(crossings: Crossings, axes: Axes) -> None:
    datasets = list(dict.fromkeys(name for own in crossings.values() for name in own))
    size_axis({int(size) for own in crossings.values() for result in own.values() for size in result.sizes}, axes)
    for place, (pair, own) in enumerate(crossings.items()):
        shift = 0.25 * (place - (len(crossings) - 1) / 2)
        for name, result in own.items():
            draw_interval(result, datasets.index(name) + shift, axes, **CROSSINGS[pair])
        (low, high), at = median_crossing(list(own.values())).bounds, len(datasets) + shift
        color = CROSSINGS[pair]["color"]
        if low and math.isfinite(high):
            axes.plot([low, high], [at, at], "D-", color=color)
        elif low or math.isfinite(high):
            axes.plot(low or high, at, ">" if low else "<", color=color, markersize=5)
    axes.axhline(len(datasets) - 0.5, color=GREY, linewidth=0.5)
    axes.set_yticks(range(len(datasets) + 1), [wrapped(name, 1.1, SMALLEST) for name in (*datasets, "Median")])
    axes.set_ylim(len(datasets) + 0.5, -0.5)


def _draw_ranks(found: Mapping[int, Standing], styles: Mapping[str, Style], axes: Axes) -> None:
    places = size_axis(found, axes)
    for title, style in styles.items():
        sizes = [size for size, own in found.items() if title in own.ranks]
        axes.plot([places[size] for size in sizes], [found[size].ranks[title] for size in sizes], **style)
    axes.set(ylabel="Mean rank", ylim=(max(axes.get_ylim()) + 0.1, 0.8))
    axes.locator_params("y", integer=True)
