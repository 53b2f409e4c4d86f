"""Figures as PNG and PDF, in one style."""

import gc
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import joblib
import matplotlib
import numpy as np
from matplotlib import figure
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.typing import ArrayLike

from icl_bench.analysis.report.blocks import COLUMN_WIDTH, LOWEST_FACET, TEXT_HEIGHT, Figure
from icl_bench.analysis.report.curve_names import added_names, is_method, place_names
from icl_bench.analysis.report.margins import LEADING, arrange
from icl_bench.analysis.report.text_widths import SMALLEST, USUAL, figure_fonts, text_width, wrapped
from icl_bench.devices import process_pool

Style = dict[str, Any]
Styles = dict[str, Style]
"""By the name of a curve or a method."""
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette for colour-blind readers. Markers and dashes tell the lines apart as well."""
MARKERS, DASHES = "osD^vPX*", ("-", ":", "-.")  # "--" is kept for forecasts
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.dpi": 150,  # the PNG's
    "font.size": USUAL,
    "axes.titlesize": USUAL,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.7,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,
}
NAMES_SHARE, AROUND_AXES = 0.28, 0.6
"""The share of a facet's width that names on curves may take, and about the inches of its height that are not axes."""
GREY = "#666666"
DODGE = 0.012
"""The share of an axis between two curves' error bars."""
FACETS_PER_PROCESS, MOST_PROCESSES = 24, 4
"""Fewer facets don't pay for a process's start, and a login node is shared."""


