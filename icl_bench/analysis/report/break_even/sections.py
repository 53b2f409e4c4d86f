"""The report's section on break-even points."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from icl_bench.analysis.best_against_best import best_against_best
from icl_bench.analysis.cells import distinct_names, grouped, settings, spread
from icl_bench.analysis.costs import Prices, cost_of
from icl_bench.analysis.curves import METRICS, Comparison, Curve, Panel, panels
from icl_bench.analysis.display_names import method_title
from icl_bench.analysis.report.blocks import COLUMN_WIDTH, Block, Facet, Figure, Table, Text, best_cells
from icl_bench.analysis.report.break_even.across_datasets import across_blocks, bounds_text, one_per_dataset
from icl_bench.analysis.report.break_even.contenders import contender_titles, curve_styles
from icl_bench.analysis.report.break_even.costs import cost_blocks, cost_text
from icl_bench.analysis.report.break_even.headline import headline_blocks, headlines
from icl_bench.analysis.report.break_even.plots import OPEN_ENDS, axis_title, draw_comparison, draw_curves, facet_size
from icl_bench.analysis.report.break_even.scores import scores_blocks
from icl_bench.analysis.report.break_even.variants import schedule_blocks, similar_shots_blocks
from icl_bench.analysis.report.break_even.wordings import is_papers_protocol, wording_table, wording_variants
from icl_bench.analysis.report.drawing import Styles, draw_by_shots
from icl_bench.analysis.report.protocol import cells_of, with_protocol
from icl_bench.analysis.sentences import interval_text, p_text, sentence, size_text
from icl_bench.analysis.statistics.across_datasets import median_crossing
from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.analysis.statistics.differences import holm
from icl_bench.tracking.runs import NONE, Run

MOST_SENTENCES, MOST_CURVES, MOST_RIVALS = 8, 7, 6
PARTS = {"specialised": "Tuned methods", "general": "Prompts", "combined": "Combined methods"}
SPENT = {
    "Labels used": ("labels_used", 1, 0),
    "Teacher calls": ("teacher_calls", 1, 0),
    "Teacher (s)": ("teacher_seconds", 1, 1),
    "Training (s)": ("train_seconds", 1, 1),
    "Prediction (ms)": ("seconds_per_prediction", 1000, 1),
    "Tokens each": ("tokens_per_prediction", 1, 0),
}
"""By heading: the metric, its scale and its decimals."""


def break_even_sections(runs: Sequence[Run], metric: str, prices: Prices) -> dict[str, list[Block]]:
    styles = curve_styles(found := panels(runs, metric))
    best = list(filter(None, map(best_against_best, found)))
    first = headlines(found, best)
    main = {panel.name: _main_curves(panel) for panel in found}
    pairs = {panel.name: [item for item in panel.comparisons if item.general in main[panel.name]] for panel in found}
    sections: dict[str, list[Block]] = {
        "Best against best": headline_blocks(first, best, metric, styles),
        "Scores": scores_blocks(found, metric),
        "Across datasets": across_blocks(found, first, styles),
        "Score against cost": cost_blocks(found, metric, prices, styles),
        "Method against method": with_protocol([_points(found, pairs), wording_table(found, best)], cells_of(styles)),
        "Similar against random shots": similar_shots_blocks(found, metric, styles),
        "Instruction-tuning schedules": schedule_blocks(found, metric, styles),
    }
    for panel in found:
        style = {curve.name: styles[curve] for curve in panel.curves}
        blocks = _blocks(panel, main[panel.name], pairs[panel.name], metric, style)
        blocks.append(_compute(panel, metric, prices))
        sections[f"Break-even on {panel.title}"] = with_protocol(blocks, cells_of(panel.curves))
    return sections


def _main_curves(panel: Panel) -> list[Curve]:
    """Of several wordings and scoring rules, the paper's stands for all. The table of wordings has the others.

    Beside a prompt with today's defaults it does not, as it may be an older run of the same command.
    """

    def is_default(curve: Curve) -> bool:
        return curve.settings["scoring"] == "auto" or "method.whole_replies" in curve.settings

    groups = [group for group in wording_variants(panel) if any(map(is_papers_protocol, group))]
    groups = [group for group in groups if not any(map(is_default, group))]
    variants = [curve for group in groups for curve in group if not is_papers_protocol(curve)]
    return [curve for curve in panel.curves if curve not in variants]


def _blocks(panel: Panel, curves: list[Curve], pairs: list[Comparison], metric: str, style: Styles) -> list[Block]:
    compared = [comparison for comparison in pairs if comparison.result]
    lines = list(map(sentence, pairs))
    if not pairs:
        lines = [
            "There is no break-even point to find: that takes a tuned method and a prompt that works, with the same "
            "dataset, split and test_size."
        ]
    zones = [
        _zones(panel, ours, group, style)
        for ours, group in grouped(compared, lambda item: item.specialised).items()
        if len(ours.sizes) > 1
    ]
    return [
        Text([*panel.left_out, *(lines if len(lines) <= MOST_SENTENCES else [])]),
        _overview(panel, curves, style, metric),
        _shots(panel, style, metric),
        _variance(panel, compared),
        _forecasts(panel, metric),
        *zones,
    ]


def _zones(panel: Panel, ours: Curve, pairs: list[Comparison], style: Styles) -> Figure:
    about = f"Where {ours.title} overtakes each other method on {panel.title}. In the white zone it has no "
    about += f"lasting lead. Curves are means ± one standard deviation over seeds. {OPEN_ENDS}"
    strongest = sorted(pairs, key=lambda item: item.lead.difference.mean if item.lead else math.inf)[:MOST_RIVALS]
    if len(pairs) > MOST_RIVALS:
        about += f" These are the {MOST_RIVALS} strongest of {len(pairs)}. The others can be drawn with --where."
    facets = [
        Facet(f"against {item.general.title}", partial(draw_comparison, item, style))
        for item in pairs
        if any(item is kept for kept in strongest)
    ]
    return Figure(f"zones-{panel.name}-{ours.name}", about, facets, (COLUMN_WIDTH, 2.3), share_x=False, named=True)


def _overview(panel: Panel, curves: list[Curve], style: Styles, metric: str) -> Figure:
    """Many curves are parted by side, and each side shows as many as can be told apart."""
    parts, about = {panel.title: curves}, f"Mean {METRICS[metric]} on {panel.title}, "
    about += "± one standard deviation over seeds."
    if len(curves) > MOST_CURVES:
        parts = grouped(curves, lambda curve: PARTS.get(curve.role, PARTS["specialised"]))
    for title, own in parts.items():
        if len(own) > 2 * MOST_CURVES:
            best = sorted(own, key=lambda curve: -curve.mean(curve.sizes[-1]))[: 2 * MOST_CURVES]
            parts[title] = [curve for curve in own if curve in best]
            about += f" {title}: the {len(best)} best of {len(own)}."
    if (prompts := parts.get(PARTS["general"])) and all(curve.flat for curve in prompts):  # they make no panel
        every = [curve for curve in panel.curves if curve.flat]
        strongest = max(every, key=lambda curve: curve.mean(curve.sizes[-1]))
        parts = {title: [*own, strongest] for title, own in parts.items() if own is not prompts}
        about += f" Of {len(every)} prompts, the best is shown." * (len(every) > 1)
    facets = [
        Facet(title, partial(draw_curves, own, style, ahead=own), title)
        for title, own in parts.items()
        if any(len(curve.sizes) > 1 for curve in own)
    ]
    size = facet_size([curve.title for curve in own] for own in parts.values())
    return Figure(f"curves-{panel.name}", about, facets, size, share_x=False, named=True)


def _shots(panel: Panel, style: Styles, metric: str) -> Figure:
    prompted = (curve for curve in panel.curves if curve.role == "general" and curve.example.params["shots"] != NONE)
    groups = grouped(prompted, lambda curve: settings(curve.example, ("seed", "train_size", "shots")))
    groups = {key: own for key, own in groups.items() if len(own) > 1}
    names, scores = distinct_names(groups, method_title), defaultdict[int, dict[str, list[float]]](dict)
    lines = {
        names[key]: style[min(own, key=_shots_of).name] | {"label": f" {names[key]}"} for key, own in groups.items()
    }
    for key, own in groups.items():
        for curve in own:
            scores[_shots_of(curve)][names[key]] = list(curve.scores(curve.sizes[-1]).values())
    draw = partial(draw_by_shots, dict(sorted(scores.items())), lines, axis_title(panel.curves[0]))
    facets = [Facet(panel.title, draw, panel.name)] if scores else []
    about = f"Mean {METRICS[metric]} on {panel.title} by the number of shots, ± one standard deviation over seeds."
    return Figure(f"shots-{panel.name}", about, facets, facet_size([names.values()]), named=True)


def _shots_of(curve: Curve) -> int:
    return int(curve.example.params["shots"])


def _points(found: Sequence[Panel], pairs: dict[str, list[Comparison]]) -> Table:
    """The paper's Table 2, and the median of each crossing that several datasets have."""
    titles, counted = contender_titles(found), [panel.name for panel in one_per_dataset(found)]
    cells: dict[tuple[str, str], dict[str, str]] = {}
    results: dict[tuple[str, str], list[BreakEven]] = {}
    for panel in found:
        for item in pairs[panel.name]:
            if result := item.result:
                ours, theirs = titles[item.specialised], titles[item.general]
                cells.setdefault((panel.title, ours), {})[theirs] = size_text(result.on_average, result)
                results.setdefault((ours, theirs), []).extend([result] * (panel.name in counted))
    for (ours, theirs), own in sorted(results.items(), key=lambda item: -len(item[1])):
        if len(own) > 1:
            median = bounds_text(median_crossing(own).bounds)
            cells.setdefault((f"Median of {len(own)} datasets", ours), {})[theirs] = median
    rivals = sorted({name for row in cells.values() for name in row})
    return Table(
        "break-even",
        "Labels until the row's method is ahead of the column's on average.",
        ["Dataset", "Tuned method", *rivals],
        [[*names, *(row.get(rival, "") for rival in rivals)] for names, row in cells.items()],
        headings=1,
    )


