"""How far a prompt's wording and scoring rule move the break-even point."""

from collections.abc import Sequence

from icl_bench.analysis.best_against_best import BestAgainstBest
from icl_bench.analysis.cells import distinct_names, grouped, settings
from icl_bench.analysis.curves import Curve, Panel
from icl_bench.analysis.display_names import RULES, method_title
from icl_bench.analysis.report.blocks import Table
from icl_bench.analysis.sentences import interval_text, size_text

WORDING = ("prompt", "prompt.instruction", "prompt.template", "prompt.words", "prompt.system", "model.chat")
SCORING = ("scoring", "method.max_tokens", "method.whole_replies")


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
        "the best tuned method overtakes it. The interval allows for the choice of that method.",
        ["Dataset", "Method", "Wording", "Scoring", "Score (%)", "Labels", "95% interval"],
        sorted(rows, key=lambda row: row[:2]),
        headings=2,
    )
