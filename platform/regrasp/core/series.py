"""Channels picked by role and name, and the little signal processing that steps share."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from regrasp.core.angles import may_be_angle, recentred, wrap_periods
from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.records import Log
from regrasp.core.roles import Role, channel_role, quantity_of, words_of
from regrasp.core.units import NS_PER_S, SECONDS_PER_DAY

FEWEST_SAMPLES = 12
Span = tuple[int, int]
EARLIEST_NS, LATEST_NS = ALL_TIME = -(2**63), 2**63 - 1
Item = TypeVar("Item")


@dataclass(frozen=True)
class Series:
    """Some channels of one stream, as samples x channels. Every value is finite."""

    time_ns: Int64Array
    values: Float64Array
    channels: tuple[str, ...]
    stream: str = ""

    @property
    def name(self) -> str:
        """Of its first channel, as `stream:channel`."""
        return f"{self.stream}:{self.channels[0]}"

    def at(self, time_ns: int) -> Float64Array:
        """The newest sample by a time, or else the first."""
        arrived = int(self.time_ns.searchsorted(time_ns, "right"))
        row: Float64Array = self.values[max(arrived - 1, 0)]
        return row


def select(
    log: Log,
    role: Role,
    words: Collection[str] = (),
    without: Collection[str] = (),
    span: Span | None = None,
) -> list[Series]:
    """For each stream, the channels of a role with one of `words`, if given, and none of `without`.

    The words of a stream's name count for all its channels.
    """
    found = []
    for stream, stream_role in log.roles.items():
        if stream_role not in (role, Role.SIGNAL) and stream not in log.column_roles:
            continue
        channels = []
        for channel in log.channels(stream):
            said = words_of(f"{stream} {channel}")
            is_named = not (words and said.isdisjoint(words)) and said.isdisjoint(without)
            if is_named and channel_role(log.role_of(stream, channel), channel) is role:
                channels.append(channel)
        if channels and (series := finite_series(log, stream, channels, span)):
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


def run_edges(mask: BoolArray) -> tuple[Int64Array, Int64Array]:
    """Where each run of true values starts, and the index after its last."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def runs(mask: BoolArray) -> list[tuple[int, int]]:
    """The first and last index of each run of true values."""
    starts, stops = run_edges(mask)
    return list(zip(starts.tolist(), (stops - 1).tolist(), strict=True))


def spans_of(time_ns: Int64Array, mask: BoolArray, shortest_s: float = 0) -> list[Span]:
    """The first and last time of each run of true values that lasts."""
    spans = ((int(time_ns[first]), int(time_ns[last])) for first, last in runs(mask))
    return [(start, end) for start, end in spans if end - start >= to_ns(shortest_s)]


def rows_between(time_ns: Int64Array, start_ns: int, end_ns: int) -> slice:
    """The rows of sorted times that lie in a span, both ends included."""
    return slice(int(time_ns.searchsorted(start_ns)), int(time_ns.searchsorted(end_ns, "right")))


def during(time_ns: Int64Array, spans: Iterable[Span]) -> BoolArray:
    """Which of the sorted times lie in any of the spans, both ends included."""
    inside = np.zeros(len(time_ns), dtype=np.bool_)
    for start_ns, end_ns in spans:
        inside[rows_between(time_ns, start_ns, end_ns)] = True
    return inside


def overlaps(span: Span, others: Iterable[Span]) -> bool:
    return any(start_ns <= span[1] and span[0] <= end_ns for start_ns, end_ns in others)


