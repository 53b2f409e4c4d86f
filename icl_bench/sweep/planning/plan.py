"""Which runs a grid needs, which of them are left, and which belong together."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.identity import declared_values, part_types
from icl_bench.methods.search import check_search
from icl_bench.methods.task import Task
from icl_bench.methods.tuning.base import GroupTuning
from icl_bench.sweep.planning.bill import Cost, Rate, costs
from icl_bench.sweep.planning.class_checks import check_wordings, matched_words, rare_classes
from icl_bench.sweep.planning.compose import Cell
from icl_bench.sweep.planning.duplicates import near_duplicate_notes
from icl_bench.sweep.planning.overrides import key_of
from icl_bench.sweep.planning.resolver import SpecResolver
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.terminal import count
from icl_bench.tracking.records import Records
from icl_bench.tracking.runs import AXES, NONE


@dataclass
class Plan:
    output_dir: Path
    outcomes: list[RunSpec | InputError]  # for each cell
    runs: dict[str, RunSpec] = field(default_factory=dict)  # distinct, by id
    overrides: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by id
    pending: list[RunSpec] = field(default_factory=list)
    blocked: list[tuple[RunSpec, str]] = field(default_factory=list)  # their model was not found
    cells: Sequence[Cell] = ()
    corpora: Corpora = field(default_factory=Corpora)
    splits: dict[tuple[str, str], str] = field(default_factory=dict)  # where each dataset's rows go, by split
    warnings: list[str] = field(default_factory=list)

    @property
    def unfinished(self) -> list[RunSpec]:
        return [*self.pending, *(spec for spec, _ in self.blocked)]

    def costs(self, rate: Rate) -> dict[str, Cost]:
        """Of each run that has not finished, by id."""
        return costs(self.unfinished, self.corpora, rate, self.runs.values())

    def require_runnable(self) -> None:
        """Refuse it with the first cause, if a run is blocked or a cell has bad input."""
        if causes := [*(cause for _, cause in self.blocked), *self.causes(skipped=False)]:
            raise InputError(causes[0])

    def causes(self, skipped: bool) -> Counter[str]:
        """Why cells have no run: settings that can't work together, or bad input."""
        errors = (outcome for outcome in self.outcomes if isinstance(outcome, InputError))
        return Counter(str(error) for error in errors if isinstance(error, Incompatible) == skipped)

    def rows(self) -> Iterator[dict[str, Any]]:
        """For `icl_bench.plan`: each run, and then each cell that gives none."""
        statuses = {spec.id: ("to do", "") for spec in self.pending}
        statuses |= {spec.id: ("blocked", cause) for spec, cause in self.blocked}
        for run_id, spec in self.runs.items():
            status, cause = statuses.get(run_id, ("finished", ""))
            axes = {axis: spec.names.get(axis, spec.settings.get(axis)) for axis in AXES}
            axes = {axis: None if value == NONE else value for axis, value in axes.items()}
            yield {"run_id": run_id, **axes, "status": status, "error": cause, "overrides": self.overrides[run_id]}
        for cell, outcome in zip(self.cells, self.outcomes, strict=True):
            if isinstance(outcome, InputError):
                status = "skipped" if isinstance(outcome, Incompatible) else "invalid"
                yield {"status": status, "error": str(outcome), "overrides": cell.overrides}

    def summary(self) -> list[str]:
        repeats = sum(isinstance(outcome, RunSpec) for outcome in self.outcomes) - len(self.runs)
        left = len(self.unfinished)
        lines = [f"{count(len(self.runs), 'run')}: {len(self.runs) - left:,} finished, {left:,} to do."]
        lines += [*self.splits.values(), *self.warnings]
        if repeats:
            lines.append(f"Merged {count(repeats, 'cell')} into other runs: they differ only in what a method ignores.")
        lines += [f"Skipping {count(cells, 'cell')}: {cause}" for cause, cells in self.causes(skipped=True).items()]
        lines += [f"Error in {count(cells, 'cell')}: {cause}" for cause, cells in self.causes(skipped=False).items()]
        missing = Counter(cause for _, cause in self.blocked)
        return lines + [f"{count(runs, 'run')} will fail: {cause}" for cause, runs in missing.items()]


