"""Sheets of rows to label: writing them, and reading what was typed, however a spreadsheet has saved it."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from icl_bench.advice.labelling.unlabelled import Unlabelled
from icl_bench.data.corpus import text_key
from icl_bench.data.formats.base import ReadOptions, Rows, as_text
from icl_bench.data.formats.delimited import DELIMITERS
from icl_bench.data.label_lists import as_vote, refuse_lists
from icl_bench.data.label_sets import Splitting, Ticks
from icl_bench.data.spelling import label_key, normalise_text, some
from icl_bench.data.tables import Table, open_table
from icl_bench.data.writers.base import CannotHold
from icl_bench.data.writers.json_rows import JsonLinesWriter
from icl_bench.data.writing import WRITERS, new_columns, writer_for
from icl_bench.errors import InputError
from icl_bench.files import write_atomically
from icl_bench.safe_csv import inert, without_apostrophe
from icl_bench.written import numbered_names

GUESS_COLUMNS = ["suggested_label", "confidence", "suggested_by", "original_guess"]
"""The last repeats the first, so that any copy of the sheet shows which guesses were corrected."""


class Typed(NamedTuple):
    key: str  # of the row's text
    label: str
    place: str  # the file and the line, for a message


@dataclass(frozen=True)
class Sheets:
    """A sheet has the file's own columns and `line`, in the file's own format where that can be edited."""

    rows: Unlabelled
    width: int  # the number of text columns
    label: str | tuple[str, ...]  # the column's name as the user gave it, or that of each label's own column

    def write(self, stem: Path, rows: Sequence[int], guesses: Sequence[Sequence[Any]] = ()) -> Path:
        """Those of the rows, with nothing in the label column, and perhaps with their cells of GUESS_COLUMNS.

        An earlier file may hold someone's labels by now, so one that differs is left, and the new one gets a number.
        """
        table, further = self.rows.table, [at for at in range(len(self.headings)) if not self._is_copied(at)]
        emptied = {table.places[at] for at in range(self.width, len(self.headings)) if self._is_copied(at)}

        def source() -> Rows:
            yield 0, table.header
            for number, row in enumerate(rows, start=1):
                yield number, [None if at in emptied else cell for at, cell in enumerate(self.rows.cells[row])]

        def more() -> Iterator[list[Any]]:
            for number, row in enumerate(rows):
                own = [*self.rows.texts[row], *[None] * len(self._labels)]
                yield [self.rows.lines[row], *(own[at] for at in further), *(guesses[number] if guesses else ())]

        names = [self._line_column, *(self.headings[at] for at in further), *(self._guess_columns if guesses else ())]
        delimiter = table.delimiter if table.delimiter in DELIMITERS else ","
        part = replace(table, source=source, header_line=0, delimiter=delimiter, sheet=None)
        try:
            (writer := writer_for(part, stem.with_suffix(self._ending))).check()
        except CannotHold:
            writer = writer_for(part, stem.with_suffix(".csv"))
        stem.parent.mkdir(parents=True, exist_ok=True)
        writer.write(content := BytesIO(), dict.fromkeys(names, str), more())
        paths = (writer.out.with_stem(name) for name in numbered_names(stem.name))
        if not (out := next(path for path in paths if not path.exists() or _holds(path, content))).exists():
            write_atomically(out, content.getvalue())
        return out

    def typed(self, path: Path, keys: Mapping[str, str]) -> Iterator[Typed]:
        """The labels in the label column, and the corrected guesses. `keys` are those of the texts written, by `line`.

        A spreadsheet changes some texts, such as `007` or `1/2`, so a text that was not written is known by its line.
        """
        try:
            table, written = self._opened(path), set(keys.values())
            header = [normalise_text(without_apostrophe(name)) for name in table.header]
            repeated_header = list(map(normalise_text, self.headings))
            guess = [header.index(name) for name in self._guess_columns[::3] if name in header]
            ticks = Ticks(table, self.width, len(self._labels), ()) if len(self._labels) > 1 else None
            for line, cells in table.rows():
                picked = [as_text(without_apostrophe(as_text(own))) for own in table.pick(line, cells)]
                if list(map(normalise_text, picked)) == repeated_header:
                    continue
                text, label = picked[: self.width], "".join(ticks.votes(line, picked)) if ticks else picked[-1]
                if not label and len(guess) == 2:
                    now, before = (without_apostrophe(as_text(cells[place])) for place in guess)
                    label = now if label_key(now) != label_key(before) else ""
                if not label:
                    continue
                if (key := text_key(tuple(text)).hex()) not in written:
                    with suppress(ValueError, KeyError):
                        key = keys[re.sub(r"\D", "", label_key(as_text(cells[header.index(self._line_column)])))]
                yield Typed(key, label, f"{path.name}, line {line}")
        except InputError as error:  # whose remedies are options for the user's own file
            parts = re.split(r"(?<=\.) ", str(error))
            cause = " ".join(part for part in parts if not re.search("dataset[.]|columns[=.]", part))
            remedy = f"Save it as UTF-8 or as a workbook, with the columns {some(self.headings)}."
            raise InputError(f"{cause} {remedy}") from error

    @cached_property
    def headings(self) -> list[str]:
        """Of the texts and the label. A column whose name can't find it is added once more, under another."""
        table, found = self.rows.table, list[str]()
        for at in range(self.width + len(self._labels) * self.rows.has_label_column):
            own = ".".join([table.header[table.places[at]], *table.keys.get(at, ())])
            other = new_columns([*table.header, *found], ["text" if at < self.width else "label"], "_")[0]
            found.append(own if self._is_named(at) else other)
        return found if self.rows.has_label_column else [*found, *self._labels]

    @property
    def _labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    def _is_named(self, at: int) -> bool:
        names = list(map(normalise_text, self.rows.table.header))
        return bool(name := names[self.rows.table.places[at]]) and names.count(name) == 1

    def _is_copied(self, at: int) -> bool:
        """Whether the file's own column serves. Only JSON keeps a text nested, and nobody types a nested label."""
        if at >= self.width and not self.rows.has_label_column:
            return False
        nests = at < self.width and issubclass(WRITERS[self._ending], JsonLinesWriter)
        return self._is_named(at) and (nests or at not in self.rows.table.keys)

    @property
    def _ending(self) -> str:
        ending = self.rows.table.path.suffix.lower()
        return ending if ending in WRITERS and ending != ".parquet" else ".xlsx"

    @cached_property
    def _line_column(self) -> str:
        return new_columns([*self.rows.table.header, *self.headings], ["line"], "_")[0]

    @cached_property
    def _guess_columns(self) -> list[str]:
        return new_columns([*self.rows.table.header, *self.headings], GUESS_COLUMNS, "_")

    def _opened(self, path: Path) -> Table:
        """In CSV, a heading such as @message has got an apostrophe, which some spreadsheets keep."""
        with suppress(InputError):
            return open_table(path, {"columns": list(map(inert, self.headings))}, ReadOptions(quote='"'))
        return open_table(path, {"columns": self.headings}, ReadOptions(quote='"'))


