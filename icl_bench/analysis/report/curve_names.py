"""Each curve's name, to the right of its end."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.text import Annotation
from scipy.optimize import isotonic_regression

from icl_bench.analysis.report.text_widths import SMALLEST, wrapped

LEADING, APART, MARKER, TEXT = 1.1 * SMALLEST, 2.0, 6.0, 10.0
"""In points: a line's height, the room between two names, and how far right of the axes a marker and a name stand."""


class Name(NamedTuple):
    curve: Line2D
    end: Line2D  # the curve, or the forecast that carries it on
    text: Annotation

    @property
    def height(self) -> float:
        return LEADING * (self.text.get_text().count("\n") + 1) + APART


def is_method(label: object) -> bool:
    """A method's label begins with a space, as matplotlib drops one that begins with an underscore."""
    return str(label).startswith(" ")


def added_names(axes: Axes, inches: float) -> list[Name]:
    """In the right margin, so that the layout leaves room. A line with a curve's label as its gid carries it on."""
    names, ends = [], {line.get_gid(): line for line in axes.lines}
    for curve in (line for line in axes.lines if is_method(line.get_label())):
        text = axes.annotate(
            wrapped(str(curve.get_label())[1:], inches, SMALLEST),
            (1, 0.5),
            (TEXT, 0),
            xycoords="axes fraction",
            textcoords="offset points",
            va="center",
            linespacing=1.0,
            fontsize=SMALLEST,
            color=0.65 * np.array(to_rgb(curve.get_color())),  # dark enough to be read in grey
        )
        names.append(Name(curve, ends.get(str(curve.get_label()), curve), text))
    return names


def place_names(names: list[Name], axes: Axes) -> None:
    """Once the axes have their size: as near to their curves' ends as they can be without touching."""
    width, height = np.array(axes.bbox.size) * 72 / axes.figure.dpi
    axes.get_ylim()  # which settles the limits
    ends = np.array(
        [(own.end.get_transform() - axes.transAxes).transform(np.asarray(own.end.get_xydata())[-1]) for own in names]
    )
    order = np.argsort(ends[:, 1], kind="stable")
    heights = np.array([names[at].height for at in order]) / height
    stacked = heights.cumsum() - heights / 2
    places = isotonic_regression(ends[order, 1] - stacked).x.clip(0, max(0, 1 - heights.sum())) + stacked
    for at, place in zip(order, places, strict=True):
        curve, (x, y) = names[at].curve, ends[at]
        names[at].text.xy = (1, place)
        leader = Line2D([x, max(x, 1 - MARKER / width), 1 + MARKER / width], [y, y, place], markevery=[2])
        leader.update_from(curve)
        leader.set(transform=axes.transAxes, clip_on=False, label="_leader", linewidth=0.4, linestyle=(0, (1, 2)))
        axes.add_artist(leader)
