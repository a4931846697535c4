"""Times written as numbers or as dates, as int64 nanoseconds. No digit passes through a float."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.units import NS_PER_HOUR, SECONDS_PER_DAY
from regrasp.ingest.tables.sheet import Column
from regrasp.profile.logs import LogSettings, TimeUnit

NS_DIGITS: dict[TimeUnit, int] = {"s": 9, "ms": 6, "us": 3, "ns": 0}
LATEST_NS = 9.2e18
DECIMAL_DIGITS = 38
EXACT = pa.decimal128(DECIMAL_DIGITS, 12)

# The years 2000 to 2100. Only one unit can put a number between them.
EPOCH_RANGE_S = (946_684_800, 4_102_444_800)
EPOCH_RANGE_DAYS = (36_526, 73_051)
"""The same years as a spreadsheet numbers their days."""
BRIEFEST_SPAN_S = 0.01
ROWS_FOR_A_STEP = 10_000
LONGEST_STEP_S = 60
LONGEST_STEP_IN_DAYS = 0.0002
LONGEST_STEP_WITHOUT_EPOCH_S = 2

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


def numbers_to_ns(numbers: Column, unit: TimeUnit) -> pa.Array:
    """Integers, or decimal numbers as text, in a unit. They are rounded to the nanosecond."""
    digits = NS_DIGITS[unit]
    size = pc.abs(numbers.cells.cast(pa.float64(), safe=False))
    numbers.refuse(pc.invert(pc.is_finite(size)), NO_TIME)
    too_large = pc.greater(size, LATEST_NS / 10**digits)
    numbers.refuse(too_large, f"is out of range for a time in {unit}. Check its unit.")
    if pa.types.is_integer(numbers.cells.type):
        return pc.multiply(numbers.cells.cast(pa.int64()), 10**digits)
    cells = pc.if_else(pc.less(size, 10.0**-EXACT.scale), "0", numbers.cells)
    try:
        exact = pc.cast(cells, options=pc.CastOptions(EXACT, allow_decimal_truncate=True))
    except pa.ArrowInvalid as error:
        raise UnreadableLogError(f'column "{numbers.name}" holds no times ({error}).') from None
    rounded = pc.round(exact, digits).cast(pa.decimal128(DECIMAL_DIGITS, digits))
    return rounded.view(pa.decimal128(DECIMAL_DIGITS, 0)).cast(pa.int64())


def each_number_to_ns(numbers: Column) -> pa.Array:
    """Numbers of several origins: each in the unit that makes it a date, or else in seconds."""
    sizes = numbers.cells.cast(pa.float64()).fill_null(0).to_pylist()
    unit_of = {size: _epoch_unit(size) or "s" for size in set(sizes)}
    units = pa.array([unit_of[size] for size in sizes], pa.string())
    in_unit = {unit: pc.if_else(pc.equal(units, unit), numbers.cells, None) for unit in NS_DIGITS}
    return pc.coalesce(*(numbers_to_ns(numbers.holding(in_unit[unit]), unit) for unit in NS_DIGITS))


def guess_unit(numbers: Column) -> TimeUnit:
    """The unit of a log's times: that which makes them dates, or else seconds.

    A guess that puts rows far apart is refused: 0, 10, 20 are more likely milliseconds.
    """
    sizes = _sizes(numbers)
    dated = _epoch_unit(float(np.median(sizes))) if len(sizes) else None
    unit = dated or "s"
    steps = np.diff(np.unique(sizes[:ROWS_FOR_A_STEP]))
    step = float(np.median(steps)) if len(steps) else 0
    if 0 < step < LONGEST_STEP_IN_DAYS and _are_day_numbers(sizes):
        raise UnreadableLogError(
            f'column "{numbers.name}" may hold a spreadsheet\'s day numbers. Format it as dates, '
            'or if these are seconds set `time_unit` under [logs] to "s".'
        )
    if step * _seconds_in(unit) > (LONGEST_STEP_S if dated else LONGEST_STEP_WITHOUT_EPOCH_S):
        raise UnreadableLogError(
            f'column "{numbers.name}" rises by {step:g} a row, in a unit that it does not state. '
            'Set `time_unit` under [logs] to "s", "ms", "us" or "ns".'
        )
    return unit


def may_be_day_numbers(starts: Float64Array, ends: Float64Array) -> bool:
    """Whether spans look like dates that a spreadsheet wrote as days, more than like seconds.

    They do if they would be too brief in seconds, or if as days they all fall on whole seconds.
    """
    sizes = np.r_[starts, ends]
    if not len(sizes) or not _are_day_numbers(sizes):
        return False
    seconds = sizes * SECONDS_PER_DAY
    is_whole = np.abs(seconds - np.rint(seconds)).max() < 0.01
    is_fine = np.abs(sizes - sizes.round(4)).max() > 1e-9
    return bool(0 < (ends - starts).max() < BRIEFEST_SPAN_S or (is_whole and is_fine))


def _epoch_unit(size: float) -> TimeUnit | None:
    """The unit in which a number is a date of this century, if there is one."""
    earliest, latest = EPOCH_RANGE_S
    return next((unit for unit in NS_DIGITS if earliest <= size * _seconds_in(unit) < latest), None)


def _are_day_numbers(sizes: Float64Array) -> bool:
    earliest, latest = EPOCH_RANGE_DAYS
    return bool(earliest <= sizes.min() and sizes.max() < latest)


def _sizes(numbers: Column) -> Float64Array:
    """Roughly how large the times are. A zero is often a time that was never set."""
    values: Float64Array = numbers.cells.drop_null().cast(pa.float64(), safe=False).to_numpy()
    return np.extract(np.isfinite(values) & (values != 0), values)


def _seconds_in(unit: TimeUnit) -> float:
    return 10.0 ** (NS_DIGITS[unit] - NS_DIGITS["s"])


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
    elif order is None:
        advice = 'Set `date_order` under [logs] to "day_first" or "month_first".'
        column.refuse(pc.not_equal(first, second), f"may have the day or the month first. {advice}")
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
