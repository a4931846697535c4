"""The decoder for each encoding of messages."""

from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.ingest.bags.decoding.json_text import JsonDecoder
from regrasp.ingest.bags.decoding.ros import RosDecoder
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import WorkBudget

Decoder = Callable[[pa.LargeBinaryArray], Iterator[tuple[Int64Array, pa.StructArray]]]
"""Yields groups of rows with their values, and leaves out the rows that are malformed.

Arrays are large lists, arrays of bytes large binaries, and bytes in base64 large strings.
"""


def decoder_for(topic: Topic, budget: WorkBudget, definitions: Mapping[str, str]) -> Decoder:
    """`definitions` has the `.msg` text of ROS types, for those that the bag does not define."""
    match topic.encoding:
        case "cdr" | "ros1":
            return RosDecoder(topic, budget, definitions)
        case "json":
            return JsonDecoder(topic)
        case "protobuf":
            from regrasp.ingest.bags.decoding.protobuf import ProtobufDecoder

            return ProtobufDecoder(topic)
    raise UndecodableError(
        f"their encoding is {topic.encoding[:40]!r}, and not one of cdr, ros1, json and protobuf"
    )
