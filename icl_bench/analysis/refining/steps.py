"""Further runs of a curve, as the commands that start them."""

from collections.abc import Iterable
from dataclasses import dataclass

from icl_bench.analysis.cells import grouped
from icl_bench.analysis.curves import Curve
from icl_bench.errors import InputError
from icl_bench.tracking.runs import Run

NO_GRIDS = "hydra.sweeper.grids=null"

Point = tuple[Curve, int, int]
"""A curve, a size and a seed."""


@dataclass(frozen=True)
class Step:
    curve: Curve
    sizes: tuple[int, ...]
    seeds: tuple[int, ...]
    all_labels: int | None = None  # the size that is run as `full`
    test_size: str | None = None  # in place of the curve's

    def arguments(self) -> list[str]:
        """For `icl-bench run`: those of one of the curve's runs, with other sizes and seeds."""
        curve = self.curve
        model = next(iter(curve.runs[curve.sizes[0]].values()))
        if not model.arguments:
            raise InputError(f"The command of {curve.name} is too long for MLflow to hold, so it can't be repeated.")
        axes = {"seed": list(map(str, self.seeds))}
        if not curve.flat:
            named = {size: next(iter(runs.values())).params["train_size"] for size, runs in curve.runs.items()}
            named = {self.all_labels or -1: "full"} | named
            axes["train_size"] = [named.get(size, str(size)) for size in self.sizes]
        if self.test_size:
            axes["test_size"] = [self.test_size]
        kept = [argument for argument in arguments_of(model) if argument.partition("=")[0] not in axes]
        return ["-m", *kept, *(f"{key}={','.join(values)}" for key, values in axes.items())]


def arguments_of(run: Run) -> list[str]:
    """Those that give this run alone. A record may name a preset without setting the preset's grids aside."""
    preset = any(argument.lstrip("+").startswith("experiment=") for argument in run.arguments)
    return [*run.arguments, *[NO_GRIDS] * (preset and NO_GRIDS not in run.arguments)]


def steps_for(points: Iterable[Point]) -> list[Step]:
    """As few commands as give just these runs, one for each curve and set of seeds."""
    steps = []
    for curve, own in grouped(points, lambda point: point[0]).items():
        by_size = {
            size: tuple(sorted(point[2] for point in group))
            for size, group in grouped(own, lambda point: point[1]).items()
        }
        steps += [Step(curve, tuple(sorted(at)), its) for its, at in grouped(by_size, by_size.__getitem__).items()]
    return steps
