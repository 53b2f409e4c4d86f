"""The page's one chart. It is drawn from the figures that the decision rests on, and from no others."""

from collections.abc import Sequence
from typing import NamedTuple

from icl_bench.advice.contenders.sweep_design import STORED
from icl_bench.advice.contenders.trials import Trial, best_of
from icl_bench.advice.decision.verdict import Kind, Situation, Standing, guessing_score


class Bar(NamedTuple):
    """Scores are fractions. `low` to `high` holds the best bar's score unless the two clearly differ."""

    role: str  # guess, best, rival or forecast
    label: str
    score: float
    low: float
    high: float
    note: str = ""


def bars(trials: Sequence[Trial], situation: Situation, kind: Kind, shipped: Trial) -> list[Bar]:
    """Each but the best stands at its difference from the best, on the rows that both answered."""
    trained, prompt, best, gain, lead = Standing.of(trials, situation)
    top, lead_of = best.result.without(situation.rare.set_aside), situation.rare.lead

    def beside(role: str, label: str, gap: float, low: float, high: float) -> Bar:
        if kind is Kind.SMALL_TEST:
            return Bar(role, label, top.score + gap, top.score + gap, top.score + gap, "too few rows to tell")
        note = "clearly worse" if high < 0 else "clearly better" if low > 0 else "no clear difference"
        return Bar(role, label, top.score + gap, top.score + low, top.score + high, note)

    gap, behind = guessing_score(trials, situation) - top.score, 0.0
    found = [beside("guess", "Guessing, without reading the text", gap, gap - top.margin, gap + top.margin)]
    if lead and prompt is best:
        found.append(beside("rival", _name(trained), behind := -lead.mean, -lead.high, -lead.low))
    elif rival := best_of(trials, "prompt"):
        found.append(beside("rival", _name(rival), *(lead or lead_of(rival.result, best.result))[:3]))
    if shipped is not best:
        found.append(beside("rival", "The model that was saved", *lead_of(shipped.result, best.result)[:3]))
    found.append(Bar("best", _name(best), top.score, top.score, top.score, "saved for you" * (shipped is best)))
    if gain and kind in (Kind.MORE_LABELS, Kind.MORE_TIME, Kind.ENOUGH_LABELS):
        bar = beside("forecast", f"With {2 * situation.labels:,} labels", *(behind + own for own in gain))
        worth = "too small or unsure a gain" if kind is Kind.ENOUGH_LABELS else "worth the work"
        found.append(bar._replace(note=f"a forecast: {worth}"))
    return found


def _name(trial: Trial) -> str:
    if trial.title == STORED:
        return "Your large model alone"
    return "A model that has learnt from your labels" if trial.trains else "Asking a language model (prompting)"
