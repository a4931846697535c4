"""CSV as robots and spreadsheets write it: any separator, below any title."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.tables.sheet import (
    HEADER_SEARCH_ROWS,
    HeaderTest,
    Sheet,
    find_header,
    is_value,
    tidy_sheet,
)
from regrasp.ingest.tables.values import is_plain_value, is_start_of_value
from regrasp.storage.places import for_library

MOST_BYTES = 2 * 2**30
MOST_LINE_BYTES = 4 * 2**20

# Ties go to the first, since a comma may be a decimal mark. Spaces also occur in titles and dates.
SEPARATOR_WEIGHTS = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 1.0, " ": 0.5}
REMARK_MARKS = ("#", "```")
WRAPPED_VECTOR = re.compile(r'"\[[^"\n]*+\n[^"]*\]"')
"""NumPy prints a long vector over several lines, and with spaces between its numbers."""
PADDING = re.compile(rb" (?:(?<![^\n] ) *|(?= |\r?$))", re.MULTILINE)

LINE_END = r"\r\n|\r|\n"
DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}
BRACKET = re.compile(r"[][{}]")

Cell = tuple[int, int, str]
"""A cell's line, its column and its text."""


@dataclass(frozen=True)
class Dialect:
    """How a file is divided, and where its table begins."""

    separator: str
    header: Sequence[str]
    header_line: int
    width: int
    """The cells in a row, which is not the header's count if only one ends with a separator."""
    holds_numbers: bool
    """Whether most rows below the header have one, as prose does not."""


def read_delimited(path: Path, is_header: HeaderTest, encoding: str = "utf-8") -> Sheet:
    """The table in a text file. A last line that was cut off is left out and reported."""
    if path.stat().st_size > MOST_BYTES:
        raise UnreadableLogError(f"is over {MOST_BYTES >> 30} GiB. Split it, or use Parquet.")
    layout = find_layout(path, is_header, encoding)
    table, skipped, broken = _read_rows(path, layout, encoding)
    all_lines = np.arange(len(table) + len(skipped)) + layout.header_line + 1
    lines = np.setdiff1d(all_lines, skipped, assume_unique=True)
    _refuse_swallowed_rows(table, lines, layout.separator)
    sheet = tidy_sheet(layout.header, table.columns, lines)

    if broken:
        is_last = not len(sheet.lines) or broken.number > sheet.lines[-1]
        if not is_last or broken.actual_columns > layout.width:
            raise _uneven_row(broken, layout)
        return replace(sheet, cut_line=broken.number)
    if _ends_within_a_value(path, sheet):
        return replace(sheet.rows(0, len(sheet.lines) - 1), cut_line=int(sheet.lines[-1]))
    return sheet


def find_layout(path: Path, is_header: HeaderTest, encoding: str) -> Dialect:
    """The layout that the first lines of a file show."""
    lines = _first_lines(path, encoding)
    text = "".join(lines)
    present = [separator for separator in SEPARATOR_WEIGHTS if separator in text] or [","]
    splits = {separator: _split(lines, separator) for separator in present}
    separator = max(splits, key=lambda mark: SEPARATOR_WEIGHTS[mark] * _agreement(splits[mark]))
    rows = splits[separator]
    index = find_header(rows, is_header)
    header, width = rows[index], _row_width(rows[index], rows[index + 1 :])
    body = [row for row in rows[index + 1 :] if row]
    numeric = [row for row in body if len(row) == width and any(map(is_value, row))]
    return Dialect(separator, header[:width], index + 1, width, 2 * len(numeric) > len(body))


