"""CSV and TSV."""

import csv
from functools import partial
from itertools import islice, tee
from pathlib import Path

from icl_bench.data.formats.base import Layouts, ReadOptions, Rows, as_text, text_lines
from icl_bench.errors import InputError

DELIMITERS = ",;\t|"


class BadQuotes(InputError):
    """Under the wrong delimiter, good quoting looks like this too."""


def delimited_layouts(path: Path, reading: ReadOptions) -> Layouts:
    marks = [reading.delimiter.replace("\\t", "\t")] if reading.delimiter else list(DELIMITERS)
    if len(marks[0]) != 1:
        raise InputError(f"dataset.delimiter must be one character, not {reading.delimiter!r}.")
    if reading.quote not in (None, "none") and (len(reading.quote or "") != 1 or reading.quote in marks):
        raise InputError(f"dataset.quote must be none, or one character that is no delimiter, not {reading.quote!r}.")
    quotes = {
        mark: reading.quote or ("none" if mark == "\t" and _is_unquoted(path, reading) else '"') for mark in marks
    }
    return {mark: partial(_rows, path, reading.encoding, mark, quote) for mark, quote in quotes.items()}


def _is_unquoted(path: Path, reading: ReadOptions) -> bool:
    """As GLUE's files are: every line is a whole row, and reading quotes as quotes would fail or join lines."""
    widths: set[int] = set()
    quoted = False
    for number, text in enumerate(filter(str.strip, text_lines(path, reading.encoding))):
        if "\t" in text or widths:  # a title may stand above the first row
            widths.add(text.count("\t"))
            quoted |= '"' in text
        if len(widths) > 1 or (number > 20 and not widths):
            return False
    if not quoted:
        return False
    try:
        spans = (
            (line, sum(as_text(f"|{cell}|").count("\n") for cell in cells))
            for line, cells in _rows(path, reading.encoding, "\t", '"')
        )
        inside = {line for first, breaks in spans if breaks for line in range(first, first + breaks + 1)}
    except BadQuotes:
        return True
    joined = []  # the cells of each line that quotes would join to another
    whole: set[tuple[int, str]] = set()  # and those of all other lines
    for line, cells in _rows(path, reading.encoding, "\t", "none") if inside else ():
        plain = {(at, cell) for at, cell in enumerate(cells) if cell.strip() and '"' not in cell}
        if line not in inside:
            whole |= plain
        elif len(cells) > 1:
            joined.append(plain)
    if not all(plain & whole for plain in joined):  # as they would if each had a label
        raise InputError(
            f"{path.name} has quotes that join lines, each of which could be a row. If they are rows, pass "
            "dataset.quote=none; if not, pass dataset.quote='\"'."
        )
    return bool(joined)


def _rows(path: Path, encoding: str, delimiter: str, quote: str) -> Rows:
    """A cell keeps its leading spaces, unless its row has some before an opening quote."""
    csv.field_size_limit(2**31 - 1)
    lines, again = tee(text_lines(path, encoding))
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quotechar=None if quote == "none" else quote,
        quoting=csv.QUOTE_NONE if quote == "none" else csv.QUOTE_MINIMAL,
        strict=True,
        skipinitialspace=True,
    )
    line = 1
    try:
        for cells in reader:
            own = list(islice(again, reader.line_num + 1 - line))
            if "".join(own).count(" ") != "".join(cells).count(" "):
                spaced = next(csv.reader(own, reader.dialect, skipinitialspace=False, strict=False))
                cells = spaced if [cell.lstrip(" ") for cell in spaced] == [c.lstrip(" ") for c in cells] else cells
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadQuotes(
            f"{path.name}, line {line}: a quotation mark opens a cell and does not end it ({error}). Put quotes around "
            "the whole cell, and double those inside it. If the file quotes no cells, pass dataset.quote=none."
        ) from error
