"""Workbooks of Excel and of other programs."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from html import unescape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

from icl_bench.data.formats.base import Layouts, NoValue, ReadOptions, Rows
from icl_bench.errors import InputError

UNPACKED_MEGABYTES, MAX_CELLS = 500, 20_000_000
FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
NO_VALUE = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?:[^>]* t="e"[^>]*(?<!/)>(?:<f[^>]*/>|<f[^<]*</f>)?<v>([^<]+)</v>'
    rb'|(?![^>]* t="str")[^>]*(?<!/)><f[^>]*>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>)'
)
ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def workbook_layouts(path: Path, reading: ReadOptions) -> Layouts:
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            if reading.sheet and reading.sheet not in book.sheet_names:
                raise InputError(
                    f"{path.name} has no sheet {reading.sheet!r}. Its sheets are: {', '.join(book.sheet_names)}."
                )
            names, errors = [reading.sheet] if reading.sheet else book.sheet_names, _without_values(path)
            return {name: partial(_rows, book.get_sheet_by_name(name), errors.get(name, {})) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} can't be read as a workbook: {error}. Is it protected by a password?") from error


def _rows(sheet: Any, errors: dict[tuple[int, int], NoValue]) -> Rows:
    def plain(cell: Any) -> Any:
        return None if cell == "" else int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    rows = sheet.to_python(skip_empty_area=False)
    if errors:  # which may lie beyond the last value
        width = max(len(rows[0]) if rows else 0, 1 + max(place for _, place in errors))
        rows = [cells + [""] * (width - len(cells)) for cells in rows + [[]] * (1 + max(errors)[0] - len(rows))]
    for (row, place), error in errors.items():
        rows[row][place] = error
    yield from enumerate((list(map(plain, cells)) for cells in rows), start=1)


def _without_values(path: Path) -> dict[str, dict[tuple[int, int], NoValue]]:
    """By sheet, row and place, from 0. calamine gives them as empty."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return {}
    found = {}
    with suppress(KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*"):
            content = archive.read(parts[next(value for key, value in sheet.items() if key.endswith("}id"))])
            found[sheet.attrib["name"]] = {
                (int(row) - 1, _column_number(letters) - 1): NoValue(unescape((error or b"=" + formula).decode()))
                for letters, row, error, formula in NO_VALUE.findall(content)
            }
    return found


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def merged_cells(path: Path, sheet: str) -> list[tuple[int, int, int]]:
    """For each range: its first and its last line, and the place of its first column."""
    with CalamineWorkbook.from_path(path) as book:
        ranges = book.get_sheet_by_name(sheet).merged_cell_ranges
    if ranges is None:
        return list(_merged_in_ods(path, sheet)) if path.suffix.lower() == ".ods" else []
    return [(top + 1, bottom + 1, left) for (top, left), (bottom, _) in ranges]


def _merged_in_ods(path: Path, sheet: str) -> Iterator[tuple[int, int, int]]:
    """calamine gives none for this format."""
    with zipfile.ZipFile(path) as archive:
        if b"number-rows-spanned" not in (content := archive.read("content.xml")):
            return
    tables = ElementTree.fromstring(content).iter(f"{ODS}table")
    line = 1
    for row in next(table for table in tables if table.get(f"{ODS}name") == sheet).iter(f"{ODS}table-row"):
        place = 0
        for cell in row:
            if (lines := int(cell.get(f"{ODS}number-rows-spanned", 1))) > 1:
                yield line, line + lines - 1, place
            place += int(cell.get(f"{ODS}number-columns-repeated", 1))
        line += int(row.get(f"{ODS}number-rows-repeated", 1))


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
            if row * _column_number(column[1]) > MAX_CELLS:
                raise InputError(
                    f"{path.name} has a sheet that reaches to {column[1].decode()}{row}, and the limit is "
                    f"{MAX_CELLS:,} cells. Clear any stray cell there, or save it as CSV."
                )
