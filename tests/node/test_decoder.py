"""One message at a time, the node's decoder gives the rows that ingestion makes of a whole bag."""

from collections import Counter, defaultdict
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pytest

import regrasp
from regrasp.core.errors import UnreadableLogError
from regrasp.core.roles import MEDIA_ROLES
from regrasp.core.spelling import topic_of
from regrasp.ingest.bags.bag import Bag
from regrasp.ingest.bags.finding import STORAGES
from regrasp.ingest.bags.sources import possible_streams
from regrasp.ingest.bags.topic_reader import TopicReader
from regrasp.ingest.errors import UndecodableError
from regrasp.profile.schema import Profile
from regrasp_node.decoder import LiveDecoder
from regrasp_node.observer import Message
from regrasp_node.recorder import Recorder, RecorderSettings
from tests.node.robot import LOADED, START_NS, STORE, topic_of_kind

MOST_OF_A_TOPIC = 80
TYPES = STORE.types


def first_messages(source):
    """Of each topic, in order of time."""
    (storage,) = (own for own in STORAGES if own.name == source.format)
    files = [file for file in source.files if not file.name.endswith("-wal")]
    by_topic = defaultdict(list)
    for batch in Bag(storage.scan, files, Profile().logs).pieces(lambda _: True):
        rows = zip(batch.log_time_ns.tolist(), batch.payloads.to_pylist(), strict=True)
        by_topic[batch.topic.name] += [Message(batch.topic, *row) for row in rows]
    for messages in by_topic.values():
        yield from sorted(messages, key=lambda message: message.time_ns)[:MOST_OF_A_TOPIC]


def compare_with_ingestion(source):
    """Counts the rows and the frames that were held against each other."""
    log, counts, compared = regrasp.read(source), Counter(), Counter()
    channels = [f"{name}:{channel}" for name in log.streams for channel in log.channels(name)]
    decoder, frames = LiveDecoder(Profile(), channels), {}
    for message in first_messages(source):
        stream = message.topic.name
        try:
            reading = decoder.decode(message.topic, message.time_ns, message.payload)
        except UndecodableError:
            assert any(
                own.kind == "undecodable" and topic_of(own.stream) == stream for own in log.warnings
            )
            counts[stream] += 1
            continue
        fields = reading.cells
        stream = next(
            filter(log.streams.get, possible_streams(stream, message.topic.kind, fields)), stream
        )
        if log.roles[stream] in MEDIA_ROLES and not reading.numbers:
            if stream not in frames:
                frames[stream] = (own for own in log.frames(stream) if own.data.any())
            for frame in (own for own in reading.frames if own.data.any()):
                np.testing.assert_array_equal(frame.data, next(frames[stream]).data)
                compared["frames"] += 1
            continue
        (row,) = log.streams[stream].select(log.channels(stream)).slice(
            counts[stream], 1
        ).to_pylist() or [{}]
        counts[stream] += 1
        expected = {name: value for name, value in row.items() if value is not None}
        assert reading.numbers == pytest.approx(expected, rel=0, abs=0, nan_ok=True), (
            log.name,
            stream,
        )
        compared["rows"] += 1
    return compared


@pytest.mark.slow
def test_public_bags_decode_alike(public_data):
    sources = regrasp.find_logs(public_data / "logs")
    bags = [source for source in sources if source.format in {own.name for own in STORAGES}]
    compared = Counter()
    for bag in bags:
        with suppress(UnreadableLogError):
            compared += compare_with_ingestion(bag) + Counter(bags=1)
    assert compared["bags"] > 20
    assert compared["rows"] > 3000
    assert compared["frames"] > 20


def header(step, frame=""):
    return TYPES["std_msgs/msg/Header"](TYPES["builtin_interfaces/msg/Time"](step, 7), frame)


def joints(step):
    """An arm and a gripper share the topic, and the arm's joints change their order."""
    names = [["finger"], ["elbow", "wrist"], ["wrist", "elbow"]][step % 3]
    values = np.arange(len(names)) + step / 7
    return TYPES["sensor_msgs/msg/JointState"](header(step), names, values, -values, np.empty(0))


def wrenches(step):
    force = TYPES["geometry_msgs/msg/Vector3"](step / 3, np.nan, 100.0 * (step % 2))
    wrench = TYPES["geometry_msgs/msg/Wrench"](force, force)
    return TYPES["geometry_msgs/msg/WrenchStamped"](
        header(step, ["left", "right"][step % 2]), wrench
    )


def transforms(step):
    """Now and then the two edges have different stamps."""
    shift = TYPES["geometry_msgs/msg/Vector3"](step / 9, 0.0, 1.0)
    pose = TYPES["geometry_msgs/msg/Transform"](
        shift, TYPES["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
    )
    stamped = TYPES["geometry_msgs/msg/TransformStamped"]
    edges = [stamped(header(step + 1, "base"), "arm", pose)]
    edges += [stamped(header(step + 1 + (step % 5 == 4), "arm"), "tool", pose)]
    return TYPES["tf2_msgs/msg/TFMessage"](edges)


def statuses(step):
    pair = TYPES["diagnostic_msgs/msg/KeyValue"]("temperature", str(40 + step))
    status = TYPES["diagnostic_msgs/msg/DiagnosticStatus"](
        step % 2, "motor", f"turn {step}", "", [pair]
    )
    return TYPES["diagnostic_msgs/msg/DiagnosticArray"](header(step), [status])


def pictures(step):
    pixels = np.arange(step, step + 48, dtype=np.uint8)
    return TYPES["sensor_msgs/msg/Image"](header(step), 4, 4, "bgr8", 0, 12, pixels)


def flags(step):
    return TYPES["std_msgs/msg/Bool"](step % 3 == 0)


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("make", [joints, wrenches, transforms, statuses, pictures, flags])
def test_messages_that_change_their_layout_decode_alike(tmp_path, make, little_endian):
    recorder = Recorder(tmp_path, RecorderSettings(quiet_share=1))
    recorder.event(LOADED)
    for step in range(70):
        kind = (message := make(step)).__msgtype__
        payload = bytes(STORE.serialize_cdr(message, kind, little_endian=little_endian))
        recorder.message(Message(topic_of_kind("/own", kind), START_NS + step * 10**7, payload))
    recorder.close()
    (source,) = regrasp.find_logs(tmp_path)
    assert compare_with_ingestion(source).total() >= 70


@pytest.mark.parametrize(("make", "layouts"), [(joints, 3), (wrenches, 2), (flags, 1)])
def test_each_layout_is_decoded_in_full_only_once(make, layouts):
    decoder = LiveDecoder(Profile())
    with patch.object(TopicReader, "tables", autospec=True, side_effect=TopicReader.tables) as full:
        for message in map(make, range(30)):
            kind = message.__msgtype__
            decoder.decode(
                topic_of_kind("/own", kind), 0, bytes(STORE.serialize_cdr(message, kind))
            )
    assert full.call_count == layouts
