"""When two spellings are the same text, label or heading."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

TYPOGRAPHY = str.maketrans("\u2010\u2011\u2013\u2212\u2018\u2019", "----''", "\ufeff\u200b\u200e\u200f\u2060\xad")
"""Hyphens and apostrophes that an editor puts in, and characters that nobody sees."""
LETTER, GAP = r"[^\W\d_]", r"(?:[_ ]+|-| - )"
SPELLINGS = [
    (re.compile(rf"(?<={LETTER}{{2}})\.$"), ""),
    (re.compile(rf"(?<={LETTER}{{2}}){GAP}(?={LETTER}{{2}})"), ""),
    (re.compile(rf"(?<={LETTER}){GAP}(?=[^\W_])|(?<=\d){GAP}(?={LETTER})"), " "),
]


def normalise_text(text: str) -> str:
    """The form in which texts, labels and headers are compared: case, spacing and Unicode form don't count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def spelling_key(spelling: str) -> str:
    """A spreadsheet may write the number 1 as 1.0."""
    return re.sub(r"^(-?\d+)(\.0+|,0)$", r"\1", normalise_text(spelling))


@lru_cache(maxsize=4096)
def label_key(spelling: str) -> str:
    """Spellings of one label have one key, as `pay_bill`, `Pay-Bill`, `PayBill` and `pay bill.` do.

    A sign that may mean something stays, as in `C++`, `A-`, `-1`, `level -1` and `1-2`.
    """
    key = spelling_key(spelling.translate(TYPOGRAPHY))
    for pattern, replacement in SPELLINGS:
        key = pattern.sub(replacement, key)
    return key


def some(classes: Sequence[str], most: int = 5) -> str:
    """Their names for a message, as in "a, b and 148 more"."""
    return ", ".join(classes[:most]) + (f" and {len(classes) - most:,} more" if len(classes) > most else "")
