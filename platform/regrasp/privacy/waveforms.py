"""Reduces numbers that come as fast as sound, or that the profile calls sound."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from regrasp.core.records import LOG_TIME, Frame
from regrasp.core.units import NS_PER_S
from regrasp.privacy.arrays import arrays_of, as_matrix, numeric_columns, rows_per_s
from regrasp.privacy.likeness import FEWEST_SAMPLES, SLOWEST_SOUND_HZ
from regrasp_runtime.sound import loudness_of

BLOCK_NS = NS_PER_S // 50
"""The step of the usual grid."""
MOST_CHANGES_KEPT = 8
SLOWEST_SAMPLING_HZ = 1_000
FASTEST_MESSAGES_HZ = 500
"""Faster rows of a sound are taken together, a block at a time."""


def block_starts(time_ns: Int64Array, origin_ns: int) -> Int64Array:
    """The first row in each step of a grid. A step ends with the row that is on its time."""
    blocks = (time_ns - origin_ns - 1) // BLOCK_NS
    return np.flatnonzero(np.diff(blocks, prepend=blocks[:1] - 1))


def thinned(column: pa.ChunkedArray, starts: Int64Array) -> pa.ChunkedArray:
    """Only the first, lowest, highest and last value of each block, each held until the next.

    That is all that a model sees of a step, so an impact survives, and too little for words. A
    block with few changes, as of a state or a counter of cycles, stays as it is.
    """
    values = np.asarray(column.to_numpy(), np.float64)
    rows = np.flatnonzero(np.isfinite(values))
    if not len(rows):
        return column
    values, starts = values[rows], np.unique(rows.searchsorted(starts))
    starts = starts[starts < len(rows)]
    sizes = np.diff(starts, append=len(rows))
    changes = np.add.reduceat(np.diff(values, prepend=values[0]) != 0, starts, dtype=np.int64)
    kept: BoolArray = np.repeat(changes <= MOST_CHANGES_KEPT, sizes)
    kept[starts] = kept[starts + sizes - 1] = True
    for extreme in (np.minimum, np.maximum):
        reached = np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), sizes))
        kept[reached[reached.searchsorted(starts)]] = True
    source = np.arange(len(column))
    source[rows] = np.maximum.accumulate(np.where(kept, rows, 0))
    return column.take(source)


@dataclass(frozen=True)
class Waveform:
    """The sound in a table of numbers: its longest array, or else a channel in each column."""

    replaces: set[str]
    """Its own columns, and those of any other array, which may be another microphone's."""
    time_ns: Int64Array
    samples: Float32Array
    """Samples x channels, between -1 and 1 if they were counts."""
    edges: Int64Array
    """Where each row's samples begin, and where the last row's end."""
    rate_hz: int

    @classmethod
    def of(cls, table: pa.Table) -> "Waveform | None":
        """None if the numbers are too few or too slow to be a sound."""
        time_ns = table[LOG_TIME].to_numpy()
        arrays = [array for array in arrays_of(table).values() if len(array) >= FEWEST_SAMPLES]
        is_buffer = arrays and rows_per_s(time_ns) < SLOWEST_SOUND_HZ
        columns = max(arrays, key=len) if is_buffer else numeric_columns(table)
        if not columns:
            return None
        values = as_matrix(table, columns)
        is_sample = np.isfinite(values)
        if is_buffer:
            samples, counts = values[is_sample][:, None], is_sample.sum(axis=1)
        else:
            samples, counts = np.where(is_sample, values, 0), np.ones(len(table), np.int64)
        rate_hz = round(rows_per_s(time_ns) * counts.mean()) if len(samples) else 0
        if rate_hz < SLOWEST_SAMPLING_HZ:
            return None
        scaled = _in_full_scale(samples, table[columns[0]].type).astype(np.float32)
        replaces = set(columns).union(*arrays)
        return cls(replaces, time_ns, scaled, np.append(0, counts.cumsum()), rate_hz)

    @property
    def message_edges(self) -> Int64Array:
        """The first row of each message, and the end: a row is one, unless rows come too fast."""
        if rows_per_s(self.time_ns) <= FASTEST_MESSAGES_HZ:
            return np.arange(len(self.time_ns) + 1)
        return self._block_edges

    def messages(self) -> Iterator[Frame]:
        """The sound as a driver would send it."""
        return self._frames_between(self.message_edges)

    def frames(self) -> Iterator[Frame]:
        """A frame for each block of rows, at the time of its last."""
        return self._frames_between(self._block_edges)

    def figures(self) -> dict[str, Float64Array]:
        """For each row, the root mean square and the peak of the last whole block."""
        frames = [frame for frame in self.frames() if frame.data.size]
        newest = np.searchsorted([frame.log_time_ns for frame in frames], self.time_ns, "right")
        blocks = [loudness_of(frame.data) for frame in frames]
        return {name: np.array([0, *(own[name] for own in blocks)])[newest] for name in blocks[0]}

    @property
    def _block_edges(self) -> Int64Array:
        return np.append(block_starts(self.time_ns, 0), len(self.time_ns))

    def _frames_between(self, row_edges: Int64Array) -> Iterator[Frame]:
        for start, end in pairwise(row_edges):
            samples = self.samples[self.edges[start] : self.edges[end]]
            yield Frame(int(self.time_ns[end - 1]), samples, self.rate_hz)


def _in_full_scale(samples: Float64Array, stored: pa.DataType) -> Float64Array:
    """Whole numbers are taken for 16-bit counts, unless their type or their size says otherwise."""
    if (samples != np.rint(samples)).any():
        return samples
    bits = 8 if stored.bit_width == 8 else 16 if np.abs(samples).max() < 2**16 else 32
    return np.asarray(samples / 2.0 ** (bits - 1) - pa.types.is_unsigned_integer(stored))
