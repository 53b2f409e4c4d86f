"""From a file's cells to each row's set of labels, and telling a row of no class from one that is not labelled."""

from collections.abc import Collection, Sequence
from itertools import compress, takewhile
from typing import Any, Literal

from icl_bench.data.formats.base import as_text
from icl_bench.data.label_columns import ticked
from icl_bench.data.label_lists import NO_CLASS, Splitting, as_vote, printed_list
from icl_bench.data.labels import NO_VALUE, NULLS
from icl_bench.data.read_rows import FileRows
from icl_bench.data.spelling import label_key, normalise_text, some
from icl_bench.data.tables import Table
from icl_bench.errors import InputError
from icl_bench.terminal import count

Empty = Literal["none", "unlabelled"]
FEW_EMPTY = 0.1
"""Up to this share of the rows, either reading of an empty cell changes a score little."""
BY_CHANCE = 1e-6
"""Empty lists at a file's end are not there by chance, if that is less likely than this."""
ASK = "If they have no class, pass dataset.empty=none. If they are not labelled yet, pass dataset.empty=unlabelled."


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


def split_cells(found: FileRows, column: str, separators: Sequence[str], described: Collection[str]) -> None:
    """Makes a set of each vote, which is a cell as it stands. Without `separators`, they are found."""
    cells, marks = found.labels(), [mark.replace(r"\n", "\n").replace(r"\t", "\t") for mark in separators]
    found.says_no_class |= all(printed_list(cell) is not None for cell in cells)
    found.splitting = splitting = Splitting.of(cells, marks, described)
    numbered = enumerate(found.table.class_names.get(f"{normalise_text(column)}[]", ()))
    named = {str(number): name for number, name in numbered}
    found.relabel({cell: as_vote(named.get(own, own) for own in splitting.names(cell)) for cell in cells})
    if splitting.whole and not described:
        found.remarks.append(
            f"Read {some(list(map(repr, splitting.whole)))} as one label each, as their parts never stand apart. To "
            "part them, pass \"dataset.separator=','\"."
        )


def settle_empty_rows(found: FileRows, where: str, blank: Sequence[bool], meaning: Empty | None, lists: bool) -> None:
    """`meaning` is that of the `blank` rows or, if there are none, of the empty `lists`."""
    no_class = [row.votes == (NO_CLASS,) for row in found.rows]
    if not any(blank):
        if meaning == "unlabelled":
            found.relabel({NO_CLASS: ""})
        elif meaning is None and lists:
            _refuse_unfinished_lists(where, no_class)
        return
    if meaning is None and not found.says_no_class and not any(no_class) and _blanks_have_no_class(where, blank):
        meaning = "none"
        found.remarks.append(
            f"Read {count(sum(blank), 'empty label cell')} as no class. If those rows are not labelled yet, pass "
            "dataset.empty=unlabelled."
        )
    for row in compress(found.rows, blank) if meaning == "none" else ():
        row.votes = (NO_CLASS,)


def _blanks_have_no_class(where: str, blank: Sequence[bool]) -> bool:
    """In a file that has no other way to say that a row has no class. `blank` is [row].

    Whoever labels a file from the top leaves the blanks at its end.
    """
    if sum(blank) == _at_the_end(blank):
        return False
    if sum(blank) <= FEW_EMPTY * len(blank):
        return True
    raise InputError(
        f"{where} has several labels a row, and is empty in {sum(blank):,} of {count(len(blank), 'row')}. {ASK} If "
        "there are both kinds, write none into those of no class."
    )


def _refuse_unfinished_lists(where: str, empty: Sequence[bool]) -> None:
    """doccano exports an empty list for each row that nobody has reached."""
    last, rows = _at_the_end(empty), len(empty)
    if ((sum(empty) - last + 1) / (rows - last + 2)) ** last < BY_CHANCE and last >= 10:
        raise InputError(f"{where} has no label in any of its last {last:,} rows. {ASK}")


def _at_the_end(marked: Sequence[bool]) -> int:
    return sum(takewhile(bool, reversed(marked)))
