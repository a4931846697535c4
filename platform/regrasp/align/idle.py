"""When a robot moves, and when it rests."""

from collections.abc import Sequence

import numpy as np

from regrasp.align.inputs import is_measurement
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Log
from regrasp.core.roles import MEDIA_ROLES, Role, channel_role, words_of
from regrasp.core.series import Span, to_ns
from regrasp.core.units import NS_PER_S

MOVING_ROLES = (Role.JOINTS, Role.ODOMETRY)
SPEED_WORDS = {"velocity", "velocities", "vel", "speed", "twist", "qd", "qvel", "gyro", "motion"}
STATIC_WORDS = {"effort", "current", "torque", "force", "temperature", "temperatures", "voltage"}

CHANGE_OVER_NS = NS_PER_S // 4
PEAK_QUANTILE = 0.999
LEAST_SHARE_OF_PEAK = 0.05
LEAST_TIMES_NOISE = 8
MARGIN_NS = NS_PER_S // 4


def active_spans(log: Log, streams: Sequence[str] | None, idle_s: float) -> list[Span]:
    """The spans of motion that rests or silences of `idle_s` part, each with a short margin."""
    moments = [
        _moments_of_motion(log, stream, channel)
        for stream, channel in _motion_channels(log, streams)
    ]
    moving_ns = np.unique(np.concatenate([np.empty(0, np.int64), *moments]))
    if not len(moving_ns):
        return []
    idle_ns = to_ns(idle_s)
    margin_ns = min(MARGIN_NS, idle_ns // 2)
    rests = np.flatnonzero(np.diff(moving_ns) > idle_ns)
    starts = np.maximum(moving_ns[np.append(0, rests + 1)] - margin_ns, log.span_ns[0])
    ends = np.minimum(moving_ns[np.append(rests, -1)] + margin_ns, log.span_ns[1])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _motion_channels(log: Log, streams: Sequence[str] | None) -> list[tuple[str, str]]:
    """Positions and speeds of joints and bodies; failing those, any speed; then any measurement."""
    measured = [
        (stream, channel)
        for stream in streams or log.streams
        for channel in log.channels(stream)
        if is_measurement(stream, log.roles[stream], channel)
        and (log.roles[stream] not in MEDIA_ROLES or channel == "motion")
    ]
    kinematic = [
        (stream, channel)
        for stream, channel in measured
        if channel_role(log.roles[stream], channel) in MOVING_ROLES
        and not words_of(channel) & STATIC_WORDS
    ]
    speeds = [pair for pair in measured if words_of(pair[1]) & SPEED_WORDS]
    return kinematic or speeds or measured


def _moments_of_motion(log: Log, stream: str, channel: str) -> Int64Array:
    """The times at which a speed is clearly not zero, or anything else clearly changes."""
    values = np.asarray(log.streams[stream][channel].to_numpy(), dtype=np.float64)
    is_finite = np.isfinite(values)
    time_ns, values = log.times(stream)[is_finite], values[is_finite]
    if len(values) < 3:
        return time_ns[:0]
    if words_of(channel) & SPEED_WORDS:
        activity = np.abs(values)
    else:
        earlier = np.searchsorted(time_ns, time_ns - CHANGE_OVER_NS, side="right") - 1
        activity = np.abs(values - values[np.maximum(earlier, 0)])
    threshold = max(
        LEAST_SHARE_OF_PEAK * np.quantile(activity, PEAK_QUANTILE),
        LEAST_TIMES_NOISE * _noise(values),
    )
    moments: Int64Array = time_ns[activity > threshold]
    return moments


def _noise(values: Float64Array) -> float:
    """The scatter between samples, or the resolution of a sensor that only flickers."""
    steps = np.abs(np.diff(values))
    resolution = steps[steps > 0].min(initial=np.inf)
    levels = np.ptp(values) / resolution
    flicker = resolution / 2 if levels < LEAST_TIMES_NOISE else 0
    return float(max(np.quantile(np.abs(np.diff(values, n=2)), 0.25) * 1.5, flicker))
