"""Cells of text as numbers, flags or text, in the spellings of any locale."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.logs.tables.sheet import Column

SAMPLE_ROWS = 1000
LARGEST_EXACT_FLOAT = 2**53

MISSING = r"(?i)^(n/?a|null|none|nat|-+|\?|#[\pL/0]+[!?]?)$"
TRUE_WORDS = ["true", "yes", "on", "wahr", "vrai", "verdadero", "vero"]
FALSE_WORDS = ["false", "no", "off", "falsch", "faux", "falso"]

SPECIAL = r"nan|inf|infinity"
NUMBER_LIKE = rf"(?i)^[-+]?([.,]?\d[\d.,' ]*(e[-+]?\d+)?|{SPECIAL})$"
OTHER_MARK = {".": ",", ",": "."}


def parse_values(column: Column, file_mark: str | None) -> pa.Array:
    """The column as float64, booleans or text, whichever most of its cells are.

    Integers too large for a float stay int64. One stray word among numbers is an error, since
    reading the column as text would lose a channel in silence.
    """
    cells = column.cells
    if cells.null_count == len(cells):
        return cells
    if file_mark != "," and (numbers := _cast_numbers(cells)) is not None:
        return numbers
    stated = without_missing(column)
    words = pc.utf8_lower(stated.cells)
    flags = pc.is_in(words, pa.array(TRUE_WORDS + FALSE_WORDS))
    if flags.true_count and flags.true_count == len(words) - words.null_count:
        return pc.if_else(flags, pc.is_in(words, pa.array(TRUE_WORDS)), None)
    numeric = pc.match_substring_regex(stated.cells, NUMBER_LIKE)
    if numeric.true_count < max(1, numeric.false_count):
        return pc.utf8_normalize(cells, "NFC")
    return _cast_numbers(plain_numbers(stated, file_mark))


def without_missing(column: Column) -> Column:
    """The column with ASCII digits and signs, and null for `n/a`, `#DIV/0!` and their like."""
    cells = column.cells
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    return column.holding(pc.if_else(pc.match_substring_regex(cells, MISSING), None, cells))


def plain_numbers(column: Column, file_mark: str | None) -> pa.Array:
    """Numbers as text with a decimal point and no grouping, every digit kept."""
    cells = column.cells
    commas = pc.match_substring(cells, ",")
    mark = decimal_mark([cells]) or file_mark
    if mark is None and commas.true_count:
        raise column.error_at(
            commas, 'may hold a decimal comma or thousands. Set `decimal` under [logs].'
        )
    mark = mark or "."
    wrong = pc.invert(pc.match_substring_regex(cells, _number_expression(mark)))
    if wrong.true_count:
        raise column.error_at(
            wrong, "is no number, as others there are. Mend it, or list the column in [logs] `text`."
        )
    for grouping in (OTHER_MARK[mark], " ", "'"):
        cells = pc.replace_substring(cells, grouping, "")
    return pc.replace_substring(cells, ",", ".")


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The decimal mark that these cells prove: `0,5` proves a comma, but `1,234` nothing."""
    proven = set()
    for cells in columns:
        fits = {
            mark: pc.match_substring_regex(cells, _number_expression(mark)) for mark in OTHER_MARK
        }
        proven |= {
            mark
            for mark, other in OTHER_MARK.items()
            if pc.any(pc.and_not(fits[mark], fits[other])).as_py()
        }
    return proven.pop() if len(proven) == 1 else None


def table_decimal_mark(table: pa.Table) -> str | None:
    """The decimal mark that the first rows of a table prove."""
    chunks = [chunk for column in table[:SAMPLE_ROWS].columns for chunk in column.chunks]
    return decimal_mark([pa.chunked_array(chunks, pa.string())])


def is_plain_value(cell: str) -> bool:
    """Whether one cell is a whole number, flag or mark for a missing value."""
    spelled_out = cell.lower() in (*TRUE_WORDS, *FALSE_WORDS, "n/a", "na", "null", "none")
    return spelled_out or re.fullmatch(NUMBER_LIKE, cell) is not None


def _number_expression(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{OTHER_MARK[mark]}' ]\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|{SPECIAL})$"


def _cast_numbers(cells: pa.Array) -> pa.Array | None:
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if (pc.max(pc.abs(numbers)).as_py() or 0) < LARGEST_EXACT_FLOAT:
        return numbers
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers
