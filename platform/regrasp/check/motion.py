"""Whether the robot moved, judged by its own positions and speeds."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regrasp.check.log import Channel, Stream
from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.core.roles import Quantity
from regrasp.core.units import NS_PER_S

MOST_CHANNELS_READ = 64
SIGNAL_STEPS = 12
"""The range of pure noise is about seven times its median step."""
MOVING_SHARE = 0.1
FAST_SHARE = 0.3
STANDSTILL = 1e-9
STOP_SLACK_NS = NS_PER_S // 10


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
                values = channel.values[np.isfinite(channel.values)]
                if len(values) < SIGNAL_STEPS:
                    continue
                if np.ptp(values) > SIGNAL_STEPS * np.median(np.abs(np.diff(values))):
                    is_speed = channel.quantity is Quantity.VELOCITY
                    extent = np.abs(values).max() if is_speed else np.ptp(values)
                    moving.append((channel, float(extent)))
        return moving


def speed_of(stream: Stream, position: Channel) -> Channel | None:
    """The channel that reports the speed of a position at the same times, if there is one."""
    for word, twin in ("position", "velocity"), ("qpos", "qvel"), ("pos", "vel"), ("_q", "_qd"):
        speed = stream.channels.get(position.name.replace(word, twin, 1))
        if speed and speed is not position and speed.time_ns is position.time_ns:
            return speed
    return None
