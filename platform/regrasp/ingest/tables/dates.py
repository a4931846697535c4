"""Times written as dates or as times of day, as int64 nanoseconds."""

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UnreadableLogError
from regrasp.core.units import NS_PER_HOUR
from regrasp.ingest.tables.sheet import Column
from regrasp.profile.logs import LogSettings

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

NO_TIME = "is no time. Write seconds, or a date like 2024-01-31T08:15:00.250Z."

TIME_OF_DAY = r"^\d{1,2}:\d\d:\d\d"
NAMED_MONTH = r"^(\d{1,2}[- ][A-Za-z]{3,9}|[A-Za-z]{3,9} \d{1,2},?)[- ]\d{4}"
DATE_LIKE = rf"^\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}([ T_,]|$)|^\d{{1,2}}:\d\d|{NAMED_MONTH}"
YEAR_LAST = r"^(?P<first>\d{1,2})[-/](?P<second>\d{1,2})[-/](\d{4})"
ZONED = r":\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)$"

# Each turns a common spelling a step further into ISO 8601.
RESPELLINGS = (
    (r"^(\d{1,2}:\d\d:)", r"1970-01-01 \1"),
    (r"^(\d{1,2})\.(\d{1,2})\.(\d{4})", r"\3-\2-\1"),
    (r"^(\d{4})[/.](\d{1,2})[/.](\d{1,2})", r"\1-\2-\3"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(\d{4}-\d\d)-(\d)(\D|$)", r"\1-0\2\3"),
    (r"^(.{10})[ T_,]+", r"\1T"),
    (r"T(\d):", r"T0\1:"),
    (r"(:\d\d)[.,](\d{1,9})\d*", r"\1.\2"),
    (r" ?(UTC|GMT|z)$", "Z"),
    (r" ([-+]\d)", r"\1"),
)


def dates_to_ns(column: Column, settings: LogSettings) -> pa.Array:
    """Nanoseconds since 1970 in UTC. A time of day with no date is counted from midnight."""
    try:
        return column.cells.cast(pa.timestamp("ns", "UTC")).cast(pa.int64())
    except pa.ArrowInvalid:
        cells = _numbered_months(_year_first(column, settings))
    for spelling, iso in RESPELLINGS:
        cells = pc.replace_substring_regex(cells, spelling, iso)
    afternoon_ns = _half_day_shift_ns(cells)
    cells = pc.replace_substring_regex(cells, r"(?i) ?[AP]M$", "")

    zoned = pc.match_substring_regex(cells, ZONED)
    undated = pc.match_substring_regex(column.cells, TIME_OF_DAY)
    stated = _parse(column, pc.if_else(zoned, cells, None), pa.timestamp("ns", "UTC"))
    wall = _parse(column, pc.if_else(zoned, None, cells), pa.timestamp("ns"))
    wall = pc.add(wall, afternoon_ns)
    local = _localise(column, pc.if_else(undated, None, wall), settings.timezone)
    return pc.coalesce(stated, local, wall)


def _localise(column: Column, wall_ns: pa.Array, timezone: str) -> pa.Array:
    """Readings of a wall clock in a time zone, as nanoseconds since 1970 in UTC."""
    if timezone == "UTC":
        return wall_ns
    try:
        return pc.assume_timezone(wall_ns.cast(pa.timestamp("ns")), timezone).cast(pa.int64())
    except pa.ArrowInvalid:
        raise UnreadableLogError(
            f'column "{column.name}" has a time that {timezone} skips or repeats when its clocks '
            "change. Write the times with their offset, like 02:30:00+02:00."
        ) from None


def _year_first(column: Column, settings: LogSettings) -> pa.Array:
    """Dates like 31/01/2024 turned round, in the order that the column or the profile settles."""
    year_last = pc.match_substring_regex(column.cells, YEAR_LAST)
    if not year_last.true_count:
        return column.cells
    parts = pc.extract_regex(column.cells, YEAR_LAST.replace(r"(\d{4})", r"\d{4}"))
    first, second = (part.cast(pa.int64()) for part in parts.flatten())
    order = settings.date_order
    if order is None and pc.max(first).as_py() > len(MONTHS):
        order = "day_first"
    elif order is None and pc.max(second).as_py() > len(MONTHS):
        order = "month_first"
    elif order is None and (differing := pc.not_equal(first, second)).true_count:
        raise column.error_at(
            differing,
            "may have the day or the month first. "
            'Set `date_order` under [logs] to "day_first" or "month_first".',
        )
    iso = r"\3-\2-\1" if order == "day_first" else r"\3-\1-\2"
    return pc.replace_substring_regex(column.cells, YEAR_LAST, iso)


def _numbered_months(cells: pa.Array) -> pa.Array:
    """14-Mar-2024, as MATLAB writes it, and March 14, 2024 as 2024-3-14."""
    if pc.match_substring_regex(cells, NAMED_MONTH).true_count:
        cells = pc.replace_substring_regex(cells, r"^([A-Za-z]+) (\d{1,2}),?", r"\2 \1")
        for number, month in enumerate(MONTHS, 1):
            spelling = rf"(?i)^(\d{{1,2}})[- ]{month}[a-z]*[- ](\d{{4}})"
            cells = pc.replace_substring_regex(cells, spelling, rf"\2-{number}-\1")
    return cells


def _half_day_shift_ns(cells: pa.Array) -> pa.Array:
    """What AM and PM add to a time read as if on a 24-hour clock."""
    afternoon = pc.match_substring_regex(cells, r"(?i)PM$").cast(pa.int64())
    twelve = pc.match_substring_regex(cells, r"(?i)T12:.*[AP]M$").cast(pa.int64())
    return pc.multiply(pc.subtract(afternoon, twelve), 12 * NS_PER_HOUR)


def _parse(column: Column, iso: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return iso.cast(kind).cast(pa.int64())
    except pa.ArrowInvalid as error:
        # Arrow quotes the cell that it could not parse, but does not say where it is.
        cell = str(error).partition("'")[2].rpartition("' as a scalar")[0]
        raise column.error_at(pc.equal(iso, cell), NO_TIME) from None
