"""One `icl-bench run`: Hydra parses and launches, and calls back here to plan and to run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Literal

from hydra import version
from hydra._internal.utils import _run_hydra, get_args_parser
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from icl_bench.devices import require_posix
from icl_bench.errors import BenchError, InputError
from icl_bench.interruption import checkpoint, interruptible
from icl_bench.sweep.execution import recording
from icl_bench.sweep.execution.launches import Launch, begin, read_launches
from icl_bench.sweep.execution.progress import Tick, watching
from icl_bench.sweep.execution.states import State, claiming, run_states
from icl_bench.sweep.execution.worker import Worker
from icl_bench.sweep.planning.compose import Cell, explained
from icl_bench.sweep.planning.overrides import deferred, key_of, parsed, quoted_if_needed, with_line_breaks
from icl_bench.sweep.planning.plan import Plan, bundles, group_size, make_plan
from icl_bench.sweep.planning.resolver import SpecResolver, absolute
from icl_bench.sweep.planning.spec import Corpora, RunSpec
from icl_bench.terminal import count, say
from icl_bench.tracking.records import Records

CONF = Path(__file__).parents[1] / "conf"
MAXIMISING = {"direction": "maximize", "optim.maximize": True, "ax_config.experiment.minimize": False}
"""For the sweepers of Optuna, Nevergrad and Ax, which would look for the lowest score."""


class RunFailed(BenchError):
    """Tells a sweeper that a run has no metric. Its record has the cause."""


class Reached(Exception):
    """Ends Hydra's work at a command's `stops_at`. Its argument is what was found there."""


@dataclass
class Command:
    """Hydra hands its plugins and the task function nothing of ours, so they find the command in `current`."""

    current: ClassVar["Command | None"] = None

    multirun: bool = True
    stops_at: Literal["launcher", "plan"] | None = None  # where it ends, with nothing started
    output_dir: Path | None = None
    corpora: Corpora = field(default_factory=Corpora)
    runs: dict[str, RunSpec] = field(default_factory=dict)
    invalid: int = 0  # cells with bad input
    tick: Tick = lambda ended: None
    mates: dict[str, Sequence[RunSpec]] = field(default_factory=dict)  # by id: the later runs of its training group
    quiet: bool = False  # whether its caller tells the progress
    owns_process: bool = False  # whether `icl-bench cancel` may end this process

    def __post_init__(self) -> None:
        require_posix()

    @classmethod
    def active(cls, config: DictConfig) -> "Command":
        """On another launcher's node there is none yet."""
        cls.current = command = cls.current or cls()
        command.output_dir = command.output_dir or absolute(config.output_dir)
        return command

    @cached_property
    def resolver(self) -> SpecResolver:
        assert self.output_dir
        return SpecResolver(self.output_dir, self.corpora)

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.resolver.output_dir, self.corpora)

    def plan(self, cells: Sequence[Cell]) -> Plan:
        plan = make_plan(cells, self.resolver)
        self.runs |= plan.runs
        self.invalid += plan.causes(skipped=False).total()
        return plan

    def start(self, cells: Sequence[Cell], launcher: Any) -> Plan:
        """The plan that a sweeper's launcher is to run, unless this command only previews it."""
        plan = self.plan(cells)
        if self.stops_at:
            raise Reached((plan, launcher))
        self.announce(plan)
        return plan

    def announce(self, plan: Plan) -> None:
        """Tell of a plan, and fail the runs whose model was not found."""
        if not self.quiet:
            say("\n".join(plan.summary()))
        for bundle in bundles([spec for spec in plan.pending if group_size(spec) > 1]):
            self.mates |= {spec.id: bundle[at + 1 :] for at, spec in enumerate(bundle)}
        for spec, cause in plan.blocked:
            Records(plan.output_dir).write(recording.failed(spec, InputError(cause), time.time()))

    @contextmanager
    def launching(self, plan: Plan) -> Iterator[tuple[Launch, list[RunSpec]]]:
        """For work that lasts as long as this process: its launch, and the runs that no other launch holds."""
        folder = plan.output_dir
        with claiming(folder) as queued:
            others, pending = _held_here(folder), {spec.id for spec in plan.pending}
            free = (spec for spec in plan.pending if spec.id not in queued)
            specs = [spec for spec in free if spec.id not in others or spec.traits.saves]
            launch = Launch([[spec.id for spec in specs]], owns_process=self.owns_process)
            begin(folder, launch, (spec.arguments for spec in specs))
        if queued & pending:
            say(f"Leaving {count(len(queued & pending), 'run')} to SLURM, where they are queued.")
        if shared := pending & others - launch.runs:
            say(f"Leaving {count(len(shared), 'run')} to another sweep on this machine, and waiting for it at the end.")
        try:
            with interruptible(partial(launch.stop_if_cancelled, folder)), watching(folder, len(specs)) as self.tick:
                yield launch, specs
                while shared and not all(map(Records(folder).status, shared & _held_here(folder, launch))):
                    time.sleep(0.5)
                    checkpoint()
        finally:
            launch.close(folder)

    def metric(self, run_id: str) -> float:
        record = Records(self.resolver.output_dir).scored(run_id)
        if record is None or record["status"] != "finished":
            raise RunFailed(record["error"]["cause"] if record else f"Run {run_id} has not finished.")
        return recording.main_metric(record)

    def states(self) -> dict[str, State]:
        """Of its runs, by id."""
        states = run_states(self.output_dir) if self.output_dir else {}
        return {run_id: state for run_id, state in states.items() if run_id in self.runs}

    def execute(self, arguments: Sequence[str]) -> Any:
        """Hand the arguments to Hydra. Returns what was found at `stops_at`, or None if it did not come there."""
        parser = get_args_parser()
        parser.prog = "icl-bench run"
        args = parser.parse_intermixed_args(arguments)
        self.multirun = args.multirun or self.stops_at == "plan"
        outer, Command.current = Command.current, self
        try:
            args.overrides = [quoted_if_needed(with_line_breaks(item), args.multirun) for item in args.overrides]
            if not self.multirun and (sweeps := [item for item in args.overrides if parsed(item).is_sweep_override()]):
                raise InputError(f"{sweeps[0]} is a sweep: add -m. For a text with commas, put quotes around it.")
            args.overrides = [item if args.cfg else deferred(item, args.overrides) for item in args.overrides]
            with _own_hydra():
                _run_hydra(args, parser, run_one, str(CONF), "config")
        except Reached as reached:
            return reached.args[0]
        except (HydraException, OmegaConfBaseException) as error:
            raise explained(error) from None
        finally:
            Command.current = outer
            if "worker" in vars(self):
                self.worker.models.stop_servers()


