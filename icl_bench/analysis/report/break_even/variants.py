"""Variants of a method against its plain form, by the number of labels (Figures 3 and 4 of Pecher et al. 2024)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from icl_bench.analysis.cells import grouped, spread
from icl_bench.analysis.curves import METRICS, Curve, Panel
from icl_bench.analysis.paired_runs import mean_difference
from icl_bench.analysis.report.blocks import Block, Facet, Figure, Table
from icl_bench.analysis.report.break_even.plots import draw_curves, facet_size
from icl_bench.analysis.report.drawing import Style
from icl_bench.analysis.report.protocol import cells_of, with_protocol
from icl_bench.analysis.sentences import gain_cells

Family = tuple[Panel, list[Curve]]
"""The plain form comes first."""


def similar_shots_blocks(panels: Sequence[Panel], metric: str, styles: Mapping[Curve, Style]) -> list[Block]:
    families = _families(panels, ("method",), lambda row: row["method"] == "icl")
    about = (
        "Other ways to choose the shots, against random ones, by the labelled examples that there are to choose from"
    )
    return _blocks("similar-shots", about, "random shots", list(families), metric, styles)


def schedule_blocks(panels: Sequence[Panel], metric: str, styles: Mapping[Curve, Style]) -> list[Block]:
    free = ("method.schedule", "method.steps", "method.epochs")
    families = _families(panels, free, lambda row: row.get("method.schedule") == "fixed")
    about = "Schedules of tuning, against a fixed number of steps and a fixed batch size, by the labelled examples"
    return _blocks("tuning-schedules", about, "the fixed schedule", list(families), metric, styles)


def _families(
    panels: Sequence[Panel], free: tuple[str, ...], is_plain: Callable[[Mapping[str, str]], bool]
) -> Iterator[Family]:
    """Curves of one side that differ only in settings that begin with one of `free`."""

    def held(curve: Curve) -> tuple[object, ...]:
        return curve.role, *(item for item in curve.settings.items() if not item[0].startswith(free))

    for panel in panels:
        for own in grouped((curve for curve in panel.curves if len(curve.sizes) > 1), held).values():
            plain = [curve for curve in own if is_plain(curve.settings)]
            if plain and (others := [curve for curve in own if curve not in plain]):
                yield from ((panel, [first, *others]) for first in plain)


def _blocks(
    name: str, about: str, plain: str, families: Sequence[Family], metric: str, styles: Mapping[Curve, Style]
) -> list[Block]:
    about += f": mean {METRICS[metric]} ± standard deviation over seeds."
    facets, rows = [], []
    for panel, curves in families:
        first, style = curves[0], {curve.name: styles[curve] for curve in curves}
        facets.append(Facet(panel.title, partial(draw_curves, curves, style), panel.name, first.name))
        rows += [
            [
                panel.title,
                curve.title,
                f"{size:,}",
                spread(list(curve.scores(size).values())),
                *gain_cells(None if curve is first else mean_difference([(runs, first.at(size))], metric)),
                str(len(runs)),
            ]
            for curve in curves
            for size, runs in curve.runs.items()
        ]
    room = facet_size([curve.title for curve in curves] for _, curves in families)
    blocks: list[Block] = [
        Figure(name, about, facets, room, share_x=False, named=True),
        Table(
            name,
            f"{about} The gain over {plain} is in points, and paired by seed. Its interval counts the seeds and the "
            "test rows, and holds for its own row.",
            ["Dataset", "Method", "Labels", f"{METRICS[metric]} (%)", "Gain", "95% interval", "Seeds"],
            rows,
            headings=2,
        ),
    ]
    return with_protocol(blocks, cells_of(curve for _, curves in families for curve in curves))
