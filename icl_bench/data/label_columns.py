"""Several labels a row, as a column of yes and no for each label."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from icl_bench.data.formats.base import as_text
from icl_bench.data.labels import as_number
from icl_bench.data.spelling import label_key, spelling_key

YES = {"true", "t", "yes", "y", "x", "\u2713", "\u2714", "\u2714\ufe0f", "checked", "wahr", "ja", "vrai", "oui"}
NO = {"false", "f", "no", "n", "-", "unchecked", "falsch", "nein", "faux", "non"}


def ticked(cell: Any, heading: str) -> bool | None:
    """None for a cell that is no yes and no no. A survey's export ticks a box with its heading."""
    if (number := as_number(value := spelling_key(as_text(cell)))) is not None:
        return {0.0: False, 1.0: True}.get(number)
    if value in YES or (value not in NO and label_key(value) == label_key(heading)):
        return True
    return False if value in NO else None


def tick_columns(header: Sequence[str], rows: Iterable[Sequence[Any]], others: Collection[int]) -> list[str]:
    """The headings, but for the places `others`, of the columns that have nothing but ticks, their lack and blanks."""
    columns = enumerate(zip(header, zip(*rows, strict=True), strict=False))
    found = {
        name: {ticked(cell, name) for cell in own if as_text(cell)} for at, (name, own) in columns if at not in others
    }
    return [name for name, values in found.items() if name and values and None not in values]
