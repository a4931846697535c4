"""Channels picked by role and name, and the little signal processing that rules share."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from regrasp.arrays import NS_PER_S, BoolArray, Float64Array, Int64Array
from regrasp.records import Log
from regrasp.roles import Role, channel_role, words_of

FEWEST_SAMPLES = 20


@dataclass(frozen=True)
class Series:
    """Some channels of one stream, as samples x channels. Every value is finite."""

    time_ns: Int64Array
    values: Float64Array
    channels: tuple[str, ...]

    def at(self, time_ns: int) -> Float64Array:
        """The newest sample by a time, or else the first."""
        arrived = int(self.time_ns.searchsorted(time_ns, "right"))
        row: Float64Array = self.values[max(arrived - 1, 0)]
        return row


def select(
    log: Log, role: Role, words: Collection[str] = (), without: Collection[str] = ()
) -> list[Series]:
    """For each stream, the channels of a role with one of `words`, if given, and none of `without`.

    The words of a stream's name count for all its channels.
    """
    found = []
    for stream, stream_role in log.roles.items():
        if stream_role not in (role, Role.SIGNAL):
            continue
        channels = []
        for channel in log.channels(stream):
            said = words_of(f"{stream} {channel}")
            is_named = not (words and said.isdisjoint(words)) and said.isdisjoint(without)
            if is_named and channel_role(stream_role, channel) is role:
                channels.append(channel)
        if channels and (series := _finite(log, stream, channels)):
            found.append(series)
    return found


def smooth(time_ns: Int64Array, values: Float64Array, seconds: float) -> Float64Array:
    """The mean over a window centred on each sample."""
    half_ns = to_ns(seconds / 2)
    first = np.searchsorted(time_ns, time_ns - half_ns)
    after = np.searchsorted(time_ns, time_ns + half_ns, side="right")
    sums = np.insert(np.cumsum(values, axis=0), 0, 0, axis=0)
    means: Float64Array = ((sums[after] - sums[first]).T / (after - first)).T
    return means


def runs(mask: BoolArray) -> list[tuple[int, int]]:
    """The first and last index of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def to_ns(seconds: float) -> int:
    """A duration in nanoseconds."""
    return round(seconds * NS_PER_S)


def _finite(log: Log, stream: str, channels: list[str]) -> Series | None:
    """Without the channels that are mostly empty, and then without the rows that have a hole."""
    table = log.streams[stream]
    values = np.column_stack([table[name].to_numpy().astype(np.float64) for name in channels])
    finite = np.isfinite(values)
    counts = finite.sum(axis=0)
    kept = counts > counts.max() / 2
    rows = finite[:, kept].all(axis=1)
    if not kept.any() or rows.sum() < FEWEST_SAMPLES:
        return None
    names = tuple(name for name, keep in zip(channels, kept, strict=True) if keep)
    return Series(log.times(stream)[rows], values[rows][:, kept], names)
