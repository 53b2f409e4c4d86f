"""The mean over datasets by the number of shots (Figure 4 of Xu et al. 2024)."""

from collections.abc import Mapping, Sequence
from functools import partial

from icl_bench.analysis.cells import grouped, spread
from icl_bench.analysis.display_names import DATASETS, METHODS, MODELS, RULES, display
from icl_bench.analysis.paired_runs import mean_difference, mean_scores
from icl_bench.analysis.report.blocks import Block, Facet, Figure, Table
from icl_bench.analysis.report.drawing import Styles, draw_by_shots
from icl_bench.analysis.report.ordering.comparisons import OrderingComparison, by_form
from icl_bench.analysis.report.ordering.plots import ACCURACY
from icl_bench.analysis.sentences import gain_cells

Grid = Mapping[int, Sequence[OrderingComparison]]
"""The same datasets at each number of shots."""


def mean_by_shots(name: str, found: Sequence[OrderingComparison], style: Styles) -> list[Block]:
    facets, rows = [], []
    for (model, protocol), group in grouped(found, lambda item: (item.model, item.protocol)).items():
        for form, own in by_form(group).items():
            if not (scores := _scores(grid := _grid(own))):
                continue
            datasets = ", ".join(display(item.dataset, DATASETS) for item in grid[min(grid)])
            names = [display(model, MODELS), display(protocol, RULES) + form, datasets]
            title = f"{names[0]}, {names[1]}\n{datasets}"
            facets.append(Facet(title, partial(draw_by_shots, scores, style, ACCURACY), series=title))
            rows += [
                [
                    *names,
                    str(shots),
                    display(method, METHODS),
                    spread(seeds),
                    *_gain(grid[shots], method),
                    str(len(seeds)),
                ]
                for shots, methods in scores.items()
                for method, seeds in methods.items()
            ]
    about = "Accuracy by the number of shots, averaged over the datasets: mean ± standard deviation over seeds."
    return [
        Figure(f"{name}-mean-by-shots", about, facets, share_x=False),
        Table(
            f"{name}-mean-by-shots",
            f"{about} The gain over a random order is in points, and paired by seed. Its interval counts the seeds and "
            "the test rows of these datasets, and holds for its own row.",
            ["Model", "Setting", "Datasets", "Shots", "Method", "Accuracy (%)", "Gain", "95% interval", "Seeds"],
            rows,
            headings=3,
        ),
    ]


def _grid(group: Sequence[OrderingComparison]) -> Grid:
    """The datasets that ran with several numbers of shots, at the numbers that all of them have."""
    datasets = [own for own in grouped(group, lambda item: item.dataset).values() if len(own) > 1]
    by_shots = grouped((item for own in datasets for item in own), lambda item: item.shots)
    grid = {shots: own for shots, own in sorted(by_shots.items()) if len(own) == len(datasets)}
    return grid if min(len(grid), len(datasets)) > 1 else {}


def _scores(grid: Grid) -> dict[int, dict[str, list[float]]]:
    """Each seed's mean over the datasets, of the methods that have one at every number of shots."""
    methods = dict.fromkeys(method for items in grid.values() for method in items[0].methods)
    scores = {
        method: [mean_scores([item.methods.get(method, {}) for item in items], "accuracy") for items in grid.values()]
        for method in methods
    }
    whole = {method: own for method, own in scores.items() if all(own)}
    return {shots: {method: own[at] for method, own in whole.items()} for at, shots in enumerate(grid) if whole}


def _gain(items: Sequence[OrderingComparison], method: str) -> list[str]:
    if not all(method in item.tests for item in items):
        return gain_cells(None)
    pairs = [(item.methods[method], item.methods[str(item.baseline)]) for item in items]
    return gain_cells(mean_difference(pairs, "accuracy"))
