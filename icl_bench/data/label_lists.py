"""Several labels a row: how a cell holds them, and how a file shows that it has them.

Once a file is known to have several labels a row, each vote of a row is a whole set, as JSON text.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from icl_bench.data.formats.base import as_text
from icl_bench.data.labels import as_number, list_like
from icl_bench.data.spelling import label_key, some
from icl_bench.errors import InputError
from icl_bench.safe_csv import FORMULA
from icl_bench.terminal import count

NO_CLASS = "[]"
"""The vote of a row that has none of the labels."""
PLAIN = ("|", ";", "#", "\n", ",")
"""The separators that are found unasked. Names often hold the others: a slash, an "and" or a space."""
QUOTED = r"""'([^']*)'|"([^"]*)\""""
PRINTED = re.compile(rf"(?:[\[{{]|c?\()\s*(?:(?:{QUOTED})[\s,]*)*[\]}})]")
"""Texts in a list, a set or a tuple, as Python, NumPy, JSON or R print them."""
BRACKETED = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}")
"""With few quotes or none, as numbers are printed, and PostgreSQL's and Spark's arrays."""


class SeveralLabels(InputError):
    """Met in a file that was being read as having one label a row."""

    def __init__(self, where: str, example: object) -> None:
        super().__init__(f"{where} has several labels in one cell: {str(example)[:80]}. Pass dataset.labels=several.")


def as_vote(names: Iterable[str]) -> str:
    return json.dumps(sorted(set(names) - {""}), ensure_ascii=False)


def names_in(vote: str) -> list[str]:
    return json.loads(vote)


def as_cell(names: Sequence[str]) -> str:
    """For a table whose cells are text. `split_cell` reads it back."""
    if names and not any(re.search(r"[|;#\n,\[{'\"]|^c?\(", name) or FORMULA.match(name) for name in names):
        return "; ".join(names)
    return json.dumps(list(names), ensure_ascii=False)


def printed_list(cell: str) -> list[str] | None:
    """The labels of a cell that is a whole list in brackets, or else None."""
    if not cell.endswith(("]", "}", ")")):
        return None
    with suppress(ValueError, RecursionError):
        value = json.loads(cell)
        value = value.get("choices") if isinstance(value, dict) else value  # as in Label Studio's CSV export
        if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
            return list(map(as_text, value))
    if PRINTED.fullmatch(cell):
        return [(single or double).strip() for single, double in re.findall(QUOTED, cell)]
    if found := BRACKETED.fullmatch(cell):
        inner = found[1] or found[2] or ""
        parts = inner.split() if re.fullmatch(r"[\d\s]*", inner) else re.findall(r'\s*("[^"]*"|[^,]+)', inner)
        return [part.strip("'\" ") for part in parts]
    return None


def split_cell(cell: str, separators: Sequence[str] = PLAIN, whole: Collection[str] = ()) -> list[str]:
    """The labels in a cell. `whole` has the `label_key` of each name that holds a separator, and is one label."""
    if (listed := printed_list(cell)) is not None:
        return list(filter(None, listed))
    marks = "|".join("#(?=[^#|;,])" if mark == "#" else re.escape(mark) for mark in separators)  # as in C#
    pieces, names = re.split(f"({marks})", cell) if marks else [cell], []
    while pieces:
        ends = range(len(pieces), 1, -2) if whole else ()
        end = next((end for end in ends if label_key("".join(pieces[:end])) in whole), 1)
        names.append("".join(pieces[:end]).strip())
        pieces = pieces[end + 1 :]
    return list(filter(None, names))


def separators_shown(cells: Counter[str]) -> tuple[str, ...]:
    """Those that part a cell into labels which also stand alone, or in other places of other cells.

    Where another one does, a comma is more likely part of a name, so it must also part a fifth of its cells so.
    """
    found: list[str] = []
    for mark in PLAIN:
        pieces = Counter[str]()
        for cell, rows in cells.items():
            pieces.update(dict.fromkeys(split_cell(cell, found) if printed_list(cell) is None else (), rows))
        parts = {piece: list(map(label_key, split_cell(piece, [mark]))) for piece in pieces}
        places = Counter(part for part, _ in {(part, at) for own in parts.values() for at, part in enumerate(own)})
        known = {own[0] for own in parts.values() if len(own) == 1} | {part for part in places if places[part] > 1}
        known |= {label_key(name) for cell in cells for name in printed_list(cell) or ()}
        parted = [piece for piece, own in parts.items() if len(set(own)) > 1]
        lists = [piece for piece in parted if known.issuperset(parts[piece])]
        if lists and (mark != "," or not found or 5 * len(lists) >= len(parted)):
            found.append(mark)
    return tuple(found)


def refuse_lists(where: str, cells: Counter[str]) -> None:
    """With `SeveralLabels` if the cells hold such, or with a question if they may as well name single classes."""
    if not (suspects := list_like(cells)):
        return
    if any(len(printed_list(cell) or ()) > 1 for cell in suspects) or (
        separators_shown(cells) and any(as_number(cell) is None for cell in suspects)
    ):
        raise SeveralLabels(where, suspects[0])
    marks = (mark for mark in (*PLAIN, "/", "+", "&", " and ", " ") if mark in suspects[0])
    raise InputError(
        f"{where}, in {count(sum(map(cells.__getitem__, suspects)), 'row')}, may have several labels in one cell: "
        f'{some(list(map(repr, suspects)), 3)}. If so, pass "dataset.separator={next(marks, ";")!r}". If each such '
        "cell is the name of one class, pass dataset.labels=one."
    )


def separators_of(cells: Counter[str]) -> tuple[str, ...]:
    """Of a file that is known to have several labels a row. Where it shows none, the first that any cell has."""
    bare = [cell for cell in cells if printed_list(cell) is None]
    return separators_shown(cells) or next(((own,) for own in PLAIN if any(own in cell[:-1] for cell in bare)), ())


def names_with_commas(cells: Iterable[str], separators: Sequence[str]) -> list[str]:
    """Where commas part the labels: each run of parts that are never seen apart, as in `Shipping, delivery`.

    A part with an underscore is an identifier, and so a whole name.
    """
    if "," not in separators:
        return []
    others, bare = [mark for mark in separators if mark != ","], [cell for cell in cells if printed_list(cell) is None]
    lists = [piece.split(",") for cell in bare for piece in split_cell(cell, others)]
    before, after = defaultdict(set), defaultdict(set)
    for first, second in (pair for own in lists for pair in pairwise(["", *map(label_key, own), ""])):
        after[first].add(second)
        before[second].add(first)
    found = set()
    for own in lists:
        runs = [own[:1]]
        for first, second in pairwise(own):
            keys = label_key(first), label_key(second)
            if all(keys) and "_" not in first + second and (after[keys[0]], before[keys[1]]) == ({keys[1]}, {keys[0]}):
                runs[-1].append(second)
            else:
                runs.append([second])
        found |= {",".join(run).strip() for run in runs if len(run) > 1}
    return sorted(found)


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
