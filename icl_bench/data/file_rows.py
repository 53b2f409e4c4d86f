"""How a user's file becomes rows."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, pairwise
from pathlib import Path
from typing import Any, Literal

from icl_bench.data.annotations import Annotations, refuse_pending_rows, refuse_unaccepted_rows
from icl_bench.data.answers import answer_of, answered, with_answer
from icl_bench.data.corpus import Text
from icl_bench.data.dataset import Dataset
from icl_bench.data.file_checks import (
    further_headers,
    heading_key,
    is_bare,
    refuse_joined_rows,
    refuse_reordered_header,
)
from icl_bench.data.formats.base import ReadOptions, Rows, as_text
from icl_bench.data.formats.workbook import merged_cells
from icl_bench.data.label_lists import (
    NO_CLASS,
    SeveralLabels,
    Splitting,
    as_vote,
    names_in,
    refuse_lists,
)
from icl_bench.data.label_sets import Empty, Ticks, settle_empty_rows, split_cells
from icl_bench.data.labels import NO_VALUE, NULLS, binned, missing_labels, refuse_scores
from icl_bench.data.read_rows import FileRows, Row
from icl_bench.data.spelling import label_key, normalise_text, some, spelling_key
from icl_bench.data.tables import Table, open_table
from icl_bench.errors import InputError
from icl_bench.terminal import count


@dataclass(frozen=True, kw_only=True)
class RowReader(Dataset, ReadOptions):
    """The keys that say how a table's cells become rows. docs/files.md describes them."""

    group: str | None = None
    where: dict[str, str | bool | tuple[str, ...]] | None = None  # only rows with these values, by column
    answer: str | None = None  # the column of a large model's stored answers
    answer_confidence: str | None = None
    missing: tuple[str, ...] | str | None = None  # the labels that mark rows with no label
    fill_down: bool | None = None  # whether an empty label cell has the label above it
    bins: tuple[float, ...] | float | None = None  # where to cut scores into classes
    labels: Literal["one", "several"] | None = None  # that a row has, whatever its cell looks like
    separator: str | tuple[str, ...] | None = None  # between the labels of a cell
    empty: Empty | None = None  # what an empty cell means among cells with several labels
    none: str | None = None  # the label of rows that are of no class
    reader_version: int = 2
    """Version 1 takes every cell as it stands, and counts no votes. It gives older runs the rows that they had."""

    @property
    def answer_columns(self) -> tuple[str, ...]:
        if self.answer_confidence and not self.answer:
            raise InputError("dataset.answer_confidence needs dataset.answer, the column of the answers.")
        return tuple(filter(None, (self.answer, self.answer_confidence)))

    @property
    def cuts(self) -> tuple[float, ...]:
        return () if self.bins is None else self.bins if isinstance(self.bins, tuple) else (self.bins,)

    @property
    def verbatim(self) -> bool:
        return self.reader_version == 1

    @property
    def says_several(self) -> bool:
        """Whether its keys do. Otherwise a file may show it."""
        several = self.labels == "several" or bool(self.separator) or len(self.label_columns) > 1
        if several and (self.labels == "one" or self.bins is not None or self.verbatim):
            other = "labels=one" if self.labels == "one" else "reader_version=1" if self.verbatim else "bins"
            raise InputError(f"dataset.{other} is for one label a row, and the other keys ask for several.")
        return several

    def none_class(self, classes: Sequence[str]) -> str | None:
        return next(filter(self._is_none, classes), self.none)

    def _is_none(self, label: str) -> bool:
        return bool(self.none) and label_key(label) == label_key(str(self.none))

    def rows(self, path: Path, label_column: bool = True, whole: bool = False) -> FileRows:
        """Those that have a text and are within `where`. With `whole`, those with no label keep all their cells."""
        try:
            return self._read(path, label_column, whole)
        except SeveralLabels:
            if self.labels:
                raise
            return replace(self, labels="several")._read(path, label_column, whole)

    def _read(self, path: Path, label_column: bool, whole: bool) -> FileRows:
        found = FileRows(table := self._table(path, label_column), splitting=Splitting() if self.says_several else None)
        if table.header_line > 1:
            found.remarks.append(
                f"The header of {path.name} is on line {table.header_line}. What is above it is not read."
            )
        self._add_rows(found, label_column, whole)
        if found.several:
            if label_column:
                self._settle_sets(found)
        elif names := table.class_names.get(normalise_text(self.label_columns[0])):
            numbered = {str(number): name for number, name in enumerate(names)}
            if not self.verbatim and len(found.labels()) > 1:
                numbered["-1"] = "-1" * self._is_none("-1")  # as the datasets library marks a row with no label
            if stray := next((row for row in found.rows if not numbered.keys() >= set(row.votes)), None):
                raise InputError(
                    f"{path.name}, row {stray.line} is unlabelled (label {stray.votes[0]}). Use a split with labels."
                )
            found.relabel(numbered)
        elif label_column and not self.verbatim:
            self._drop_headers(found)
            self._refuse_labelled_blocks(found)
            self._settle_labels(found)
        return found

    def _table(self, path: Path, label_column: bool) -> Table:
        if not self.label_columns:
            raise InputError("dataset.label must name a column.")
        headings = [normalise_text(name) for name in (*self.columns, *self.label_columns)]
        if len(set(headings)) < len(headings):
            raise InputError("dataset.text and dataset.label must name different columns.")
        if len({*headings, *map(normalise_text, stored := self.answer_columns)}) < len(headings) + len(stored):
            raise InputError("dataset.answer and dataset.answer_confidence need columns that are no text and no label.")
        wanted: dict[str, Sequence[str]] = {
            "dataset.text": self.columns,
            "dataset.label": self.label_columns * label_column,
        }
        wanted |= {"dataset.answer": stored[:1], "dataset.answer_confidence": stored[1:]}
        wanted |= {"dataset.where": list(self.where or ()), "dataset.group": [self.group] if self.group else []}
        table = open_table(path, wanted, self)
        if self.where is None and label_column:
            refuse_unaccepted_rows(table, headings)
            if not self.verbatim:
                refuse_pending_rows(table, len(self.columns))
        return table

    def _add_rows(self, found: FileRows, label_column: bool, whole: bool) -> None:
        """The wanted columns are the texts, the label, the answers, those of `where`, and the group."""
        table, width = found.table, len(self.columns)
        read = len(self.label_columns) * label_column
        answers = slice(width + read, width + read + len(self.answer_columns))
        place = table.places[width] if label_column else None
        annotations = Annotations(table, width, found.several) if read == 1 and not self.verbatim else None
        ticks = Ticks(table, width, read, self._marks) if read > 1 else None
        joined: dict[int, list[str]] = {}
        labels: set[str] = set()
        above: tuple[str, ...] = ()
        unsure = self.quote is None and table.is_delimited
        is_heading = _IsHeading(table.header if annotations else [*self.columns, *self.label_columns])
        for line, cells in table.rows() if self.verbatim else _unmerged(table):
            if unsure and any(cell and ("\n" in cell or "\r" in cell) and table.delimiter in cell for cell in cells):
                joined[line] = list(map(as_text, cells))
            picked = table.pick(line, cells, but=width if annotations else None)
            votes: tuple[str, ...] = ()
            if annotations:
                votes = annotations.votes(line, cells)
            elif ticks:
                votes = ticks.votes(line, picked)
                labels.add(as_text(picked[width]))
            elif label_column and (label := as_text(picked[width])):
                votes = (label,)
            text = tuple(map(as_text, picked[:width]))
            if (
                votes
                and is_heading[as_text(picked[width]) if ticks else votes[0]]
                and self._repeats_header(table, line, cells, (*text, *votes))
            ):
                found.dropped["repeating the header"] += 1
                continue
            if self.fill_down:
                votes = above = votes or above
            if not any(text):
                found.dropped["with no text" if votes else "with nothing in the columns used"] += 1
            elif self.where and not self._selects(picked[answers.stop :]):
                found.dropped["outside dataset.where"] += 1
            else:
                labels.update(votes)
                group = as_text(picked[-1]) if self.group else ""
                if not self.verbatim:
                    text, group = composed_text(text), "" if group in NO_VALUE else group
                text = answered(text, picked[answers], table.path, line) if self.answer else text
                kept = cells if whole and all(map(self._may_be_missing, votes)) else None
                found.rows.append(Row(line, text, votes, group and normalise_text(group), kept))
        if place is not None:
            refuse_joined_rows(table, joined, place, labels)
        found.says_no_class = bool(
            (ticks and ticks.says_no) or (annotations and (annotations.rated or annotations.withdrawn))
        )
        if ticks and (unused := sorted(set(ticks.names) - found.names().keys())) and not self.described_classes:
            found.remarks.append(f"No row of {table.path.name} has {some(unused)}.")
        if annotations:
            annotations.refuse_lists_of_labels()
            for row in found.rows if annotations.no_objects and not annotations.rated else ():
                row.votes = (NO_CLASS,) if row.line in annotations.no_objects else row.votes
            if annotations.withdrawn:
                found.remarks.append(
                    f"Took no label from {count(annotations.withdrawn, 'annotation')} marked as skipped, discarded "
                    "or a draft."
                )

    def _repeats_header(self, table: Table, line: int, cells: Sequence[Any], read: Sequence[str]) -> bool:
        if self.verbatim:
            return list(map(normalise_text, read)) == [
                normalise_text(name) for name in (*self.columns, *self.label_columns)
            ]
        if table.headless:
            return False
        refuse_reordered_header(table, line, cells)
        return all(heading_key(cells[at]) == heading_key(table.header[at]) for at in table.places)

    def _selects(self, cells: Sequence[object]) -> bool:
        """Whether a row is within `where`, given its cells in those columns."""
        key = spelling_key if self.verbatim else label_key
        allowed = (own if isinstance(own, tuple) else [own] for own in (self.where or {}).values())
        return all(
            key(as_text(cell)) in {key(str(value)) for value in own} for cell, own in zip(cells, allowed, strict=False)
        )

    def _drop_headers(self, found: FileRows) -> None:
        """A row that looks like a header is one if no other row has its label."""
        if not found.table.headless and (lines := further_headers(found.table, found.table.places[len(self.columns)])):
            below = {label_key(label) for label in {one for row in found.rows[len(lines) :] for one in row.votes}}
            classes = below | NULLS | set(map(label_key, [*NO_VALUE, *self.described_classes, self.none or ""]))
            first = (row for row in found.rows[: len(lines)] if row.line in lines and row.votes)
            if below and (lines := [row.line for row in first if label_key(row.votes[0]) not in classes]):
                where = f"line{'s' * (len(lines) > 1)} {' and '.join(map(str, lines))}"
                found.keep([row for row in found.rows if row.line not in lines], f"with more of the header, on {where}")

    def _refuse_labelled_blocks(self, found: FileRows) -> None:
        """Merged cells leave such blocks when they are saved as CSV, and so does a pivot table."""
        starts = [at for at, row in enumerate(found.rows) if row.votes]
        if (
            self.fill_down is None
            and starts[:1] == [0]
            and 1 < len(starts) == len({found.rows[at].votes for at in starts})
            and all(end - start > 2 for start, end in pairwise([*starts, len(found.rows)]))
        ):
            raise InputError(
                f"In {found.table.path.name}, each label stands once, above rows that have none. If it holds for those "
                "rows too, pass dataset.fill_down=true. If they are not labelled yet, pass dataset.fill_down=false."
            )

    def label_place(self, path: Path) -> str:
        """For the start of a message."""
        return f"The column {self.label_columns[0]!r} of {path.name}" if len(self.label_columns) == 1 else path.name

    def _settle_sets(self, found: FileRows) -> None:
        """Makes each vote a set. A row with a mark for "no label" is not blank."""
        if in_cells := len(self.label_columns) == 1:
            self._drop_headers(found)
        blank = [not row.votes for row in found.rows]
        if in_cells:
            self._settle_labels(found)
            split_cells(found, self.label_columns[0], _listed(self.separator), self.described_classes)
        if self.none:
            found.relabel({vote: as_vote(filterfalse(self._is_none, names_in(vote))) for vote in found.labels()})
        settle_empty_rows(found, self.label_place(found.table.path), blank, self.empty, lists=in_cells)

    def _settle_labels(self, found: FileRows) -> None:
        where, labels = self.label_place(found.table.path), found.labels()
        labels = Counter({label: rows for label, rows in labels.items() if not self._is_none(label)})
        missing = self._missing(where, found.table, labels)
        found.relabel(dict.fromkeys(missing, ""))
        for label in sorted(missing):
            found.remarks.append(f"Read {label} as no label in {count(labels.pop(label), 'row')}.")
        if self.bins is not None:
            found.relabel(binned(where, labels, self.cuts))
        elif not (
            self.labels or found.several or {*map(label_key, labels)} <= {*map(label_key, self.described_classes)}
        ):
            refuse_scores(where, labels)
            refuse_lists(where, labels)

    def _may_be_missing(self, label: str) -> bool:
        return bool(self.missing or self.empty) or label == "-1" or label in NO_VALUE or label_key(label) in NULLS

    @property
    def _marks(self) -> set[str]:
        """The keys of the labels in `missing`."""
        return set(map(label_key, _listed(self.missing)))

    def _missing(self, where: str, table: Table, labels: Counter[str]) -> set[str]:
        if self.missing is not None:
            marks = self._marks
            return {label for label in labels if label_key(label) in marks or (marks and label in NO_VALUE)}
        described = set(map(label_key, self.described_classes))

        def bare(mark: str) -> bool:
            other = next((pair for pair in labels.most_common() if pair[0] != mark), None)
            return bool(other and table.is_delimited and is_bare(table, self.encoding, mark, *other))

        return missing_labels(where, labels, described, bare)


