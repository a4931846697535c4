"""ROS 2 messages from arrays. Each function takes the stamp first and one sample after it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from regrasp.core.arrays import Float64Array
from regrasp.core.units import NS_PER_S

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


def joint_state(stamp_ns: int, sample: Float64Array, names: Sequence[str]) -> Any:
    """From each joint's position, then each one's velocity, then each one's effort."""
    return TYPES["JointState"](_header(stamp_ns, ""), list(names), *sample.reshape(3, -1))


def joint_command(stamp_ns: int, sample: Float64Array, names: Sequence[str]) -> Any:
    """From each joint's target position, then perhaps the most effort that each may use."""
    positions, efforts = np.split(sample, [len(names)])
    return TYPES["JointState"](_header(stamp_ns, ""), list(names), positions, np.empty(0), efforts)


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


def drive(stamp_ns: int, sample: Float64Array) -> Any:
    """From the speed ahead and the rate of turn."""
    twist = TYPES["Twist"](*_vectors(np.array([sample[0], 0, 0, 0, 0, sample[1]])))
    return TYPES["TwistStamped"](_header(stamp_ns, "base_link"), twist)


def scan(stamp_ns: int, sample: Float64Array, half_angle: float, range_m: float) -> Any:
    """From the range of each beam, from right to left."""
    return TYPES["LaserScan"](
        header=_header(stamp_ns, "laser"),
        angle_min=-half_angle,
        angle_max=half_angle,
        angle_increment=2 * half_angle / (len(sample) - 1),
        time_increment=0.0,
        scan_time=0.0,
        range_min=0.0,
        range_max=range_m,
        ranges=sample.astype(np.float32),
        intensities=np.empty(0, np.float32),
    )


def transforms(stamp_ns: int, sample: Float64Array, edges: Sequence[tuple[str, str]]) -> Any:
    """From seven numbers for each parent and child: a translation, and a quaternion as x y z w."""
    stamped = []
    for (parent, child), pose in zip(edges, sample.reshape(-1, 7).tolist(), strict=True):
        transform = TYPES["Transform"](TYPES["Vector3"](*pose[:3]), TYPES["Quaternion"](*pose[3:]))
        stamped.append(TYPES["TransformStamped"](_header(stamp_ns, parent), child, transform))
    return TYPES["TFMessage"](stamped)


def text(stamp_ns: int, sample: Float64Array, content: str) -> Any:
    """A string, which has neither stamp nor numbers."""
    return TYPES["String"](content)


def image(stamp_ns: int, pixels: NDArray[Any], frame: str) -> Any:
    """From height x width x RGB, or from height x width depths in millimetres."""
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else "16UC1"
    data = pixels.ravel().view(np.uint8)
    header = _header(stamp_ns, frame)
    return TYPES["Image"](header, height, width, encoding, 0, len(data) // height, data)


def camera_info(
    stamp_ns: int, sample: Float64Array, frame: str, width: int, height: int, focal_px: float
) -> Any:
    """The calibration of an ideal pinhole camera, which needs no sample."""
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