def _variance(panel: Panel, compared: Sequence[Comparison]) -> Table:
    rows = []
    for item, p in zip(compared, holm([item.lead.p if item.lead else math.nan for item in compared]), strict=True):
        assert item.result and item.result.last_gap
        result = item.result
        average, beyond = result.on_average, result.beyond_deviation
        extra = "unknown"
        if math.isfinite(beyond) and beyond > result.sizes[0]:
            extra = f"{'at least ' if result.at_most else ''}{beyond - average:,.0f}"
        elif math.isinf(beyond) and math.isfinite(average):
            extra = f"more than {result.sizes[-1] - average:,.0f}"
        share = f"{'at most ' * result.at_most}{100 * average / panel.train_rows:.3g}" * math.isfinite(average)
        rows.append(
            {
                "Tuned method": item.specialised.title,
                "Against": item.general.title,
                "On average": size_text(average, result),
                "95% interval": interval_text(result),
                "Of training rows (%)": share,
                "Beyond deviation": size_text(beyond, result),
                "Extra labels": extra,
                "Seeds": str(result.seeds),
                "Main error": result.dominant or "",
                "Lead": f"{100 * item.result.last_gap.mean:z.1f}",
                "p": p_text(p),
            }
        )
    caption = (
        f"Each crossing on {panel.title}, and the extra labels from a lead on average to one beyond both deviations. "
        "Each interval holds for its own row. The lead, in points, is at the largest size, and its p-value has Holm's "
        "correction for this table."
    )
    return Table.of(f"variance-{panel.name}", caption, rows, headings=1)


