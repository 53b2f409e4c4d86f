"""The report's section on score against cost."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from icl_bench.analysis.cells import grouped, spread
from icl_bench.analysis.costs import Priced, Prices, front, priced
from icl_bench.analysis.curves import METRICS, Curve, Panel
from icl_bench.analysis.paired_runs import mean_difference
from icl_bench.analysis.report.blocks import Block, Facet, Figure, Table, Text
from icl_bench.analysis.report.break_even.plots import axis_title
from icl_bench.analysis.report.drawing import GREY, Style
from icl_bench.analysis.report.protocol import cells_of, with_protocol
from icl_bench.analysis.report.text_widths import SMALLEST
from icl_bench.terminal import count

MOST_NAMED, NUMBER_ROOM = 8, 0.07
"""The methods that a legend names besides those on a front, and the share of an axis that keeps two numbers apart."""


def cost_blocks(panels: Sequence[Panel], metric: str, prices: Prices, styles: Mapping[Curve, Style]) -> list[Block]:
    known = [(panel, priced(panel.curves, prices)) for panel in panels]
    found = [(panel, points) for panel, points in known if len(points) > 1]
    basis = (
        f"The cost is that of the labels at {_plain(prices.label)} each, of training, and of predicting "
        f"{count(prices.predictions, 'row')}, at {_plain(prices.hour)} an hour of the machine that made the runs, or "
        f"{_plain(prices.million_tokens)} a million tokens of a served model."
    )
    about = (
        f"Mean {METRICS[metric]} against cost, for each method at each size. On the front, nothing cheaper scores as "
        f"high; the numbers there are labels. {basis} The front is found on the test rows, which flatters it."
    )
    unknown = sum(len(curve.sizes) for panel, _ in found for curve in panel.curves)
    if unknown := unknown - sum(len(points) for _, points in found):
        about += f" Left out: {count(unknown, 'point')} whose runs recorded no time or tokens."
    named = _named([points for _, points in found], styles)
    facets = [
        Facet(panel.title, partial(_draw, points, {own: styles[own] for own in panel.curves}, named), panel.name)
        for panel, points in found
    ]
    rows = [
        [
            panel.title,
            point.curve.title,
            f"{_labels(point):,}",
            spread(list(point.curve.scores(point.size).values())),
            *(cost_text(part, point.cost.total) for part in (*point.cost, point.cost.total)),
        ]
        for panel, points in found
        for point in front(points)
    ]
    header = ["Dataset", "Method", "Labels", f"{METRICS[metric]} (%)", "Labelling", "Training", "Prediction", "Cost"]
    blocks: list[Block] = [
        Text([_sentence(panel, points) for panel, points in found]),
        Figure("score-against-cost", about, facets, (2.1, 2.3), share_x=False, share_y=False),
        Table("cost-front", f"The front, from the cheapest method to the best. {basis}", header, rows, headings=1),
    ]
    return with_protocol(blocks, cells_of(curve for panel, _ in found for curve in panel.curves))


def cost_text(cost: float, total: float | None = None) -> str:
    """With two decimals, or as many as give two digits of the total that it is part of."""
    return f"{cost:,.{max(2, 1 - math.floor(math.log10(total or cost or 1)))}f}"


def _plain(number: float, *_: object) -> str:
    return f"{number:,.12f}".rstrip("0").rstrip(".")


def _labels(point: Priced) -> int:
    return round(point.curve.mean(point.size, "labels_used"))


def _best_and_cheap(points: Sequence[Priced]) -> tuple[Priced, Priced | None]:
    best = front(points)[-1]
    cheap = [point for point in points if best.cost.total and point.cost.total <= best.cost.total / 10]
    return best, front(cheap)[-1] if cheap else None


def _sentence(panel: Panel, points: Sequence[Priced]) -> str:
    def named(point: Priced) -> str:
        labels = count(_labels(point), "label") if _labels(point) else "no labels"
        return f"{point.curve.title} with {labels}: {100 * point.score:.1f} for {cost_text(point.cost.total)}"

    best, cheap = _best_and_cheap(points)
    text = f"On {panel.title}, the highest mean is that of {named(best)}."
    if cheap is None:
        return text + " Nothing that ran costs a tenth of that." * bool(best.cost.total)
    text += f" For a tenth of that or less, it is that of {named(cheap)}"
    lead = mean_difference([(best.curve.at(best.size), cheap.curve.at(cheap.size))], best.curve.metric)
    if lead and (gap := lead.difference).seeds > 1:
        text += f", which is {100 * gap.mean:z.1f} points behind (95% interval: {100 * gap.low:z.1f} to "
        text += f"{100 * gap.high:z.1f})"
    return f"{text}."


def _named(found: Sequence[Sequence[Priced]], styles: Mapping[Curve, Style]) -> set[str]:
    """The legend's labels: every method on a front, and the strongest others."""
    named = {styles[point.curve]["label"] for points in found for point in front(points)}
    strongest = sorted((point for points in found for point in points), key=lambda point: -point.score)
    others = dict.fromkeys(label for point in strongest if (label := styles[point.curve]["label"]) not in named)
    return named.union(list(others)[:MOST_NAMED])


def _draw(points: Sequence[Priced], styles: Mapping[Curve, Style], named: set[str], axes: Axes) -> None:
    def place(own: Sequence[Priced]) -> tuple[list[float], list[float]]:
        return [point.cost.total for point in own], [100 * point.score for point in own]

    costs = place(points)[0]
    if costs[0] > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(min(filter(None, costs), default=1))))
    axes.step(*place(kept := front(points)), where="post", color="#BBBBBB", linewidth=3, label="the front")
    if others := [point for point in points if styles[point.curve]["label"] not in named]:
        axes.plot(*place(others), ".", color=GREY, label="other methods")
    for curve, own in grouped(points, lambda point: point.curve).items():
        if styles[curve]["label"] in named:
            axes.plot(*place(sorted(own, key=lambda point: point.size)), linewidth=0.7, **styles[curve])
    rings = {"the highest mean": "o", "the highest for a tenth of its cost": "s"}
    marked = _best_and_cheap(points)
    for point, (label, marker) in zip(marked, rings.items(), strict=True):
        if point:
            axes.plot(*place([point]), f"k{marker}", fillstyle="none", markersize=8, markeredgewidth=0.8, label=label)
    axes.margins(0.1)
    axes.set(xlabel="Cost", ylabel=axis_title(points[0].curve))
    axes.xaxis.set_major_formatter(FuncFormatter(_plain))
    low, high = axes.get_xlim()
    if low > 0 and high < 30 * low:  # too narrow for powers of ten alone
        axes.set_xlim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    axes.minorticks_off()
    axes.get_ylim()  # which settles the limits
    taken: list[np.ndarray] = []
    for point in [*filter(None, marked), *kept]:
        at = (point.cost.total, 100 * point.score)
        spot = (axes.transScale + axes.transLimits).transform(at)
        if all(np.abs(spot - other).max() > NUMBER_ROOM for other in taken):
            axes.annotate(f"{_labels(point):,}", at, (-3, 4), textcoords="offset points", ha="right", fontsize=SMALLEST)
            taken.append(spot)