def make_plan(cells: Sequence[Cell], resolver: SpecResolver) -> Plan:
    """Raises if no cell gives a run."""
    outcomes: list[RunSpec | InputError] = []
    for cell in cells:
        try:
            outcomes.append(resolver.spec(cell))
        except InputError as error:
            outcomes.append(error)
    specs = {place: spec for place, spec in enumerate(outcomes) if isinstance(spec, RunSpec)}
    splits: dict[tuple[str, str], str] = {}
    warnings: list[str] = []
    # In this order, each split is made once.
    for place, spec in sorted(specs.items(), key=lambda item: (item[1].data, item[1].setup.seed_of("split"))):
        try:
            spec.method.check(task := spec.task(resolver.corpora))
            check_search(spec.method, task)
            warnings += check_wordings(spec)
            if (key := (spec.data, str(spec.setup.split))) not in splits:
                notes = [_split_account(task), *rare_classes(task), *matched_words(spec.dataset, task.corpus.classes)]
                splits[key] = f"{spec.names['dataset']}: {' '.join(notes)}"
        except InputError as error:
            outcomes[place] = error
    plan = Plan(resolver.output_dir, outcomes, cells=cells, corpora=resolver.corpora, splits=splits)
    records = Records(resolver.output_dir)
    for cell, outcome in zip(cells, outcomes, strict=True):
        if isinstance(outcome, RunSpec) and (outcome.id not in plan.runs or outcome.traits.saves):
            plan.runs[outcome.id], plan.overrides[outcome.id] = outcome, cell.overrides
    if not plan.runs:
        raise InputError("\n".join(plan.causes(skipped=False) or plan.causes(skipped=True)))
    for spec in plan.runs.values():
        if spec.model in resolver.unreachable:
            plan.blocked.append((spec, resolver.unreachable[spec.model]))
        elif not is_done(spec, records):
            plan.pending.append(spec)
    plan.pending = [spec for bundle in bundles(plan.pending) for spec in bundle]
    plan.warnings = [*dict.fromkeys(warnings), *_ignored_keys(plan)]
    return plan


def _ignored_keys(plan: Plan) -> Iterator[str]:
    """Those that were given, and that no run reads. They are no part of any id, so no record claims them."""
    given = {key_of(item) for item in set().union(*plan.overrides.values())}
    for key in sorted(key for key in given if key.startswith("method.") and key.count(".") == 1):
        name = key.partition(".")[2]
        owners = [spec for spec in plan.runs.values() if declared_values(spec.method).get(name)]
        owners = [spec for spec in owners if name not in part_types(spec.method)]  # whose defaults are in no id
        if owners and all(spec.method.identity(spec.setup).get(name) is None for spec in owners):
            yield f"Warning: {key} has no effect on method={owners[0].names['method']} with these settings."


def _split_account(task: Task) -> str:
    setup, train, test = task.setup, len(task.split.train), len(task.split.test)
    text = f"The {setup.split} split of seed {setup.seed_of('split')} has {train:,} training and {test:,} test rows"
    if rest := len(task.corpus.texts) - train - test:
        text += f"; the other {rest:,} repeat a text or a group of those"
        if setup.split == "official" and (task.corpus.parts == "other").any():
            text += " or lie in another split"
    notes = near_duplicate_notes(task.corpus) if setup.duplicates and setup.split != "official" else ()
    return " ".join([f"{text}.", *notes])


def is_done(spec: RunSpec, records: Records) -> bool:
    return records.status(spec.id) == "finished" and (not spec.traits.saves or spec.weights.exists())


def bundles(specs: Iterable[RunSpec]) -> list[list[RunSpec]]:
    """Runs that reuse one another's scores or tuning, which go to one worker. A model's bundles are adjacent."""
    found: dict[object, dict[str, dict[str, list[RunSpec]]]] = {}
    for spec in specs:
        shared = spec.traits.shares
        key = spec.id if shared is None else repr(shared)
        found.setdefault(spec.model, {}).setdefault(spec.data, {}).setdefault(key, []).append(spec)
    every = (bundle for datasets in found.values() for keyed in datasets.values() for bundle in keyed.values())
    return [sorted(bundle, key=_by_size) if group_size(bundle[0]) > 1 else bundle for bundle in every]


def group_size(spec: RunSpec) -> int:
    """How many runs may train at once."""
    return spec.method.group_size if isinstance(spec.method, GroupTuning) else 1


def _by_size(spec: RunSpec) -> tuple[float, int]:
    """Runs of one size waste the least padding on each other."""
    return spec.setup.train_size if isinstance(spec.setup.train_size, int) else math.inf, spec.setup.seed


def pack(specs: Iterable[RunSpec], size: int, shares: Mapping[str, float] | None = None) -> list[list[RunSpec]]:
    """Tasks of one model each, filled with whole bundles until they hold at least `size` runs.

    Given each run's share of a task's time, by id, a task takes further bundles while they fit.
    """
    tasks: list[list[RunSpec]] = []
    for _, own in groupby(bundles(specs), key=lambda bundle: bundle[0].model):
        tasks.append([])
        filled = 0.0
        for bundle in own:
            share = sum(shares[spec.id] for spec in bundle) if shares else math.inf
            if len(tasks[-1]) >= size and filled + share > 1:
                tasks.append([])
                filled = 0.0
            tasks[-1] += bundle
            filled += share
    return tasks