def _row_width(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    """The usual width of the rows if it differs from the header's by empty cells only."""
    full = [row for row in rows if len(row) > 1] or [header]
    usual = Counter(map(len, full)).most_common(1)[0][0]
    spare = [*header[usual:], *(cell for row in full for cell in row[len(header) :])]
    return len(header) if any(cell.strip() for cell in spare) else usual


def _first_lines(path: Path, encoding: str) -> list[str]:
    try:
        with path.open(encoding=encoding) as file:
            start = file.read(MOST_LINE_BYTES)
    except UnicodeError:
        advice = 'Save it as "CSV UTF-8", or for logs set `encoding` under [logs].'
        raise UnreadableLogError(f"is not {encoding} text. {advice}") from None
    lines = WRAPPED_VECTOR.sub('"[]"', start).split("\n", HEADER_SEARCH_ROWS)
    bare = (line.lstrip("\ufeff# ").rstrip(" ") for line in lines[:HEADER_SEARCH_ROWS])
    return [line[: csv.field_size_limit()] for line in bare]


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Each line on its own, so that a stray quote in a title swallows nothing."""
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]


def _agreement(rows: Sequence[Sequence[str]]) -> int:
    """How many rows share the most common number of cells."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _read_rows(
    path: Path, layout: Dialect, encoding: str
) -> tuple[pa.Table, list[int], arrow_csv.InvalidRow | None]:
    """The rows as text, the lines of another width, and of those the one that is no remark."""
    skipped: list[int] = []
    broken: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        skipped.append(row.number)
        text = row.text.replace(layout.separator, "").strip()
        if text and not text.startswith(REMARK_MARKS):
            broken.append(row)
        return "error" if len(broken) > 1 else "skip"

    names = [str(position) for position in range(layout.width)]
    reading = arrow_csv.ReadOptions(
        column_names=names,
        skip_rows=layout.header_line,
        block_size=MOST_LINE_BYTES,
        encoding=encoding,
        use_threads=False,
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    converting = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with _open(path, layout) as file:
            table = arrow_csv.read_csv(file, reading, parsing, converting)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if broken:
            raise _uneven_row(broken[0], layout) from None
        raise UnreadableLogError(f"is no well-formed table ({error}). Export it again.") from None
    return table, skipped, next(iter(broken), None)


def _open(path: Path, layout: Dialect) -> pa.NativeFile:
    """Where spaces divide the cells, more of them only line the columns up."""
    if layout.separator == " ":
        return pa.BufferReader(PADDING.sub(b"", path.read_bytes()))
    return pa.input_stream(for_library(path), compression=None)


def _uneven_row(row: arrow_csv.InvalidRow, layout: Dialect) -> UnreadableLogError:
    return UnreadableLogError(
        f"line {row.number} has {row.actual_columns} cells, but the table has {layout.width} "
        f'columns. Mend it, and quote text that holds "{layout.separator}".'
    )


def _ends_within_a_value(path: Path, sheet: Sheet) -> bool:
    """Whether the file stops, with no line end, in what is only the start of a number or flag."""
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        last_byte = file.read(1)
    if last_byte in b"\r\n" or len(sheet.lines) < 2:
        return False
    above, last = sheet.row(-2)[-1], sheet.row(-1)[-1]
    return bool(last) and is_plain_value(above) and is_start_of_value(last)


def _refuse_swallowed_rows(table: pa.Table, lines: Int64Array, separator: str) -> None:
    """Text may run over several lines, unless one of those is divided as a row is."""
    width = table.num_columns
    cells = (cell for place in range(width) for cell in _of_several_lines(table, lines, place))
    for line, column, text in sorted(cells):
        _, *middle, last = re.split(LINE_END, text)
        # The next quote in that column may end the cell, and then its last line stops short.
        is_cut_row = column > 1 and _is_row(last, separator, column)
        if is_cut_row or any(_is_row(inner, separator, width - 1) for inner in (*middle, last)):
            raise UnreadableLogError(
                f'line {line} opens a quote (") that it does not close, so the rows below it would '
                "be lost. Close it or remove it, and keep that text on one line."
            )


def _of_several_lines(table: pa.Table, lines: Int64Array, place: int) -> Iterator[Cell]:
    cells = table.column(place)
    if any(map(_holds_line_end, cells.chunks)):
        broken = pc.match_substring_regex(cells, LINE_END).fill_null(False)
        texts = cells.filter(broken).to_pylist()
        for line, text in zip(lines[np.asarray(broken)].tolist(), texts, strict=True):
            if not _is_nested(text.strip()):
                yield line, place, text


def _is_nested(text: str) -> bool:
    """A vector or JSON may be printed over several lines. "[WARN] slow" is neither."""
    if not (text.startswith(("[", "{")) and text.endswith(("]", "}"))):
        return False
    *inner, last = accumulate(DEPTH[bracket] for bracket in BRACKET.findall(text))
    return last == 0 and all(inner)


def _holds_line_end(cells: pa.Array) -> bool:
    """Looking at all the bytes at once is far quicker than searching each cell."""
    data = np.frombuffer(cells.buffers()[-1] or b"", np.uint8)
    return bool((data == ord("\n")).any() or (data == ord("\r")).any())


def _is_row(text: str, separator: str, separators: int) -> bool:
    """Prose has a space after each comma, and seldom just as many of them as a row."""
    count = text.count(separator)
    return count == separators or count - text.count(f"{separator} ") >= separators
