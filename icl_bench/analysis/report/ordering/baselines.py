"""The report's section that sets every way to choose and order shots against a random order."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes

from icl_bench.analysis.cells import spread
from icl_bench.analysis.curves import METRICS
from icl_bench.analysis.display_names import DATASETS, METHODS, MODELS, RULES, display
from icl_bench.analysis.report.blocks import Block, Facet, Figure, Table, numbered
from icl_bench.analysis.report.drawing import COLOURS, TEXT_WIDTH
from icl_bench.analysis.report.ordering.baseline_studies import BaselineStudy, baseline_studies
from icl_bench.analysis.report.ordering.comparisons import OrderingComparison
from icl_bench.analysis.sentences import gain_cells, p_text
from icl_bench.analysis.statistics.differences import ALPHA, Tested, holm
from icl_bench.tracking.runs import Run

NAME = "selection-baselines"
SPENT = {"labels_used": "Labels read", "tokens_computed": "Tokens computed"}
ROW_INCHES = 0.15


def baseline_sections(runs: Sequence[Run], metric: str) -> dict[str, list[Block]]:
    studies = baseline_studies(runs, metric)
    figures = [_figure(numbered(NAME, at), study) for at, study in enumerate(studies, start=1)]
    by_dataset = _by_dataset([study for study in studies if len(study.datasets) > 1], metric)
    return {"Baselines for choosing shots": [_summary(studies, metric), *figures, by_dataset]}


def _names(variant: str) -> list[str]:
    rule, method = variant.split("\0")
    return [method, RULES.get(rule, rule)]


def _title(variant: str) -> str:
    return ", ".join(_names(variant))


def _heading(study: BaselineStudy, datasets: Sequence[OrderingComparison]) -> str:
    names = ", ".join(display(item.dataset, DATASETS) for item in datasets)
    return f"{display(study.model, MODELS)} on {names}; wording {study.setting}"


def _table(
    name: str,
    caption: str,
    entries: Sequence[tuple[BaselineStudy, Sequence[OrderingComparison], str, Tested | None]],
    metric: str,
) -> Table:
    """A row for each variant and set of datasets."""
    adjusted = holm([gain.p if gain else math.nan for *_, gain in entries])
    rows = []
    for (study, datasets, variant, gain), p in zip(entries, adjusted, strict=True):
        scores, spent = study.scores(variant, datasets), (study.spent(variant, datasets, key) for key in SPENT)
        rows.append(
            [
                f"{_heading(study, datasets)}; against {_title(study.baseline)}",
                *_names(variant),
                spread(scores) or "missing",
                *gain_cells(gain),
                p_text(p),
                *("" if math.isnan(value) else f"{value:,.0f}" for value in spent),
                str(gain.difference.seeds if gain else len(scores)),
            ]
        )
    header = ["Setting", "Method", "Scoring", f"{METRICS[metric]} (%)", "Gain", "95% interval", "p"]
    bold = {(row, header.index("Gain")) for row, p in enumerate(adjusted) if p < ALPHA}
    return Table(name, caption, [*header, *SPENT.values(), "Seeds"], rows, bold, headings=1)


def _summary(studies: Sequence[BaselineStudy], metric: str) -> Table:
    caption = (
        "The mean over the datasets, ± its standard deviation over seeds, and missing where a method lacks a dataset. "
        "A name with a plus is a retriever and an order. The gain is in points, and paired by seed. Each interval "
        "counts the seeds and the test rows of these datasets, and holds for its own row. The p-values have Holm's "
        "correction for this table, and the gains that pass it are bold. Labels and tokens are those of one run, with "
        f"a shared prefix counted once. The score and the tokens of {METHODS['random_order']} cover all its orderings."
    )
    entries = [(study, study.datasets, name, gain) for study in studies for name, gain in study.gains.items()]
    return _table(NAME, caption, entries, metric)


def _by_dataset(studies: Sequence[BaselineStudy], metric: str) -> Table:
    entries = [
        (study, [item], name, study.gain(name, [item]))
        for study in studies
        for item in study.datasets
        for name in study.examples
        if name in item.methods
    ]
    caption = "The same on each dataset: mean ± standard deviation over seeds, with Holm's correction for this table."
    return _table(f"{NAME}-by-dataset", caption, entries, metric)


def _figure(name: str, study: BaselineStudy) -> Figure:
    tested = {_title(variant): gain for variant, gain in study.gains.items() if gain}
    facet = Facet(_heading(study, study.datasets), partial(_draw, tested, _title(study.baseline)))
    about = f"Each method's gain in {METRICS[study.metric]} over a random order, with its own 95% interval."
    return Figure(name, about, [facet] if tested else [], (TEXT_WIDTH, 0.8 + ROW_INCHES * len(tested)))


def _draw(gains: Mapping[str, Tested], baseline: str, axes: Axes) -> None:
    means = [100 * gain.difference.mean for gain in gains.values()]
    margins = [100 * (gain.difference.high - gain.difference.mean) for gain in gains.values()]
    axes.errorbar(means, range(len(gains)), xerr=margins, fmt="o", color=COLOURS[0], capsize=2)
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(gains)), list(gains))
    axes.set(xlabel=f"Gain over {baseline} (points)", ylim=(len(gains) - 0.5, -0.5))