def _listed(values: str | tuple[str, ...] | None) -> list[str]:
    return list(filter(None, [values] if isinstance(values, str) else values or ()))


def composed(text: str) -> str:
    """macOS and PDF files often give a letter and its accent as two characters, which split a word for a model."""
    return unicodedata.normalize("NFC", text)


def composed_text(text: Text) -> Text:
    return text if all(map(str.isascii, text)) else with_answer(map(composed, text), answer_of(text))


class _IsHeading(dict[str, bool]):
    """By label: whether it is one of the headings. A file has few labels, and each is compared once."""

    def __init__(self, headings: Sequence[str]) -> None:
        self._keys = set(map(heading_key, headings))

    def __missing__(self, label: str) -> bool:
        return self.setdefault(label, heading_key(label) in self._keys)


def _unmerged(table: Table) -> Rows:
    """A workbook keeps the value of merged cells in the first of them."""
    merged = merged_cells(table.path, table.sheet) if table.sheet else []
    ends = {(first, place): last for first, last, place in merged if place in table.places}
    held: dict[int, tuple[int, Any]] = {}
    for line, cells in table.rows():
        for place in table.places if ends else ():
            if last := ends.get((line, place)):
                held[place] = last, cells[place]
            elif place in held and line <= held[place][0]:
                cells[place] = held[place][1]
        yield line, cells
