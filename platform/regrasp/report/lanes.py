"""An episode's signals, downsampled for a screen by min and max, which keeps peaks and gaps."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.check.log import Channel, CheckedLog, Stream, rows_between
from regrasp.core.arrays import Float64Array
from regrasp.core.records import Episode, Finding, Log
from regrasp.core.roles import IMAGE_ROLES, Quantity, words_of
from regrasp.profile.schema import Profile

BUCKETS = 240
TOP_LEVEL, NO_DATA = 254, 255
MOST_LANES = 6
MOST_TRACES = 3
JOINED_INTERVALS = 3.5
"""Samples further apart than this many usual intervals are not joined by a line."""
MOST_INFORMATIVE = Quantity.FORCE, Quantity.POSITION, Quantity.TOUCH, Quantity.VELOCITY
LESS_INFORMATIVE = Quantity.INERTIAL, Quantity.EFFORT, Quantity.UNKNOWN, Quantity.COMMAND
DRAWN_BY_DEFAULT = MOST_INFORMATIVE + LESS_INFORMATIVE
"""The quantities that are drawn though no finding names them, in this order."""
ROTATIONAL = {"torque", "angular", "gyro", "orientation", "rotation"}
"""Channels with these words have another unit than the rest of their quantity."""
IMAGE_FIGURES = ("brightness", "motion")


@dataclass(frozen=True)
class Sparkline:
    """In base 64, a byte for each bucket's lowest value and then one for each bucket's highest."""

    channel: str
    levels: str


@dataclass(frozen=True)
class Lane:
    """A few channels of one stream and quantity, on one scale."""

    stream: str
    low: float
    high: float
    traces: tuple[Sparkline, ...]


def draw_lanes(log: Log, episode: Episode, findings: Sequence[Finding] = ()) -> tuple[Lane, ...]:
    """The channels that findings name, then those of their streams, then the default ones."""
    candidates = []
    for stream in CheckedLog(log, [episode], [], Profile()).streams:
        messages = " ".join(found.message for found in findings if found.stream == stream.name)
        for place, channels in enumerate(_groups(stream, messages)):
            is_named = _is_named(channels[0], messages)
            rank = not is_named, place, not messages, _rank(channels[0].quantity)
            if messages or channels[0].quantity in DRAWN_BY_DEFAULT:
                candidates.append((rank, stream.name, channels))
    candidates.sort(key=lambda candidate: candidate[0])
    lanes = (_lane(name, channels, episode) for _, name, channels in candidates[:MOST_LANES])
    return tuple(filter(None, lanes))


def _is_named(channel: Channel, messages: str) -> bool:
    name = channel.name
    return name in messages and bool(re.search(rf"(?<!\S){re.escape(name)}(?!\.?\w)", messages))


def _rank(quantity: Quantity) -> int:
    return (*DRAWN_BY_DEFAULT, quantity).index(quantity)


def _groups(stream: Stream, messages: str) -> list[list[Channel]]:
    """For each quantity a few channels. Those that the messages name come first."""
    groups: dict[tuple[Quantity, bool], list[Channel]] = {}
    by_quantity = sorted(stream.channels.values(), key=lambda channel: _rank(channel.quantity))
    for channel in sorted(by_quantity, key=lambda channel: not _is_named(channel, messages)):
        is_figure = stream.role in IMAGE_ROLES and channel.name in IMAGE_FIGURES
        is_named = stream.role not in IMAGE_ROLES and _is_named(channel, messages)
        if is_figure or is_named or channel.quantity in DRAWN_BY_DEFAULT:
            is_rotational = not ROTATIONAL.isdisjoint(words_of(channel.name))
            groups.setdefault((channel.quantity, is_rotational), []).append(channel)
    return [channels[:MOST_TRACES] for channels in groups.values()]


def _lane(stream: str, channels: Sequence[Channel], episode: Episode) -> Lane | None:
    envelopes = np.array([_envelope(channel, episode) for channel in channels])
    has_data = np.isfinite(envelopes)
    if not has_data.any():
        return None
    low, high = envelopes[has_data].min(), envelopes[has_data].max()
    # Halves, since the difference of two damaged readings may be too large for a float.
    shares = (envelopes / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
    levels = np.where(has_data, np.round(shares * TOP_LEVEL), NO_DATA).astype(np.uint8)
    traces = (
        Sparkline(channel.name, base64.b64encode(row.tobytes()).decode())
        for channel, row in zip(channels, levels, strict=True)
    )
    return Lane(stream, float(low), float(high), tuple(traces))


def _envelope(channel: Channel, episode: Episode) -> Float64Array:
    """Each bucket's lowest and highest value, or NaN where the channel has none."""
    rows = rows_between(channel.time_ns, *episode.span_ns)
    finite = np.isfinite(channel.values[rows])
    values, time_ns = channel.values[rows][finite], channel.time_ns[rows][finite]
    envelope = np.full((2, BUCKETS), np.nan)
    if not len(values):
        return envelope
    places = (time_ns - episode.start_ns) * (BUCKETS / (episode.length_ns + 1))
    if len(values) > 1:
        centres, intervals = np.arange(BUCKETS) + 0.5, np.diff(places)
        is_joined = np.pad(intervals <= JOINED_INTERVALS * np.median(intervals), 1)
        between = centres[is_joined[places.searchsorted(centres)]]
        envelope[:, between.astype(int)] = np.interp(between, places, values)
    buckets, firsts = np.unique(places.astype(int).clip(max=BUCKETS - 1), return_index=True)
    envelope[:, buckets] = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    return envelope