def mean_and_deviation(groups: Iterable[Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    """In percent. One seed has no deviation to draw."""
    pairs = [(np.mean(values), np.std(values, ddof=1) if len(values) > 1 else np.nan) for values in groups]
    mean, deviation = 100 * np.array(pairs).T
    return mean, deviation


def draw_deviations(
    places: ArrayLike, mean: np.ndarray, deviation: np.ndarray, color: str, axes: Axes, lowest: int = 0
) -> None:
    """Error bars of scores in percent, which end where scores do."""
    axes.vlines(places, (mean - deviation).clip(lowest), (mean + deviation).clip(max=100), color=color, linewidth=0.7)


def draw_by_shots(scores: Mapping[int, Mapping[str, Sequence[float]]], styles: Styles, title: str, axes: Axes) -> None:
    """From each seed's score, by increasing shots and by method. `title` is that of the scores' axis."""
    step = DODGE * (max(scores) - min(scores))
    for place, (method, style) in enumerate(styles.items()):
        if own := {shots: methods[method] for shots, methods in scores.items() if method in methods}:
            mean, deviation = mean_and_deviation(own.values())
            places = [shots + step * (place - (len(styles) - 1) / 2) for shots in own]
            axes.plot(places, mean, **style)
            draw_deviations(places, mean, deviation, style["color"], axes)
    axes.set(xlabel="Shots", ylabel=title, xticks=list(scores))


@contextmanager
def rendering(blocks: Iterable[Figure]) -> Iterator[Iterator[dict[str, bytes]]]:
    """Each figure's files, by ending. Many are drawn by other processes, each as it comes, while this one goes on."""
    blocks, first, processes = iter(blocks), [], min(joblib.cpu_count(), MOST_PROCESSES)
    for block in blocks:
        first.append(block)
        if processes > 1 and sum(len(own.facets) for own in first) >= 2 * FACETS_PER_PROCESS:
            with process_pool(processes) as pool:
                yield pool.map(_render, chain(first, blocks))
            return
    yield map(_render, first)


def draw(block: Figure) -> figure.Figure:
    """Laid out at print size: one column wide, or two."""
    facets, columns = block.facets, block.columns
    rows, width = math.ceil(len(facets) / columns), block.width / columns
    with _styled():
        canvas = figure.Figure((block.width, block.size[1] * rows))
        FigureCanvasAgg(canvas)  # so that all measuring shares one renderer, and its cache of texts
        entries = _draw_facets(block, canvas)
        names = {axes: added_names(axes, NAMES_SHARE * width) for axes in canvas.axes if block.named}
        entries = {label: own for label, own in entries.items() if not (block.named and is_method(label))}
        below = _add_legend(entries, canvas) if entries else 0
        height = min(max(block.size[1], 2.3 * (len(facets) == 1)), max(TEXT_HEIGHT / rows, LOWEST_FACET)) - AROUND_AXES
        height = max([height, *(sum(name.height for name in own) / 72 for own in names.values())])
        arrange(canvas, [facet.title for facet in facets], columns, height, below)
        for axes, own in names.items():
            place_names(own, axes)
    return canvas


def _draw_facets(block: Figure, canvas: figure.Figure) -> dict[str, Any]:
    """Returns the legend's handles by label."""
    facets, columns = block.facets, block.columns
    entries: dict[str, Any] = {}
    titles: list[str] = []
    for number, facet in enumerate(facets):
        first = canvas.axes[0] if number else None
        shared = {"sharex": first if block.share_x else None, "sharey": first if block.share_y else None}
        axes = canvas.add_subplot(math.ceil(len(facets) / columns), columns, number + 1, **shared)
        axes.set_title("", x=0, y=1, ha="left")  # without y, matplotlib would measure both axes whenever it is drawn
        facet.draw(axes)
        titles.append(axes.get_ylabel())
        if number % columns and (block.share_y or titles[-1] == titles[-2]):
            axes.set_ylabel("")
            axes.tick_params(labelleft=not block.share_y)
        if block.share_x and number + columns < len(facets):
            axes.tick_params(labelbottom=False)
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    for upper, lower in zip(canvas.axes, canvas.axes[columns:], strict=False):
        if upper.get_xlabel() == lower.get_xlabel():
            upper.set_xlabel("")
    for axes, title in zip(canvas.axes, titles, strict=True):
        limits = axes.get_ylim()  # a margin may reach beyond the scores that can be, but no tick does
        if title.endswith("(%)") and (limits[0] < 0 or limits[1] > 100):
            lowest = -100 if axes.dataLim.y0 < 0 else 0  # as a correlation may be
            axes.set(yticks=[tick for tick in axes.get_yticks() if lowest <= tick <= 100], ylim=limits)
    return entries


def _add_legend(entries: dict[str, Any], canvas: figure.Figure) -> float:
    """In as many columns as fit. Returns its height in inches."""
    room, handle = canvas.get_figwidth() - 0.1, 3.2 * SMALLEST / 72
    texts = (wrapped(label.removeprefix(" "), COLUMN_WIDTH - 0.15 - handle, SMALLEST) for label in entries)
    labels = [f" {text}".replace("\n", "\n ") for text in texts]
    widths = np.array([max(text_width(line, SMALLEST) for line in label.split("\n")) for label in labels]) + handle
    fitting = (n for n in range(len(labels), 1, -1) if sum(map(max, np.array_split(widths, n))) <= room)
    options = {"frameon": False, "borderaxespad": 0, "columnspacing": 1, "handletextpad": 0.2, "labelspacing": 0.3}
    legend = canvas.legend(entries.values(), labels, loc="lower center", ncols=next(fitting, 1), **options)
    for text in legend.texts:
        text.set_linespacing(LEADING)
    return legend.get_window_extent().height / canvas.dpi


def _render(block: Figure) -> dict[str, bytes]:
    png, pdf, thresholds = io.BytesIO(), io.BytesIO(), gc.get_threshold()
    gc.set_threshold(1_000_000)  # matplotlib's many texts objects would set off a walk of all the runs
    try:
        canvas = draw(block)
        with _styled():
            canvas.savefig(png, format="png", dpi="figure")
            canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    finally:
        gc.set_threshold(*thresholds)
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


@contextmanager
def _styled() -> Iterator[None]:
    texts: dict[Any, Any] = dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), SMALLEST)
    texts["font.family"] = figure_fonts()
    with matplotlib.rc_context(STYLE | texts):
        yield
