"""The votes in a row's label cell: one for each rater who gave a label, and none for one who skipped the text.

Label Studio's JSON export keeps a skipped annotation, with `was_cancelled` and whatever was selected at the time.
Argilla keeps drafts and discarded responses. Its flat export has their states in `QUESTION.responses.status`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from icl_bench.data.formats.base import as_text
from icl_bench.data.label_lists import QUOTED, SeveralLabels, as_vote
from icl_bench.data.spelling import normalise_text
from icl_bench.data.tables import Table, descend
from icl_bench.errors import InputError
from icl_bench.terminal import count

OF_A_RATER = {"result", "was_cancelled", "completed_by", "user_id", "user", "annotator", "rater", "worker_id"}
"""The keys that show an object to be one person's annotation."""
WITHDRAWN = {"discarded", "draft"}
PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED})[\s,]*)*\]")
"""A list of texts in a CSV cell, as Python, NumPy or JSON print it."""


class Annotations:
    """Reads the wanted column `at` of a table's rows. With `several` labels a row, a list is one vote."""

    def __init__(self, table: Table, at: int, several: bool = False) -> None:
        self._several, self.rated = several, False  # whether any cell holds raters' annotations
        self._table, self._at, self._keys = table, at, table.keys.get(at, ())
        places = {normalise_text(name): place for place, name in enumerate(table.header)}
        self._states = places.get(normalise_text(f"{table.header[table.places[at]]}.status"))
        self._cancelled = places.get("was_cancelled")
        self._status = places.get("status") if "annotation_agent" in places else None  # Argilla 1
        self._lists: Counter[bool] = Counter()  # of bare labels, by whether they repeat one
        self._first_list: tuple[int, list[Any]] | None = None
        self.withdrawn = 0
        self.no_objects: set[int] = set()  # the lines with an empty list: of labels, or of raters if any row has those

    def votes(self, line: int, cells: Sequence[Any]) -> tuple[str, ...]:
        cell = cells[self._table.places[self._at]]
        cell = cell if self._several and self._states is None else _unprinted(cell)
        if (self._cancelled is not None and as_text(cells[self._cancelled]).lower() in ("true", "1")) or (
            self._status is not None and as_text(cells[self._status]).lower() in WITHDRAWN
        ):
            self.withdrawn += 1
            return ()
        if not self._keys and not isinstance(cell, list | dict):
            return (label,) if (label := as_text(cell)) else ()
        states = None if self._states is None else _unprinted(cells[self._states])
        if isinstance(cell, list) and isinstance(states, list) and len(states) == len(cell):
            given = [value for value, state in zip(cell, states, strict=True) if state not in WITHDRAWN]
            self.withdrawn += len(cell) - len(given)
            values = [descend(value, self._keys) for value in given]
        else:
            values = list(self._values(line, cell, self._keys))
        if self._several:
            return tuple(as_vote(self._names(line, value)) for value in values)
        for value in values:
            if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
                raise SeveralLabels(self._where(line), value)
            if isinstance(value, list | dict):
                raise self._table.not_one_value(line, self._at, value)
        return tuple(filter(None, map(as_text, values)))

    def refuse_lists_of_labels(self) -> None:
        """Once all rows are read. Raters often agree, whereas a row's several labels never repeat."""
        if self._first_list and self._lists[False] >= self._lists[True]:
            raise SeveralLabels(self._where(self._first_list[0]), self._first_list[1])

    def _names(self, line: int, value: Any) -> list[str]:
        """A list that mixes texts and numbers is a span of the text, as [0, 5, "ORG"]."""
        if isinstance(value, dict) or (isinstance(value, list) and {str, int} <= set(map(type, value))):
            raise self._table.not_one_value(line, self._at, value)
        if isinstance(value, list):
            return [name for item in value for name in self._names(line, item)]
        return [as_text(value)]

    def _where(self, line: int) -> str:
        return f"{self._table.path.name}, row {line}"

    def _values(self, line: int, cell: Any, keys: Sequence[str]) -> Iterator[Any]:
        if isinstance(cell, dict) and isinstance(cell.get("user_id"), list):  # Parquet has such a list by column
            cell = [dict(zip(cell, values, strict=True)) for values in zip(*cell.values(), strict=False)]
        items = cell if isinstance(cell, list) else [cell]
        if any(isinstance(item, dict) and not OF_A_RATER.isdisjoint(item) for item in items):
            given = [item for item in items if not _is_withdrawn(item)]
            self.withdrawn, self.rated = self.withdrawn + len(items) - len(given), True
            yield from (descend(item, keys) for item in given)
        elif keys and isinstance(cell, dict):
            inner = (value for key, value in cell.items() if normalise_text(key) == keys[0])
            yield from self._values(line, next(inner, None), keys[1:])
        elif self._several:
            if items and all(isinstance(item, list) for item in items):  # one from each rater
                yield from (descend(item, keys) for item in items)
            elif keys and cell == []:
                self.no_objects.add(line)
            elif cell not in (None, ""):
                yield descend(cell, keys)
        else:
            values = [value for item in items if (value := descend(item, keys)) not in (None, "")]
            if len(values) > 1:
                different = len(set(map(as_text, values)))
                self._lists[different < len(values)] += 1
                if different > 1:
                    self._first_list = self._first_list or (line, values)
            yield from values


def _is_withdrawn(annotation: Any) -> bool:
    if not isinstance(annotation, dict):
        return False
    return bool(annotation.get("was_cancelled") or annotation.get("skipped") or annotation.get("status") in WITHDRAWN)


def _unprinted(cell: Any) -> Any:
    if isinstance(cell, str) and "[" in cell and PRINTED_LIST.fullmatch(cell.strip()):
        return [single or double for single, double in re.findall(QUOTED, cell)]
    return cell


def refuse_unaccepted_rows(table: Table, read: Sequence[str]) -> None:
    """Where an export does not tell which labels hold. `read` are the normalised names of the text and the label."""
    header = list(map(normalise_text, table.header))
    if "answer" in header and "answer" not in read:  # Prodigy gives a rejected row the label that was on offer
        found = Counter(as_text(cells[header.index("answer")]) for _, cells in table.rows())
        if found.keys() <= {"accept", "reject", "ignore", ""} and (others := found["reject"] + found["ignore"]):
            raise InputError(
                f"{table.path.name} marks {count(others, 'row')} as rejected or ignored in its column 'answer'. Pass "
                "dataset.where={answer:accept} to leave them out, or dataset.where={answer:[accept,reject,ignore]}."
            )


def refuse_pending_rows(table: Table, at: int) -> None:
    """Argilla's nested export has no state for a response, and only says whether its record has enough of them."""
    header, place = list(map(normalise_text, table.header)), table.places[at]
    if header[place] == "responses" and "status" in header:
        pending = (cells for _, cells in table.rows() if cells[header.index("status")] == "pending")
        if rows := sum(descend(cells[place], table.keys.get(at, ())) is not None for cells in pending):
            raise InputError(
                f"{table.path.name} has {count(rows, 'row')} with the status 'pending' and a response, which may be a "
                "draft or discarded. Pass dataset.where={status:completed} to leave them out, or "
                "dataset.where={status:[completed,pending]}."
            )