def _forecasts(panel: Panel, metric: str) -> Table:
    return Table(
        f"forecast-{panel.name}",
        f"A forecast, and no measurement: the {METRICS[metric]} (%) to expect on {panel.title} from more labels.",
        ["Method", "Labels", "Forecast", "95% interval"],
        [
            [curve.title, f"{size:,}", f"{100 * score:.1f}", f"{100 * low:.1f} to {100 * high:.1f}"]
            for curve in panel.curves
            for size, score, low, high in curve.forecasts
        ],
    )


def _compute(panel: Panel, metric: str, prices: Prices) -> Table:
    taught = any("teacher_calls" in curve.example.metrics for curve in panel.curves)
    rows: list[dict[str, str]] = []
    means = {}
    for curve in panel.curves:
        for size, runs in curve.runs.items():
            row = {"Method": curve.title, "Labels at hand": f"{size:,}"}
            row |= {
                f"{METRICS[metric]} (%)": (score := spread([*curve.scores(size).values()])),
                "Seeds": str(len(runs)),
            }
            for heading, (name, scale, digits) in SPENT.items():
                if taught or not name.startswith("teacher"):
                    row[heading] = f"{scale * curve.mean(size, name):,.{digits}f}" if curve.scores(size, name) else ""
            row["Cost"] = cost_text(cost.total) if (cost := cost_of(curve, size, prices)) else ""
            means[len(rows), 2] = float(score.split()[0])
            rows.append(row)
    caption = (
        f"Quality beside compute on {panel.title}, with the best mean at each size in bold. Times are those of "
        "whatever machine made each run, and the cost is that of the figure of score against cost."
    )
    bold = best_cells(means, lambda at, _: rows[at]["Labels at hand"])
    return Table.of(f"compute-{panel.name}", caption, rows, bold=bold)
