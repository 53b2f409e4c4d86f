"""Where a figure's axes go, from the widths of their texts. matplotlib's layout would draw each facet once more."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import offset_copy

from icl_bench.analysis.report.text_widths import SMALLEST, USUAL, text_width, wrapped

TICK, PAD, LEADING = 7.0, 2.5, 1.15
"""In points, a tick with its gap and the room around a label; and a line's height over its font's size."""


def arrange(canvas: Figure, titles: Sequence[str], columns: int, height: float, below: float) -> None:
    """All axes get one size, `height` inches high. The figure grows to hold them, and a legend `below` them."""
    grid, rows = canvas.axes, math.ceil(len(canvas.axes) / columns)
    whole, places = 72 * canvas.get_figwidth(), np.arange(len(grid))

    def most(values: Sequence[float], groups: np.ndarray) -> np.ndarray:
        return np.array([np.max(values, where=groups == at, initial=0) for at in range(groups.max() + 1)])

    for axes in grid:
        for text in (
            axes.title,
            axes.xaxis.label,
            *(tick.label1 for tick in (*axes.xaxis.majorTicks, *axes.yaxis.majorTicks)),
        ):
            text.set_linespacing(LEADING)
        axes.set_position((0, 0, 0.8 / columns, height / canvas.get_figheight()))  # on which its ticks depend
    beside = [_ticks_room(axes.yaxis) for axes in grid]
    left = [room + _label_room(axes.yaxis) for room, axes in zip(beside, grid, strict=True)]
    lefts, rights = (most(own, places % columns) for own in (left, [*map(_right_room, grid)]))
    width = (whole - lefts.sum() - rights.sum()) / columns
    starts = np.cumsum(lefts + width + rights) - width - rights
    for at, (axes, title) in enumerate(zip(grid, titles, strict=True)):
        axes.set_position((0, 0, width / whole, height / canvas.get_figheight()))
        axes.title.set_text(
            wrapped(title, (np.append(starts, whole + 6)[at % columns + 1] - starts[at % columns] - 8) / 72, USUAL)
        )
        axes.set_xlabel(wrapped(axes.get_xlabel(), (width + 2 * rights[at % columns]) / 72, USUAL))
    under = [_ticks_room(axes.xaxis) for axes in grid]
    bottom = [room + _label_room(axes.xaxis) for room, axes in zip(under, grid, strict=True)]
    top = [4 * PAD + _height(axes.get_title(), USUAL) for axes in grid]
    bottoms, tops = (most(own, places // columns) for own in (bottom, top))
    ends = np.cumsum(tops + 72 * height + bottoms)
    canvas.set_figheight((tall := ends[rows - 1] + 72 * below) / 72)
    for at, axes in enumerate(grid):
        base = tall - ends[at // columns] + bottoms[at // columns]
        axes.set_position((starts[at % columns] / whole, base / tall, width / whole, 72 * height / tall))
        axes.yaxis.set_label_coords(0, 0.5, offset_copy(axes.transAxes, canvas, x=-beside[at] - PAD, units="points"))
        axes.xaxis.set_label_coords(0.5, 0, offset_copy(axes.transAxes, canvas, y=-under[at] - PAD, units="points"))


def _ticks_room(axis: Axis) -> float:
    """In points. The ticks are settled here, as finding them again is much of the time that a drawing takes."""
    axis.set_major_locator(FixedLocator(places := list(axis.get_majorticklocs())))
    low, high = sorted(axis.get_view_interval())
    texts = [
        text
        for text, at in zip(axis.get_major_formatter().format_ticks(places), places, strict=True)
        if low <= at <= high
    ]
    label, upright = axis.majorTicks[0].label1, axis is axis.axes.yaxis
    outward = float(axis.axes.spines["left" if upright else "bottom"].get_position()[1])
    if not (texts and label.get_visible()):
        return outward + TICK / 2
    slant = math.radians(90 if upright else label.get_rotation())
    return (
        outward + TICK + max(math.sin(slant) * _width(own) + math.cos(slant) * _height(own, SMALLEST) for own in texts)
    )


def _label_room(axis: Axis) -> float:
    return 1 + (PAD + _height(text, USUAL) if (text := axis.label.get_text()) else 0)


def _right_room(axes: Axes) -> float:
    """For what is written in the right margin, or for half of the last tick's label."""
    names = (own for own in axes.texts if isinstance(own, Annotation) and own.xycoords == "axes fraction")
    return max([9, *(own.xyann[0] + _width(own.get_text()) + PAD for own in names)])


def _width(text: str) -> float:
    return 72 * max(text_width(line, SMALLEST) for line in text.split("\n"))


def _height(text: str, points: float) -> float:
    return LEADING * points * (text.count("\n") + 1)
