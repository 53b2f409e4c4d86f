"""The report's section that sets every way to choose and order shots against a random order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter

import numpy as np
from matplotlib.axes import Axes

from icl_bench.analysis.cells import spread
from icl_bench.analysis.curves import METRICS
from icl_bench.analysis.display_names import DATASETS, METHODS, MODELS, RULES, display
from icl_bench.analysis.paired_runs import mean_difference, mean_scores
from icl_bench.analysis.report.blocks import TEXT_WIDTH, Block, Facet, Figure, Table, numbered
from icl_bench.analysis.report.drawing import COLOURS
from icl_bench.analysis.report.ordering.comparisons import BASELINE, OrderingComparison, by_setting, comparisons_of
from icl_bench.analysis.report.protocol import with_protocol
from icl_bench.analysis.report.text_widths import SMALLEST, wrapped
from icl_bench.analysis.sentences import gain_cells, p_text
from icl_bench.analysis.statistics.differences import ALPHA, Tested, holm
from icl_bench.analysis.variance_sources import without_varied_sources
from icl_bench.tracking.runs import Run

NAME = "selection-baselines"
SPENT = {"labels_used": "Labels read", "tokens_computed": "Tokens computed"}
ROW_INCHES = 0.14
PROTOCOL = ("test_size", "prompt", "overflow", "chat_turns")
DEFAULTS = {"method.retriever": "embeddings", "method.order": "nearest_last"}
"""Of `icl_similar`, whose runs record these keys only away from their defaults."""


@dataclass(frozen=True)
class BaselineStudy:
    """One model's runs in one setting. A variant is a method with a scoring rule and all its other settings."""

    model: str
    setting: str
    datasets: list[OrderingComparison]
    baseline: str  # the variant that all datasets have, and that the others are set against
    metric: str

    @cached_property
    def examples(self) -> dict[str, Run]:
        """A run of each variant: the baseline's scoring rule first, and under each rule the papers' methods first."""
        found = {name: next(iter(runs.values())) for item in self.datasets for name, runs in item.methods.items()}
        rule = found[self.baseline].params["scoring"]

        def place(name: str) -> tuple[object, ...]:
            run = found[name]
            scoring, method = run.params["scoring"], run.params["method"]
            return scoring != rule, scoring, method != BASELINE, run.about["study"] != "ordering", name

        return {name: found[name] for name in sorted(found, key=place)}

    def scores(self, name: str, datasets: Sequence[OrderingComparison]) -> list[float]:
        """Each seed's mean over `datasets`. There is none unless the variant ran on all of them."""
        return mean_scores([item.methods.get(name, {}) for item in datasets], self.metric)

    def gain(self, name: str, datasets: Sequence[OrderingComparison]) -> Tested | None:
        pairs = [(item.methods.get(name, {}), item.methods[self.baseline]) for item in datasets]
        return None if name == self.baseline else mean_difference(pairs, self.metric)

    @cached_property
    def gains(self) -> dict[str, Tested | None]:
        return {name: self.gain(name, self.datasets) for name in self.examples}

    def spent(self, name: str, datasets: Sequence[OrderingComparison], metric: str) -> float:
        """The mean of a run. NaN if a dataset has no run, or if any did not record it."""
        values = ([run.metrics.get(metric, np.nan) for run in item.methods.get(name, {}).values()] for item in datasets)
        return float(np.mean([np.mean(own or np.nan) for own in values]))


def baseline_studies(runs: Sequence[Run], metric: str) -> list[BaselineStudy]:
    """Wherever a random order ran beside a prompt with shots that is not of the ordering paper."""
    runs = [run for run in runs if run.status == "finished" and _has_shots(run)]
    if not _is_mixed(runs):
        return []
    found = comparisons_of(without_varied_sources(runs), PROTOCOL, itemgetter("prompt"), _variant)
    mixed, studies = [item for item in found if _is_mixed([run for _, run in _runs(item)])], []
    for (model, setting), group in by_setting(mixed).items():
        randoms = [(name, run) for item in group for name, run in _runs(item) if run.params["method"] == BASELINE]
        names = [name for name, run in randoms if run.params["scoring"] == "batch"] or [name for name, _ in randoms]
        baseline = max(names, key=names.count)
        datasets = [item for item in group if baseline in item.methods]
        studies.append(BaselineStudy(model, setting, datasets, baseline, metric))
    return studies


def _has_shots(run: Run) -> bool:
    frozen = run.about["study"] == "ordering" or run.about["role"] == "general"
    return frozen and "prompt" in run.params and run.params["shots"].isdecimal() and run.params["shots"] != "0"


def _runs(item: OrderingComparison) -> list[tuple[str, Run]]:
    return [(name, run) for name, runs in item.methods.items() for run in runs.values()]


def _is_mixed(runs: Sequence[Run]) -> bool:
    return BASELINE in {run.params["method"] for run in runs} and any(run.about["study"] != "ordering" for run in runs)


def _variant(row: dict[str, str]) -> str:
    """The scoring rule, a null character, and the method's title."""
    method, title = row["method"], METHODS.get(row["method"], row["method"])
    if method == "icl_similar" or row.keys() & DEFAULTS:
        choices = " + ".join(row.get(key, default) for key, default in DEFAULTS.items())
        title = choices if method == "icl_similar" else f"{title}: {choices}"
    return f"{row['scoring']}\0{title}"


def baseline_sections(runs: Sequence[Run], metric: str) -> dict[str, list[Block]]:
    studies = baseline_studies(runs, metric)
    figures = [_figure(numbered(NAME, at), study) for at, study in enumerate(studies, start=1)]
    by_dataset = _by_dataset([study for study in studies if len(study.datasets) > 1], metric)
    cells = (runs for study in studies for item in study.datasets for runs in item.methods.values())
    return {"Baselines for choosing shots": with_protocol([_summary(studies, metric), *figures, by_dataset], cells)}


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
    tested = {wrapped(_title(variant), 3.5, SMALLEST): gain for variant, gain in study.gains.items() if gain}
    facet = Facet(_heading(study, study.datasets), partial(_draw, tested, _title(study.baseline)))
    about = f"Each method's gain in {METRICS[study.metric]} over a random order, with its own 95% interval."
    lines = len(tested) * max((title.count("\n") + 1 for title in tested), default=1)
    return Figure(name, about, [facet] if tested else [], (TEXT_WIDTH, 0.8 + ROW_INCHES * lines))


def _draw(gains: Mapping[str, Tested], baseline: str, axes: Axes) -> None:
    means = [100 * gain.difference.mean for gain in gains.values()]
    margins = [100 * (gain.difference.high - gain.difference.mean) for gain in gains.values()]
    axes.errorbar(means, range(len(gains)), xerr=margins, fmt="o", color=COLOURS[0], capsize=2)
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(gains)), list(gains))
    axes.set(xlabel=f"Gain over {baseline} (points)", ylim=(len(gains) - 0.5, -0.5))
