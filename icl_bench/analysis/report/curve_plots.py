"""Learning curves (Figures 2 and 5-7 of Pecher et al. 2024)."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from icl_bench.analysis.curves import METRICS, Comparison, Curve
from icl_bench.analysis.report.drawing import mean_and_deviation

ZONES = {
    "worse": ("#FFFFFF", None),
    "on_average": ("#EFEFEF", "ahead on average"),
    "always": ("#D6D6D6", "ahead beyond the deviation"),
}
TICK_ROOM = 0.11
"""The least distance between labelled sizes, as a share of the axis."""


def draw_curves(curves: Sequence[Curve], styles: dict[str, dict[str, Any]], axes: Axes) -> None:
    sizes = sorted({size for curve in curves if not curve.flat for size in curve.sizes})
    ends = [sizes[0] / 1.15, sizes[-1] * 1.15]
    for curve in curves:
        places = ends if curve.flat else curve.sizes
        mean, deviation = mean_and_deviation(list(curve.scores(int(size)).values()) for size in places)
        style = styles[curve.name]
        axes.plot(places, mean, **(style | {"marker": None} if curve.flat else style))
        axes.fill_between(places, mean - deviation, mean + deviation, color=style["color"], alpha=0.15, linewidth=0)
    ticks = sizes[-1:]
    for size in reversed(sizes):
        if math.log(ticks[-1] / size) > TICK_ROOM * math.log(ends[1] / ends[0]):
            ticks.append(size)
    axes.set(xscale="log", xlim=ends, xlabel="Labelled examples (log scale)", ylabel=f"{METRICS[curves[0].metric]} (%)")
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.minorticks_off()


def draw_comparison(comparison: Comparison, styles: dict[str, dict[str, Any]], axes: Axes) -> None:
    result = comparison.result
    assert result
    draw_curves([comparison.specialised, comparison.general], styles, axes)
    for zone, (low, high) in result.zones.items():
        axes.axvspan(low, high, facecolor=ZONES[zone][0], label=ZONES[zone][1], zorder=0)
    if math.isfinite(result.on_average):
        axes.axvline(result.on_average, color="black", linewidth=1, linestyle="--", label="break-even")
    if math.isfinite(result.interval[0]):
        span = [min(end, axes.get_xlim()[1]) for end in result.interval]
        bottom, top = axes.get_ylim()
        axes.set_ylim(bottom - 0.06 * (top - bottom), top)
        style = {"color": "black", "marker": "|", "markersize": 7, "label": "95% interval"}
        axes.plot(span, [0.04, 0.04], transform=axes.get_xaxis_transform(), **style)  # type: ignore[arg-type]
