"""What a stream or channel measures."""

import re
from enum import StrEnum


class Role(StrEnum):
    """The part that a stream plays. Readers guess it, and a profile can correct the guess."""

    JOINTS = "joints"
    COMMAND = "command"
    WRENCH = "wrench"
    TACTILE = "tactile"
    IMU = "imu"
    FOOT_CONTACT = "foot_contact"
    ODOMETRY = "odometry"
    TF = "tf"
    CALIBRATION = "calibration"
    RGB = "rgb"
    DEPTH = "depth"
    THERMAL = "thermal"
    LASER_SCAN = "laser_scan"
    POINT_CLOUD = "point_cloud"
    AUDIO = "audio"
    GPS = "gps"
    TEXT = "text"
    STATE = "state"
    """What the robot says of itself: state machine, fault flags. For labels, never for models."""
    SIGNAL = "signal"
    """Any other numbers, or a table that mixes roles."""
    IGNORE = "ignore"


IMAGE_ROLES = frozenset({Role.RGB, Role.DEPTH, Role.THERMAL})
MEDIA_ROLES = IMAGE_ROLES | {Role.POINT_CLOUD, Role.AUDIO}
UNSEEN_ROLES = frozenset({Role.STATE, Role.TEXT, Role.GPS, Role.TF, Role.CALIBRATION, Role.IGNORE})
"""Never a model's input."""

# The first role with a word in the name wins, so "joint_torque_command" is a command.
ROLE_WORDS: dict[Role, set[str]] = {
    Role.GPS: {"gps", "gnss", "latitude", "longitude", "navsat"},
    Role.COMMAND: {
        *("command", "commands", "cmd", "cmds", "action", "actions"),
        *("target", "targets", "setpoint", "setpoints", "desired"),
    },
    Role.TACTILE: {"tactile", "taxel", "taxels", "touch", "skin", "biotac", "uskin", "xela"},
    Role.FOOT_CONTACT: {"foot", "feet"},
    Role.JOINTS: {"joint", "joints", "j", "q", "qd", "qpos", "qvel", "effort"},
    Role.WRENCH: {"wrench", "force", "torque", "ft", "fx", "fy", "fz"},
    Role.IMU: {"imu", "acc", "accel", "accelerometer", "gyro", "gyroscope"},
    Role.ODOMETRY: {"odom", "odometry", "pose", "twist", "tcp", "eef"},
}


THERMAL_WORDS = {"thermal", "lwir", "boson", "lepton", "thermo", "temperature"}


def words_of(name: str) -> set[str]:
    """The lower-case words of a name in any spelling: `Speed_J0` has `speed` and `j`."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def role_by_name(name: str) -> Role:
    """The role that the name of a stream or channel suggests."""
    words = words_of(name)
    return next((role for role, signs in ROLE_WORDS.items() if words & signs), Role.SIGNAL)


def camera_role(name: str) -> Role:
    """What a camera's name suggests that it sees."""
    words = words_of(name)
    if words & THERMAL_WORDS:
        return Role.THERMAL
    return Role.DEPTH if words & {"depth", "depths"} else Role.RGB


def is_robot_description(stream: str) -> bool:
    """Whether a stream is where ROS publishes the URDF."""
    return stream.rpartition("/")[2] == "robot_description"


def channel_role(stream_role: Role, channel: str) -> Role:
    """A channel's role: its stream's, or in a table of mixed signals what its name suggests."""
    return role_by_name(channel) if stream_role is Role.SIGNAL else stream_role
