"""What a channel measures, as far as its name and its stream's role tell."""

from enum import StrEnum
from functools import lru_cache

from regrasp.core.roles import MEDIA_ROLES, Role, channel_role, words_of
from regrasp.core.tf_edges import is_static_tf


class Quantity(StrEnum):
    """Channels of one quantity behave alike when the sensor works, and so are checked alike."""

    POSITION = "position"
    """Stands exactly still at rest."""
    VELOCITY = "velocity"
    """Reads exactly zero at rest, or noise around it."""
    EFFORT = "effort"
    FORCE = "force"
    INERTIAL = "inertial"
    TOUCH = "touch"
    """Reads exactly zero without contact, or noise around it."""
    UNKNOWN = "unknown"
    COMMAND = "command"
    CALIBRATION = "calibration"
    OTHER = "other"
    """Flags, counters, covariances and figures of frames: no sensor's reading."""


MEASURED = frozenset(Quantity) - {Quantity.COMMAND, Quantity.CALIBRATION, Quantity.OTHER}

BY_ROLE = {
    Role.COMMAND: Quantity.COMMAND,
    Role.CALIBRATION: Quantity.CALIBRATION,
    Role.TACTILE: Quantity.TOUCH,
    Role.FOOT_CONTACT: Quantity.TOUCH,
    Role.TF: Quantity.POSITION,
    **dict.fromkeys(MEDIA_ROLES, Quantity.OTHER),
    **dict.fromkeys([Role.LASER_SCAN, Role.GPS, Role.TEXT, Role.STATE], Quantity.OTHER),
}
# The first quantity with a word in the name wins, so "pose.twist.linear" is a velocity.
BY_WORD = {
    Quantity.OTHER: "covariance seq index idx id num count cycle time timestamp stamp sec nanosec "
    "mode status flag reward done layout",
    Quantity.UNKNOWN: "temperature temperatures temp voltage voltages",
    Quantity.INERTIAL: "acc accel acceleration accelerometer gyro gyroscope",
    Quantity.VELOCITY: "velocity velocities vel speed twist qd qvel",
    Quantity.EFFORT: "effort efforts current currents",
    Quantity.FORCE: "wrench force forces torque torques fx fy fz",
    Quantity.POSITION: "position positions pos pose qpos q angle orientation rotation quat "
    "quaternion translation",
}
DEFAULT_OF_ROLE = {
    Role.JOINTS: Quantity.POSITION,
    Role.ODOMETRY: Quantity.POSITION,
    Role.WRENCH: Quantity.FORCE,
    Role.IMU: Quantity.INERTIAL,
}


@lru_cache(maxsize=4096)
def quantity_of(stream: str, stream_role: Role, channel: str) -> Quantity:
    """The quantity that a channel's name suggests, or else its stream's name or role."""
    role = channel_role(stream_role, channel)
    if role is Role.TF and is_static_tf(stream):
        return Quantity.CALIBRATION
    if role in BY_ROLE:
        return BY_ROLE[role]
    field = channel.partition(".")[0]
    is_joint_field = stream_role is Role.JOINTS and field in ("position", "velocity", "effort")
    names = field if is_joint_field else channel, stream.rpartition("/")[2]
    named = (
        quantity
        for name in names
        for quantity, words in BY_WORD.items()
        if words_of(name) & set(words.split())
    )
    quantity = next(named, DEFAULT_OF_ROLE.get(role, Quantity.UNKNOWN))
    if role is Role.IMU and quantity is Quantity.VELOCITY:
        return Quantity.INERTIAL
    if role is Role.JOINTS and quantity is Quantity.FORCE:
        return Quantity.EFFORT
    return quantity


MOST_CHANNELS = 128
"""Of a wider stream, only the first channels and those with a declared range are measured."""
