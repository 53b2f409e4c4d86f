"""How much each source of randomness moves a score, from runs that vary one source and hold the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icl_bench.analysis.cells import Settings, grouped
from icl_bench.tracking.runs import Run

SOURCES = {
    "seeds.split": "Data split",
    "seeds.labels": "Labelled rows",
    "seeds.shots": "Choice of shots",
    "seeds.order": "Order of shots",
    "seeds.init": "Initialisation",
    "seeds.batches": "Batch order",
    "prompt": "Wording",
}
WORDING = ("prompt", "model.chat")


@dataclass(frozen=True)
class VarianceStudy:
    """Runs of one model, dataset and method."""

    family: Settings
    variances: dict[str, float]  # by source
    freedom: dict[str, int]  # the degrees of freedom of each
    runs: list[Run]

    @property
    def shares(self) -> dict[str, float]:
        total = sum(self.variances.values())
        return {source: value / total if total else 0.0 for source, value in self.variances.items()}


def variance_studies(runs: Sequence[Run], metric: str) -> list[VarianceStudy]:
    """A source's variance is pooled over the groups of runs that differ in it alone."""
    finished = [run for run in runs if run.status == "finished"]
    if not any(_varied(finished)):
        return []
    studies = []
    for family, members in grouped(finished, lambda run: _without(run, ("seed", *WORDING))).items():
        variances, freedom = {}, {}
        for source in SOURCES:
            varied = WORDING if source == "prompt" else (source,)
            groups = grouped(members, lambda run, varied=varied: _without(run, varied)).values()  # type: ignore[misc]
            scores = [np.array([run.metrics[metric] for run in group]) for group in groups]
            if degrees := sum(len(group) - 1 for group in scores):
                variances[source] = sum(len(group) * group.var() for group in scores) / degrees
                freedom[source] = degrees
        if variances.keys() - {"prompt"}:
            studies.append(VarianceStudy(family, variances, freedom, members))
    return sorted(studies, key=lambda study: study.family)


def without_varied_sources(runs: Sequence[Run]) -> list[Run]:
    """For curves and comparisons. Runs that vary a source go; where one is held fixed, all its runs say so.

    A run's id leaves out a source's seed that equals `seed`, so that run is given it back here.
    """
    if not any(_varied(runs)):
        return list(runs)
    kept = []
    for members in grouped(runs, lambda run: _without(run, ("seed", "train_size"))).values():
        values = {
            source: {run.params[source] for run in members if source in run.params} for source in _varied(members)
        }
        fixed = {source: min(found) for source, found in values.items() if len(found) == 1}
        members = [run for run in members if not (values.keys() - fixed.keys()) & run.params.keys()]
        matching = [
            run for run in members if all(run.params.get(key, run.params["seed"]) == fixed[key] for key in fixed)
        ]
        others = [run for run in members if run not in matching] if fixed else []
        plain = [run for run in matching if others and not fixed.keys() & run.params.keys()]
        kept += [*others, *plain, *(replace(run, params=run.params | fixed) for run in matching)]
    return kept


def _varied(runs: Sequence[Run]) -> set[str]:
    return {key for key in set().union(*(run.params for run in runs)) if key.startswith("seeds.")}


def _without(run: Run, keys: tuple[str, ...]) -> Settings:
    """`seed` stands for `seeds.*` too, and `prompt` for `prompt.*`."""
    prefixes = tuple({"seed": "seeds."}.get(key, f"{key}.") for key in keys)
    return tuple(
        sorted(item for item in run.params.items() if item[0] not in keys and not item[0].startswith(prefixes))
    )
