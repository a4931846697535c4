"""A quote that opens a cell and is not closed takes the rows below it into that cell."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.errors import UnreadableLogError
from regrasp.logs.tables.sheet import Sheet

LINE_END = r"\r\n|\r|\n"
NESTED = ("[", "{")
"""A vector or JSON may be printed over several lines."""

Cell = tuple[int, int, str]
"""A cell's line, its column and its text."""


def cells_of_several_lines(sheet: Sheet) -> list[Cell]:
    """In the order of the file."""
    return sorted(cell for place in range(len(sheet.names)) for cell in _in_column(sheet, place))


def refuse_swallowed_rows(cells: list[Cell], separator: str, width: int) -> None:
    """Text may run over several lines, unless one of those is divided as a row is."""
    for line, column, text in cells:
        _, *middle, last = re.split(LINE_END, text)
        # The next quote in that column may end the cell, and then its last line stops short.
        is_cut_row = column > 1 and _is_row(last, separator, column)
        if is_cut_row or any(_is_row(each, separator, width - 1) for each in (*middle, last)):
            raise UnreadableLogError(
                f'line {line} opens a quote (") that it does not close, so the rows below it would '
                "be lost. Close it or remove it, and keep that text on one line."
            )


def _in_column(sheet: Sheet, place: int) -> Iterator[Cell]:
    cells = sheet.cells.column(place)
    if any(map(_holds_line_end, cells.chunks)):
        broken = pc.match_substring_regex(cells, LINE_END).fill_null(False)
        texts, lines = cells.filter(broken).to_pylist(), sheet.lines[np.asarray(broken)].tolist()
        for line, text in zip(lines, texts, strict=True):
            if not text.startswith(NESTED):
                yield line, place, text


def _holds_line_end(cells: pa.Array) -> bool:
    """Looking at all the bytes at once is far quicker than searching each cell."""
    data = np.frombuffer(cells.buffers()[-1] or b"", np.uint8)
    return bool((data == ord("\n")).any() or (data == ord("\r")).any())


def _is_row(text: str, separator: str, separators: int) -> bool:
    """Prose has a space after each comma, and seldom just as many of them as a row."""
    count = text.count(separator)
    return count == separators or count - text.count(f"{separator} ") >= separators
