"""`icl-bench compare`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from icl_bench.api import OUTPUTS
from icl_bench.cli.options import OutputDir, Where, filters
from icl_bench.errors import InputError
from icl_bench.terminal import count, one_line, say, show_table

if TYPE_CHECKING:
    import pandas as pd

    from icl_bench.comparisons import Compared

SHOWN_TEXT = 90
WHO = {"a": "only A is right", "b": "only B is right", "neither": "both are wrong"}


def compare(
    a: Annotated[str, typer.Argument(help="Settings, as 'method=tfidf train_size=100', or run ids with commas.")],
    b: Annotated[str, typer.Argument(help="Likewise.")],
    output_dir: OutputDir = OUTPUTS,
    where: Where = None,
    metric: Annotated[str, typer.Option(help="f1_macro, accuracy, mcc, f1_micro, kappa or mae.")] = "f1_macro",
    show: Annotated[int, typer.Option(min=0, help="How many rows to print of each kind of difference.")] = 5,
    out: Annotated[Path | None, typer.Option(help="A CSV file for all the rows on which they differ.")] = None,
) -> None:
    """Say how much better one set of runs scores than another, and show the test rows on which they differ."""
    from icl_bench import comparisons
    from icl_bench.tracking.runs import warning_lines

    found = comparisons.compare(_runs(a), _runs(b), output_dir, metric=metric, where=filters(where))
    if out:
        found.save(out)
    for line in warning_lines(run for match in found.matches for run in (match.ours, match.theirs)):
        say(line)
    print("\n".join(_lines(found, a, b, metric)), flush=True)
    try:
        if show:
            _show_rows(found.rows, show, len(found.matches))
    except InputError as error:  # a colleague's runs, of which MLflow alone has the scores
        say(str(error))
    if out:
        print(f"\nWrote {count(len(found.rows), 'row')} to {out}.")


def _runs(given: str) -> dict[str, Any] | list[str]:
    """A value may hold spaces."""
    if "=" in given:
        return filters(re.split(r"\s+(?=[\w.]+=)", given.strip()))
    if not re.fullmatch(r"[0-9a-f]+(,[0-9a-f]+)*", given):
        raise InputError(f"{given!r} is neither settings nor run ids. Did you mean method={given}?")
    return given.split(",")


def _lines(found: "Compared", a: str, b: str, metric: str) -> list[str]:
    (low, high), (ours, theirs) = found.interval, found.scores
    lines = [f"A  {ours:.3f}  {a}", f"B  {theirs:.3f}  {b}", ""]
    better = "A" if (found.difference > 0) != (metric == "mae") else "B"
    verdict = f"{better} is better" if low > 0 or high < 0 else "These runs don't show which is better"
    p = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.3f}"
    lines.append(
        f"{verdict}: in {metric}, A less B is {found.difference:+.3f} (95% interval: {low:+.3f} to {high:+.3f}; {p})."
    )
    rows = count(found.test_rows, "test row")
    if found.seeds > 1:
        lines.append(f"The interval counts {found.seeds} seeds, with {rows} each.")
    else:
        lines.append(
            f"With one seed, the interval rests on the {rows} alone. It holds for these two runs, and not for their "
            "methods: another seed may turn the result."
        )
    if any(found.unshared):
        lines.append(
            f"Left out of each pair: {count(found.unshared[0], 'test row')} of A, and {found.unshared[1]:,} of B."
        )
    return lines + [f"Left out: {count(found.unpaired, 'run')} with no partner."] * bool(found.unpaired)


def _show_rows(rows: "pd.DataFrame", most: int, pairs: int) -> None:
    """Those that differ in the most pairs of runs come first."""
    print(f"\nThey differ on {count(len(rows), 'answer')}{f' in {pairs:,} pairs of runs' * (pairs > 1)}.", flush=True)
    for who, title in WHO.items():
        own = rows[rows.right == who]
        times = own.assign(text=own.text.fillna(own.row_id)).value_counts(["label", "a", "b", "text"], sort=False)
        table = [
            [*[number] * (pairs > 1), *(one_line(cell, SHOWN_TEXT) for cell in cells)]
            for cells, number in times.sort_values(ascending=False, kind="stable").head(most).items()
        ]
        if table:
            print(f"\nOn {len(own):,}, {title}:", flush=True)
            show_table([*["pairs"] * (pairs > 1), "label", "A", "B", "text"], table)
