"""Figures 1-4 of Xu et al. 2024, paired differences, and reliability diagrams."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from icl_bench.analysis.cells import grouped
from icl_bench.analysis.display_names import DATASETS, METHODS, MODELS, RULES, display
from icl_bench.analysis.report.blocks import Facet, Figure
from icl_bench.analysis.report.drawing import (
    COLOURS,
    DASHES,
    MARKERS,
    Style,
    Styles,
    draw_by_shots,
    draw_deviations,
    mean_and_deviation,
)
from icl_bench.analysis.report.ordering.comparisons import OrderingComparison
from icl_bench.analysis.report.text_widths import SMALLEST, wrapped

ACCURACY = "Test accuracy (%)"
MOST_NAMED = 4
"""With more facets, one legend stands for the names on their curves."""
PAPERS_CRITERIA = ("pdo_fewshot", "pdo_up")


def method_styles(methods: Sequence[str]) -> Styles:
    return {
        method: {
            "color": COLOURS[number % len(COLOURS)],
            "marker": MARKERS[number % len(MARKERS)],
            "linestyle": DASHES[number // len(COLOURS) % len(DASHES)],
            "label": f" {display(method, METHODS)}",  # matplotlib drops a label that begins with an underscore
        }
        for number, method in enumerate(methods)
    }


def ordering_figures(
    name: str, found: Sequence[OrderingComparison], shown: Sequence[Collection[str]], style: Styles
) -> list[Figure]:
    """`shown` has, for each comparison, the methods whose difference passes the correction."""
    tested = [method for method in style if any(method in item.tests for item in found)]
    by_model = grouped(found, lambda item: (item.dataset, item.setting))
    by_shots = grouped(found, lambda item: (item.model, item.dataset, item.protocol))
    by_shots = {key: group for key, group in by_shots.items() if len(group) > 1}
    most_models = max(map(len, by_model.values()))
    return [
        Figure(
            f"{name}-differences",
            "Each method's accuracy minus that of a random order, paired by seed, with its own 95% interval. Filled "
            "markers pass Holm's correction.",
            [
                _facet(item, partial(_differences, item, tested, passed, style))
                for item, passed in zip(found, shown, strict=True)
                if len(tested) * len(found) > 1 and item.tests
            ],
        ),
        Figure(
            f"{name}-criterion",
            "A point for each candidate of each seed. A criterion is useful where accuracy falls as it rises.",
            [facet for item in found for facet in _criterion_facets(item, style)],
            share_x=False,
        ),
        Figure(
            f"{name}-models",
            "Boxes: all candidates of all seeds. Markers: each method's mean and standard deviation over seeds.",
            [
                Facet(
                    f"{display(dataset, DATASETS)}\n{display(setting, RULES)}",
                    partial(_models, group, style),
                    dataset,
                    setting,
                )
                for (dataset, setting), group in by_model.items()
                if len(group) > 1 or len(group[0].methods) > 1
            ],
            (max(2.1, 0.7 * most_models), 2.0 if most_models < 3 else 1.7),
            share_x=len({tuple(item.model for item in group) for group in by_model.values()}) == 1,
        ),
        Figure(
            f"{name}-shots",
            "Accuracy by the number of examples in the prompt: mean and standard deviation over seeds.",
            [
                Facet(group[0].title.partition(", ")[0], partial(_shots, group, style), dataset, f"{model} {protocol}")
                for (model, dataset, protocol), group in by_shots.items()
            ],
            share_x=False,
            named=len(by_shots) <= MOST_NAMED,
        ),
        Figure(
            f"{name}-reliability",
            "Accuracy against confidence in ten bins, over all seeds. A calibrated method lies on the diagonal.",
            [_facet(item, partial(_reliability, item, style)) for item in found],
        ),
    ]


def _facet(item: OrderingComparison, draw: Callable[[Axes], None], series: str = "") -> Facet:
    return Facet(item.title, draw, item.dataset, f"{item.model} {item.setting} {series}")


def _marks(style: Style, **changes: Any) -> Style:
    return style | {"linestyle": "none"} | changes


def _differences(
    comparison: OrderingComparison, methods: Sequence[str], passed: Collection[str], style: Styles, axes: Axes
) -> None:
    gaps = {method: test.difference for method, test in comparison.tests.items()}
    mean, low, high = 100 * np.array([gap[:3] for gap in gaps.values()]).T
    rows = list(map(methods.index, gaps))
    axes.hlines(rows, low, high, [style[method]["color"] for method in gaps])
    for method, gain, row in zip(gaps, mean, rows, strict=True):
        axes.plot(gain, row, **_marks(style[method], label=None, markerfacecolor=None if method in passed else "white"))
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(methods)), [wrapped(display(method, METHODS), 1.2, SMALLEST) for method in methods])
    axes.set(xlabel="Gain (points)", ylim=(len(methods) - 0.5, -0.5))


def _criterion_facets(comparison: OrderingComparison, style: Styles) -> list[Facet]:
    """random_order tests all candidates, and every method sees the same ones in the same order."""
    tested, points = comparison.methods.get(comparison.baseline or "", {}), {}
    for method, runs in comparison.methods.items():
        pairs = [
            pair
            for seed in sorted(runs.keys() & tested.keys())
            for pair in zip(
                runs[seed].about.get("criteria", ()), tested[seed].about.get("accuracies", ()), strict=False
            )
        ]
        if len(pairs) > 1:
            points[method] = np.array(pairs).T
    shown = [method for method in points if method.split(" ")[0] in PAPERS_CRITERIA] or list(points)
    return [_facet(comparison, partial(_criterion, method, points[method], style), method) for method in shown]


def _criterion(method: str, points: np.ndarray, style: Styles, axes: Axes) -> None:
    axes.plot(points[0], 100 * points[1], alpha=0.6, **_marks(style[method], label=None))
    axes.set(xlabel=f"{display(method.split(' ')[0], METHODS)} criterion", ylabel=ACCURACY)


def _models(group: Sequence[OrderingComparison], style: Styles, axes: Axes) -> None:
    boxes = {}
    for place, comparison in enumerate(group):
        tested = comparison.methods.get(comparison.baseline or "", {}).values()
        if values := [100 * value for run in tested for value in run.about.get("accuracies", ())]:
            boxes[place - 0.33] = np.percentile(values, [0, 25, 50, 75, 100])
    if boxes:  # as three collections, where matplotlib's box plot makes six artists a box
        places, (lowest, low, median, high, highest) = np.array(list(boxes)), np.array(list(boxes.values())).T
        axes.vlines([*places, *places], [*lowest, *high], [*low, *highest], color="black", linewidth=0.8)
        axes.vlines([*places - 0.06, *places + 0.06], [*low, *low], [*high, *high], color="black", linewidth=0.8)
        sides = np.tile(places, 3)
        axes.hlines([*low, *median, *high], sides - 0.06, sides + 0.06, color="black", linewidth=0.8)
    methods = [method for method in style if any(method in item.methods for item in group)]
    for method, shift in zip(methods, np.linspace(-0.18, 0.38, len(methods)), strict=True):
        own = [place for place, item in enumerate(group) if method in item.methods]
        mean, deviation = mean_and_deviation(list(group[place].scores(method).values()) for place in own)
        axes.plot(np.add(own, shift), mean, **_marks(style[method]))
        draw_deviations(np.add(own, shift), mean, deviation, style[method]["color"], axes)
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if len(group) > 2 else {}
    axes.set_xticks(
        range(len(group)), [wrapped(display(comparison.model, MODELS), 0.9, SMALLEST) for comparison in group], **slant
    )
    axes.set(ylabel=ACCURACY, xlim=(-0.55, len(group) - 0.45))


def _shots(group: Sequence[OrderingComparison], style: Styles, axes: Axes) -> None:
    scores = {item.shots: {method: list(item.scores(method).values()) for method in item.methods} for item in group}
    draw_by_shots(scores, style, ACCURACY, axes)


def _reliability(comparison: OrderingComparison, style: Styles, axes: Axes) -> None:
    axes.plot([0, 100], [0, 100], color="grey", linewidth=0.8)
    for method, runs in comparison.methods.items():
        rows, confidence, correct = np.sum([run.about["reliability"] for run in runs.values()], axis=0)
        held = rows > 0
        axes.plot(100 * confidence[held] / rows[held], 100 * correct[held] / rows[held], **style[method])
    axes.set(xlabel="Confidence (%)", ylabel=ACCURACY)
