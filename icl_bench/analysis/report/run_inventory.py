"""The report's account of the runs behind it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from icl_bench.analysis.cells import cells, grouped
from icl_bench.analysis.costs import Prices
from icl_bench.analysis.display_names import MODELS, display
from icl_bench.analysis.report.blocks import Block, Table
from icl_bench.analysis.report.break_even.costs import cost_text
from icl_bench.tracking.runs import AXES, NONE, Run


def ranges(seeds: Iterable[int]) -> str:
    """As in `0-3, 7`."""
    spans = (
        [seed for _, seed in span] for _, span in groupby(enumerate(sorted(seeds)), lambda pair: pair[1] - pair[0])
    )
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def inventory_blocks(runs: Sequence[Run], prices: Prices) -> list[Block]:
    def scope(run: Run) -> tuple[str, str]:
        return run.params["dataset"], run.about["study"]

    expected = {key: {run.seed for run in group} for key, group in grouped(runs, scope).items()}
    rows = []
    for axes, group in cells(runs):
        failed = [run.seed for run in group if run.status == "failed"]
        missing = expected[scope(group[0])] - {run.seed for run in group}
        names = ["" if value == NONE else value for value in axes]
        rows.append([*names, str(len(group) - len(failed)), ranges(missing), ranges(failed)])
    causes = Counter(run.cause[:300] for run in runs if run.status == "failed")
    values = Counter(item for run in runs for item in run.params.items() if item[0] not in AXES)
    return [
        _energy(runs, prices),
        Table(
            "failures",
            "Why runs failed.",
            ["Runs", "Cause"],
            [[str(number), cause] for cause, number in causes.most_common()],
        ),
        Table(
            "cells",
            "Every cell. A seed is missing if another cell of the same study and dataset has it.",
            [*AXES[:-1], "Other settings", "Seeds found", "Missing", "Failed"],
            rows,
        ),
        Table(
            "settings",
            "All other settings of these runs.",
            ["Key", "Value", "Runs"],
            [[key, value, str(number)] for (key, value), number in sorted(values.items())],
        ),
    ]


def _energy(runs: Sequence[Run], prices: Prices) -> Table:
    """Appendix D of Pecher et al. 2024: hours times power times carbon intensity, without the models behind an API."""

    def row(name: str, own: Sequence[Run]) -> list[str]:
        local = [run.metrics["seconds"] for run in own if "model.base_url" not in run.params]
        hours = sum(local) / 3600
        energy = hours * prices.watts / 1000
        amounts = (cost_text(amount) if local else "" for amount in (hours, energy, energy * prices.co2_per_kwh))
        return [name, f"{len(own):,}", *amounts]

    timed = [run for run in runs if "seconds" in run.metrics]
    models = sorted(grouped(timed, lambda run: run.params["model"]).items())
    rows = [row("No model" if model == NONE else display(model, MODELS), own) for model, own in models]
    return Table(
        "energy",
        "The time that the finished runs took, summed over all workers, and an estimate of its energy and CO2 "
        f"equivalent, at {prices.watts:g} W and {prices.co2_per_kwh:g} kg a kWh. Both rates are assumed, not measured: "
        "set yours with --watts and --co2-per-kwh. The time of runs that ask a chat API is not counted.",
        ["Model", "Runs", "Hours", "Energy (kWh)", "CO2 (kg)"],
        [*rows, row("All", timed)] if len(rows) > 1 else rows,
    )
