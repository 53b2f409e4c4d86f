"""Training several of a worker's runs at once, before each of them runs and takes its weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from icl_bench.engine.model_cache import ModelCache
from icl_bench.errors import InputError
from icl_bench.methods.tuning.base import GroupTuning, Recipe
from icl_bench.sweep.planning.plan import group_size
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.terminal import count, say, say_once


class GroupTrainer:
    """Remembers, for each model and size, how many runs its memory holds."""

    def __init__(self, model_cache: ModelCache, corpora: Corpora) -> None:
        self._models, self._corpora = model_cache, corpora
        self._limits: dict[Any, int] = {}

    def prepare(self, spec: RunSpec, later: Sequence[RunSpec]) -> None:
        """Train `spec` with those of `later` that differ from it only in seeds or size, unless that has been done."""
        if (kind := _kind(spec)) is None:
            return
        key = self._recipe(spec).key
        if key in self._models.trained or self._models.holds("tuned", key):
            return
        self._models.trained.clear()  # of runs that failed before they took theirs, or that come much later
        room = (spec.model, spec.data, spec.setup.train_size)
        while (limit := self._limits.get(room, group_size(spec))) > 1:
            recipes: dict[str, Recipe] = {}
            for other in (other for other in [spec, *later] if len(recipes) < limit and _kind(other) == kind):
                recipes.setdefault((recipe := self._recipe(other)).key, recipe)
            if len(recipes) == 1 or self._trained(recipes):
                return
            self._limits[room] = len(recipes) // 2
            say(f"Out of memory: going on with {count(len(recipes) // 2, 'run')} at a time.")

    def _recipe(self, spec: RunSpec) -> Recipe:
        assert isinstance(spec.method, GroupTuning)
        return spec.method.training(spec.task(self._corpora, self._models))

    def _trained(self, recipes: dict[str, Recipe]) -> bool:
        """False if memory ran out. Runs that can't be set up or stacked are left to train, or to fail, alone."""
        from icl_bench.engine.batching import out_of_memory, release_memory
        from icl_bench.engine.training.groups import train_together

        runs = {}
        try:
            for key, recipe in recipes.items():
                runs[key] = recipe.make()
                if not runs[key].stackable:
                    say_once(f"These runs train one at a time, as {runs[key].why_alone}.")
                    return True
            train_together(list(runs.values()))
            self._models.trained |= runs
            return True
        except InputError:
            return True
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
        runs.clear()
        release_memory()
        return False


def _kind(spec: RunSpec) -> Any:
    """Equal among runs that can train together, and None for one that trains alone."""
    method = spec.method
    if not isinstance(method, GroupTuning) or method.group_size == 1 or method.search or spec.setup.objective:
        return None
    return spec.model, spec.data, replace(method, save=False)
