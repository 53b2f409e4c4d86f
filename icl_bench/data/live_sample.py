"""A random sample of new rows, as a sheet: `predict` writes it, someone labels it, and a model is then tested on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np

from icl_bench.data.answers import answered
from icl_bench.data.corpus import Text, text_key
from icl_bench.data.file_rows import composed_text
from icl_bench.data.formats.base import ReadOptions, as_text
from icl_bench.data.label_lists import split_cell
from icl_bench.data.spelling import label_key, normalise_text, some
from icl_bench.data.tables import open_table
from icl_bench.data.writing import new_columns
from icl_bench.errors import InputError
from icl_bench.safe_csv import without_apostrophe
from icl_bench.terminal import count

NONE = "none"
"""The label of a row of no class, unless the user has named another."""
FEWEST_ROWS, FEWEST_OF_A_CLASS = 15, 3
"""Of a sample, and of a class that it brings in. A rarer label is more likely a slip."""
COMMON_SHARE = 0.1
"""Of the texts of two samples, the most that they share by chance."""


class Labelled(NamedTuple):
    line: int
    text: Text
    labels: tuple[str, ...]  # exactly one, unless rows have several


@dataclass(frozen=True)
class SampleSheet:
    """For a model that reads `columns` and `answer_columns`."""

    columns: Sequence[str]
    answer_columns: Sequence[str]
    classes: Sequence[str]
    none: str | None = None
    several: bool = False

    @property
    def headings(self) -> list[str]:
        """Of the texts, the stored answers and the label. A sheet has a header, so no column goes by number."""
        read = [name if name[:1].isalpha() else f"column {name}" for name in (*self.columns, *self.answer_columns)]
        return [*read, *new_columns(read, ["label"], "_")]

    def read(self, path: Path) -> list[Labelled]:
        """Each different text once. Rows may be left blank only at the end, as what people skip is no random part."""
        rows, blank = dict[bytes, Labelled](), None
        for line, cells in self._cells(path):
            if not any(text := composed_text(tuple(cells[: len(self.columns)]))):
                continue
            if not cells[-1]:
                blank = blank or line
            elif blank:
                raise InputError(
                    f"{path.name}, line {blank} has no label, and later rows have. Rows that are skipped are the hard "
                    f"ones, so a promise from the others would not hold. For no class, type {self.none or NONE}."
                )
            else:
                text = answered(text, cells[len(self.columns) : -1], path, line)
                rows.setdefault(text_key(text), Labelled(line, text, self._labels(cells[-1])))
        if len(rows) < FEWEST_ROWS:
            raise InputError(
                f"{path.name} has {count(len(rows), 'labelled row')}. Fill in its column {self.headings[-1]!r}."
            )
        self._refuse_slips(path, list(rows.values()))
        return list(rows.values())

    def _cells(self, path: Path) -> list[tuple[int, list[str]]]:
        try:
            table = open_table(path, {"--sample": self.headings}, ReadOptions(quote='"'))
            rows = [(line, [as_text(without_apostrophe(as_text(own))) for own in row]) for line, row in table.picked()]
        except InputError as error:  # whose remedies are options for the user's own file
            cause = ". ".join(
                part for part in str(error).split(". ") if "dataset." not in part and "--sample" not in part
            )
            raise InputError(
                f"{cause.rstrip('.')}. Save it as UTF-8 or as a workbook, with the columns {some(self.headings)}."
            ) from error
        header = list(map(normalise_text, self.headings))
        return [(line, cells) for line, cells in rows if list(map(normalise_text, cells)) != header]

    def _labels(self, cell: str) -> tuple[str, ...]:
        """Spelt as the classes are. Of several labels, none of these is no label at all."""
        spelt = {label_key(name): name for name in self.classes}
        nones = {label_key(self.none or NONE), *({NONE} - spelt.keys())}
        if not self.several:
            key = label_key(self.none or NONE) if label_key(cell) in nones else label_key(cell)
            return (spelt.get(key, (self.none or NONE) if key in nones else cell),)
        names = (name for name in split_cell(cell, whole=spelt) if label_key(name) not in nones - spelt.keys())
        return tuple(sorted({spelt.get(label_key(name), name) for name in names}))

    def _refuse_slips(self, path: Path, rows: Sequence[Labelled]) -> None:
        known, given = [*self.classes, self.none or NONE], Counter(label_key(one) for row in rows for one in row.labels)
        for line, _, labels in rows:
            for label in labels:
                if label not in known and given[label_key(label)] < FEWEST_OF_A_CLASS:
                    close = get_close_matches(label, known, n=1)
                    raise InputError(
                        f"{path.name}, line {line} has the label {label!r}, which is no class. "
                        + (f"Did you mean {close[0]!r}? " if close else "")
                        + f"For no class, type {known[-1]}. A new class needs {FEWEST_OF_A_CLASS} rows or more."
                    )


def fingerprints(texts: Sequence[Text]) -> list[int]:
    """Enough to know a sample again, and too short to tell any one text."""
    return sorted(int.from_bytes(text_key(text)[:2]) for text in texts)


def is_among(texts: Sequence[Text], known: Sequence[int]) -> bool:
    """Whether more of them have one of the `known` fingerprints than chance and common texts explain."""
    return float(np.isin(fingerprints(texts), known).mean()) > len(known) / 2**16 + COMMON_SHARE
