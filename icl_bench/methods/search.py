"""Choosing hyper-parameters on labels that come out of `train_size`. Only the winner sees the test rows."""

import math
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, ClassVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from icl_bench.data.sampling import dealt
from icl_bench.errors import Incompatible, InputError
from icl_bench.methods.base import Method, Traits
from icl_bench.methods.identity import marked_keys
from icl_bench.methods.task import Context, Task

FOLDS, HOLD_OUT_FROM, HELD_OUT_PARTS = 3, 200, 5
"""Fewer labels than HOLD_OUT_FROM are cross-validated in FOLDS folds. Of more, one part in five is held out."""
MOST_TRIALS, ENOUGH_FOR_THRESHOLDS = 1000, 200


@dataclass(frozen=True, kw_only=True)
class Searchable(Method):
    """`search` gives, for any of the method's other keys, the values to try."""

    search: dict[str, tuple[bool | int | float | str | None, ...]] | None = None

    id_keys: ClassVar[tuple[str, ...]] = ()

    def traits(self, context: Context) -> Traits:
        traits = super().traits(context)
        return replace(traits, holds_out=traits.holds_out or bool(self.search))

    def settings_to_try(self) -> list[dict[str, Any]]:
        """Every combination, with each value checked as its key is."""
        fixed = ("search", *marked_keys(self, "derived", "neutral"))
        types: dict[str, Any] = {key.name: key.type for key in fields(self) if key.name not in fixed}
        values = {}
        for key, given in (self.search or {}).items():
            if key not in types or not given:
                raise InputError(f"method.search needs a list of values for any of: {', '.join(types)}; not {key}.")
            try:
                values[key] = [TypeAdapter(types[key]).validate_python(value) for value in given]
            except ValidationError as error:
                raise InputError(f"method.search.{key} is {list(given)}: {error.errors()[0]['msg']}.") from None
        if (total := math.prod(map(len, values.values()))) > MOST_TRIALS:
            raise InputError(f"method.search has {total:,} combinations, and the limit is {MOST_TRIALS:,}.")
        return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


def validation_tasks(task: Task, folds: int | None = None) -> list[Task]:
    """Stratified: each class is dealt out over the parts in turn. A group goes whole, with its first row."""
    rows = task.draw(task.labelled, "validation")
    families = task.family_turns(rows)
    parts, used = (folds or FOLDS,) * 2 if folds or len(rows) < HOLD_OUT_FROM else (HELD_OUT_PARTS, 1)
    if task.corpus.several:
        turns = dealt(task.corpus.labels[rows], families, parts)[families]
    else:
        firsts = rows[np.unique(families, return_index=True)[1]]
        turns = np.argsort(np.argsort(task.corpus.labels[firsts], kind="stable"))[families]
    held = (turns % parts == part for part in range(used))
    return [task.with_rows(rows[~out], rows[out]) for out in held]


def threshold_rows(task: Task) -> np.ndarray:
    """Of several labels a row: the labelled rows that a tuned model leaves out, to choose its thresholds on.

    They are one part in five, and beyond ENOUGH_FOR_THRESHOLDS such rows, one in up to ten. A label's only row stays.
    """
    rows = task.draw(task.labelled, "validation")
    families = task.family_turns(rows)
    parts = int(np.clip(len(rows) // ENOUGH_FOR_THRESHOLDS, HELD_OUT_PARTS, 2 * HELD_OUT_PARTS))
    labels = task.corpus.labels[rows]
    held = dealt(labels, families, parts)[families] == parts - 1
    lost = ~labels[~held].any(axis=0)
    return rows[held & ~np.isin(families, families[labels[:, lost].any(axis=1)])]


def settings_of(method: Method, task: Task) -> list[dict[str, Any]]:
    """Those that are validated: a search's, or the method's own under `objective=validation`."""
    if isinstance(method, Searchable) and method.search:
        return method.settings_to_try()
    return [{}] if task.setup.objective == "validation" else []


def check_search(method: Method, task: Task) -> None:
    if trials := settings_of(method, task):
        if task.size < FOLDS:
            raise Incompatible(f"Validation needs a train_size of at least {FOLDS}.")
        if not all(len(fold.test) and fold.size for fold in validation_tasks(task)):
            raise Incompatible(f"Validation needs labelled rows from at least {FOLDS} groups. Raise train_size.")
        for settings, fold in product(trials, validation_tasks(task)[:1]):
            replace(method, **settings).check(fold)
