"""One `icl-bench run`: Hydra parses and launches, and calls back here to plan and to run."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from icl_bench.errors import BenchError, InputError
from icl_bench.sweep import recording
from icl_bench.sweep.compose import Cell, explained
from icl_bench.sweep.launches import Launch, begin, survey
from icl_bench.sweep.overrides import deferred, parsed
from icl_bench.sweep.planning import Plan, make_plan
from icl_bench.sweep.settling import Settler, absolute
from icl_bench.sweep.spec import Corpora, RunSpec
from icl_bench.sweep.watch import Tick, watching
from icl_bench.sweep.worker import Worker
from icl_bench.terminal import count, say
from icl_bench.tracking.records import Records

CONF = Path(__file__).parents[1] / "conf"


class RunFailed(BenchError):
    """Tells a sweeper that a run has no metric. Its record has the cause."""


@dataclass
class Command:
    """Hydra hands its plugins and the task function nothing of ours, so they find the command in `current`.

    With `preview`, that gets the plan and the launcher, and nothing starts.
    """

    current: ClassVar["Command | None"] = None

    multirun: bool = True
    preview: Callable[[Plan, Any], None] | None = None
    output_dir: Path | None = None
    corpora: Corpora = field(default_factory=Corpora)
    runs: dict[str, RunSpec] = field(default_factory=dict)
    invalid: int = 0  # cells with bad input
    tick: Tick = lambda ended: None

    @classmethod
    def active(cls, config: DictConfig) -> "Command":
        """On another launcher's node there is none yet."""
        cls.current = command = cls.current or cls()
        command.output_dir = command.output_dir or absolute(config.output_dir)
        return command

    @cached_property
    def settler(self) -> Settler:
        assert self.output_dir
        return Settler(self.output_dir, self.corpora)

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.settler.output_dir, self.corpora)

    def plan(self, cells: Sequence[Cell]) -> Plan:
        plan = make_plan(cells, self.settler)
        self.runs |= plan.runs
        self.invalid += plan.causes(skipped=False).total()
        return plan

    def start(self, plan: Plan) -> None:
        """Announce a plan, and fail the runs whose model was not found."""
        say("\n".join(plan.summary()))
        for spec, cause in plan.blocked:
            Records(plan.output_dir).write(recording.failed(spec, InputError(cause), time.time()))

    @contextmanager
    def launching(self, plan: Plan) -> Iterator[tuple[Launch, list[RunSpec]]]:
        """For work that lasts as long as this process: its launch, and the runs that SLURM doesn't already hold."""
        queued = {run_id for run_id, state in survey(plan.output_dir).items() if state.slurm}
        specs = [spec for spec in plan.pending if spec.id not in queued]
        if len(specs) < len(plan.pending):
            say(f"Leaving {count(len(plan.pending) - len(specs), 'run')} to SLURM, where they are queued.")
        launch = Launch([[spec.id for spec in specs]])
        begin(plan.output_dir, launch, (spec.arguments for spec in specs))
        try:
            with watching(plan.output_dir, len(specs)) as self.tick:
                yield launch, specs
        finally:
            launch.closed = True
            launch.save(plan.output_dir)

    def metric(self, run_id: str) -> float:
        record = Records(self.settler.output_dir).read(run_id)
        if record is None or record["status"] != "finished":
            raise RunFailed(record["error"]["cause"] if record else f"Run {run_id} has not finished.")
        return recording.main_metric(record)

    def execute(self, arguments: Sequence[str]) -> None:
        """Hand the arguments to Hydra."""
        parser = get_args_parser()
        parser.prog = "icl-bench run"
        args = parser.parse_intermixed_args(arguments)
        self.multirun = args.multirun or self.preview is not None
        argv, Command.current = sys.argv, self
        try:
            if not self.multirun and (sweeps := [item for item in args.overrides if parsed(item).is_sweep_override()]):
                raise InputError(f"{sweeps[0]} is a sweep: add -m. For a text with commas, put quotes around it.")
            overrides = [item if args.cfg else deferred(item, args.overrides) for item in args.overrides]
            options = [item for item in arguments if item not in args.overrides]
            sys.argv = [parser.prog, *options, *(["--", *overrides] if overrides else [])]
            with env_override({"HYDRA_FULL_ERROR": "1"}):  # or it prints a traceback for every error, and exits
                hydra.main(str(CONF), "config", version_base="1.3")(run_one)()
        except (HydraException, OmegaConfBaseException) as error:
            raise explained(error) from None
        finally:
            sys.argv, Command.current = argv, None


class Opening(Callback):
    """Notes the output folder, so that MLflow catches up under any sweeper and launcher."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        Command.active(config)


def run_one(config: DictConfig) -> float:
    """Hydra's task function, for launchers other than ours. Returns the run's main metric."""
    command, about = Command.active(config), HydraConfig.get()
    if command.preview:
        raise InputError("This command needs hydra/sweeper=grid and hydra.mode=MULTIRUN, which are the defaults.")
    if about.mode and about.mode.name == "RUN" and about.runtime.choices["hydra/launcher"] != "basic":
        raise InputError("Under hydra.mode=RUN, Hydra ignores the launcher and would run here. Leave hydra.mode unset.")
    plan = command.plan([Cell.of(config, about)])  # type: ignore[arg-type]
    [spec] = plan.runs.values()
    if plan.blocked:
        command.start(plan)
    else:
        command.worker.run(spec)
    command.tick(1)
    return command.metric(spec.id)
