"""Break-even results in plain words, which claim no more than the interval shows."""

import math

from icl_bench.analysis.curves import Comparison
from icl_bench.analysis.statistics.crossing import BreakEven
from icl_bench.analysis.statistics.differences import Difference, Tested
from icl_bench.analysis.statistics.sides import Saving
from icl_bench.terminal import count

REMEDIES = {
    "seeds": "Most of the uncertainty is from the seeds: run more.",
    "test rows": "Most of the uncertainty is from the test rows, so more seeds will not help: only more labelled rows "
    "to test on will.",
    "interpolation": "Most of the uncertainty is from the gap between measured sizes: add sizes near the crossing.",
    "collapsed runs": "Most of the uncertainty is from scores that jump between sizes or seeds: run more seeds.",
}


def size_text(size: float, result: BreakEven) -> str:
    if math.isnan(size):
        return "unknown"
    if math.isinf(size):
        return "not reached"
    return f"at most {size:,.0f}" if size == result.sizes[0] else f"{size:,.0f}"


def interval_text(result: BreakEven) -> str:
    """With ≤ and > for an end that lies outside the measured sizes."""
    if math.isnan(result.interval[0]):
        return "unknown"
    outside = {result.sizes[0]: f"≤{result.sizes[0]:,.0f}", math.inf: f">{result.sizes[-1]:,.0f}"}
    return " to ".join(dict.fromkeys(outside.get(end, f"{end:,.0f}") for end in result.interval))


def crossing_text(result: BreakEven) -> str:
    """For a title, or a line of progress."""
    return size_text(result.on_average, result) + (f" ({interval_text(result)})" if result.seeds > 1 else "")


def gap_sentence(result: BreakEven) -> str:
    """About the side that is to overtake, at the largest size."""
    return f"At {result.sizes[-1]:,.0f} labels it is {gap_text(result.last_gap)}." if result.last_gap else ""


def gap_text(gap: Difference) -> str:
    sign, where = (1, "ahead") if gap.mean > 0 else (-1, "behind")
    low, high = sorted(sign * 100 * end for end in (gap.low, gap.high))
    interval = f" (95% interval{' from the test rows alone' * (gap.seeds == 1)}: {low:z.1f} to {high:z.1f})"
    return f"{100 * abs(gap.mean):.1f} points {where}" + ("" if math.isnan(low) else interval)


def p_text(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def gain_cells(tested: Tested | None) -> list[str]:
    """A paired difference in points, and its interval, for two columns of a table."""
    if tested is None:
        return ["", ""]
    mean, low, high = (f"{100 * value:z.1f}" for value in tested.difference[:3])
    return [mean, f"{low} to {high}" if tested.difference.seeds > 1 else ""]


def sentence(
    comparison: Comparison, names: tuple[str, str] | None = None, chosen: bool = False, scores: str = ""
) -> str:
    """The interval of methods that were `chosen` allows for that. `scores` stands for the sentence on the gap."""
    (ours, theirs), result = names or (comparison.specialised.title, comparison.general.title), comparison.result
    if result is None:
        return f"{ours} and {theirs} can't be compared: they have no training size in common."
    evidence = _evidence(result, chosen)
    high, size = result.interval[1], size_text(result.on_average, result)
    if math.isinf(result.on_average):
        text = f"{ours} has not overtaken {theirs} at {result.sizes[-1]:,.0f} labels, the most measured: "
        text += f"break-even is not reached ({evidence})."
    elif math.isfinite(high):
        text = f"{ours} overtakes {theirs} {'with' if result.at_most else 'at about'} {size} labels ({evidence})"
        if math.isfinite(result.beyond_deviation):
            text += f", and is ahead beyond the deviation from {size_text(result.beyond_deviation, result)}."
        else:
            text += ", but stays within the deviation."
    else:
        text = f"{ours} scored above {theirs} from {'' if result.at_most else 'about '}{size} labels, "
        text += f"but the lead may be chance ({evidence})."
    text += f" {scores}" * bool(scores)
    if math.isinf(high):
        text += f" {gap_sentence(result)}" * (not scores)
        text += f" It takes at least {result.at_least:,.0f} labels." if result.at_least else ""
    if result.crossings > (0 if math.isinf(result.on_average) else 1):
        text += f" The lead changes {count(result.crossings, 'time')}, and only one that lasts counts."
    if result.too_few_seeds:
        text += " Too few seeds" + (" to trust the interval." if result.seeds > 1 else " for an interval.")
    if result.dominant and result.interval[0] < result.interval[1]:
        text += f" {REMEDIES[result.dominant]}"
    return text


def saving_sentence(saving: Saving, method: str) -> str:
    """How many labels tuning alone needs to match the combined side's best `method`."""
    needs, text = saving.needs, f"{method} needs {count(saving.labels, 'label')} where tuning alone "
    if math.isinf(needs.on_average):
        text += f"has not caught up at {needs.sizes[-1]:,.0f}, the most measured"
    else:
        text += f"needs {'' if needs.at_most else 'about '}{size_text(needs.on_average, needs)}"
    return f"{text} ({_evidence(needs)})."


def _evidence(result: BreakEven, chosen: bool = False) -> str:
    interval = f"; 95% interval{' with the choice of the best' * chosen}: {interval_text(result)}"
    return count(result.seeds, "seed") + interval * (result.seeds > 1)
