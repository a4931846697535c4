"""One log as the checks see it: NumPy arrays with their receive times, and the robot's motion."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import pyarrow as pa

from regrasp.align.work import find_work
from regrasp.core.angles import may_be_angle, unwrapped, wrap_period
from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.records import STAMP, Episode, Label, Log
from regrasp.core.roles import MEASURED, MEDIA_ROLES, Quantity, Role, quantity_of
from regrasp.core.series import rows_between
from regrasp.core.spelling import fits_name
from regrasp.core.units import NS_PER_S
from regrasp.ingest.media.recordings import MEDIA_FORMAT
from regrasp.profile.schema import Profile
from regrasp.profile.streams import StreamSettings

MOST_CHANNELS_READ = 64
SIGNAL_STEPS = 12
"""The range of pure noise is about seven times its median step."""
MOVING_SHARE = 0.1
FAST_SHARE = 0.3
STANDSTILL = 1e-9
STOP_SLACK_NS = NS_PER_S // 10


@dataclass(frozen=True, eq=False)
class Channel:
    """A channel's values, without the messages that lack it."""

    name: str
    quantity: Quantity
    time_ns: Int64Array
    values: Float64Array

    @cached_property
    def peak(self) -> float:
        """The greatest absolute value, NaN aside."""
        return float(np.nanmax(np.abs(self.values), initial=0))

    @cached_property
    def period(self) -> float:
        """The period at which it wraps around, if it is an angle that does, and else 0."""
        period = wrap_period(self.values)
        return period if period and may_be_angle(self.name, self.quantity) else 0.0

    @cached_property
    def unwrapped(self) -> "Channel":
        """The channel without the leaps of an angle that wraps."""
        return replace(self, values=unwrapped(self.values)) if self.period else self

    def between(self, start_ns: int, end_ns: int) -> Float64Array:
        """The values received in a span, both ends included."""
        return self.values[rows_between(self.time_ns, start_ns, end_ns)]


@dataclass(frozen=True, eq=False)
class ChannelGroup:
    """Channels that arrive together, such as one edge of tf or the joints of one publisher."""

    time_ns: Int64Array
    stamp_ns: Int64Array
    channels: list[Channel]


@dataclass(frozen=True, eq=False)
class Stream:
    """A stream that holds at least one message."""

    name: str
    role: Role
    type: str
    settings: StreamSettings
    time_ns: Int64Array
    series: tuple[ChannelGroup, ...]
    empty: tuple[Channel, ...] = ()
    """The channels that no message carried."""

    @cached_property
    def channels(self) -> dict[str, Channel]:
        """Every channel that some message carried."""
        return {channel.name: channel for group in self.series for channel in group.channels}

    @property
    def span_ns(self) -> tuple[int, int]:
        return int(self.time_ns[0]), int(self.time_ns[-1])

    @cached_property
    def is_sensor(self) -> bool:
        """Whether it holds measurements or media, as opposed to commands, text or transforms."""
        measures = any(channel.quantity in MEASURED for channel in self.channels.values())
        return self.role in MEDIA_ROLES or (measures and self.role is not Role.TF)

    def is_model_input(self, channel: Channel) -> bool:
        """Whether the profile lets models see a channel. Only then is its defect an error."""
        return is_allowed(channel.name, self.settings)


def is_allowed(channel: str, settings: StreamSettings) -> bool:
    """Whether a stream's `channels` and `exclude` let models see a channel."""
    is_chosen = not settings.channels or fits_name(channel, settings.channels)
    return is_chosen and not fits_name(channel, settings.exclude)


