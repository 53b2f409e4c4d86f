"""The plain table of scores: methods by datasets, at each number of labels."""

from collections import Counter
from collections.abc import Sequence

from icl_bench.analysis.cells import grouped, spread
from icl_bench.analysis.curves import METRICS, Curve, Panel
from icl_bench.analysis.report.blocks import Block, Table
from icl_bench.analysis.report.break_even.contenders import SIDE_COLOURS, contender_titles
from icl_bench.analysis.report.marks import MARKS, Place, best_and_tied
from icl_bench.analysis.report.protocol import with_protocol
from icl_bench.terminal import count
from icl_bench.tracking.runs import Run

ALL, PROMPTS = 2**62, -1
"""Among the sizes: `train_size=full`, which is another number on each dataset, and the list of all prompts."""
HEADINGS = {ALL: "All labels", PROMPTS: "Prompts"}
REPEATED = 3
"""With more prompts, they are listed once, and only those that lead on some dataset stand beside each size."""


def scores_blocks(panels: Sequence[Panel], metric: str) -> list[Block]:
    titles, found = contender_titles(panels), [_by_size(panel) for panel in panels]
    sides = {titles[curve]: [*SIDE_COLOURS, curve.role].index(curve.role) for curve in titles}
    datasets = Counter(size for own in found for size in own)
    sizes = sorted(size for size in datasets if 2 * datasets[size] > max(datasets.values()) or size == ALL)
    rows: list[list[str]] = []
    cells: dict[Place, dict[int, Run]] = {}
    prompts = {titles[curve] for curve in titles if curve.flat}
    for size in sizes if len(prompts) <= REPEATED else [PROMPTS, *sizes]:
        columns = [{titles[curve]: runs for curve, runs in own.get(size, {}).items()} for own in found]
        shown = set().union(*columns)
        if size == PROMPTS:
            columns = [{titles[own]: own.at(0) for own in panel.curves if own.flat} for panel in panels]
            shown = prompts
        elif len(prompts) > REPEATED:
            flat = ([curve for curve in own.get(size, ()) if curve.flat] for own in found)
            shown -= prompts - {titles[max(own, key=lambda curve: curve.mean(0))] for own in flat if own}
        for title in sorted(shown, key=lambda title: (sides[title], title)):
            cells |= {(len(rows), at): own[title] for at, own in enumerate(columns, start=2) if title in own}
            scores = ([run.metrics[metric] for run in own.get(title, {}).values()] for own in columns)
            rows.append([HEADINGS.get(size) or count(size, "label"), title, *map(spread, scores)])
    groups = grouped(cells, lambda place: (rows[place[0]][0], place[1])).values()
    bold, tied = best_and_tied(({place: cells[place] for place in own} for own in groups), metric)
    caption = f"Test {METRICS[metric]} (%) by the labels at hand: mean ± standard deviation over seeds. "
    caption += MARKS.format("dataset under each heading")
    if rest := len(datasets) - len(sizes):
        caption += f" Left out: {count(rest, 'size')} that few of the datasets ran."
    header = ["Labels", "Method", *(panel.title for panel in panels)]
    return with_protocol([Table("scores", caption, header, rows, bold, 1, tied)], cells.values())


def _by_size(panel: Panel) -> dict[int, dict[Curve, dict[int, Run]]]:
    """A prompt that ran at one size stands at every size that has the labels it reads, or else at those alone."""
    found: dict[int, dict[Curve, dict[int, Run]]] = {}
    for curve in (curve for curve in panel.curves if not curve.flat):
        for size, runs in curve.runs.items():
            found.setdefault(ALL if next(iter(runs.values())).params["train_size"] == "full" else size, {})[curve] = (
                runs
            )
    for curve in sorted((curve for curve in panel.curves if curve.flat), key=lambda curve: -max(curve.labels_read)):
        [read] = curve.labels_read
        for size in [size for size in found if size >= read] or [read]:
            found.setdefault(size, {})[curve] = curve.at(size)
    return found
