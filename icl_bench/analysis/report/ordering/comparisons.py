"""Runs of the ordering study, grouped into comparisons of methods that chose among the same candidates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter

from icl_bench.analysis.cells import Settings, distinct_names, grouped, natural, settings
from icl_bench.analysis.display_names import DATASETS, MODELS, RULES, display
from icl_bench.analysis.paired_runs import mean_difference
from icl_bench.analysis.statistics.differences import Tested
from icl_bench.analysis.variance_sources import without_varied_sources
from icl_bench.tracking.runs import Run

Namer = Callable[[dict[str, str]], str]
BASELINE = "random_order"
ORDER = (BASELINE, "local_e", "global_e", "pdo_fewshot", "pdo_u", "pdo_up", "cond_acc", "oracle")
PROTOCOL = (
    "scoring",
    "test_size",
    "train_size",
    "sampling",
    "prompt",
    "overflow",
    "chat_turns",
    "method.candidates",
    "method.orderings",
)


@dataclass(frozen=True)
class OrderingComparison:
    """Each name is followed by whatever settings tell it from another of that name."""

    protocol: str
    shots: int
    model: str
    dataset: str
    methods: dict[str, dict[int, Run]]  # by name, in the paper's order, and by seed

    @property
    def example(self) -> Run:
        return next(run for runs in self.methods.values() for run in runs.values())

    @property
    def setting(self) -> str:
        return f"{self.protocol}, {self.shots} shots"

    @property
    def title(self) -> str:
        return f"{display(self.model, MODELS)} on {display(self.dataset, DATASETS)}\n{display(self.setting, RULES)}"

    @property
    def baseline(self) -> str | None:
        return next((name for name in self.methods if name.split(" ")[0] == BASELINE), None)

    def scores(self, method: str, metric: str = "accuracy") -> dict[int, float]:
        """By seed."""
        return {seed: run.metrics[metric] for seed, run in self.methods.get(method, {}).items()}

    @cached_property
    def tests(self) -> dict[str, Tested]:
        """Each method's gain in accuracy over random_order, unless it keeps every candidate too."""
        base = self.methods.get(self.baseline or "", {})
        others = (name for name in self.methods if name != self.baseline and name not in self.unselective)
        return {name: test for name in others if (test := mean_difference([(self.methods[name], base)], "accuracy"))}

    @cached_property
    def unselective(self) -> list[str]:
        """The methods whose `top` is no less than the number of candidates, and which so equal random_order."""
        found = []
        for name, runs in self.methods.items():
            params = next(iter(runs.values())).params
            number = int(params.get("method.orderings", 0)) or math.inf
            if params.get("method.candidates") != "sets" or self.shots == 0:
                number = min(number, math.factorial(min(self.shots, 20)))
            if int(params.get("method.top", 0)) >= number:
                found.append(name)
        return found


def method_rank(name: str) -> tuple[int, str]:
    stem = name.split(" ")[0]
    return ORDER.index(stem) if stem in ORDER else len(ORDER), name


def by_form(group: Sequence[OrderingComparison]) -> dict[str, list[OrderingComparison]]:
    """Groups to average over. A dataset that ran in several forms, such as wordings, gives one for each, by name."""
    single: list[OrderingComparison] = []
    forms: dict[str, list[OrderingComparison]] = {}
    for name, own in grouped(group, lambda item: item.example.params["dataset"]).items():
        several = len({item.dataset for item in own}) > 1
        for item in own:
            (forms.setdefault(item.dataset.removeprefix(name), []) if several else single).append(item)
    return {form: own + single for form, own in (forms or {"": []}).items()}


def by_setting(found: Sequence[OrderingComparison]) -> dict[tuple[str, str], list[OrderingComparison]]:
    """Each model and setting's datasets, in one form each."""
    return {
        (model, setting + form): own
        for (model, setting), group in grouped(found, lambda item: (item.model, item.setting)).items()
        for form, own in by_form(group).items()
    }


@cache
def _part(key: str, protocol: tuple[str, ...]) -> str:
    """A key that is not known here goes with the method, so that nothing that differs is averaged."""
    if key in protocol:
        return "protocol"
    if key.partition(".")[0] == "model":
        return "model"
    return "dataset" if key in ("dataset", "split") or key.startswith(("dataset.", "prompt.", "seeds.")) else "method"


def ordering_comparisons(runs: Sequence[Run]) -> list[OrderingComparison]:
    runs = [
        run for run in without_varied_sources(runs) if run.status == "finished" and run.about["study"] == "ordering"
    ]
    return comparisons_of(
        runs,
        PROTOCOL,
        lambda row: row["scoring"] + (", example sets" if row.get("method.candidates") == "sets" else ""),
        itemgetter("method"),
    )


def comparisons_of(
    runs: Sequence[Run], protocol: tuple[str, ...], protocol_name: Namer, method_name: Namer
) -> list[OrderingComparison]:
    """Methods are compared where they have the same model, dataset and shots, and agree on the keys in `protocol`."""
    cells = grouped(runs, lambda run: settings(run, ("seed", "shots")))
    parts = {cell: grouped(cell, lambda item: _part(item[0], protocol)) for cell in cells}

    def own(cell: Settings, part: str) -> Settings:
        return tuple(parts[cell].get(part, ()))

    protocols = distinct_names((own(cell, "protocol") for cell in cells), protocol_name)
    found = []
    for key, group in grouped(cells, lambda cell: protocols[own(cell, "protocol")]).items():
        names = {
            part: distinct_names((own(cell, part) for cell in group), itemgetter(part)) for part in ("model", "dataset")
        }
        methods = distinct_names((own(cell, "method") for cell in group), method_name)
        entries: dict[tuple[str, str, str], dict[str, dict[int, Run]]] = {}
        for cell in sorted(group, key=lambda cell: method_rank(methods[own(cell, "method")])):
            model, dataset = (names[part][own(cell, part)] for part in ("model", "dataset"))
            for run in sorted(cells[cell], key=lambda run: run.seed):
                entry = entries.setdefault((run.params["shots"], model, dataset), {})
                entry.setdefault(methods[own(cell, "method")], {})[run.seed] = run
        found += [
            OrderingComparison(key, int(shots), model, dataset, entry)
            for (shots, model, dataset), entry in entries.items()
        ]
    return sorted(found, key=lambda item: natural([item.model, item.dataset, item.protocol, str(item.shots)]))
