"""Commands that plan, start, watch and stop runs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from icl_bench.api import OUTPUTS
from icl_bench.cli.options import OutputDir, OutputKey
from icl_bench.errors import InputError
from icl_bench.terminal import count, say, show_table

if TYPE_CHECKING:
    from icl_bench.sweep.planning.plan import Plan


def run(context: typer.Context, output_dir: OutputKey = None) -> None:
    """Run one config or, with -m, a grid. All other arguments go to Hydra.

    \b
    icl-bench run model=gpt2 dataset=sst2 method=pdo_up shots=8 seed=0
    icl-bench run -m method=random_order,pdo_up seed='range(5)' hydra/launcher=local
    icl-bench run --cfg job      prints the config
    icl-bench run --hydra-help   lists Hydra's options
    """
    from icl_bench.sweep.command import Command
    from icl_bench.sweep.summary import run_commands

    if not run_commands([_arguments(context, output_dir)], Command(owns_process=True)):
        raise typer.Exit(1)


def plan(
    context: typer.Context,
    output_dir: OutputKey = None,
    tflops: Annotated[
        float | None, typer.Option(min=1e-4, help="The rate to assume, as 700 for an H100. [default: as timed]")
    ] = None,
) -> None:
    """Show what `run -m` with the same arguments would do and cost, and start nothing."""
    from icl_bench.sweep.planning.bill import Rate, measured_rate, show_bill
    from icl_bench.sweep.planning.calibration import place_for, saved_rates

    with _previewed(context, output_dir) as (plan, launcher):
        print("\n".join(plan.summary()))
        runs = Counter(tuple(spec.names.values()) for spec in plan.pending)
        show_table(["model", "dataset", "method", "runs to do"], [[*names, number] for names, number in runs.items()])
        if left := plan.unfinished:
            rate = Rate.stated(tflops) if tflops else measured_rate()
            timed = {} if tflops else saved_rates(left, place_for(launcher))
            names = {spec.model: spec.names["model"] for spec in left}
            rates = [f"{own} for {names[model]}, as `icl-bench doctor` timed it" for model, own in timed.items()]
            rates += [f"{rate}, {'as stated' if tflops else 'as timed here'}"] * (len(timed) < len(names))
            print(f"\nEstimated for one worker at {'; and at '.join(rates)}:")
            show_bill(left, plan.costs(replace(rate, by_model=timed)))
        for line in launcher.describe(plan) if hasattr(launcher, "describe") else ():
            print(line)


def prepare(context: typer.Context, output_dir: OutputKey = None) -> None:
    """Fetch the models and data that `run -m` with the same arguments needs, for nodes with no network."""
    from icl_bench.engine.models.loading import fetch_model
    from icl_bench.sweep.execution.offline import local_models

    with _previewed(context, output_dir) as (plan, _):
        say("\n".join(plan.summary()))
        for model in dict.fromkeys(model for spec in plan.pending for model in local_models(spec)):
            print(f"Model {model.name} is in {fetch_model(model)}")
        print(f"Data is ready: {', '.join(dict.fromkeys(spec.names['dataset'] for spec in plan.runs.values()))}")


def doctor(context: typer.Context, output_dir: OutputKey = None) -> None:
    """Check that `run -m` with the same arguments would work where it is launched, and time it there for `plan`.

    \b
    icl-bench doctor
    icl-bench doctor model=gpt2,bert method=icl,finetune hydra/launcher=slurm
    """
    from icl_bench.doctor.examination import examine
    from icl_bench.doctor.findings import page

    with _previewed(context, output_dir) as (plan, launcher):
        print(page(sections := examine(plan, launcher)))
        if any(section.failures for section in sections.values()):
            raise typer.Exit(1)


def prompt(context: typer.Context, output_dir: OutputKey = None) -> None:
    """Print a run's first prompt as the model would see it, with its token count. Takes the arguments of `run`."""
    from icl_bench.sweep.prompt_preview import show_prompt

    with _previewed(context, output_dir) as (plan, _):
        if plan.blocked:
            raise InputError(plan.blocked[0][1])
        if len(plan.runs) > 1:
            say(f"Showing the first of {count(len(plan.runs), 'run')}.")
        show_prompt(next(iter(plan.runs.values())))


def status(output_dir: OutputDir = OUTPUTS) -> None:
    """Count the runs that are finished, running, queued and failed, with the causes and their logs."""
    from icl_bench.sweep.execution import slurm
    from icl_bench.sweep.execution.launches import read_launches
    from icl_bench.sweep.execution.states import by_cause, run_states

    if not (states := run_states(folder := output_dir.expanduser().absolute())):
        print(f"No runs in {output_dir}.")
        return
    counts = Counter(state.status for state in states.values())
    for name in ("finished", "running", "queued", "failed"):
        print(f"{name}: {counts[name]}")
    if any(state.slurm == "PENDING" for state in states.values()):
        names = {launch.name for launch in read_launches(folder)}
        pending = (seen for (name, _), seen in slurm.tasks().items() if name in names and seen.state == "PENDING")
        for reason, tasks in Counter(seen.reason for seen in pending).items():
            print(f"{count(tasks, 'task')} pending: {reason}")
    for line in by_cause(states):
        print(line)


def cancel(output_dir: OutputDir = OUTPUTS) -> None:
    """Stop the SLURM jobs and the local sweeps of an output folder. Finished runs stay."""
    from icl_bench.sweep.execution import launches

    names = launches.cancel(output_dir.expanduser().absolute())
    print(f"Cancelled: {', '.join(names)}" if names else "Nothing is running or queued.")


def _arguments(context: typer.Context, output_dir: Path | None) -> list[str]:
    from icl_bench.sweep.planning.overrides import literal

    return [*context.args, *([f"output_dir={literal(output_dir)}"] if output_dir else [])]


@contextmanager
def _previewed(context: typer.Context, output_dir: Path | None) -> Iterator[tuple["Plan", Any]]:
    """The plan and the launcher of `run -m`. The command then fails if that would."""
    from icl_bench.sweep.command import preview

    if not (found := preview(_arguments(context, output_dir))):  # as after --cfg
        raise typer.Exit
    plan, launcher = found
    yield plan, launcher
    if plan.blocked or plan.causes(skipped=False):
        raise typer.Exit(1)
