"""The generated log that the bag benchmarks read: an arm's sensors, with noise on every value."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

START_NS = 1_750_000_000_000_000_000
MS_PER_S = 1_000
NS_PER_MS = 1_000_000
JOINTS = [f"panda_joint{number}" for number in range(1, 8)]
IMAGE_SHAPE = (480, 640, 3)
TOPICS = {
    "/wrench": ("geometry_msgs/msg/WrenchStamped", 1),
    "/joint_states": ("sensor_msgs/msg/JointState", 2),
    "/imu": ("sensor_msgs/msg/Imu", 5),
    "/tf": ("tf2_msgs/msg/TFMessage", 10),
}
"""Each topic's type, and its period in milliseconds."""
CAMERA = {"/camera/image_raw": ("sensor_msgs/msg/Image", 50)}


class Arm:
    """Makes the messages, in the types of ROS 1 or of ROS 2."""

    def __init__(self, is_ros1: bool = False, has_camera: bool = False) -> None:
        self.topics = TOPICS | CAMERA if has_camera else TOPICS
        self.store: Typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
        if is_ros1:
            transforms = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(get_types_from_msg(transforms, TOPICS["/tf"][0]))
        self._is_ros1 = is_ros1
        self._random = np.random.default_rng(0)

    def messages(self, seconds: int) -> Iterator[tuple[str, int, bytes]]:
        """The topic, receive time and bytes of each message."""
        serialize = self.store.serialize_ros1 if self._is_ros1 else self.store.serialize_cdr
        for ms in range(seconds * MS_PER_S):
            time_ns = START_NS + ms * NS_PER_MS
            for topic, (type_name, period_ms) in self.topics.items():
                if ms % period_ms == 0:
                    message = self._make(type_name, *self._fields(topic, time_ns))
                    yield topic, time_ns, bytes(serialize(message, type_name))

    def _fields(self, topic: str, time_ns: int) -> list[Any]:
        header = self._header(time_ns, "base")
        if topic == "/wrench":
            return [header, self._make("geometry_msgs/msg/Wrench", self._vector(), self._vector())]
        if topic == "/joint_states":
            return [header, JOINTS, *self._random.normal(size=(3, len(JOINTS)))]
        if topic == "/imu":
            unknown = np.zeros(9)
            return [header, self._turn(), unknown, self._vector(), unknown, self._vector(), unknown]
        if topic == "/tf":
            return [[self._transform(time_ns, link) for link in range(len(JOINTS))]]
        height, width, channels = IMAGE_SHAPE
        pixels = np.frombuffer(self._random.bytes(height * width * channels), np.uint8)
        return [header, height, width, "rgb8", 0, width * channels, pixels]

    def _transform(self, time_ns: int, link: int) -> Any:
        pose = self._make("geometry_msgs/msg/Transform", self._vector(), self._turn())
        header = self._header(time_ns, f"panda_link{link}")
        type_name = "geometry_msgs/msg/TransformStamped"
        return self._make(type_name, header, f"panda_link{link + 1}", pose)

    def _header(self, time_ns: int, frame: str) -> Any:
        stamp = self._make("builtin_interfaces/msg/Time", *divmod(time_ns, MS_PER_S * NS_PER_MS))
        return self._make("std_msgs/msg/Header", *[0] * self._is_ros1, stamp, frame)

    def _vector(self) -> Any:
        return self._make("geometry_msgs/msg/Vector3", *self._random.normal(size=3))

    def _turn(self) -> Any:
        return self._make("geometry_msgs/msg/Quaternion", *self._random.normal(size=4))

    def _make(self, type_name: str, *fields: Any) -> Any:
        return self.store.types[type_name](*fields)


def write_mcap(path: Path, seconds: int, has_camera: bool = False) -> None:
    """Chunks of 1 MiB in zstd, each with its CRC."""
    arm = Arm(has_camera=has_camera)
    with path.open("wb") as file:
        writer = McapWriter(file)
        writer.start(profile="ros2")
        channels = {}
        for topic, (type_name, _) in arm.topics.items():
            definition, _ = arm.store.generate_msgdef(type_name, ros_version=2)
            schema = writer.register_schema(type_name, "ros2msg", definition.encode())
            channels[topic] = writer.register_channel(topic, "cdr", schema)
        for topic, time_ns, data in arm.messages(seconds):
            writer.add_message(channels[topic], time_ns, data, time_ns)
        writer.finish()


def write_ros1(path: Path, seconds: int) -> None:
    """Chunks in lz4."""
    writer = rosbag1.Writer(path)
    writer.set_compression(writer.CompressionFormat.LZ4)
    _fill(writer, Arm(is_ros1=True), seconds)


def write_sqlite(folder: Path, seconds: int) -> None:
    _fill(rosbag2.Writer(folder, version=8), Arm(), seconds)


def _fill(writer: Any, arm: Arm, seconds: int) -> None:
    with writer:
        connections = {
            topic: writer.add_connection(topic, type_name, typestore=arm.store)
            for topic, (type_name, _) in arm.topics.items()
        }
        for topic, time_ns, data in arm.messages(seconds):
            writer.write(connections[topic], time_ns, data)
