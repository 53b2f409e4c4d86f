"""The report's section on the sources of randomness."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from icl_bench.analysis.cells import distinct_names
from icl_bench.analysis.curves import METRICS
from icl_bench.analysis.display_names import DATASETS, method_title
from icl_bench.analysis.report.blocks import Block, Facet, Figure, Table, best_cells
from icl_bench.analysis.report.drawing import COLOURS
from icl_bench.analysis.report.protocol import with_protocol
from icl_bench.analysis.variance_sources import SOURCES, variance_studies
from icl_bench.tracking.runs import Run


def variance_sections(runs: Sequence[Run], metric: str) -> dict[str, list[Block]]:
    studies = variance_studies(runs, metric)
    names = distinct_names((study.family for study in studies), _title)
    rows: list[list[str]] = []
    shares = {}
    for study in studies:
        for source, variance in study.variances.items():
            freedom = study.freedom[source]
            low, high = 100 * np.sqrt(freedom * variance / special.chdtri(freedom, [0.025, 0.975]))
            shares[len(rows), 4] = 100 * study.shares[source]
            numbers = [f"{100 * variance**0.5:.1f}", f"{low:.1f} to {high:.1f}", f"{100 * study.shares[source]:.0f}"]
            rows.append([names[study.family], SOURCES[source], *numbers, str(freedom)])
    basis = f"It rests on {sum(len(study.runs) for study in studies):,} runs, which vary single sources of a seed."
    table = Table(
        "variance-sources",
        f"The standard deviation of {METRICS[metric]}, in points, when one source of randomness varies alone, and its "
        f"share of the sum of the variances. The interval takes scores to be normal. {basis}",
        ["Method", "Source", "Deviation", "95% interval", "Share (%)", "Degrees of freedom"],
        rows,
        best_cells(shares, lambda row, column: rows[row][0]),
        headings=1,
    )
    sources = [source for source in SOURCES if any(source in study.variances for study in studies)]
    facets = [
        Facet(names[study.family], partial(_draw, study.shares, sources), dict(study.family)["dataset"])
        for study in studies
    ]
    figure = Figure("variance-sources", f"Each source's share of the variance of {METRICS[metric]}. {basis}", facets)
    cells = ({run.seed: run for run in study.runs} for study in studies)
    return {"Sources of variance": with_protocol([figure, table], cells)}


def _title(row: dict[str, str]) -> str:
    return f"{method_title(row)} on {DATASETS.get(row['dataset'], row['dataset'])}"


def _draw(shares: Mapping[str, float], sources: Sequence[str], axes: Axes) -> None:
    bars = axes.barh(
        [sources.index(source) for source in shares],
        [100 * share for share in shares.values()],
        color=COLOURS[0],
    )
    axes.bar_label(bars, fmt="%.0f", padding=2)
    axes.set_yticks(range(len(sources)), [SOURCES[source] for source in sources])
    axes.set(xlabel="Share of the variance (%)", xlim=(0, 115), ylim=(len(sources) - 0.5, -0.5))
