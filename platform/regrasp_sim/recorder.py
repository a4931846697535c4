"""Writes topics as a ROS 2 recorder would have received them."""

import io
from collections.abc import Sequence
from functools import cache
from itertools import repeat

from mcap.writer import CompressionType, Writer

from regrasp_sim.bus import SensorTopic
from regrasp_sim.messages import TYPESTORE


def write_mcap(topics: Sequence[SensorTopic]) -> bytes:
    """The MCAP file."""
    file = io.BytesIO()
    writer = Writer(file, compression=CompressionType.ZSTD)
    writer.start(profile="ros2", library="regrasp")
    schemas: dict[str, int] = {}
    received: list[tuple[int, int, int, bytes]] = []
    for topic in topics:
        kind, payloads = topic.serialise()
        if kind not in schemas:
            schemas[kind] = writer.register_schema(kind, "ros2msg", _definition(kind))
        channel = writer.register_channel(
            topic.sensor.stream, "cdr", schemas[kind], {"offered_qos_profiles": ""}
        )
        received += zip(topic.arrivals_ns, repeat(channel), topic.stamps_ns, payloads)
    for arrival_ns, channel, stamp_ns, payload in sorted(received):
        writer.add_message(channel, arrival_ns, payload, publish_time=stamp_ns)
    writer.finish()  # type: ignore[no-untyped-call]
    return file.getvalue()


@cache
def _definition(kind: str) -> bytes:
    return TYPESTORE.generate_msgdef(kind, ros_version=2)[0].encode()
