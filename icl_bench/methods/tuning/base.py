"""What the methods that train a model have in common."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from icl_bench.engine.scoring.local_backend import LocalBackend
from icl_bench.errors import require_at_least
from icl_bench.methods.base import Traits
from icl_bench.methods.identity import neutral
from icl_bench.methods.search import Searchable
from icl_bench.methods.task import Context, Task

if TYPE_CHECKING:
    from icl_bench.engine.training.loop import Training

BATCH_SIZES = {0: 4, 250: 8, 2500: 16, 10000: 32}
"""By the training size from which each holds (Appendix B of Pecher et al. 2024)."""


@dataclass(frozen=True, kw_only=True)
class Tuning(Searchable):
    lr: float = 1e-5
    batch_size: int | None = None
    save: bool = neutral(False)

    id_keys: ClassVar[tuple[str, ...]] = ("lr", "batch_size")
    adapters: ClassVar[bool] = False  # whether only they learn, at a rate that warms up and decays
    role = "specialised"
    sources: ClassVar[tuple[str, ...]] = ("split", "labels", "init", "batches")

    def __post_init__(self) -> None:
        require_at_least(self, "method.", lr=0, batch_size=1)

    def traits(self, context: Context) -> Traits:
        return replace(super().traits(context), saves=self.save)

    def base(self, context: Context) -> LocalBackend:
        """The frozen model: in float32 or, for adapters, as it was loaded, in 4 bits too."""
        return context.model_cache.local(context.local if self.adapters else context.local.for_training())

    @property
    def trainable(self) -> Callable[[Any, int], Any]:
        """Makes the model that is trained, from the frozen weights and a seed."""
        from icl_bench.engine.training.optimisation import trainable_copy

        return trainable_copy

    def batch_for(self, size: int) -> int:
        return self.batch_size or BATCH_SIZES[max(start for start in BATCH_SIZES if start <= size)]


@dataclass(frozen=True, kw_only=True)
class GroupTuning(Tuning):
    """A method of which `group_size` runs can train at once. A subclass gives `training`."""

    group_size: int = neutral(1)

    id_keys: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, "method.", group_size=1)

    def traits(self, context: Context) -> Traits:
        """Sizes share a group only if their batches are alike."""
        setup = context.setup
        batch = self.batch_for(setup.train_size) if isinstance(setup.train_size, int) else None
        shares = ["tuning", self.lr, batch, setup.seed // self.group_size] if self.group_size > 1 else None
        return replace(super().traits(context), shares=shares)

    def training(self, task: Task) -> "Recipe":
        raise NotImplementedError


class Recipe(NamedTuple):
    """A training that has not been set up yet. Recipes with equal keys give equal weights."""

    key: str
    make: Callable[[], "Training"]

    def trained(self, context: Context) -> Any:
        """By a group that went before, or else now."""
        from icl_bench.engine.training.loop import train

        if (run := context.model_cache.trained.pop(self.key, None)) is None:
            return train(self.make())
        run.check()
        return run


def epoch(rows: np.ndarray, batch_size: int, random: np.random.RandomState) -> list[np.ndarray]:
    return np.split(random.permutation(rows), range(batch_size, len(rows), batch_size))
