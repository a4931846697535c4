"""Degrees among radians, and other units than a message type prescribes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from regrasp.check.log import Channel, CheckedLog, Stream, speed_of
from regrasp.core.arrays import Float64Array
from regrasp.core.errors import name_some
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import Quantity, Role, channel_role, words_of
from regrasp.core.spelling import fits_name
from regrasp.core.units import NS_PER_S

DEGREES_PER_RADIAN = 180 / np.pi
STANDARD_GRAVITY = 9.81
TWO_TURNS = 4 * np.pi
FULL_TURN = 2 * np.pi + 0.1
LARGEST_DEGREES = 720
FASTEST_JOINT_RAD_S = 15
FASTEST_GYRO_RAD_S = 40
RATIO_TOLERANCE = 1.5
SWITCH_TOLERANCE = 1.25
SWITCH_STEPS = 8
CHUNKS = 40
FEWEST_ROWS = 10
AGREEMENT = 0.8
PEAK_QUANTILE = 0.95
WHEELS = {"wheel", "wheels", "caster", "roller"}
CONTINUOUS_JOINTS = WHEELS | {"rotor", "propeller", "spindle", "motor"}
NOT_ANGLES = {"gripper", "finger", "mm", "deg", "degrees", "x", "y", "z"}


@dataclass(frozen=True)
class Mismatch:
    """A channel whose values are `factor` times what they should be."""

    channel: Channel
    factor: float
    evidence: str
    severity: Severity = "error"
    rows: tuple[int, int] = (0, -1)


def find_unit_mismatches(checked: CheckedLog) -> Iterator[Finding]:
    """Angles that switch unit, disagree with their own speed, or are too large for radians."""
    for stream in checked.streams:
        alike: dict[tuple[str, Severity, int, int], list[Mismatch]] = {}
        for mismatch in (*_angles(stream), *_inertial(stream)):
            start_ns, end_ns = (int(mismatch.channel.time_ns[row]) for row in mismatch.rows)
            key = mismatch.evidence, mismatch.severity, start_ns, end_ns
            alike.setdefault(key, []).append(mismatch)
        for (evidence, severity, start_ns, end_ns), found in alike.items():
            channels = name_some(mismatch.channel.name for mismatch in found)
            message = (
                f"{channels}: {evidence}. Convert at the "
                "source or, if it is meant so, state the unit under `units` in the profile."
            )
            factor = found[0].factor
            yield Finding("unit_mismatch", severity, message, stream.name, start_ns, end_ns, factor)


def _declared_unit(stream: Stream, channel: Channel) -> str | None:
    units = stream.settings.units.items()
    return next((unit for pattern, unit in units if fits_name(channel.name, [pattern])), None)


def _is_joint_position(stream: Stream, channel: Channel) -> bool:
    if channel.quantity is Quantity.COMMAND:
        return channel.name.startswith("position")
    role = channel_role(stream.settings.role_of(channel.name) or stream.role, channel.name)
    return channel.quantity is Quantity.POSITION and role is Role.JOINTS


def _angles(stream: Stream) -> Iterator[Mismatch]:
    positions = filter(partial(_is_joint_position, stream), stream.channels.values())
    in_radians = (joint for joint in positions if _declared_unit(stream, joint) in (None, "rad"))
    joints = [joint for joint in in_radians if len(joint.values) >= FEWEST_ROWS]
    fitting = sum(0 < channel.peak <= FULL_TURN for channel in joints)
    among_radians = 2 * fitting >= len(joints)
    for channel in joints:
        speed = speed_of(stream, channel)
        ratio = _speed_ratio(channel.unwrapped, speed)
        if switches := list(_switches(channel.unwrapped)):
            yield from switches
        elif _is_near(ratio, DEGREES_PER_RADIAN, RATIO_TOLERANCE):
            yield Mismatch(channel, DEGREES_PER_RADIAN, "in degrees, while the speed is in rad/s")
        elif speed and _is_near(ratio, 1 / DEGREES_PER_RADIAN, RATIO_TOLERANCE):
            if _declared_unit(stream, speed) in (None, "rad/s"):
                yield Mismatch(speed, DEGREES_PER_RADIAN, "in degrees a second, among radians")
        elif FULL_TURN < channel.peak <= LARGEST_DEGREES:
            yield from _too_large(stream, channel, among_radians)


def _too_large(stream: Stream, channel: Channel, among_radians: bool) -> Iterator[Mismatch]:
    """A joint without stops may have wound up to any angle, but not at any speed."""
    words = words_of(channel.name)
    is_declared = _declared_unit(stream, channel) == "rad"
    if words & CONTINUOUS_JOINTS or (words & NOT_ANGLES and not is_declared):
        return
    steps = np.diff(channel.unwrapped.values)
    one_way = abs(np.nansum(steps)) > AGREEMENT * np.nansum(np.abs(steps))
    rises, seconds = _chunks(channel.unwrapped)
    too_fast = np.nanmax(np.abs(rises / seconds), initial=0) > FASTEST_JOINT_RAD_S
    if not too_fast and (channel.peak <= TWO_TURNS or one_way):
        return
    must_be_radians = is_declared or stream.type.endswith("JointState")
    severity: Severity = "info"
    if must_be_radians or among_radians:
        severity = "error" if too_fast and (must_be_radians or not one_way) else "warning"
    evidence = "too large for radians, so likely degrees"
    yield Mismatch(channel, DEGREES_PER_RADIAN, evidence, severity)


def _chunks(channel: Channel) -> tuple[Float64Array, Float64Array]:
    """The rise and the length of each of a few long stretches, over which noise evens out."""
    edges = _chunk_edges(channel)
    seconds = np.diff(channel.time_ns[edges]) / NS_PER_S
    return np.diff(channel.values[edges]), np.where(seconds > 0, seconds, np.nan)


def _chunk_edges(channel: Channel) -> slice:
    seconds = max((channel.time_ns[-1] - channel.time_ns[0]) / NS_PER_S, 1)
    rows = len(channel.values)
    return slice(None, None, max(1, min(rows // CHUNKS, int(rows / seconds / 4))))


def _speed_ratio(position: Channel, speed: Channel | None) -> float:
    """How much faster a position changes than its speed says, or NaN if the two are unrelated."""
    if speed is None:
        return np.nan
    travel = np.nancumsum(speed.values[:-1] * np.diff(speed.time_ns) / NS_PER_S)
    expected = np.diff(np.concatenate([[0], travel])[_chunk_edges(position)])
    rises = np.nan_to_num(_chunks(position)[0])
    agreement = rises @ expected / (np.linalg.norm(rises) * np.linalg.norm(expected))
    return float(rises @ expected / (expected @ expected)) if agreement > AGREEMENT else np.nan


def _switches(channel: Channel) -> Iterator[Mismatch]:
    """Stretches between jumps by a factor of 57, as when one of two publishers uses degrees."""
    values = channel.values
    ratios = values[1:] / values[:-1]
    steps = np.abs(np.diff(values))
    neighbours = np.minimum(np.append(steps[1:], np.inf), np.append(np.inf, steps[:-1]))
    # In noise one neighbour is often small by chance, and any ratio turns up near zero.
    usual = np.maximum(neighbours, np.median(np.nan_to_num(steps)))
    leaps = (steps > SWITCH_STEPS * usual) & (steps > 1)
    ups = np.flatnonzero(leaps & _is_near(ratios, DEGREES_PER_RADIAN, SWITCH_TOLERANCE))
    downs = np.flatnonzero(leaps & _is_near(ratios, 1 / DEGREES_PER_RADIAN, SWITCH_TOLERANCE))
    if not len(ups) and not len(downs):
        return
    first = ups[0] + 1 if len(ups) and not (len(downs) and downs[0] < ups[0]) else 0
    last = downs[-1] if len(downs) and not (len(ups) and ups[-1] > downs[-1]) else -1
    evidence = "switches between radians and degrees"
    yield Mismatch(channel, DEGREES_PER_RADIAN, evidence, rows=(int(first), int(last)))


def _inertial(stream: Stream) -> Iterator[Mismatch]:
    """ROS prescribes m/s^2 and rad/s. Tables prescribe nothing, and often hold deg/s."""
    if not stream.type.endswith("Imu"):
        return
    channels = stream.channels.values()
    undeclared = [channel for channel in channels if not _declared_unit(stream, channel)]
    axes = [channel for channel in undeclared if channel.name.startswith("linear_acceleration.")]
    if axes and all(axis.time_ns is axes[0].time_ns for axis in axes):
        length = np.linalg.norm([axis.values for axis in axes], axis=0)
        mean = np.linalg.norm([np.median(axis.values) for axis in axes])
        if _is_near(np.array([np.median(length), mean]), 1, SWITCH_TOLERANCE).all():
            evidence = "gravity reads 1, so it is in g"
            yield from (Mismatch(axis, 1 / STANDARD_GRAVITY, evidence, "warning") for axis in axes)
    for channel in undeclared:
        is_gyro = channel.name.startswith("angular_velocity.")
        if is_gyro and np.quantile(np.abs(channel.values), PEAK_QUANTILE) > FASTEST_GYRO_RAD_S:
            yield Mismatch(channel, DEGREES_PER_RADIAN, "too fast for rad/s", "warning")


def _is_near(ratio: Float64Array | float, factor: float, tolerance: float) -> np.ndarray:
    return np.asarray((ratio > factor / tolerance) & (ratio < factor * tolerance))
