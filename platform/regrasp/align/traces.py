"""What a stream shows of a motion, and which of two streams' views can be compared.

Like is compared with like: speed with speed, acceleration with force. A regression that had both
position and speed to draw on would explain any small lag away, as q(t - lag) = q - lag dq/dt.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from regrasp.align.inputs import is_measurement
from regrasp.arrays import Float64Array
from regrasp.records import Log
from regrasp.roles import IMAGE_ROLES, Role, channel_role, words_of

LEAST_SAMPLES = 30
LONGEST_PERIOD_S = 0.25
MOST_CHANNELS = 64
LARGEST_VALUE = 1e12


class Quantity(Enum):
    """What a channel measures, as far as motion goes."""

    POSITION = auto()
    ORIENTATION = auto()
    SPEED = auto()
    PUSH = auto()
    """Acceleration, force or effort."""
    CHANGE = auto()
    """How much an image differs from the one before."""
    FLOW = auto()
    """Which way an image moved since the one before."""
    UNKNOWN = auto()


# The first quantity with a word in the name wins, so "position_command.velocity" is a speed.
QUANTITY_WORDS: dict[Quantity | None, str] = {
    None: "temperature temperatures voltage magnetic mag",
    Quantity.PUSH: "acc accel acceleration accelerations accelerometer qdd effort efforts force "
    "torque torques wrench current fx fy fz",
    Quantity.SPEED: "velocity velocities vel speed twist qd qvel dq gyro gyroscope",
    Quantity.POSITION: "position positions pos pose q qpos translation angle angles",
}
QUATERNION = re.compile(r"(.*(?:orientation|rotation|quat(?:ernion)?)[._]?)[xyzw]")


@dataclass(frozen=True)
class Trace:
    """Channels x samples in order of time, to be differentiated so many times."""

    time_s: Float64Array
    values: Float64Array
    derivatives: int = 0

    @cached_property
    def period_s(self) -> float:
        """The usual time between samples, also where they come in bursts."""
        stride = max(1, min(10, len(self.time_s) // 4))
        return float(np.median(self.time_s[stride:] - self.time_s[:-stride])) / stride


@dataclass(frozen=True)
class Relation:
    """The target is a linear function of the reference or, if unsigned, of its magnitudes."""

    target: tuple[Trace, ...]
    reference: tuple[Trace, ...]
    unsigned: bool = False


@dataclass(frozen=True)
class View:
    """One stream's view of the motion. `role` is that of its channels where it has none itself."""

    stream: str
    role: Role
    traces: dict[Quantity, Trace]

    @property
    def period_s(self) -> float:
        """The time between samples of its fastest trace."""
        return min(trace.period_s for trace in self.traces.values())

    def get(self, *quantities: Quantity) -> tuple[Trace, ...]:
        """The traces of those quantities that it has."""
        return tuple(self.traces[each] for each in quantities if each in self.traces)

    @property
    def speeds(self) -> tuple[Trace, ...]:
        """From positions where it has them: a reported speed has been through a delaying filter."""
        if self.role is Role.IMU:
            return self.get(Quantity.SPEED) or self.get(Quantity.ORIENTATION)
        measured = _differentiated(self.get(Quantity.POSITION)) + self.get(Quantity.ORIENTATION)
        return measured or self.get(Quantity.SPEED, Quantity.FLOW)


def view_of(log: Log, stream: str, time_s: Float64Array) -> View | None:
    """What a stream shows of motion, or None if it is too slow, too short or shows none."""
    role = log.roles[stream]
    if len(time_s) < LEAST_SAMPLES:
        return None
    columns: dict[Quantity, list[str]] = defaultdict(list)
    for channel in log.channels(stream):
        if quantity := _quantity(stream, role, channel):
            columns[quantity].append(channel)
    traces = {}
    for quantity, channels in columns.items():
        trace = _trace(log, stream, quantity, channels[:MOST_CHANNELS], time_s)
        if trace is not None and 0 < trace.period_s <= LONGEST_PERIOD_S:
            traces[quantity] = trace
    roles = {channel_role(role, each) for channels in columns.values() for each in channels}
    return View(stream, roles.pop() if len(roles) == 1 else role, traces) if traces else None


