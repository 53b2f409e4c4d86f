"""Classes that lie on a scale, as ratings do."""

import re
from collections.abc import Sequence

from icl_bench.errors import InputError

RATING = re.compile(r"([+-]?\d+(?:\.\d+)?)(?: ?(?:stars?|/ ?\d+))?")
CUT = r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
BIN = re.compile(f"under {CUT}|{CUT} to under {CUT}|{CUT} or more")
"""As `dataset.bins` names its classes."""
MOST_RATINGS = 11
"""As from 0 to 10. More numbers than that are taken for codes."""
WORD_SCALES = (
    ("very negative", "negative", "neutral", "positive", "very positive"),
    ("very low", "low", "medium", "high", "very high"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
)


def class_values(classes: Sequence[str], order: Sequence[str] = ()) -> tuple[float, ...]:
    """[class]: its number, or its place in `order` or on a common scale of words. Empty for classes with no order."""
    names, places = ([re.sub(r"[\s_]+", " ", name).casefold() for name in own] for own in (classes, order))
    if places:
        if len(set(places)) < len(places) or not set(names) <= set(places):
            raise InputError(f"dataset.order must name each class once, from lowest to highest: {', '.join(classes)}.")
        return tuple(float(places.index(name)) for name in names)
    if not 3 <= len(set(names)) == len(names):
        return ()
    if len(bins := list(filter(None, map(BIN.fullmatch, names)))) == len(names):
        cuts = sorted({float(cut) for found in bins for cut in found.groups() if cut})
        return tuple(cuts.index(float(low)) + 1.0 if (low := found[2] or found[4]) else 0.0 for found in bins)
    values = tuple(float(found[1]) for found in map(RATING.fullmatch, names) if found)
    if len(set(values)) == len(names) <= MOST_RATINGS:
        return values
    words = next((own for own in WORD_SCALES if set(names) <= set(own)), None)
    return class_values(names, words) if words else ()
