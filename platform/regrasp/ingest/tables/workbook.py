"""Excel workbooks, read as the text that their CSV export would hold."""

import datetime
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from regrasp.core.errors import UnreadableLogError, list_choices
from regrasp.ingest.tables.sheet import (
    HEADER_SEARCH_ROWS,
    HeaderTest,
    Sheet,
    clean_name,
    find_header,
    tidy_sheet,
)
from regrasp.storage.places import for_library

MOST_EXPANDED_BYTES = 512 * 2**20
MOST_CELLS = 20_000_000

FILLED_CELL = re.compile(rb'\sr=["\']([A-Z]{1,3})(\d{1,9})["\'][^<>]*(?<!/)>\s*<')


def read_workbook(path: Path, is_header: HeaderTest, sheet_name: str | None = None) -> Sheet:
    """The table on the sheet named, or else on the only sheet that has the header sought."""
    try:
        _refuse_if_huge(path)
        with CalamineWorkbook.from_object(for_library(path)) as book:
            sheet = book.get_sheet_by_name(_choose_sheet(book, is_header, sheet_name))
            rows = sheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UnreadableLogError(f"is a damaged workbook ({error}). Save it again.") from None
    head = [[_as_text(cell) for cell in row] for row in rows[:HEADER_SEARCH_ROWS]]
    header = find_header(head, is_header)
    body = rows[header + 1 :]
    columns = [
        pa.array([_as_text(row[position]) for row in body], pa.string())
        for position in range(len(head[header]))
    ]
    return tidy_sheet(head[header], columns, np.arange(len(body)) + header + 2)


def _choose_sheet(book: CalamineWorkbook, is_header: HeaderTest, wanted: str | None) -> str:
    if wanted in book.sheet_names:
        return str(wanted)
    if wanted:
        choices = list_choices(wanted, book.sheet_names)
        raise UnreadableLogError(f'has no sheet "{wanted}". It has: {choices}.')
    worksheets = (sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet)
    shown = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(shown) == 1:
        return shown[0]
    tables = [name for name in shown if _has_header(book, name, is_header)]
    if len(tables) > 1:
        raise UnreadableLogError(
            f"has a table on each of the sheets {list_choices('', tables)}. "
            "Keep one, or for logs set `sheet` under [logs]."
        )
    return (tables or book.sheet_names)[0]


def _has_header(book: CalamineWorkbook, name: str, is_header: HeaderTest) -> bool:
    head = book.get_sheet_by_name(name).to_python(nrows=HEADER_SEARCH_ROWS)
    return any(is_header([clean_name(_as_text(cell)) for cell in row]) for row in head)


def _refuse_if_huge(path: Path) -> None:
    """The reader fills in the whole rectangle around the cells, so two far apart exhaust memory."""
    with zipfile.ZipFile(for_library(path)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_EXPANDED_BYTES:
            limit = f"{MOST_EXPANDED_BYTES >> 20} MiB"
            raise UnreadableLogError(f"expands to more than {limit}. Save it as CSV.")
        for member in archive.namelist():
            if member.endswith(".xml") and _cells_spanned(archive.read(member)) > MOST_CELLS:
                raise UnreadableLogError(
                    f"spans more than {MOST_CELLS:,} cells. Clear stray cells, or save it as CSV."
                )


def _cells_spanned(xml: bytes) -> int:
    letters, rows = set(), {b"0"}
    for cell in FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        rows.add(cell[2])
    return max(map(_column_number, letters), default=0) * max(map(int, rows))


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds())
    return str(cell)
