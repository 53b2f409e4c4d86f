"""Learning curves (Figures 2 and 5-7 of Pecher et al. 2024)."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from icl_bench.analysis.curves import METRICS, Comparison, Curve
from icl_bench.analysis.report.break_even.contenders import SIDE_COLOURS
from icl_bench.analysis.report.drawing import DODGE, GREY, Styles, draw_deviations, mean_and_deviation
from icl_bench.analysis.statistics.crossing import BreakEven

ZONES = {
    "worse": ("#FFFFFF", None),
    "on_average": ("#F2F2F2", "ahead on average"),
    "always": ("#DFDFDF", "ahead beyond the deviation"),
}
TICK_ROOM = 0.07
"""The inches that a digit of a labelled size takes."""
MARGIN, ROW = 0.07, 0.055
"""As shares of the axes: the room beyond the sizes, and the height of a crossing's row."""
CROSSINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("specialised", "general"): {"color": "black", "label": "tuned overtakes prompt (95%)"},
    ("combined", "general"): {"color": SIDE_COLOURS["combined"][0], "label": "combined overtakes prompt (95%)"},
    ("specialised", "combined"): {
        "color": SIDE_COLOURS["specialised"][0],
        "label": "tuned overtakes combined (95%)",
    },
}
OPEN_ENDS = "An arrow marks an end that lies outside the measured sizes."


def size_axis(sizes: Iterable[int], axes: Axes) -> dict[int, float]:
    """Lay out a log axis of labels, and give each size's place on it. No labels at all stand apart, on the left."""
    places: dict[int, float] = {size: size for size in sorted(sizes)}
    if 0 in places:
        least = min(filter(None, places), default=1)
        places[0] = least / max(2, (max(places) / least) ** 0.25)
    first, last = min(places.values()), max(places.values())
    span, shown = math.log(last / first) or 1, list(places)[:1]
    inches = axes.bbox.width / axes.figure.dpi / (1 + 2 * MARGIN)
    for size, place in places.items():
        if inches * math.log(place / places[shown[-1]]) / span > TICK_ROOM * (1 + len(f"{size:,}{shown[-1]:,}") / 2):
            shown.append(size)
    ends = [first / math.exp(MARGIN * span), last * math.exp(MARGIN * span)]
    axes.set(xscale="log", xlim=ends, xlabel="Labelled examples")
    axes.set_xticks([places[size] for size in shown], [f"{size:,}" for size in shown])
    axes.minorticks_off()
    return places


def draw_curves(curves: Sequence[Curve], styles: Styles, axes: Axes, ahead: Sequence[Curve] = ()) -> None:
    """Those in `ahead` get their forecast."""
    expected = {curve: curve.forecasts for curve in ahead if curve.forecasts}
    level = [curve for curve in curves if curve.flat or curve.sizes == [0]]
    sizes = {size for curve in curves if curve not in level for size in curve.sizes}
    places = size_axis(sizes | {point.size for points in expected.values() for point in points}, axes)
    span = math.log(max(places.values()) / min(places.values())) or 1
    step = DODGE * span * min(1, 3 / len(curves))
    for place, curve in enumerate(curves):
        style, shift = styles[curve.name], math.exp(step * (place - (len(curves) - 1) / 2))
        mean, deviation = mean_and_deviation(list(curve.scores(size).values()) for size in curve.sizes)
        at = shift * np.array([min(places.values())] if curve in level else [places[size] for size in curve.sizes])
        draw_deviations(at, mean, deviation, style["color"], axes, -100 if curve.metric in ("mcc", "kappa") else 0)
        if curve in level:
            axes.axhline(mean[0], **{key: value for key, value in style.items() if key != "marker"})
            continue
        axes.plot(at, mean, **style)
        if curve in expected:
            size, score, low, high = np.array(expected[curve]).T * np.array([[shift], [100], [100], [100]])
            axes.plot([at[-1], *size], [mean[-1], *score], color=style["color"], linestyle="--")
            axes.vlines(size, low, high, color=style["color"], linewidth=0.7, linestyle="--")
            axes.plot([], [], color=GREY, linestyle="--", label="forecast, with its 95% interval")
    axes.set_ylabel(axis_title(curves[0]))


def draw_comparison(comparison: Comparison, styles: Styles, axes: Axes) -> None:
    assert comparison.result
    draw_curves([comparison.specialised, comparison.general], styles, axes)
    for zone, (low, high) in comparison.result.zones.items():
        axes.axvspan(low, high, facecolor=ZONES[zone][0], label=ZONES[zone][1], zorder=0)
    draw_crossing(comparison.result, axes)


def draw_crossing(result: BreakEven, axes: Axes, row: int = 0, **style: Any) -> None:
    """Along the bottom, where rows count upward, in room that it makes below the curves."""
    low, high = axes.dataLim.intervaly
    axes.update_datalim([(1, low - 1.2 * ROW * (high - low))], updatex=False)
    axes.autoscale(axis="y")
    draw_interval(result, ROW * (row + 0.8), axes, transform=axes.get_xaxis_transform(), **style)


def draw_interval(
    result: BreakEven, height: float, axes: Axes, color: str = "black", label: str = "95% interval", **options: Any
) -> None:
    """The estimate is a dot only where it lies within the measured sizes. An open end is an arrow beyond them."""
    first, last, (low, high) = result.sizes[0], result.sizes[-1], result.interval
    if not math.isnan(low):
        step = (axes.get_xlim()[1] / axes.get_xlim()[0]) ** (MARGIN / 2)
        left = (first / step, "<") if low == first else (min(low, last), "|")
        right = (last * step, ">") if math.isinf(high) else (high, "|")
        axes.plot([left[0], right[0]], [height] * 2, color=color, linewidth=1, label=label, **options)
        for end, marker in (left, right):
            axes.plot(end, height, marker, color=color, markersize=6 if marker == "|" else 4, **options)
    if math.isfinite(result.on_average) and not result.at_most:
        axes.plot(result.on_average, height, "ko", markerfacecolor="white", label="break-even point", **options)


def axis_title(curve: Curve) -> str:
    return f"{METRICS[curve.metric][0].upper()}{METRICS[curve.metric][1:]} (%)"
