"""Messages on their way from a file to a decoder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.ingest.bags.buffers import Bytes


@dataclass(frozen=True)
class Topic:
    """A stream's name with one way of decoding it. Its publishers may differ in that."""

    name: str
    type: str
    encoding: str
    schema_encoding: str = ""
    schema: bytes = b""

    @property
    def kind(self) -> str:
        """The type without its package: `Image` for `sensor_msgs/msg/Image`."""
        return re.split(r"[/.:]", self.type)[-1]


@dataclass(frozen=True)
class Block:
    """A few megabytes of a file: where the messages of all topics lie in them, in file order."""

    topics: Mapping[int, Topic]
    """Every topic that the file has declared so far, by its number in that file."""
    topic_id: Int64Array
    log_time_ns: Int64Array
    publish_time_ns: Int64Array
    data: Bytes
    starts: Int64Array
    ends: Int64Array


@dataclass(frozen=True)
class IndexSummary:
    """What a file's index says of its messages."""

    start_ns: int
    end_ns: int
    count: int


@dataclass(frozen=True)
class MessageBatch:
    """Messages of one topic, in file order."""

    topic: Topic
    serial: Int64Array
    """Each message's place among all those of the bag. It breaks ties of time."""
    log_time_ns: Int64Array
    publish_time_ns: Int64Array
    payloads: pa.LargeBinaryArray

    def __len__(self) -> int:
        return len(self.serial)

    def __getitem__(self, rows: slice) -> "MessageBatch":
        times = self.log_time_ns[rows], self.publish_time_ns[rows]
        return MessageBatch(self.topic, self.serial[rows], *times, self.payloads[rows])


def join(batches: Sequence[MessageBatch]) -> MessageBatch:
    """Batches of one topic as one."""
    if len(batches) == 1:
        return batches[0]
    return MessageBatch(
        batches[0].topic,
        np.concatenate([batch.serial for batch in batches]),
        np.concatenate([batch.log_time_ns for batch in batches]),
        np.concatenate([batch.publish_time_ns for batch in batches]),
        pa.concat_arrays([batch.payloads for batch in batches]),
    )
