"""The default sweeper: Hydra's grid, planned before anything starts."""

from dataclasses import dataclass, replace
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper, BasicSweeperConf
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser

MAX_CELLS = 500_000


@dataclass
class GridConf(BasicSweeperConf):
    """Each of `grids` adds its keys to `params`, and the sweep is their union."""

    _target_: str = f"{__name__}.GridSweeper"
    grids: dict[str, dict[str, Any]] | None = None


ConfigStore.instance().store(group="hydra/sweeper", name="grid", node=GridConf, provider="icl-bench")


class GridSweeper(BasicSweeper):
    """Any launcher gets only the runs that are left, in an order that keeps a model loaded."""

    def __init__(self, grids: dict[str, dict[str, Any]] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.grids = grids

    def sweep(self, arguments: list[str]) -> Any:
        from icl_bench.errors import InputError
        from icl_bench.sweep.command import Command, Reached, RunFailed
        from icl_bench.sweep.planning.compose import Composer
        from icl_bench.sweep.planning.overrides import grid_size, key_of
        from icl_bench.terminal import say

        assert self.config and self.hydra_context and self.launcher
        command, loader = Command.active(self.config), self.hydra_context.config_loader
        if command.stops_at == "launcher":
            raise Reached(self.launcher)
        if (self.params or self.grids) and not command.multirun:
            say("This experiment has a grid, which runs only with -m.")
        composer = Composer(loader, self.config)
        cells: list[Any] = []
        for own in self.grids.values() if self.grids and command.multirun else [{}]:
            params = {**self.params, **own}
            lines = [*(f"{key}={values}" for key, values in params.items() if command.multirun), *arguments]
            overrides = OverridesParser.create(loader).parse_overrides(lines)
            if (size := len(cells) + grid_size(overrides)) > MAX_CELLS:
                raise InputError(f"The grid has {size:,} cells, and the limit is {MAX_CELLS:,}. Run it in parts.")
            [grid] = self.split_arguments(overrides, None)
            if not grid:
                raise InputError("The sweep is empty: a range or a glob has no values.")
            cells += composer.cells(grid, {key for key in params if "." in key} - set(map(key_of, arguments)))
        if self.grids:  # so that a run's own arguments give that run alone
            cells = [replace(cell, overrides=(*cell.overrides, "hydra.sweeper.grids=null")) for cell in cells]
        plan = command.start(cells, self.launcher)
        if plan.pending and hasattr(self.launcher, "execute"):
            self.launcher.execute(command, plan)
        elif plan.pending:
            with command.launching(plan) as (_, specs):
                jobs, size = [list(plan.overrides[spec.id]) for spec in specs], self.max_batch_size or len(specs) or 1
                for start in range(0, len(jobs), size):
                    for result in self.launcher.launch(jobs[start : start + size], initial_job_idx=start):
                        if not isinstance(result._return_value, RunFailed):  # which has a record
                            _ = result.return_value  # raises any other error
        return None
