"""Signals as one wide table, with four columns for each channel."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from regrasp.core.arrays import FloatArray
from regrasp.core.records import Signals

TIME = "time_ns"
SUFFIXES = {"last": "", "low": ":min", "high": ":max", "age_s": ":age_s"}


def to_wide(signals: Signals, dtype: DTypeLike = np.float64) -> pa.Table:
    """`time_ns`, then for each channel its last value, `:min`, `:max` and, as float32, `:age_s`."""
    columns = {
        channel + suffix: np.ascontiguousarray(
            getattr(signals, field)[:, index], np.float32 if field == "age_s" else dtype
        )
        for index, channel in enumerate(signals.channels)
        for field, suffix in SUFFIXES.items()
    }
    return pa.table({TIME: signals.time_ns, **columns})


def from_wide(table: pa.Table, channels: Sequence[str]) -> Signals:
    """The named channels of a wide table. A column that it lacks is NaN."""
    present = set(table.column_names)

    def matrix(suffix: str) -> FloatArray:
        values = np.full((len(table), len(channels)), np.nan)
        for index, channel in enumerate(channels):
            if channel + suffix in present:
                values[:, index] = table[channel + suffix].to_numpy()
        return values

    last, low, high, age_s = map(matrix, SUFFIXES.values())
    return Signals(
        table[TIME].to_numpy(), tuple(channels), last, low, high, age_s.astype(np.float32)
    )
