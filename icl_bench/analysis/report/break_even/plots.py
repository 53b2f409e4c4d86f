"""Learning curves (Figures 2 and 5-7 of Pecher et al. 2024)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, Locator
from matplotlib.transforms import ScaledTranslation
from scipy.interpolate import PchipInterpolator

from icl_bench.analysis.curves import METRICS, Comparison, Curve
from icl_bench.analysis.report.blocks import COLUMN_WIDTH, TEXT_WIDTH
from icl_bench.analysis.report.break_even.contenders import SIDE_COLOURS
from icl_bench.analysis.report.curve_names import MARKER
from icl_bench.analysis.report.drawing import DODGE, GREY, Style, Styles, draw_deviations, mean_and_deviation
from icl_bench.analysis.report.text_widths import SMALLEST, text_width
from icl_bench.analysis.statistics.crossing import BreakEven

ZONES = {
    "worse": ("#FFFFFF", None),
    "on_average": ("#F2F2F2", "ahead on average"),
    "always": ("#DFDFDF", "ahead beyond the deviation"),
}
MARGIN, ROW = 0.07, 9.0
"""The share of the axes that lies beyond the sizes, and the height of a crossing's row in points."""
CROSSINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("specialised", "general"): {"color": "black", "label": "tuned > prompt"},
    ("combined", "general"): {"color": SIDE_COLOURS["combined"][0], "label": "combined > prompt", "linestyle": ":"},
    ("specialised", "combined"): {
        "color": SIDE_COLOURS["specialised"][0],
        "label": "tuned > combined",
        "linestyle": "--",
    },
}
OPEN_ENDS = "An arrow marks an end that lies outside the measured sizes."


class _Sizes(Locator):
    """The largest size, the smallest, and those between that have room when the axis is drawn."""

    def __init__(self, texts: Mapping[float, str]) -> None:
        self._texts = texts

    def __call__(self) -> list[float]:
        axes, places, shown = self.axis.axes, list(self._texts), list[float]()  # type: ignore[union-attr]
        inches = axes.bbox.width / axes.figure.dpi / np.ptp(np.log(axes.get_xlim()))
        for place in dict.fromkeys([places[-1], *places]):
            both = ((other, text_width(f"{self._texts[place]}  {self._texts[other]}", SMALLEST)) for other in shown)
            if all(inches * abs(math.log(place / other)) > width / 2 for other, width in both):
                shown.append(place)
        return sorted(shown)


def size_axis(sizes: Iterable[int], axes: Axes) -> dict[int, float]:
    """Lay out a log axis of labels, and give each size's place on it. No labels at all stand apart, on the left."""
    places: dict[int, float] = {size: size for size in sorted(sizes)}
    if 0 in places:
        least = min(filter(None, places), default=1)
        places[0] = least / max(2, (max(places) / least) ** 0.25)
    first, last = min(places.values()), max(places.values())
    span, texts = math.log(last / first) or 1, {place: f"{size:,}" for size, place in places.items()}
    ends = [first / math.exp(MARGIN * span), last * math.exp(MARGIN * span)]
    axes.set(xscale="log", xlim=ends, xlabel="Labelled examples")
    axes.xaxis.set_major_locator(_Sizes(texts))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda place, _: texts.get(place, f"{place:,.0f}")))
    axes.minorticks_off()
    return places


def facet_size(facets: Iterable[Iterable[str]]) -> tuple[float, float]:
    """From the names of each facet's curves: one column wide, unless they would make it taller than that."""
    inches = max((sum(text_width(name, SMALLEST) + 0.5 for name in names) for names in facets), default=0)
    return (COLUMN_WIDTH, 2.4) if inches < 9.5 else (TEXT_WIDTH, 3.2)


