"""Workbooks of Excel and of other programs."""

import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from icl_bench.data.formats.base import Layouts, ReadOptions, Rows
from icl_bench.errors import InputError

UNPACKED_MEGABYTES, MAX_CELLS = 500, 20_000_000
FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def workbook_layouts(path: Path, reading: ReadOptions) -> Layouts:
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            if reading.sheet and reading.sheet not in book.sheet_names:
                raise InputError(
                    f"{path.name} has no sheet {reading.sheet!r}. Its sheets are: {', '.join(book.sheet_names)}."
                )
            names = [reading.sheet] if reading.sheet else book.sheet_names
            return {name: partial(_rows, book.get_sheet_by_name(name)) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} can't be read as a workbook: {error}. Is it protected by a password?") from error


def _rows(sheet: Any) -> Rows:
    def plain(cell: Any) -> Any:
        return None if cell == "" else int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    yield from enumerate((list(map(plain, cells)) for cells in sheet.to_python(skip_empty_area=False)), start=1)


def _check_size(path: Path) -> None:
    """A sheet is held in memory as a full grid, up to its farthest cell."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > 1e6 * UNPACKED_MEGABYTES:
            raise InputError(f"{path.name} unpacks to more than {UNPACKED_MEGABYTES} MB, the limit. Save it as CSV.")
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            column, row = (0, b"A"), 0
            for cell in FILLED_CELL.finditer(archive.read(name)):
                column, row = max(column, (len(cell[1]), cell[1])), max(row, int(cell[2]))
            if row * sum((letter - 64) * 26**place for place, letter in enumerate(reversed(column[1]))) > MAX_CELLS:
                raise InputError(
                    f"{path.name} has a sheet that reaches to {column[1].decode()}{row}, and the limit is "
                    f"{MAX_CELLS:,} cells. Clear any stray cell there, or save it as CSV."
                )
