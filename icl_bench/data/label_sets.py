"""From a file's cells to each row's set of labels, and telling a row of no class from one that is not labelled."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal, Self

from icl_bench.data.formats.base import as_text
from icl_bench.data.label_columns import ticked
from icl_bench.data.label_lists import PLAIN, as_vote, names_with_commas, separators_of, split_cell
from icl_bench.data.labels import NO_VALUE, NULLS
from icl_bench.data.spelling import label_key
from icl_bench.data.tables import Table
from icl_bench.errors import InputError
from icl_bench.terminal import count

Empty = Literal["none", "unlabelled"]
FEW_EMPTY = 0.1
"""Up to this share of the rows, either reading of an empty cell changes a score little."""
BY_CHANCE = 1e-6
"""Empty lists at a file's end are not there by chance, if that is less likely than this."""
ASK = "If they have no class, pass dataset.empty=none. If they are not labelled yet, pass dataset.empty=unlabelled."


@dataclass(frozen=True)
class Splitting:
    """How one file's cells hold their labels."""

    separators: tuple[str, ...] = PLAIN
    whole: tuple[str, ...] = ()  # the names that hold a separator
    none_is_class: bool = False

    @classmethod
    def of(cls, cells: Counter[str], separators: Sequence[str], described: Collection[str]) -> Self:
        """Without `separators`, they are found. The word `none` is no class, unless it stands beside another."""
        marks = tuple(separators) or separators_of(cells)
        whole = [name for name in described if any(mark in name for mark in marks)]
        whole += [] if described or separators else names_with_commas(cells, marks)
        lists = (set(map(label_key, cls(marks, tuple(whole), True).names(cell))) for cell in cells)
        beside = "none" in map(label_key, described) or any("none" in own and len(own) > 1 for own in lists)
        return cls(marks, tuple(whole), beside)

    def names(self, cell: str) -> list[str]:
        found = split_cell(cell, self.separators, set(map(label_key, self.whole)))
        return [name for name in found if self.none_is_class or label_key(name) != "none"]


class Ticks:
    """Reads the wanted columns from `at` on, which are headed by `names`, as one vote."""

    def __init__(self, table: Table, at: int, labels: int, missing: Collection[str]) -> None:
        self._table, self._at, self._missing = table, at, {*map(label_key, [*missing, *NO_VALUE]), *NULLS, ""}
        own = range(at, at + labels)
        self.names = [table.keys.get(place, [table.header[table.places[place]]])[-1] for place in own]
        self.says_no = False  # whether any cell does, so that a row of blanks is not labelled

    def votes(self, line: int, picked: Sequence[Any]) -> tuple[str, ...]:
        given = {}
        for name, cell in zip(self.names, map(as_text, picked[self._at :]), strict=False):
            if label_key(cell) not in self._missing:
                given[name] = ticked(cell, name)
                if given[name] is None:
                    raise InputError(
                        f"{self._table.path.name}, row {line} has {cell[:40]!r} in the column {name!r}. Each of "
                        "several label columns holds 1 or 0, yes or no, true or false, or x or nothing. If that marks "
                        "a row with no label, name it in dataset.missing."
                    )
        self.says_no |= not all(given.values())
        return (as_vote(name for name, has in given.items() if has),) if given else ()


def meaning_of_blanks(where: str, blank: Sequence[bool]) -> Empty:
    """In a file that has no other way to say that a row has no class. `blank` is [row].

    Whoever labels a file from the top leaves the blanks at its end.
    """
    if sum(blank) == _at_the_end(blank):
        return "unlabelled"
    if sum(blank) <= FEW_EMPTY * len(blank):
        return "none"
    raise InputError(
        f"{where} has several labels a row, and is empty in {sum(blank):,} of {count(len(blank), 'row')}. {ASK} If "
        "there are both kinds, write none into those of no class."
    )


def refuse_unfinished_lists(where: str, empty: Sequence[bool]) -> None:
    """doccano exports an empty list for each row that nobody has reached."""
    last, rows = _at_the_end(empty), len(empty)
    if ((sum(empty) - last + 1) / (rows - last + 2)) ** last < BY_CHANCE and last >= 10:
        raise InputError(f"{where} has no label in any of its last {last:,} rows. {ASK}")


def _at_the_end(marked: Sequence[bool]) -> int:
    return sum(takewhile(bool, reversed(marked)))