def merge(spans: Iterable[Span], gap_ns: int) -> list[Span]:
    """Spans in order, those joined that overlap or lie less than `gap_ns` apart."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start - merged[-1][1] < gap_ns:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def stretches(time_ns: Int64Array, values: NDArray[Any]) -> Iterator[tuple[Any, int, int]]:
    """Each run of one value, with its first time and the last before the next run."""
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
    ends_ns = np.append(time_ns[firsts[1:]] - 1, time_ns[-1:])
    for first, end_ns in zip(firsts, ends_ns.tolist(), strict=True):
        yield values[first], int(time_ns[first]), max(end_ns, int(time_ns[first]))


def resample(time_ns: Int64Array, values: Float64Array, at_ns: Int64Array) -> Float64Array:
    """Values or rows of them at other times, by straight lines. The ends are held."""
    known, wanted = time_ns - time_ns[0], at_ns - time_ns[0]
    by_column = values.reshape(len(known), -1 if values.size else 0).T
    columns = [np.interp(wanted, known, column) for column in by_column]
    return np.array(columns).T.reshape(len(wanted), *values.shape[1:])


def rate_of(time_ns: Int64Array, values: Float64Array, seconds: float) -> Float64Array:
    """The change per second, across a window centred on each sample."""
    half_ns = to_ns(seconds / 2)
    before, after = (resample(time_ns, values, time_ns + side * half_ns) for side in (-1, 1))
    return (after - before) / seconds


def to_ns(seconds: float) -> int:
    return round(seconds * NS_PER_S)


def describe_duration(seconds: float) -> str:
    """A length of time for a message, without its sign."""
    seconds = abs(seconds)
    if seconds < 1:
        return f"{seconds * 1000:.1f} ms"
    if seconds < SECONDS_PER_DAY:
        return f"{seconds:,.3f} s"
    return f"{seconds / SECONDS_PER_DAY:,.1f} days"


def finite_series(
    log: Log, stream: str, channels: list[str], span: Span | None = None
) -> Series | None:
    """Without the channels that are mostly empty, and then without the rows that have a hole.

    An angle that wraps is given on its arc.
    """
    table, time_ns = log.streams[stream], log.times(stream)
    if span:
        first, stop = time_ns.searchsorted([span[0], span[1] + 1])
        table, time_ns = table[first:stop], time_ns[first:stop]
    values = np.column_stack([table[name].to_numpy().astype(np.float64) for name in channels])
    finite = np.isfinite(values)
    counts = finite.sum(axis=0)
    kept = counts > counts.max() / 2
    rows = finite[:, kept].all(axis=1)
    if not kept.any() or rows.sum() < FEWEST_SAMPLES:
        return None
    names = tuple(name for name, keep in zip(channels, kept, strict=True) if keep)
    values = values[rows][:, kept]
    periods = wrap_periods(values)
    for place in np.flatnonzero(periods):
        name = names[place]
        if may_be_angle(name, quantity_of(stream, log.role_of(stream, name), name)):
            values[:, place] = recentred(values[:, place], periods[place])
    return Series(time_ns[rows], values, names, stream)


def overlapping(items: Iterable[Item], span: Callable[[Item], Span]) -> list[list[Item]]:
    """The items in order of their start, in groups whose spans are chained by overlaps."""
    groups: list[list[Item]] = []
    reach = 0
    for item in sorted(items, key=span):
        start, end = span(item)
        if not groups or start > reach:
            groups.append([])
            reach = end
        groups[-1].append(item)
        reach = max(reach, end)
    return groups


def last_until(
    keys: Int64Array, times_ns: Int64Array, asked_keys: Int64Array, asked_ns: Int64Array
) -> Int64Array:
    """For each key and time asked for, the index of that key's latest entry until then, or -1.

    Of entries at the same time, the last counts.
    """
    # A time is replaced by its rank, so that one number orders the entries by key and then by time.
    distinct, ranks = np.unique(np.concatenate([times_ns, asked_ns]), return_inverse=True)
    places = np.concatenate([keys, asked_keys]).astype(np.int64) * len(distinct) + ranks
    order = np.argsort(places[: len(keys)], kind="stable")
    before = np.append(-1, order)[places[order].searchsorted(places[len(keys) :], side="right")]
    found: Int64Array = np.where(np.append(keys, -1)[before] == asked_keys, before, -1)
    return found