def draw_curves(
    curves: Sequence[Curve], styles: Styles, axes: Axes, ahead: Sequence[Curve] = (), crossing: bool = False
) -> None:
    """Those in `ahead` get their forecast. For a `crossing`, each stands exactly at the labels that it read."""
    expected = {curve: curve.forecasts for curve in ahead if curve.forecasts}
    points = {curve: curve.labels_read if crossing else {size: size for size in curve.sizes} for curve in curves}
    level = [own for own in curves if own.sizes == [0] or (own.role == "general" and len(points[own]) == 1)]
    sizes = {size for curve in curves if curve not in level for size in points[curve]}
    places = size_axis((sizes or {0}) | {point.size for own in expected.values() for point in own}, axes)
    first, last = min(places.values()), max(places.values())
    step = 0 if crossing else DODGE * (math.log(last / first) or 1) * min(1, 3 / len(curves))
    for place, curve in enumerate(curves):
        style, shift = styles[curve.name], math.exp(step * (place - (len(curves) - 1) / 2))
        mean, deviation = mean_and_deviation(list(curve.scores(size).values()) for size in points[curve].values())
        line = {"color": style["color"], "linestyle": style["linestyle"]}
        if curve in level:  # its deviation stands in the margin, clear of the others'
            start = np.clip(min(curve.labels_read), first, last)
            at = np.array([start / math.exp((math.log(last / first) or 1) * MARGIN * (place + 1) / (len(curves) + 1))])
            axes.plot([at[0], last], [mean[0]] * 2, markevery=[0], **style)
        else:
            at = shift * np.array([places[size] for size in points[curve]])
            axes.plot(*_between(at, mean, 0 in points[curve]), **line)
            axes.plot(at, mean, **style)[0].set_linestyle("none")
            if crossing and curve.role == "general" and at[-1] < last:  # it keeps its score with more labels
                axes.plot([at[-1], last], [mean[-1]] * 2, gid=style["label"], **line)
        draw_deviations(at, mean, deviation, style["color"], axes, -100 if curve.metric in ("mcc", "kappa") else 0)
        if curve in expected:
            size, score, low, high = np.array(expected[curve]).T * np.array([[shift], [100], [100], [100]])
            axes.plot([at[-1], *size], [mean[-1], *score], color=style["color"], linestyle="--", gid=style["label"])
            axes.vlines(size, low, high, color=style["color"], linewidth=0.7, linestyle="--")
            axes.plot([], [], color=GREY, linestyle="--", label="forecast, with its 95% interval")
    axes.set_ylabel(axis_title(curves[0]))


def _between(places: np.ndarray, means: np.ndarray, from_none: bool) -> tuple[np.ndarray, np.ndarray]:
    """The monotone cubic in log size on which crossings are found. No labels at all have no place on it."""
    start = int(from_none)
    if len(places) - start < 3:
        return places, means
    fine = np.union1d(np.geomspace(places[start], places[-1], 60), places[start:])
    cubic = PchipInterpolator(np.log(places[start:]), means[start:])(np.log(fine))
    return np.append(places[:start], fine), np.append(means[:start], cubic)


def draw_comparison(comparison: Comparison, styles: Styles, axes: Axes) -> None:
    assert comparison.result
    draw_curves([comparison.specialised, comparison.general], styles, axes, crossing=True)
    for zone, (low, high) in comparison.result.zones.items():
        axes.axvspan(low, high, facecolor=ZONES[zone][0], label=ZONES[zone][1], zorder=0)
    draw_crossings([(comparison.result, {"label": "break-even"})], axes)


def draw_crossings(rows: Sequence[tuple[BreakEven, Mapping[str, Any]]], axes: Axes) -> None:
    """The first on the labels' axis itself, which moves down, and the others above it. Each is named on the right."""
    axes.spines["bottom"].set_position(("outward", ROW * len(rows) - 2))
    for row, (result, style) in enumerate(rows):
        down = 2 - ROW * (len(rows) - row)
        shift = ScaledTranslation(0, down / 72, axes.figure.dpi_scale_trans)
        options: Style = {"transform": axes.get_xaxis_transform() + shift, "clip_on": False, "zorder": 3}
        options["linewidth"] = 1.2 if row else 2.2
        draw_interval(result, 0, axes, style.get("color", "black"), "_" if row else "95% interval", **options)
        name: Style = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "center", "fontsize": SMALLEST}
        axes.annotate(style["label"], (1, 0), (MARKER / 2, down), **name)
    if rows and math.isfinite((first := rows[0][0]).on_average) and not first.at_most:
        axes.axvline(first.on_average, color=GREY, linewidth=0.5, zorder=1)


def draw_interval(
    result: BreakEven, height: float, axes: Axes, color: str = "black", label: str = "95% interval", **options: Any
) -> None:
    """The estimate is a dot only where it lies within the measured sizes. An open end is an arrow beyond them."""
    first, last, (low, high) = result.sizes[0], result.sizes[-1], result.interval
    marks: Style = options | {"linestyle": "none", "markeredgewidth": 1}
    if not math.isnan(low):
        step = (axes.get_xlim()[1] / axes.get_xlim()[0]) ** (0.75 * MARGIN)
        left = (first / step, "<") if low == first else (min(low, last), "|")
        right = (last * step, ">") if math.isinf(high) else (high, "|")
        axes.plot([left[0], right[0]], [height] * 2, color=color, label=label, solid_capstyle="butt", **options)
        for end, marker in (left, right):
            axes.plot(end, height, marker=marker, color=color, markersize=6 if marker == "|" else 4.5, **marks)
    if math.isfinite(result.on_average) and not result.at_most:
        marks |= {"marker": "o", "markersize": 5, "markerfacecolor": "white", "label": "break-even point"}
        axes.plot(result.on_average, height, color="black", **marks)


def axis_title(curve: Curve) -> str:
    return f"{METRICS[curve.metric][0].upper()}{METRICS[curve.metric][1:]} (%)"
