"""Excel's workbooks, in which no text is a formula."""

import math
import re
import warnings
from collections.abc import Generator
from contextlib import closing, suppress
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from typing import Any, BinaryIO

from icl_bench.data.formats.base import NoValue
from icl_bench.data.writers.base import Added, More, Writer, cell_text

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_576, 16_384, 32_767
GENERAL = "General"
SPARE_COLUMNS = 16
"""Are kept free for those that are added."""
LONGEST_NUMBER = 10**15
"""Excel shows and saves 15 digits."""
ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""What XML would change or drop, and so is written as _xHHHH_; and a text's own characters that look like that."""


class WorkbookWriter(Writer):
    def check(self) -> None:
        name = self.table.path.name
        if len(self.names) > MOST_COLUMNS - SPARE_COLUMNS:
            raise self.cannot_hold(f"{name} has {len(self.names):,} columns")
        super().check()
        for number, (line, cells) in enumerate(chain(self.head, self.lines()), start=1):
            if number > MOST_ROWS:
                raise self.cannot_hold(f"{name}, row {line} would be a sheet's row {number:,}")
            for place, text in enumerate(map(cell_text, cells[: len(self.names)])):
                if text and 7 * len(text) > MOST_CHARACTERS < len(_escaped(text).encode("utf-16-le")) // 2:
                    raise self.refusal(line, place, f"a text of {len(text):,} characters")

    def write(self, file: BinaryIO, added: Added, more: More) -> None:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell

        book = Workbook(write_only=True)
        sheet = book.create_sheet()

        def cell(value: Any, shown_as: str) -> Any:
            if value is None or isinstance(value, bool):
                return value
            if _is_sheet_time(value):
                own = WriteOnlyCell(sheet, value)
            elif self._is_sheet_number(value):
                (own := WriteOnlyCell(sheet, str(value))).data_type = "n"  # openpyxl would round it to 16 digits
            else:
                own = WriteOnlyCell(sheet, _escaped(str(cell_text(value))))
                if own.data_type == "f" or not isinstance(value, NoValue):
                    own.data_type = "s"  # openpyxl would store =A1 as a formula, and #N/A as an error
            if shown_as != GENERAL:
                own.number_format = shown_as
            return own

        with closing(self._number_formats()) as formats:
            for cells in self.grid(added, more):
                sheet.append(list(map(cell, cells, chain(next(formats, ()), repeat(GENERAL)))))
        book.save(file)

    def _number_formats(self) -> Generator[list[str], None, None]:
        """Of a sheet's cells, line by line. They show 123 as the postcode 00123, or 0.5 as 50%."""
        from openpyxl import load_workbook

        if not self.table.sheet or self.table.path.suffix.lower() not in (".xlsx", ".xlsm"):
            return
        with suppress(Exception):  # openpyxl refuses some programs' styles, in any way. The values are still copied
            with warnings.catch_warnings(action="ignore"):
                book = load_workbook(self.table.path, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                (sheet := book[self.table.sheet]).reset_dimensions()
                for cells in sheet.iter_rows(min_row=1, min_col=1, max_col=len(self.names)):
                    yield [own.number_format or GENERAL for own in cells]

    def _is_sheet_number(self, value: Any) -> bool:
        if isinstance(value, Decimal):
            return abs(value) < LONGEST_NUMBER and Decimal(repr(float(value))) == value
        if isinstance(value, int):
            return abs(value) < LONGEST_NUMBER or self.from_workbook
        return isinstance(value, float) and math.isfinite(value)


def _is_sheet_time(value: Any) -> bool:
    """A sheet knows no time zone and nothing below a millisecond, and miscounts the days of 1900."""
    if isinstance(value, timedelta):
        return 0 <= value.days < 10_000 and not value % timedelta(milliseconds=1)
    if not isinstance(value, date | time) or getattr(value, "tzinfo", None) or getattr(value, "year", 2000) <= 1900:
        return False
    return not (getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0))


def _escaped(text: str) -> str:
    """A text of spaces alone would be read as empty."""
    return re.sub(r"(?s)." if text.isspace() else ESCAPED, lambda found: f"_x{ord(found[0]):04X}_", text)
