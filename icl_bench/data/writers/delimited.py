"""CSV and TSV, in which a spreadsheet runs no cell."""

import codecs
import io
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import is_not
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from icl_bench.data.formats.parquet import BATCH_ROWS
from icl_bench.data.writers.base import Added, More, Writer, cell_text
from icl_bench.safe_csv import FORMULA, inert, write_csv
from icl_bench.terminal import count


@dataclass
class DelimitedWriter(Writer):
    apostrophes: bool = True
    marked: int = 0  # the cells that have got one

    def changes_cells(self) -> bool:
        """Whether a row of the table will get an apostrophe."""
        texts = filter(None, chain.from_iterable(self._as_written(cells for _, cells in self.lines())))
        return self.apostrophes and any(inert(text) is not text for text in filter(FORMULA.match, texts))

    def write(self, file: BinaryIO, added: Added, more: More) -> None:
        ending, lines, is_ascii = self.out.suffix.lower(), self._as_written(self.grid(added, more)), True
        own = ending == self.table.path.suffix.lower()
        delimiter = self.table.delimiter if own else {".tsv": "\t"}.get(ending, ",")
        with TemporaryFile(dir=self.out.parent) as body:
            while batch := list(islice(lines, BATCH_ROWS)):
                safe = [list(map(inert, cells)) for cells in batch] if self.apostrophes else batch
                self.marked += sum(map(is_not, chain(*safe), chain(*batch)))
                write_csv(text := io.StringIO(), safe, delimiter, apostrophes=False)
                is_ascii &= text.getvalue().isascii()
                body.write(text.getvalue().encode())
            file.write(b"" if is_ascii else codecs.BOM_UTF8)  # without it, Excel misreads all but ASCII
            body.seek(0)
            shutil.copyfileobj(body, file)

    def _as_written(self, lines: Iterator[list[Any]]) -> Iterator[list[Any]]:
        return lines if self.table.is_delimited else (list(map(cell_text, cells)) for cells in lines)

    def notes(self) -> list[str]:
        note = (
            f"Put an apostrophe before {count(self.marked, 'cell')} that a spreadsheet would run as a formula. "
            "--no-apostrophes leaves them as they are, and so does an --out that ends in .xlsx, .jsonl or .parquet."
        )
        return [note] * bool(self.marked)
