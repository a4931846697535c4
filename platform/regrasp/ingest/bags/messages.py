"""Messages on their way from a file to a decoder, and the buffers in which they lie."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from regrasp.core.arrays import Int64Array

Decoded = Iterator[tuple[Int64Array, pa.StructArray]]
"""Groups of rows with their values, without the rows that are malformed.

Arrays are large lists, arrays of bytes large binaries, and bytes in base64 large strings.
"""

Bytes = bytes | memoryview


@dataclass(frozen=True)
class Topic:
    """A stream's name with one way of decoding it. Its publishers may differ in that."""

    name: str
    type: str
    encoding: str
    schema_encoding: str = ""
    schema: bytes = b""

    @cached_property
    def kind(self) -> str:
        """The type without its package: `Image` for `sensor_msgs/msg/Image`."""
        return re.split(r"[/.:]", self.type)[-1]


@dataclass(frozen=True)
class Loss:
    """A place at which something was passed over as damaged."""

    before: int
    """The byte, or the message, that follows it."""
    cause: str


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
    losses: Sequence[Loss] = ()


@dataclass(frozen=True)
class IndexSummary:
    """What a file's index says of its messages."""

    start_ns: int
    end_ns: int
    count: int


@dataclass(frozen=True)
class Remark:
    """What a scan learns of a file besides its messages."""

    listed: int | None = None
    """How many messages its index counts."""
    unread: str = ""
    """The kind of a record that was passed over, such as "attachments"."""


Scanned = Iterator[Block | Remark]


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


def gather(data: Bytes, offsets: Int64Array, dtype: DTypeLike) -> NDArray[Any]:
    """The value at each byte offset, aligned or not. Past the end, the value means nothing."""
    last = len(data) - np.dtype(dtype).itemsize
    if last < 0:
        return np.zeros(len(offsets), dtype)
    at_every_byte: NDArray[Any] = np.ndarray(last + 1, dtype, data, strides=(1,))
    return at_every_byte[np.minimum(offsets, last)]


def slices(data: Bytes, starts: Int64Array, ends: Int64Array) -> pa.LargeBinaryArray:
    """Copies of spans that lie in order within the buffer.

    The spans and the gaps between them are viewed as one Arrow array, and the gaps left behind.
    """
    edges = np.zeros(2 * len(starts) + 1, np.int64)
    edges[1::2], edges[2::2] = starts, ends
    edges[0] = starts[0] if len(starts) else 0
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    spans = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    return spans.take(np.arange(1, len(edges), 2))


def contents(values: pa.LargeBinaryArray) -> tuple[memoryview, Int64Array]:
    """The buffer under an array, and the edges of its values in that buffer."""
    _, edges, data = values.buffers()
    offsets = np.frombuffer(edges, np.int64, len(values) + 1, 8 * values.offset)
    return memoryview(data or b"").cast("B"), offsets


def edges_of(counts: Int64Array) -> Int64Array:
    """Where each of a run of lists starts, and where the last one ends."""
    edges = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=edges[1:])
    return edges


def places_of(counts: Int64Array) -> tuple[Int64Array, Int64Array]:
    """For each item of a run of lists: which list it is in, and its place in that list."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - edges_of(counts)[owners]
