"""The report's first section: where each side's best methods cross, and how far a wording moves that."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from icl_bench.analysis.best_against_best import SIDES, BestAgainstBest
from icl_bench.analysis.cells import distinct_names, grouped, settings, spread
from icl_bench.analysis.curves import METRICS, Curve, Panel
from icl_bench.analysis.display_names import RULES, method_title
from icl_bench.analysis.report.blocks import Block, Facet, Figure, Table, Text, best_cells
from icl_bench.analysis.report.break_even.contenders import side_style
from icl_bench.analysis.report.break_even.plots import CROSSINGS, OPEN_ENDS, draw_crossings, draw_curves
from icl_bench.analysis.report.drawing import Style, Styles
from icl_bench.analysis.sentences import bound_text, interval_text, saving_sentence, sentence, size_text
from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.analysis.statistics.sides import PAIRS, Pair

WORDING = ("prompt", "prompt.instruction", "prompt.template", "prompt.words", "prompt.system", "model.chat")
SCORING = ("scoring", "method.max_tokens", "method.whole_replies")
HEADINGS = {"specialised": "Best tuned method", "general": "Best prompt", "combined": "Best combined method"}


def best_blocks(found: Sequence[BestAgainstBest], metric: str, styles: Mapping[Curve, Style]) -> list[Block]:
    found = [best for best in found if any(item.result for item in best.comparisons.values())]
    facets = [
        Facet(_title(best), _drawing(best, styles), best.panel.name)
        for best in found
        if any(len(curve.sizes) > 1 for curve in best.curves.values())
    ]
    about = (
        f"Mean {METRICS[metric]} of each side's best method at each size, ± one standard deviation over seeds. A "
        "run counts by a choice made on the other seeds and the other half of the test rows, and methods that can't be "
        f"told apart share the weight. Beneath are the break-even points with their 95% intervals. {OPEN_ENDS} A title "
        "says where tuning overtakes the prompt, or what is known of that."
    )
    return [
        Text([line for best in found for line in _lines(best)]),
        Figure("best-against-best", about, facets, (3.03, 2.4), share_x=False, share_y=False, named=True),
        _winners(found, metric),
        _savings(found, metric),
    ]


def wording_variants(panel: Panel) -> list[list[Curve]]:
    """The groups of prompting curves that differ only in their wording and scoring rule."""
    prompted = (curve for curve in panel.curves if curve.role == "general" and "prompt" in curve.example.params)
    prompted = (curve for curve in prompted if not curve.unusable)
    groups = grouped(prompted, lambda curve: settings(curve.example, ("seed", "train_size", *WORDING, *SCORING)))
    return [group for group in groups.values() if len(group) > 1]


def is_papers_protocol(curve: Curve) -> bool:
    params = curve.example.params
    return (params.get("prompt"), params["scoring"]) == ("instruction", "generate") and SCORING[-1] not in params


def wording_table(panels: Sequence[Panel], best: Sequence[BestAgainstBest]) -> Table:
    tuned = {item.panel.name: item for item in best if "specialised" in item.curves}
    rows = []
    for panel in (panel for panel in panels if panel.name in tuned):
        curves = [curve for group in wording_variants(panel) for curve in group]
        keys = {curve: settings(curve.example, ("seed", "train_size", *SCORING)) for curve in curves}
        names = distinct_names(keys.values(), lambda row: f"{method_title(row)}\0{row['prompt']}")
        for curve in curves:
            if result := tuned[panel.name].against(curve).result:
                method, wording = names[keys[curve]].split("\0")
                score, rule = f"{100 * curve.mean(curve.sizes[-1]):.1f}", curve.example.params["scoring"]
                crossing = [size_text(result.on_average, result), interval_text(result)]
                rows.append([panel.title, method, wording, RULES.get(rule, rule), score, *crossing])
    return Table(
        "wordings",
        "How the crossing moves with the wording and the scoring rule: each prompt's mean score, and the labels until "
        "the best tuned method overtakes it.",
        ["Dataset", "Method", "Wording", "Scoring", "Score (%)", "Labels", "95% interval"],
        sorted(rows, key=lambda row: row[:2]),
        headings=2,
    )


def _lines(best: BestAgainstBest) -> list[str]:
    """Each crossing, and the labels saved at one size: the largest that tuning alone is seen to catch up with."""
    lines = [sentence(item) for item in best.comparisons.values() if item.result]
    if best.savings:
        bounded = [saving for saving in best.savings if math.isfinite(saving.needs.interval[1])]
        lines.append(saving_sentence((bounded or best.savings[:1])[-1]))
    return [f"On {best.panel.title}, {line}" for line in lines]


def _title(best: BestAgainstBest) -> str:
    item = best.comparisons.get(PAIRS[0])
    if not (item and item.result and item.result.seeds > 1):
        return best.panel.title
    bound = bound_text(item.result)
    return f"{best.panel.title}\n" + (bound if bound.startswith("gap") else f"break-even: {bound}")


def _drawing(best: BestAgainstBest, styles: Mapping[Curve, Style]) -> Callable[[Axes], None]:
    """No more of a panel than its picture takes, as that may be sent to another process."""
    style = {curve.name: side_style(side, curve.name) for side, curve in best.curves.items()}
    papers = [curve for curve in best.panel.curves if curve.flat and is_papers_protocol(curve)]
    papers = [curve for curve in papers if curve.example.params["method"] == "prompting"][:1]
    for curve in papers:
        style[curve.name] = styles[curve] | {"label": f" {curve.title.partition(' (')[0]}, the paper's protocol"}
    crossings = {pair: item.result for pair, item in best.comparisons.items() if item.result}
    return partial(_draw, [*best.curves.values(), *papers], style, crossings)


def _draw(curves: list[Curve], style: Styles, crossings: dict[Pair, BreakEven], axes: Axes) -> None:
    draw_curves(curves, style, axes, ahead=curves[:1])
    draw_crossings([(result, CROSSINGS[pair]) for pair, result in crossings.items()], axes)


def _winners(found: Sequence[BestAgainstBest], metric: str) -> Table:
    sides = [side for side in SIDES if any(side in best.curves for best in found)]
    rows: list[list[str]] = []
    means = {}
    for best in found:
        for size in sorted({size for curve in best.curves.values() for size in curve.sizes}):
            row = [best.panel.title, f"{size:,}"]
            for side in sides:
                winners = best.winners.get(side, {}).get(size, ())
                if scores := list(best.curves[side].scores(size).values()) if winners else []:
                    means[len(rows), len(row) + 1] = 100 * float(np.mean(scores))
                row += [" or ".join(winner.title for winner in winners), spread(scores)]
            rows.append(row)
    return Table(
        "best-against-best",
        f"Each side's best method and its {METRICS[metric]} (%), mean ± standard deviation over seeds. Where the "
        "choice fell on several methods, all are named. The highest mean is bold.",
        ["Dataset", "Labels", *(name for side in sides for name in (HEADINGS[side], "Score"))],
        rows,
        best_cells(means, lambda row, column: row),
        headings=1,
    )


def _savings(found: Sequence[BestAgainstBest], metric: str) -> Table:
    return Table(
        "labels-saved",
        f"The labels that the best tuned method needs to reach the {METRICS[metric]} of the best combined method, "
        "which learns from a prompt as well as from labels. Each interval holds for its own row.",
        ["Dataset", "Labels", "Combined score (%)", "Tuning alone needs", "95% interval"],
        [
            [
                best.panel.title,
                f"{labels:,}",
                spread(best.combined_scores(labels)),
                size_text(needs.on_average, needs),
                interval_text(needs),
            ]
            for best in found
            for labels, needs in best.savings
        ],
        headings=1,
    )
