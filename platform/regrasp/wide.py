"""Signals as one wide table, with four columns for each channel."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from regrasp.arrays import Float32Array
from regrasp.records import Signals

TIME = "time_ns"
SUFFIXES = {"last": "", "low": ":min", "high": ":max", "age_s": ":age_s"}


def to_wide(signals: Signals) -> pa.Table:
    """`time_ns`, then for each channel its last value, `:min`, `:max` and `:age_s`."""
    columns = {
        channel + suffix: getattr(signals, field)[:, index]
        for index, channel in enumerate(signals.channels)
        for field, suffix in SUFFIXES.items()
    }
    return pa.table({TIME: signals.time_ns, **columns})


def from_wide(table: pa.Table, channels: Sequence[str]) -> Signals:
    """The named channels of a wide table. A column that it lacks is NaN."""
    present = set(table.column_names)

    def matrix(suffix: str) -> Float32Array:
        values = np.full((len(table), len(channels)), np.nan, dtype=np.float32)
        for index, channel in enumerate(channels):
            if channel + suffix in present:
                values[:, index] = table[channel + suffix].to_numpy()
        return values

    matrices = {field: matrix(suffix) for field, suffix in SUFFIXES.items()}
    return Signals(table[TIME].to_numpy(), tuple(channels), **matrices)
