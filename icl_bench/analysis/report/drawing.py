"""Figures as PNG and PDF, in one style."""

import gc
import io
import math
import textwrap
import warnings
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
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from numpy.typing import ArrayLike

from icl_bench.analysis.report.blocks import Figure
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
    "figure.dpi": 150,  # the PNG's, so that a text is measured once for the layout and the picture
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.markersize": 3.5,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,
}
COLUMNS = 3
LETTERS_PER_INCH = 15
TEXT_WIDTH = 6.9
"""Of a two-column page, in inches. No figure is wider, so its text is printed at its own size."""
TEXT_HEIGHT = 8.0
"""Likewise. Facets are made lower to fit it, but only while they can be read."""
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
    """Laid out at print size."""
    facets = block.facets
    fit = max(1, min(COLUMNS, round(TEXT_WIDTH / min(block.size[0], 3.4 if len(facets) < 3 else TEXT_WIDTH))))
    columns = min(fit, 2 if len(facets) == 4 else len(facets))
    rows, (width, height) = math.ceil(len(facets) / columns), block.size
    width = min(max(width, 4.6 if columns == 1 else 3.2), TEXT_WIDTH / columns)
    height = max(height, 2.7) if len(facets) == 1 else min(height, max(TEXT_HEIGHT / rows, 1.6))
    with _styled():
        canvas = figure.Figure((width * columns, height * rows))
        FigureCanvasAgg(canvas)  # so that all measuring shares one renderer, and its cache of texts
        entries: dict[str, Any] = {}
        titles: list[str] = []
        for number, facet in enumerate(facets):
            first = canvas.axes[0] if number else None
            shared = {"sharex": first if block.share_x else None, "sharey": first if block.share_y else None}
            axes = canvas.add_subplot(rows, columns, number + 1, **shared)
            lines = (textwrap.fill(line, int(LETTERS_PER_INCH * (width - 0.3))) for line in facet.title.split("\n"))
            axes.set_title("\n".join(lines), y=1)  # or matplotlib would measure both axes whenever it is drawn
            facet.draw(axes)
            titles.append(axes.get_ylabel())
            if number % columns and (block.share_y or titles[-1] == titles[-2]):
                axes.set_ylabel("")
                axes.tick_params(labelleft=not block.share_y)
            if block.share_x and number + columns < len(facets):
                axes.set_xlabel("")
                axes.tick_params(labelbottom=False)
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        for axes, title in zip(canvas.axes, titles, strict=True):
            limits = axes.get_ylim()  # a margin may reach beyond the scores that can be, but no tick does
            if title.endswith("(%)") and (limits[0] < 0 or limits[1] > 100):
                lowest = -100 if axes.dataLim.y0 < 0 else 0  # as a correlation may be
                axes.set(yticks=[tick for tick in axes.get_yticks() if lowest <= tick <= 100], ylim=limits)
        below = _add_legend(entries, canvas) if entries else 0
        for text in canvas.findobj(Text) if hasattr(Text, "set_fontfeatures") else ():
            text.set_fontfeatures(["-liga"])  # for a ligature, a PDF would embed its font a second time
        canvas.set_figheight(height * rows + below)
        TightLayoutEngine(pad=0.5, h_pad=1, rect=(0, below / canvas.get_figheight(), 1, 1)).execute(canvas)
    return canvas


def _add_legend(entries: dict[str, Any], canvas: figure.Figure) -> float:
    """In as many columns as fit. Returns its height in inches."""
    room = int(LETTERS_PER_INCH * canvas.get_figwidth())
    labels = [f" {textwrap.fill(label.removeprefix(' '), room - 7)}" for label in entries]
    lengths = np.array(list(map(len, labels))) + 7  # with the handle
    fitting = (n for n in range(len(labels), 1, -1) if sum(map(max, np.array_split(lengths, n))) <= 1.1 * room)
    options = {"frameon": False, "borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.3}
    legend = canvas.legend(entries.values(), labels, loc="lower center", ncols=next(fitting, 1), **options)
    return legend.get_window_extent().height / canvas.dpi


def _render(block: Figure) -> dict[str, bytes]:
    png, pdf, thresholds = io.BytesIO(), io.BytesIO(), gc.get_threshold()
    gc.set_threshold(1_000_000)  # matplotlib's many small objects would set off a walk of all the runs
    try:
        canvas = draw(block)
        with _styled():
            for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
                axis.set_major_locator(FixedLocator(list(axis.get_majorticklocs())))
            canvas.savefig(png, format="png", dpi="figure")
            for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
                place = axis.label.get_transform().transform(axis.label.get_position())
                axis.set_label_coords(*axis.axes.transAxes.inverted().transform(place))
            canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    finally:
        gc.set_threshold(*thresholds)
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
