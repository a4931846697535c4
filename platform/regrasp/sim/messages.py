"""ROS 2 messages from arrays. Each function takes the stamp first and one sample after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from regrasp.arrays import NS_PER_S, ByteArray, Float64Array

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
TYPESTORE.register(
    get_types_from_msg(
        "std_msgs/Header header\nfloat32[12] left\nfloat32[12] right", "regrasp_msgs/msg/Tactile"
    )
)
TYPES: dict[str, Any] = {name.rpartition("/")[2]: kind for name, kind in TYPESTORE.types.items()}
"""Message classes by their short name."""

UNKNOWN_COVARIANCE = np.zeros(9)
NOT_MEASURED = np.array([-1.0, *np.zeros(8)])
"""The covariance by which an IMU says that it does not estimate a quantity."""


@dataclass(frozen=True)
class Link:
    """A frame's pose in its parent. The rotation is a quaternion in ROS order: x, y, z, w."""

    parent: str
    child: str
    translation_m: Sequence[float]
    rotation: Sequence[float] = (0.0, 0.0, 0.0, 1.0)


def joint_state(stamp_ns: int, sample: Float64Array, names: list[str]) -> Any:
    """From rows of position, velocity and effort."""
    return TYPES["JointState"](_header(stamp_ns, ""), names, *sample)


def joint_command(stamp_ns: int, positions: Float64Array, names: list[str]) -> Any:
    """A joint state that holds only target positions."""
    return TYPES["JointState"](_header(stamp_ns, ""), names, positions, np.empty(0), np.empty(0))


def wrench(stamp_ns: int, sample: Float64Array, frame: str) -> Any:
    """From force and torque, six numbers."""
    return TYPES["WrenchStamped"](_header(stamp_ns, frame), TYPES["Wrench"](*_vectors(sample)))


def imu(stamp_ns: int, sample: Float64Array, frame: str) -> Any:
    """From angular velocity and acceleration, six numbers."""
    turning, acceleration = _vectors(sample)
    return TYPES["Imu"](
        header=_header(stamp_ns, frame),
        orientation=TYPES["Quaternion"](0.0, 0.0, 0.0, 1.0),
        orientation_covariance=NOT_MEASURED,
        angular_velocity=turning,
        angular_velocity_covariance=UNKNOWN_COVARIANCE,
        linear_acceleration=acceleration,
        linear_acceleration_covariance=UNKNOWN_COVARIANCE,
    )


def tactile(stamp_ns: int, sample: Float64Array, frame: str) -> Any:
    """From the force on each taxel: those of the left pad, then those of the right."""
    return TYPES["Tactile"](_header(stamp_ns, frame), *sample.astype(np.float32).reshape(2, -1))


def transforms(stamp_ns: int, links: Sequence[Link]) -> Any:
    """A tf message."""
    stamped = []
    for link in links:
        pose = TYPES["Vector3"](*link.translation_m), TYPES["Quaternion"](*link.rotation)
        header = _header(stamp_ns, link.parent)
        stamped.append(TYPES["TransformStamped"](header, link.child, TYPES["Transform"](*pose)))
    return TYPES["TFMessage"](stamped)


def image(stamp_ns: int, pixels: ByteArray, frame: str) -> Any:
    """From height x width x RGB."""
    height, width, colours = pixels.shape
    header = _header(stamp_ns, frame)
    return TYPES["Image"](header, height, width, "rgb8", 0, width * colours, pixels.ravel())


def camera_info(stamp_ns: int, pixels: ByteArray, frame: str, focal_px: float) -> Any:
    """The calibration of the ideal pinhole camera that took an image."""
    height, width, _ = pixels.shape
    matrix = np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])
    return TYPES["CameraInfo"](
        header=_header(stamp_ns, frame),
        height=height,
        width=width,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([matrix, np.zeros(3)]).ravel(),
        binning_x=0,
        binning_y=0,
        roi=TYPES["RegionOfInterest"](0, 0, 0, 0, False),
    )


def _header(stamp_ns: int, frame: str) -> Any:
    return TYPES["Header"](TYPES["Time"](*divmod(stamp_ns, NS_PER_S)), frame)


def _vectors(sample: Float64Array) -> tuple[Any, Any]:
    values = sample.tolist()
    return TYPES["Vector3"](*values[:3]), TYPES["Vector3"](*values[3:])
