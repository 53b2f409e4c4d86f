"""The report's section on choosing orderings and examples (Tables 1-3 and 6-11 of Xu et al. 2024)."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from icl_bench.analysis.cells import grouped, spread
from icl_bench.analysis.display_names import DATASETS, METHODS, MODELS, RULES, display
from icl_bench.analysis.paired_runs import mean_difference, mean_scores
from icl_bench.analysis.report.blocks import Block, Facet, Figure, Table, Text, best_cells
from icl_bench.analysis.report.drawing import Styles, draw_by_shots
from icl_bench.analysis.report.marks import MARKS, Place, best_and_tied
from icl_bench.analysis.report.ordering.comparisons import (
    OrderingComparison,
    by_form,
    by_setting,
    method_rank,
    ordering_comparisons,
)
from icl_bench.analysis.report.ordering.plots import ACCURACY, MOST_NAMED, method_styles, ordering_figures
from icl_bench.analysis.report.protocol import with_protocol
from icl_bench.analysis.sentences import gain_cells, p_text
from icl_bench.analysis.statistics.differences import ALPHA, holm
from icl_bench.tracking.runs import Run

TITLES = {"accuracy": "Accuracy", "ece": "Expected calibration error"}
Grid = Mapping[int, Sequence[OrderingComparison]]
"""The same datasets at each number of shots."""


def ordering_sections(runs: Sequence[Run]) -> dict[str, list[Block]]:
    every = ordering_comparisons(runs)
    kinds = grouped(every, lambda comparison: comparison.example.params.get("method.candidates") == "sets")
    sections, style = {}, method_styles(_methods(every))
    for sets, found in sorted(kinds.items()):
        name = "selection" if sets else "ordering"
        blocks: list[Block] = [Text(_unselective(found)), *(_averages(name, found, metric) for metric in TITLES)]
        tests = [(at, method, test.p) for at, item in enumerate(found) for method, test in item.tests.items()]
        adjusted = dict(zip(((at, method) for at, method, _ in tests), holm([p for *_, p in tests]), strict=True))
        shown = [{method for method in item.tests if adjusted[at, method] < ALPHA} for at, item in enumerate(found)]
        blocks += [*ordering_figures(name, found, shown, style), _differences(name, found, adjusted)]
        blocks += _mean_by_shots(name, found, style)
        blocks += [_by_dataset(name, found, metric) for metric in TITLES]
        sections["Choosing examples" if sets else "Choosing an order"] = with_protocol(
            blocks, (runs for item in found for runs in item.methods.values())
        )
    return sections


def _methods(group: Sequence[OrderingComparison]) -> list[str]:
    return sorted({method for comparison in group for method in comparison.methods}, key=method_rank)


def _unselective(found: Sequence[OrderingComparison]) -> list[str]:
    groups = grouped((item for item in found if item.unselective), lambda item: (item.setting, tuple(item.unselective)))
    return [
        f"With {display(setting, RULES)}, method.top keeps every candidate, so "
        f"{', '.join(display(name, METHODS) for name in methods)} can't differ from a random order, and no difference "
        "is given. Lower method.top, or raise shots or method.orderings."
        for setting, methods in groups
    ]


def _names(model: str, setting: str, method: str) -> list[str]:
    return [display(model, MODELS), display(setting, RULES), display(method, METHODS)]


def _best(rows: Sequence[Sequence[str]], columns: range, metric: str) -> set[tuple[int, int]]:
    """In each column of a model and setting. The oracle is an upper bound, and does not compete."""
    sign = -1 if metric == "ece" else 1
    cells = (
        (at, column) for at, row in enumerate(rows) for column in columns if not row[2].startswith(METHODS["oracle"])
    )
    means = {
        (at, column): sign * float(rows[at][column].split()[0])
        for at, column in cells
        if rows[at][column][:1].isdigit()
    }
    return best_cells(means, lambda at, column: (*rows[at][:2], column))


def _averages(name: str, found: Sequence[OrderingComparison], metric: str) -> Table:
    rows = []
    for (model, setting), group in by_setting(found).items():
        methods = _methods(group)
        whole = [item for item in group if len(item.methods) == len(methods)]
        kinds = grouped(whole, lambda comparison: comparison.example.about["balanced"])
        for method in methods if whole else ():
            seeds = sorted({len(comparison.methods[method]) for comparison in whole})
            means = [_average(part, method, metric) for part in (whole, kinds.get(True, []), kinds.get(False, []))]
            counts = [f"{len(whole)} of {len(group)}", " to ".join(map(str, sorted({seeds[0], seeds[-1]})))]
            rows.append([*_names(model, setting, method), *means, *counts])
    return Table(
        f"{name}-{metric}",
        f"{TITLES[metric]} (%): the mean over datasets of the mean and of the standard deviation over seeds. A dataset "
        "counts if all methods ran on it. The best but for the oracle is bold.",
        ["Model", "Setting", "Method", "Average", "Balanced", "Imbalanced", "Datasets", "Seeds"],
        rows,
        _best(rows, range(3, 6), metric),
        headings=2,
    )


def _average(group: Sequence[OrderingComparison], method: str, metric: str) -> str:
    scores = [100 * np.array(list(comparison.scores(method, metric).values())) for comparison in group]
    if not scores:
        return ""
    text = f"{np.mean([values.mean() for values in scores]):.1f}"
    return text + (f" ± {np.mean([values.std(ddof=1) for values in scores]):.1f}" if min(map(len, scores)) > 1 else "")


def _by_dataset(name: str, found: Sequence[OrderingComparison], metric: str) -> Table:
    datasets = list(dict.fromkeys(item.dataset for item in found))
    seeds = {len(runs) for item in found for runs in item.methods.values()}

    def cell(item: OrderingComparison | None, method: str) -> str:
        scores = list(item.scores(method, metric).values()) if item else []
        return spread(scores) + (f" ({len(scores)})" if len(seeds) > 1 else "") if scores else "missing"

    rows: list[list[str]] = []
    rivals: list[dict[Place, dict[int, Run]]] = []
    for (model, setting), group in grouped(found, lambda item: (item.model, item.setting)).items():
        own, methods = {item.dataset: item for item in group}, _methods(group)
        competing = [(row, method) for row, method in enumerate(methods, len(rows)) if method.split(" ")[0] != "oracle"]
        rivals += [
            {
                (row, 3 + datasets.index(key)): item.methods[method]
                for row, method in competing
                if method in item.methods
            }
            for key, item in own.items()
        ]
        rows += [
            [*_names(model, setting, method), *(cell(own.get(key), method) for key in datasets)] for method in methods
        ]
    caption = f"{TITLES[metric]} (%): mean ± standard deviation over seeds{' (their number)' * (len(seeds) > 1)}. "
    if metric == "accuracy":
        (bold, tied), marks = best_and_tied(rivals, metric), MARKS.format("dataset and setting, but for the oracle,")
    else:
        bold, tied, marks = (
            _best(rows, range(3, 3 + len(datasets)), metric),
            set(),
            "The best but for the oracle is bold.",
        )
    header = ["Model", "Setting", "Method", *(display(key, DATASETS) for key in datasets)]
    return Table(f"{name}-{metric}-by-dataset", caption + marks, header, rows, bold, 2, tied)


def _differences(name: str, found: Sequence[OrderingComparison], adjusted: dict[tuple[int, str], float]) -> Table:
    rows = []
    for (at, method), p in adjusted.items():
        item, gap = found[at], found[at].tests[method].difference
        model, setting, method = _names(item.model, item.setting, method)
        numbers = ("" if np.isnan(value) else f"{100 * value:z.1f}" for value in gap[:3])
        rows.append([model, display(item.dataset, DATASETS), setting, method, *numbers, str(gap.seeds), p_text(p)])
    return Table(
        f"{name}-differences",
        "Accuracy minus that of a random order, in points, paired by seed. Each 95% interval counts the seeds and the "
        "test rows, and holds for its own row. The p-values have Holm's correction for this table, and the differences "
        "that pass it are bold.",
        ["Model", "Dataset", "Setting", "Method", "Difference", "Low", "High", "Seeds", "p"],
        rows,
        {(row, 4) for row, p in enumerate(adjusted.values()) if p < ALPHA},
        headings=3,
    )


def _mean_by_shots(name: str, found: Sequence[OrderingComparison], style: Styles) -> list[Block]:
    """The mean over datasets by the number of shots (Figure 4 of the paper)."""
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
        Figure(f"{name}-mean-by-shots", about, facets, share_x=False, named=len(facets) <= MOST_NAMED),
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
