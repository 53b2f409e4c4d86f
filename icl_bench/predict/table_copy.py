"""The file that `predict` reads, and the copy of it that it writes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from icl_bench.classifiers.classifier import Classifier
from icl_bench.data.formats.base import ReadOptions, Rows
from icl_bench.data.label_lists import as_cell
from icl_bench.data.tables import Table, open_table
from icl_bench.data.writers.base import Added, KeyedWriter, More
from icl_bench.data.writers.delimited import DelimitedWriter
from icl_bench.data.writing import WRITERS, new_columns, writer_for
from icl_bench.errors import InputError
from icl_bench.files import digest, replacing
from icl_bench.predict.streaming import Options
from icl_bench.terminal import say
from icl_bench.written import Written


def as_trained(classifier: Classifier, path: Path, columns: Sequence[str], reading: ReadOptions) -> ReadOptions:
    """Columns that go by number need to know of a header. Unless `reading` says, it is as in the training file.

    Taken for a name, a number would make a header of the first row that has it in any cell.
    """
    if reading.header is not None or not all(name.isdecimal() and int(name) for name in columns):
        return reading
    about = classifier.about
    trained = about.get("run", {}).get("config", {}).get("dataset", {}) | about
    if "header" in trained and trained["header"] is None and list(columns) == list(classifier.columns):
        return reading  # those were names
    if trained.get("header") is None:
        raise InputError(
            f"The text column is given by number. Say whether {path.name} has a header: pass --header or --no-header."
        )
    table = open_table(path, {"dataset.text": columns}, reading := replace(reading, header=trained["header"]), True)
    if next(table.source())[0] == 0 and [table.header[place] for place in table.places] != list(columns):
        raise InputError(
            f"The model reads its texts by column number, and the columns of {path.name} have names: "
            f"{', '.join(table.columns())}. Name the text column with --text."
        )
    has, other = ("a header", "--no-header") if reading.header else ("no header", "--header")
    say(f"Reading column {', '.join(columns)} with {has}, as in the model's training file. Otherwise, pass {other}.")
    return reading


class TableCopy:
    """Made before any work, it refuses a file that is not ours to replace, and a format that would lose a value."""

    def __init__(self, table: Table, out: Path | None, output_dir: Path, options: Options) -> None:
        self._source, self._written, self._overwrite = table.path, Written(output_dir), options.overwrite
        ending = table.path.suffix if table.path.suffix.lower() in WRITERS else ".xlsx" if table.sheet else ".csv"
        self.out = out or table.path.with_name(f"{table.path.stem}.predicted{ending}")
        self._file, self._state = self.out.resolve(), _state(table.path)  # a link stays one
        self._writer = writer = writer_for(table, self.out, options.apostrophes)
        self._check_destination()
        writer.check()

        def filled() -> Rows:
            return (row for row in table.source() if not writer.is_blank(row[1]))

        self.table = replace(table, source=filled)
        """Without its blank lines, which get no answer."""

    def write(self, kinds: Added, more: More) -> None:
        """`more` has the cells of the columns `kinds`, for each row of `table`."""
        if _state(self._source) != self._state:
            raise InputError(f"{self._source.name} has changed since predict read it. Repeat the command.")
        writer, header = self._writer, self.table.header
        added = dict(zip(new_columns(header, list(kinds), "predicted_"), kinds.values(), strict=True))
        notes = []
        if list in kinds.values() and not isinstance(writer, KeyedWriter):
            more = ([as_cell(cell) if isinstance(cell, list) else cell for cell in cells] for cells in more)
        if isinstance(writer, DelimitedWriter) and writer.changes_cells():
            added[name := new_columns(header, ["input_row"], "_")[0]] = int
            more = ([*cells, number] for number, cells in enumerate(more, start=1))
            notes.append(f"To join the output to {self._source.name}, use the column {name}, which counts from 1.")
        with replacing(self._file, digest(self._file.name)) as file:  # so that a repeat removes what a kill left
            writer.write(file, added, more)
            if next(more, None):
                raise InputError(f"{self._source.name} has changed since predict read it. Repeat the command.")
            self._check_destination()
        self._written.add(self._file)
        for note in [*writer.notes(), *notes]:
            say(note)

    def _check_destination(self) -> None:
        if self._file.exists() and (not self._file.is_file() or self._file.samefile(self._source)):
            raise InputError(f"{self.out} is the input file or a folder. Name a new file with --out.")
        if not self._overwrite and self._written.foreign(self._file):
            raise InputError(
                f"{self.out} exists, and is not as predict wrote it, so it may hold someone's work. Name another file "
                "with --out, or pass --overwrite."
            )
        folder = next(path for path in self._file.parents if path.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"No file can be written in {folder}. Name another place with --out.")


def _state(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns
