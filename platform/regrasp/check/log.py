"""One log as the checks see it: NumPy arrays of values, with their receive times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.records import STAMP, Episode, Label, Log
from regrasp.core.roles import MEASURED, MEDIA_ROLES, Quantity, Role, quantity_of
from regrasp.core.spelling import fits_name
from regrasp.profile.logs import StreamSettings
from regrasp.profile.schema import Profile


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

    @cached_property
    def channels(self) -> dict[str, Channel]:
        """Every channel that some message carried."""
        return {channel.name: channel for group in self.series for channel in group.channels}

    @property
    def span_ns(self) -> tuple[int, int]:
        """The first and last receive time."""
        return int(self.time_ns[0]), int(self.time_ns[-1])

    @cached_property
    def is_sensor(self) -> bool:
        """Whether it holds measurements or media, as opposed to commands, text or transforms."""
        measures = any(channel.quantity in MEASURED for channel in self.channels.values())
        return self.role in MEDIA_ROLES or (measures and self.role is not Role.TF)

    def is_model_input(self, channel: Channel) -> bool:
        """Whether the profile lets models see a channel. Only then is its defect an error."""
        chosen = not self.settings.channels or fits_name(channel.name, self.settings.channels)
        return chosen and not fits_name(channel.name, self.settings.exclude)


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
        return [
            self._stream(name)
            for name, table in sorted(self.log.streams.items())
            if len(table) and self.log.roles[name] is not Role.IGNORE
        ]

    def with_role(self, *roles: Role) -> Iterator[Stream]:
        """The streams that play one of the roles."""
        return (stream for stream in self.streams if stream.role in roles)

    def _stream(self, name: str) -> Stream:
        table, role = self.log.streams[name], self.log.roles[name]
        time_ns, stamp_ns = self.log.times(name), self.log.times(name, STAMP)
        series: dict[bytes, ChannelGroup] = {}
        for channel in self.log.channels(name):
            column = table[channel]
            if column.null_count == len(column):
                continue
            carried: BoolArray | slice = slice(None)
            key = b""
            if column.null_count:
                is_valid = carried = column.is_valid().to_numpy()
                key = np.packbits(is_valid).tobytes()
            if key not in series:
                series[key] = ChannelGroup(time_ns[carried], stamp_ns[carried], [])
            is_flag = pa.types.is_boolean(column.type)
            quantity = Quantity.OTHER if is_flag else quantity_of(name, role, channel)
            values = column.drop_null().cast(pa.float64(), safe=False).to_numpy()
            series[key].channels.append(Channel(channel, quantity, series[key].time_ns, values))
        found = tuple(series.values()) or (ChannelGroup(time_ns, stamp_ns, []),)
        return Stream(name, role, self.log.types[name], self.profile.stream(name), time_ns, found)


def rows_between(time_ns: Int64Array, start_ns: int, end_ns: int) -> slice:
    """The rows of sorted times that lie in a span, both ends included."""
    return slice(int(time_ns.searchsorted(start_ns)), int(time_ns.searchsorted(end_ns, "right")))


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a name fits any pattern. Only `*` is special, as names hold brackets."""
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns)
