"""A method's title and style, which are the same on all datasets and in all of a report's figures."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from icl_bench.analysis.cells import CHOICES, Settings, distinct_names, grouped, telling_keys
from icl_bench.analysis.curves import Curve, Panel
from icl_bench.analysis.display_names import method_title
from icl_bench.analysis.report.drawing import DASHES, MARKERS, Style

SIDE_COLOURS = {
    "specialised": ("#0072B2", "#56B4E9", "#332288", "#000000"),
    "general": ("#D55E00", "#E69F00", "#CC79A7", "#882255"),
    "combined": ("#009E73", "#999933", "#115522", "#77CCAA"),
    "baseline": ("#555555", "#AAAAAA"),  # and any role of a plugin's own
}
"""Blues for tuning, reds for prompts and greens for both, mostly from Okabe and Ito's and from Tol's palettes."""
FILLS = {"general": "none", "combined": "left"}
"""Markers that are full, empty or half full tell the sides apart in grey."""
LINES = (*DASHES, (0, (5, 1, 1, 1, 1, 1)))


def contender_titles(panels: Sequence[Panel]) -> dict[Curve, str]:
    """One title for a method on all datasets.

    A setting that differs only between datasets is taken for theirs, unless it is one of CHOICES, or
    belongs to one.
    """
    rows = {curve: curve.settings for panel in panels for curve in panel.curves}
    choices = {key for row in rows.values() for key in row if key.startswith(CHOICES)}
    telling: dict[str, set[str]] = defaultdict(lambda: {"model", "method", *choices})
    for panel in panels:
        for name, own in grouped(map(rows.__getitem__, panel.curves), method_title).items():
            telling[name].update(telling_keys(own))
    keys: dict[Curve, Settings] = {
        curve: tuple(item for item in row.items() if item[0] in telling[method_title(row)])
        for curve, row in rows.items()
    }
    names = distinct_names(keys.values(), method_title)
    return {curve: names[key] for curve, key in keys.items()}


def side_style(side: str, title: str, place: int = 0) -> Style:
    """Of a side's strongest method, or of the one at a later place."""
    colours, markers = SIDE_COLOURS[side], "x+12" if side == "baseline" else MARKERS
    return {
        "color": colours[place % len(colours)],
        "marker": markers[(list(SIDE_COLOURS).index(side) + place + place // len(markers)) % len(markers)],
        "fillstyle": FILLS.get(side, "full"),
        "markerfacecoloralt": "white",
        "linestyle": LINES[place // len(colours) % len(LINES)],
        "label": f" {title}",  # matplotlib drops a label that begins with an underscore
    }


def curve_styles(panels: Sequence[Panel]) -> dict[Curve, Style]:
    """A side's 16 strongest methods differ in colour or dashes, and its strongest has the side's own style."""
    titles = contender_titles(panels)
    found: dict[Curve, Style] = {}
    for side, curves in grouped(titles, lambda curve: curve.role if curve.role in SIDE_COLOURS else "baseline").items():
        methods = grouped(curves, titles.__getitem__)
        strength = {title: np.mean([curve.mean(curve.sizes[-1]) for curve in own]) for title, own in methods.items()}
        for place, title in enumerate(sorted(methods, key=lambda title: -strength[title])):
            found |= dict.fromkeys(methods[title], side_style(side, title, place))
    return found
