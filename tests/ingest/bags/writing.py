"""Bags written by other libraries, mcap and rosbags, so that no test trusts our own reading."""

import io
from dataclasses import dataclass
from functools import cache

import numpy as np
from mcap.writer import Writer
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from regrasp.ingest.reader import DEFAULTS, find_logs, read, read_frames

START_NS = 1_757_502_237_064_933_569
STEP_NS = 10_000_001
FILE_NAMES = {"mcap": "log.mcap", "ros1": "log.bag", "ros2_sqlite": "log"}


@dataclass(frozen=True)
class Sent:
    topic: str
    type: str
    fields: dict | bytes
    time_ns: int = START_NS


class Types:
    """Serialises dictionaries. A field that is left out is zero or empty."""

    def __init__(self, is_ros1=False, custom=None, release=Stores.ROS2_JAZZY):
        self.is_ros1 = is_ros1
        self.store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else release)
        if is_ros1 and release is not Stores.EMPTY:
            transforms = "geometry_msgs/TransformStamped[] transforms"
            custom = {"tf2_msgs/msg/TFMessage": transforms, **(custom or {})}
        for name, text in (custom or {}).items():
            self.store.register(get_types_from_msg(text, name))

    def definition(self, type_name):
        return self.store.generate_msgdef(type_name, ros_version=1 if self.is_ros1 else 2)[0]

    def serialize(self, type_name, fields, **options):
        if isinstance(fields, bytes):
            return fields
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        return bytes(serialize(self._value(Nodetype.NAME, type_name, fields), type_name, **options))

    def _value(self, node, about, given):
        if node == Nodetype.NAME:
            fields = self.store.fielddefs[about][1]
            values = [self._value(*shape, (given or {}).get(name)) for name, shape in fields]
            return self.store.types[about](*values)
        if node == Nodetype.BASE:
            return given if given is not None else "" if about[0] == "string" else 0
        item, length = about
        if isinstance(given, bytes):
            return np.frombuffer(given, np.uint8)
        if given is None:
            given = [None] * (length if node == Nodetype.ARRAY else 0)
        values = [self._value(*item, each) for each in given]
        is_numbers = item[0] == Nodetype.BASE and item[1][0] != "string"
        return np.array(values, item[1][0]) if is_numbers else values


@cache
def standard_types(is_ros1=False):
    return Types(is_ros1)


def header(time_ns, frame=""):
    seconds, nanoseconds = divmod(time_ns, 10**9)
    return {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame}


def series(topic, type_name, messages, start_ns=START_NS):
    return [
        Sent(topic, type_name, fields, start_ns + row * STEP_NS)
        for row, fields in enumerate(messages)
    ]


def wrenches(count, start_ns=START_NS):
    """Message n has a force of n + 0.5 along x."""
    messages = [
        {"header": header(start_ns + n, "tool"), "wrench": {"force": {"x": n + 0.5}}}
        for n in range(count)
    ]
    return series("/wrench", "geometry_msgs/msg/WrenchStamped", messages, start_ns)


def raw_mcap(channels, messages, library="libmcap", **options):
    """`channels` has each topic's encoding, type, schema encoding and schema."""
    file = io.BytesIO()
    writer = Writer(file, **options)
    writer.start(library=library)
    numbers = {
        topic: writer.register_channel(topic, encoding, writer.register_schema(*schema))
        for topic, (encoding, *schema) in channels.items()
    }
    for topic, time_ns, data in messages:
        writer.add_message(numbers[topic], time_ns, data, time_ns)
    writer.finish()
    return file.getvalue()


def mcap_bytes(sent, types=None, **options):
    types = types or standard_types()
    encoding, language = ("ros1", "ros1msg") if types.is_ros1 else ("cdr", "ros2msg")
    channels = {
        topic: (encoding, type_name, language, types.definition(type_name).encode())
        for topic, type_name in {each.topic: each.type for each in sent}.items()
    }
    messages = [
        (each.topic, each.time_ns, types.serialize(each.type, each.fields)) for each in sent
    ]
    return raw_mcap(channels, messages, **options)


def write_ros1(path, sent, types=None, compression=None, chunk_size=2**20):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_size
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    _fill(writer, sent, types or standard_types(is_ros1=True))
    return path


def write_ros2(folder, sent, types=None, storage="SQLITE3", compression=None):
    """Returns the bag's one data file."""
    writer = rosbag2.Writer(folder, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    _fill(writer, sent, types or standard_types())
    return next(path for path in folder.iterdir() if path.suffix != ".yaml")


def write(folder, storage, sent, types=None):
    path = folder / FILE_NAMES[storage]
    if storage == "mcap":
        return saved(path, mcap_bytes(sent, types))
    return (write_ros1 if storage == "ros1" else write_ros2)(path, sent, types)


def saved(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def log_of(folder, sent, types=None):
    return read(write(folder, "mcap", sent, types))


def frames_of(path, stream):
    (source,) = find_logs(path)
    return list(read_frames(source, stream, DEFAULTS))


def forces(log):
    return log.streams["/wrench"]["wrench.force.x"].to_pylist()


def kinds(log):
    return [finding.kind for finding in log.warnings]


def _fill(writer, sent, types):
    with writer:
        connections = {
            topic: writer.add_connection(topic, type_name, typestore=types.store)
            for topic, type_name in {each.topic: each.type for each in sent}.items()
        }
        for each in sent:
            writer.write(
                connections[each.topic], each.time_ns, types.serialize(each.type, each.fields)
            )
