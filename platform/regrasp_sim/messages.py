"""ROS 2 messages from arrays. Each function takes the stamp first and one sample after it."""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from regrasp.core.arrays import ByteArray, Float32Array, Float64Array, Int64Array
from regrasp.core.units import NS_PER_S

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
TACTILE = "std_msgs/Header header\nfloat32[12] left\nfloat32[12] right"
TYPESTORE.register(get_types_from_msg(TACTILE, "regrasp_msgs/msg/Tactile"))
TYPES: dict[str, Any] = {name.rpartition("/")[2]: kind for name, kind in TYPESTORE.types.items()}
"""Message classes by their short name."""

UNKNOWN_COVARIANCE = np.zeros(9)
NOT_MEASURED = np.array([-1.0, *np.zeros(8)])
"""The covariance by which an IMU says that it does not estimate a quantity."""

FIRST_MARK = np.float32(12345.678)
STAMP_MARK = (0x5A5B5C5D, 0x1A1B1C1D)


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


def point(stamp_ns: int, sample: Float64Array, frame: str) -> Any:
    """From x, y and z."""
    return TYPES["PointStamped"](_header(stamp_ns, frame), TYPES["Point"](*sample.tolist()))


def numbers(stamp_ns: int, sample: Float64Array) -> Any:
    """Any numbers, which have no stamp."""
    return TYPES["Float64MultiArray"](TYPES["MultiArrayLayout"]([], 0), sample)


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
    stamp_ns: int, sample: Float64Array, frame: str, size: tuple[int, int], focal_px: float
) -> Any:
    """The calibration of an ideal pinhole camera, which needs no sample."""
    width, height = size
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


class MessageLayout:
    """Where a sample's numbers go in a message: among its channels, and among its bytes.

    A sensor's messages all have one shape. So one template is built from sentinel values, their
    positions are looked up, and every other message is a copy with its own numbers in those places.
    """

    def __init__(self, message: Callable[[int, Float64Array], Any], size: int) -> None:
        self._marks = (FIRST_MARK + np.arange(size, dtype=np.float32)).astype(np.float64)
        self._marked = message(STAMP_MARK[0] * NS_PER_S + STAMP_MARK[1], self._marks)
        self.kind: str = self._marked.__msgtype__
        numbers = dict(_channels(self._marked, ""))
        self.channels = tuple(numbers)
        self._values = np.array(list(numbers.values()), np.float32)
        self._places = np.array([list(numbers.values()).index(mark) for mark in self._marks], int)

    def values(self, sample: Float64Array) -> Float32Array:
        """A value for each of `channels`."""
        values = self._values.copy()
        values[self._places] = sample
        return values

    def payloads(self, stamps_ns: Int64Array, samples: Float64Array) -> list[bytes]:
        """A serialised message for each stamp and its row of samples."""
        template, targets, sources = self._bytes
        stamps = np.column_stack(np.divmod(stamps_ns, NS_PER_S)).astype("<u4")
        numbers = stamps, samples.astype("<f8"), samples.astype("<f4")
        rows = np.tile(template, (len(stamps_ns), 1))
        rows[:, targets] = np.hstack([part.view(np.uint8) for part in numbers])[:, sources]
        return [row.tobytes() for row in rows]

    @cached_property
    def _bytes(self) -> tuple[ByteArray, Int64Array, Int64Array]:
        """The template, the bytes of it that vary, and where each comes from.

        That is a place in the stamp, followed by the sample as doubles and then as singles.
        """
        marked = bytes(TYPESTORE.serialize_cdr(self._marked, self.kind))
        stamp = struct.pack("<II", *STAMP_MARK)
        numbers = stamp + self._marks.astype("<f8").tobytes() + self._marks.astype("<f4").tobytes()
        spans = [(found.start(), stamp) for found in re.finditer(re.escape(stamp), marked)]
        for mark in self._marks:
            double = struct.pack("<d", mark)
            content = double if double in marked else struct.pack("<f", mark)
            spans.append((marked.index(content), content))
        targets = [at for start, content in spans for at in range(start, start + len(content))]
        sources = [
            numbers.index(content) + at for _, content in spans for at in range(len(content))
        ]
        return np.frombuffer(marked, np.uint8), np.array(targets, int), np.array(sources, int)


def _channels(part: Any, path: str) -> Iterator[tuple[str, float]]:
    """The numbers of a message, under the names that the reader of bags gives them."""
    if isinstance(part, int | float):
        yield path.removeprefix("."), float(part)
    elif isinstance(part, np.ndarray):
        for place, number in enumerate(part.tolist()):
            yield from _channels(number, f"{path}.{place}")
    elif isinstance(part, TYPES["TFMessage"]):
        for stamped in part.transforms:
            edge = f"{stamped.header.frame_id}->{stamped.child_frame_id}"
            yield from _channels(stamped.transform, edge)
    elif isinstance(part, TYPES["JointState"]):
        for quantity in ("position", "velocity", "effort"):
            for name, number in zip(part.name, getattr(part, quantity).tolist(), strict=False):
                yield f"{quantity}.{name}", number
    elif is_dataclass(part):
        for field in fields(part):
            if field.name not in ("header", "__msgtype__"):
                yield from _channels(getattr(part, field.name), f"{path}.{field.name}")