def _holds(path: Path, content: BytesIO) -> bool:
    """Two workbooks with the same cells differ in the time at which they were saved."""
    if path.suffix != ".xlsx":
        return path.read_bytes() == content.getvalue()
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as old, zipfile.ZipFile(content) as new:
        return old.read("xl/worksheets/sheet1.xml") == new.read("xl/worksheets/sheet1.xml")
    return False


def as_label(cell: str, classes: Mapping[str, str], splitting: Splitting | None) -> str:
    """The class that was typed or, with `splitting`, the set. `classes` has them by each spelling's `label_key`."""
    if not splitting:
        return classes.get(label_key(cell), cell)
    return as_vote(as_label(name, classes, None) for name in splitting.names(cell))


def as_classes(
    typed: Sequence[Typed], classes: Mapping[str, str], closed: bool, splitting: Splitting | None = None
) -> dict[str, str]:
    """`as_label` for each text. If `closed`, there is no class but `classes`."""
    named = [one._replace(label=own) for one in typed for own in splitting.names(one.label)] if splitting else typed
    strays = [one for one in named if label_key(one.label) not in classes]
    if strays and not splitting:
        refuse_lists(strays[0].place.rpartition(",")[0], Counter([*classes.values(), *(one.label for one in strays)]))
    if closed and strays:
        close = get_close_matches(label_key(strays[0].label), classes, n=1)
        others = list(dict.fromkeys(repr(one.label) for one in strays[1:]))
        raise InputError(
            f"{strays[0].place} has the label {strays[0].label!r}, which is no class"
            + (f"; so do {len(strays) - 1:,} more rows, with {some(others)}. " if others else ". ")
            + (f"Did you mean {classes[close[0]]!r}? " if close else "")
            + f"Correct it or empty the cell, or add it with --classes. The classes are: "
            f"{some(sorted(set(classes.values())), 20)}."
        )
    found: dict[str, Typed] = {}
    for one in typed:
        one = one._replace(label=as_label(one.label, classes, splitting))
        if label_key((first := found.setdefault(one.key, one)).label) != label_key(one.label):
            raise InputError(
                f"One text has the label {first.label!r} in {first.place}, and {one.label!r} in {one.place}. Keep one."
            )
    return {key: one.label for key, one in found.items()}
