"""Times written as numbers, as int64 nanoseconds. No digit passes through a float."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.units import SECONDS_PER_DAY
from regrasp.ingest.tables.dates import NO_TIME
from regrasp.ingest.tables.sheet import Column
from regrasp.profile.logs import TimeUnit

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


def numbers_to_ns(numbers: Column, unit: TimeUnit) -> pa.Array:
    """Integers, or decimal numbers as text, in a unit. They are rounded to the nanosecond."""
    digits = NS_DIGITS[unit]
    size = pc.abs(numbers.cells.cast(pa.float64(), safe=False))
    if (not_finite := pc.invert(pc.is_finite(size))).true_count:
        raise numbers.error_at(not_finite, NO_TIME)
    too_large = pc.greater(size, LATEST_NS / 10**digits)
    if too_large.true_count:
        raise numbers.error_at(too_large, f"is out of range for a time in {unit}. Check its unit.")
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
