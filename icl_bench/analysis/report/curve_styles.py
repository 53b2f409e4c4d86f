"""How each method is drawn, which is the same in all of a report's figures."""

from collections.abc import Sequence

import numpy as np

from icl_bench.analysis.across_datasets import contender_titles
from icl_bench.analysis.cells import grouped
from icl_bench.analysis.curves import Curve, Panel
from icl_bench.analysis.report.drawing import DASHES, MARKERS, Style

SIDE_COLOURS = {
    "specialised": ("#0072B2", "#56B4E9", "#332288", "#000000"),
    "general": ("#D55E00", "#E69F00", "#CC79A7", "#882255"),
    "combined": ("#009E73", "#999933", "#115522", "#77CCAA"),
    "baseline": ("#555555", "#AAAAAA"),  # and any role of a plugin's own
}
"""Blues for tuning, reds for prompts and greens for both, mostly from Okabe and Ito's and from Tol's palettes."""
LINES = (*DASHES, (0, (5, 1, 1, 1, 1, 1)))


def side_style(side: str, title: str, place: int = 0) -> Style:
    """Of a side's strongest method, or of the one at a later place."""
    colours = SIDE_COLOURS[side]
    return {
        "color": colours[place % len(colours)],
        "marker": MARKERS[(list(SIDE_COLOURS).index(side) + 3 * place + place // len(MARKERS)) % len(MARKERS)],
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