def preview(arguments: Sequence[str], corpora: Corpora | None = None) -> tuple[Plan, Any]:
    """The plan and the launcher of `run -m`, with nothing started."""
    return Command(stops_at="plan", corpora=corpora or Corpora()).execute(arguments)


def _held_here(folder: Path, own: Launch | None = None) -> set[str]:
    """The runs of the other sweeps that are going on on this machine."""
    return {run_id for launch in read_launches(folder) if launch != own and launch.process() for run_id in launch.runs}


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Set aside any Hydra that the calling program has initialised, and let errors out as exceptions."""
    theirs, their_base = GlobalHydra.instance().hydra, version.VersionBase.instance().version_base
    GlobalHydra.instance().clear()
    version.setbase("1.3")
    try:
        with env_override({"HYDRA_FULL_ERROR": "1"}):  # or it prints a traceback for every error, and exits
            yield
    finally:
        GlobalHydra.instance().hydra, version.VersionBase.instance().version_base = theirs, their_base


class Opening(Callback):
    """Notes the output folder, so that MLflow catches up under any sweeper and launcher, and sets up an optimiser."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        Command.active(config)
        if config.hydra.sweeper._target_.rpartition(".")[2] not in ("GridSweeper", "BasicSweeper"):
            _prepare_optimiser(config)


def _prepare_optimiser(config: DictConfig) -> None:
    """Hydra makes the sweeper from this very config, and hands it these overrides."""
    sweeper, overrides = config.hydra.sweeper, config.hydra.overrides
    if config.get("objective") is None and "objective" not in (sweeper.get("params") or ()):
        overrides.task = [*(item for item in overrides.task if key_of(item) != "objective"), "objective=validation"]
    for key, value in MAXIMISING.items():
        if OmegaConf.select(sweeper, key) is not None and f"hydra.sweeper.{key}" not in map(key_of, overrides.hydra):
            OmegaConf.update(sweeper, key, value)


def run_one(config: DictConfig) -> float:
    """Hydra's task function, for launchers other than ours. Returns the run's main metric."""
    command, about = Command.active(config), HydraConfig.get()
    if command.stops_at:
        raise InputError("This command needs hydra/sweeper=grid and hydra.mode=MULTIRUN, which are the defaults.")
    if about.mode and about.mode.name == "RUN" and about.runtime.choices["hydra/launcher"] != "basic":
        raise InputError("Under hydra.mode=RUN, Hydra ignores the launcher and would run here. Leave hydra.mode unset.")
    plan = command.plan([Cell.of(config, about)])  # type: ignore[arg-type]
    [spec] = plan.runs.values()
    if plan.blocked:
        command.announce(plan)
    else:
        command.worker.run(spec, command.mates.get(spec.id, ()))
    command.tick(1)
    return command.metric(spec.id)