@dataclass(frozen=True)
class CheckedLog:
    """What a check of one log is given."""

    log: Log
    """With the roles that the profile assigns."""
    episodes: Sequence[Episode]
    labels: Sequence[Label]
    """Those of every source, before precedence."""
    profile: Profile

    @cached_property
    def streams(self) -> list[Stream]:
        """The streams that hold messages and are not ignored, by name."""
        held = sorted(name for name, table in self.log.streams.items() if len(table))
        return [self._stream(name) for name in held if self.log.roles[name] is not Role.IGNORE]

    @cached_property
    def work_ns(self) -> tuple[int, int]:
        """The log's span, without stray messages long before or after the work."""
        return find_work(self.log).span_ns

    @property
    def is_media_alone(self) -> bool:
        """Whether it is video and sound files, whose coders may skip or repeat a still frame."""
        return self.log.format == MEDIA_FORMAT

    def with_role(self, *roles: Role) -> Iterator[Stream]:
        return (stream for stream in self.streams if stream.role in roles)

    def _stream(self, name: str) -> Stream:
        table, role = self.log.streams[name], self.log.roles[name]
        time_ns, stamp_ns = self.log.times(name), self.log.times(name, STAMP)
        series: dict[bytes, ChannelGroup] = {}
        empty = []
        for channel in self.log.channels(name):
            column = table[channel]
            is_flag = pa.types.is_boolean(column.type)
            own_role = self.log.role_of(name, channel)
            quantity = Quantity.OTHER if is_flag else quantity_of(name, own_role, channel)
            if column.null_count == len(column):
                empty.append(Channel(channel, quantity, time_ns[:0], np.empty(0)))
                continue
            carried: BoolArray | slice = slice(None)
            key = b""
            if column.null_count:
                is_valid = carried = column.is_valid().to_numpy()
                key = np.packbits(is_valid).tobytes()
            if key not in series:
                series[key] = ChannelGroup(time_ns[carried], stamp_ns[carried], [])
            values = column.drop_null().cast(pa.float64(), safe=False).to_numpy()
            series[key].channels.append(Channel(channel, quantity, series[key].time_ns, values))
        found = tuple(series.values()) or (ChannelGroup(time_ns, stamp_ns, []),)
        settings = self.profile.stream(name)
        return Stream(name, role, self.log.types[name], settings, time_ns, found, tuple(empty))


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a name fits any pattern. Only `*` is special, as names hold brackets."""
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns)


@dataclass(frozen=True)
class MotionEvidence:
    """What the positions and speeds of a log say about the robot's motion."""

    streams: Iterable[Stream]

    def moves(self, start_ns: int, end_ns: int) -> bool:
        """Whether any position or speed covers a notable share of its range within a span."""
        for channel, extent in self._moving_channels:
            values = channel.between(start_ns, end_ns)
            if not len(values):
                continue
            is_speed = channel.quantity is Quantity.VELOCITY
            shown = np.median(np.abs(values)) if is_speed else np.ptp(values)
            if shown > MOVING_SHARE * extent:
                return True
        return False

    def is_fast(self, time_ns: Int64Array) -> BoolArray:
        """For each time, whether any part moved fast, for its top speed, since the time before."""
        fast = np.zeros(len(time_ns), bool)
        for channel, _ in self._moving_channels:
            values = channel.values[channel.time_ns.searchsorted(time_ns, "right").clip(1) - 1]
            is_speed = channel.quantity is Quantity.VELOCITY
            pace = np.abs(values if is_speed else np.diff(values, prepend=values[0]))
            fast |= pace > FAST_SHARE * np.nanmax(pace, initial=0)
        return fast

    def stops_for(self, start_ns: int, end_ns: int) -> bool:
        """Whether the speeds are exactly zero for just this span, as when the brakes hold."""
        moving = self._moving_channels
        speeds = [channel for channel, _ in moving if channel.quantity is Quantity.VELOCITY]

        def is_still(*span: int) -> bool:
            return all((abs(speed.between(*span)) < STANDSTILL).all() for speed in speeds)

        inside = is_still(start_ns + STOP_SLACK_NS, end_ns - STOP_SLACK_NS)
        return inside and not is_still(start_ns - STOP_SLACK_NS, end_ns + STOP_SLACK_NS)

    @cached_property
    def _moving_channels(self) -> list[tuple[Channel, float]]:
        """The channels that show more than noise, each with its range or its top speed."""
        moving = []
        for stream in self.streams:
            for channel in list(stream.channels.values())[:MOST_CHANNELS_READ]:
                if channel.quantity not in (Quantity.POSITION, Quantity.VELOCITY):
                    continue
                values = channel.unwrapped.values[np.isfinite(channel.values)]
                if len(values) < SIGNAL_STEPS:
                    continue
                if np.ptp(values) > SIGNAL_STEPS * np.median(np.abs(np.diff(values))):
                    is_speed = channel.quantity is Quantity.VELOCITY
                    extent = np.abs(values).max() if is_speed else np.ptp(values)
                    moving.append((channel.unwrapped, float(extent)))
        return moving


def speed_of(stream: Stream, position: Channel) -> Channel | None:
    """The channel that reports the speed of a position at the same times, if there is one."""
    for word, twin in ("position", "velocity"), ("qpos", "qvel"), ("pos", "vel"), ("_q", "_qd"):
        speed = stream.channels.get(position.name.replace(word, twin, 1))
        if speed and speed is not position and speed.time_ns is position.time_ns:
            return speed
    return None
