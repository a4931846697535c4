"""The arrays of a stream, which every reader flattens into numbered columns."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import LOG_TIME, STAMP, group_by
from regrasp.core.units import NS_PER_S

INDEX = re.compile(r"[0-9]+")
ROWS_TIMED_TOGETHER = 1024
"""Messages arrive in bursts, which over this many do not pass for a higher rate."""


def numeric_columns(table: pa.Table) -> list[str]:
    return [
        column.name
        for column in table.schema
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if column.name not in (LOG_TIME, STAMP)
    ]


def arrays_of(table: pa.Table) -> dict[str, list[str]]:
    """Columns whose names differ only in numbers, in order, by a pattern such as `data.*`."""
    arrays = group_by(numeric_columns(table), lambda column: INDEX.sub("*", column))
    return {name: sorted(columns, key=_indices) for name, columns in arrays.items()}


def as_matrix(table: pa.Table, columns: Sequence[str]) -> Float64Array:
    """Rows x columns, with NaN for what a row lacks."""
    values = np.empty((len(table), len(columns)))
    for place, column in enumerate(table.select(columns).columns):
        values[:, place] = column.to_numpy()
    return values


def rows_per_s(time_ns: Int64Array) -> float:
    """The usual rate of rows, pauses aside. It is 0 for a single row."""
    apart = min(len(time_ns) - 1, ROWS_TIMED_TOGETHER)
    if apart < 1:
        return 0
    if usual_ns := float(np.median(time_ns[apart:] - time_ns[:-apart])):
        return apart * NS_PER_S / usual_ns
    return len(time_ns) * NS_PER_S / max(int(time_ns[-1] - time_ns[0]), 1)


def _indices(column: str) -> list[tuple[int, str]]:
    """Numbers compare by length first, so that none has to be parsed."""
    digits = (number.lstrip("0") for number in INDEX.findall(column))
    return [(len(number), number) for number in digits]
