"""Work other than runs, such as shards of `predict` and the checks of `doctor`, through the chosen launcher."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from submitit.core.utils import UncompletedJobError

from icl_bench.errors import BenchError, Cancelled, InputError, cause_of
from icl_bench.sweep.command import Command
from icl_bench.sweep.planning.overrides import key_of, literal
from icl_bench.terminal import say

LAUNCHER_KEYS = ("hydra/launcher", "hydra.launcher.", "hydra.job.env_set", "hydra.searchpath")


@dataclass(frozen=True)
class Call:
    """A function that can be pickled, as can its result. SLURM may stop it anywhere, and start it again."""

    function: Callable[[], Any]
    resources: dict[str, Any] = field(default_factory=dict)  # as `model.resources`
    model: str = ""  # its name in `hydra.launcher.per_model`

    def attempt(self, log: Path | None = None) -> Any:
        """Its result, or else its error. `log` is the file that this process's output goes to."""
        try:
            return self.function()
        except (UncompletedJobError, Cancelled):
            raise
        except Exception as error:
            if log:
                say(traceback.format_exc())
            return BenchError(cause_of(error) + (f" See {log}" if log else ""))


def chosen_launcher(overrides: Sequence[str], output_dir: Path) -> Any:
    """The one that `icl-bench run` would use with these overrides, which may concern nothing else."""
    for override in overrides:
        if override.startswith("-") or not key_of(override).startswith(LAUNCHER_KEYS):
            raise InputError(f"{override} is no setting of a launcher, as hydra/launcher=slurm is.")
    launcher = Command(stops_at="launcher").execute([*overrides, f"output_dir={literal(output_dir)}"])
    _require_calls(launcher)
    return launcher


def launch_calls(
    launcher: Any, calls: Sequence[Call], output_dir: Path, name: str, tick: Callable[[], None] = lambda: None
) -> list[Any]:
    """Wait for the calls, and return each one's result, or a BenchError if it raised or died.

    `tick` is called now and then while other processes work. A repeat with the same `name` first cancels the jobs
    that a killed command has left.
    """
    _require_calls(launcher)
    if calls and hasattr(launcher, "call"):
        return launcher.call(calls, output_dir.expanduser().absolute(), name, tick)
    return [call.attempt() for call in calls]


def _require_calls(launcher: Any) -> None:
    if not hasattr(launcher, "call") and type(launcher).__name__ != "BasicLauncher":
        raise InputError("This command needs hydra/launcher=basic, local or slurm.")
