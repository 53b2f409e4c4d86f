"""Ways to choose and order shots, for each query or for all, each against a random order on the same test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np

from icl_bench.analysis.display_names import METHODS
from icl_bench.analysis.paired_runs import mean_difference, mean_scores
from icl_bench.analysis.report.ordering.comparisons import BASELINE, OrderingComparison, by_setting, comparisons_of
from icl_bench.analysis.statistics.differences import Tested
from icl_bench.analysis.variance_sources import without_varied_sources
from icl_bench.tracking.runs import Run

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