def relate(target: View, reference: View) -> list[list[Relation]]:
    """The ways in which a stream may follow from another, each a list of relations that hold."""
    speeds = reference.speeds
    if target.role is Role.COMMAND:
        # An action may be a goal or a step towards it, and its name need not say which.
        unknown = target.get(Quantity.UNKNOWN)
        readings = [target.speeds] if target.speeds else [_differentiated(unknown), unknown]
        return [[Relation(each, speeds)] for each in readings if each and speeds]
    change = target.get(Quantity.CHANGE)
    if reference.role in IMAGE_ROLES:
        relations = [Relation(change, reference.get(Quantity.CHANGE))]
    else:
        relations = [Relation(change, speeds, unsigned=True)]
    pushes, positions = target.get(Quantity.PUSH), reference.get(Quantity.POSITION)
    relations.append(Relation(target.speeds, speeds))
    relations.append(Relation(pushes, reference.get(Quantity.PUSH)))
    if speeds and reference.role is not Role.IMU:
        # Inertia follows acceleration and weight follows position. Speed, between, is left out.
        relations.append(Relation(pushes, _differentiated(speeds) + positions))
    return [[each for each in relations if each.target and each.reference]]


def _differentiated(traces: tuple[Trace, ...]) -> tuple[Trace, ...]:
    return tuple(replace(trace, derivatives=trace.derivatives + 1) for trace in traces)


def _quantity(stream: str, role: Role, channel: str) -> Quantity | None:
    if role in IMAGE_ROLES:
        return (
            Quantity.FLOW
            if channel.startswith("flow.")
            else {"motion": Quantity.CHANGE}.get(channel)
        )
    if not is_measurement(stream, role, channel):
        return None
    if QUATERNION.fullmatch(channel):
        return Quantity.ORIENTATION
    for name in (channel.partition(".")[0], channel, stream):
        words = words_of(name)
        for quantity, signs in QUANTITY_WORDS.items():
            if words.intersection(signs.split()) and not (name == "pose" and name != channel):
                return quantity
    return {
        Role.JOINTS: Quantity.POSITION,
        Role.COMMAND: Quantity.UNKNOWN,
        Role.WRENCH: Quantity.PUSH,
        Role.ODOMETRY: Quantity.POSITION,
    }.get(role)


def _trace(
    log: Log, stream: str, quantity: Quantity, channels: list[str], time_s: Float64Array
) -> Trace | None:
    table = log.streams[stream]
    values = np.array([table[channel].to_numpy() for channel in channels], dtype=np.float64)
    # Where publishers share a topic, each fills its own columns: follow the most frequent.
    is_valid = np.abs(values) < LARGEST_VALUE
    counts = is_valid.sum(axis=1)
    is_full = counts >= 0.9 * counts.max()
    rows = np.flatnonzero(is_valid[is_full].all(axis=0))
    rows = rows[np.unique(time_s[rows], return_index=True)[1]]
    if len(rows) < LEAST_SAMPLES:
        return None
    time_s, values = time_s[rows], values[is_full][:, rows]
    if quantity is Quantity.ORIENTATION:
        if len(values) != 4:
            return None
        values = _turns(values[np.argsort([name[-1] for name in np.array(channels)[is_full]])])
    elif quantity in (Quantity.CHANGE, Quantity.FLOW):
        values = values[:, 1:]
    if values.shape[1] < len(time_s):
        # These compare two samples, so they are rates, which hold halfway between them.
        time_s, values = (time_s[1:] + time_s[:-1]) / 2, values / _intervals(time_s)
    values = values[np.ptp(values, axis=1) > 0]
    return Trace(time_s, values) if len(values) else None


def _intervals(time_s: Float64Array) -> Float64Array:
    """The time from each sample to the next, in whole periods, so that jitter adds no noise."""
    steps_s = np.diff(time_s)
    period_s = np.median(steps_s)
    intervals_s: Float64Array = period_s * np.maximum(np.round(steps_s / period_s), 1)
    return intervals_s


def _turns(quaternions: Float64Array) -> Float64Array:
    """The small rotation from each of a row of w, x, y, z quaternions to the next, in its frame."""
    before, after = quaternions[:, :-1], quaternions[:, 1:]
    vector = before[0] * after[1:] - after[0] * before[1:] - np.cross(before[1:], after[1:], axis=0)
    turns: Float64Array = 2 * vector * np.sign((before * after).sum(axis=0))
    return turns
