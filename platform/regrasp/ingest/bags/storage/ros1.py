"""ROS 1 bags, read from front to back, so that none needs its index.

See https://wiki.ros.org/Bags/Format/2.0. A record is a header of `name=value` fields, then data,
each after its length.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

import numpy as np

from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Block, Bytes, IndexSummary, Topic, gather
from regrasp.ingest.bags.storage.compression import Content, decompress, open_content
from regrasp.ingest.bags.storage.framing import Framing, RecordBuffer
from regrasp.ingest.errors import COPY_AGAIN, MID_RECORD, CutOffError, DamageError
from regrasp.ingest.limits import LARGEST_RECORD, MIB, WorkBudget, oversize

MAGIC = b"#ROSBAG V2.0\n"
LENGTH = struct.Struct("<I")
TIME = struct.Struct("<II")
LARGEST_HEADER = MIB
MOST_HEADER_FORMS = 8
# One message under two names. Old and new nodes often publish it on the same topic.
RENAMED_TYPES = {"tf/tfMessage": "tf2_msgs/TFMessage"}


class BagOpcode(IntEnum):
    MESSAGE = 0x02
    BAG_HEADER = 0x03
    INDEX = 0x04
    CHUNK = 0x05
    CHUNK_INFO = 0x06
    CONNECTION = 0x07


class _Fields:
    """The fields of a header, and where in it each value lies."""

    def __init__(self, header: Bytes) -> None:
        self._header = bytes(header)
        self._values: dict[str, slice] = {}
        end = 0
        while end < len(header):
            start = end + LENGTH.size
            end = start + LENGTH.unpack_from(header, end)[0]
            equals = self._header.find(b"=", start, end)
            if equals < 0 or end > len(header):
                raise DamageError(f"holds a record with a malformed header. {COPY_AGAIN}")
            self._values[self._header[start:equals].decode("latin-1")] = slice(equals + 1, end)

    def where(self, name: str) -> slice:
        if name not in self._values:
            raise DamageError(f'holds a record without its field "{name}". {COPY_AGAIN}')
        return self._values[name]

    def raw(self, name: str) -> bytes:
        return self._header[self.where(name)]

    def text(self, name: str) -> str:
        return self.raw(name).decode(errors="replace")

    def number(self, name: str) -> int:
        return int.from_bytes(self.raw(name)[:8], "little")

    def time_ns(self, name: str) -> int:
        seconds, nanoseconds = TIME.unpack(self.raw(name))
        return int(seconds * NS_PER_S + nanoseconds)

    def __contains__(self, name: str) -> bool:
        return name in self._values


def scan(path: Path, budget: WorkBudget) -> Iterator[Block]:
    """The bag's messages. The format has no checksum but those of lz4 and bz2."""
    with open_content(path, budget) as content:
        start = content.read(len(MAGIC))
        if start != MAGIC:
            if start.startswith(b"#ROS"):
                raise DamageError("is no bag of format 2.0. Convert an old one with `rosbag fix`.")
            raise DamageError(f"does not start as a ROS 1 bag does. {COPY_AGAIN}")
        yield from _Scan(content, budget).blocks()


def span(path: Path) -> IndexSummary | None:
    """What the index says of the messages, if the bag has one."""
    with path.open("rb") as file:
        start = file.read(len(MAGIC) + LARGEST_HEADER)
        if not start.startswith(MAGIC):
            return None
        index_at = _split(start, len(MAGIC))[0].number("index_pos")
        file.seek(min(index_at, path.stat().st_size))
        index = file.read(64 * MIB) if index_at else b""
    at, count, times = 0, 0, []
    while at < len(index):
        fields, data = _split(index, at)
        if fields.number("op") == BagOpcode.CHUNK_INFO:
            times += [fields.time_ns("start_time"), fields.time_ns("end_time")]
            count += sum(messages for _, messages in struct.iter_unpack("<II", data))
        at = _end(index, at)
    return IndexSummary(min(times), max(times), count) if times else None


class _Scan:
    def __init__(self, content: Content, budget: WorkBudget) -> None:
        self._content = content
        self._budget = budget
        self._records = RecordBuffer(FRAMING, budget)
        self._topics: dict[int, Topic] = {}
        self._at = len(MAGIC)
        self._index_at = 0
        self._chunks_unlisted = 0

    def blocks(self) -> Iterator[Block]:
        try:
            while prefix := self._content.read(LENGTH.size):
                self._budget.spend_records(1)
                header = self._read(_length(prefix))
                fields = _Fields(header)
                if self._records.full and fields.number("op") != BagOpcode.INDEX:
                    yield self._block()
                self._take(prefix + header, fields)
            if not self._index_at or self._chunks_unlisted > 0:
                raise CutOffError
        except CutOffError as cut:
            if self._at < self._index_at < (self._content.size or 0):
                raise DamageError(f"is damaged: it has its index, yet {cut}. {COPY_AGAIN}") from cut
            yield self._block()
            raise
        yield self._block()

    def _read(self, size: int) -> bytes:
        data = self._content.read(size)
        if len(data) < size:
            raise CutOffError(MID_RECORD)
        return data

    def _take(self, head: bytes, fields: _Fields) -> None:
        prefix = self._content.read(LENGTH.size)
        size, op = _length(prefix), fields.number("op")
        if op == BagOpcode.CHUNK:
            self._take_chunk(fields, size)
        elif op in (BagOpcode.MESSAGE, BagOpcode.CONNECTION):
            self._records.add(head + prefix + self._read(size))
        elif op == BagOpcode.INDEX:
            self._records.add_index(self._read(size))
        elif op == BagOpcode.CHUNK_INFO:
            self._read(size)
            self._chunks_unlisted -= 1
        elif op == BagOpcode.BAG_HEADER:
            self._read(size)
            self._index_at = fields.number("index_pos")
            self._chunks_unlisted = fields.number("chunk_count")
            if "encryptor" in fields and fields.text("encryptor") != "rosbag/NoEncryptor":
                raise DamageError("is encrypted. Decrypt it with `rosbag decrypt`.")
        else:
            raise DamageError(f"holds a record of the unknown kind {op}. {COPY_AGAIN}")
        self._at += len(head) + LENGTH.size + size

    def _take_chunk(self, fields: _Fields, stored: int) -> None:
        codec, size = fields.text("compression"), fields.number("size")
        if not stored and not self._index_at and codec != "none":
            # The recorder fills in a chunk's sizes when it ends, so this one never did.
            data = self._content.read(LARGEST_RECORD)
            self._records.add_whole(decompress(codec, data, self._budget))
            raise CutOffError
        data = self._content.read(stored)
        records = decompress(codec, data, self._budget, size)
        if len(data) < stored:
            self._records.add_whole(records)
            raise CutOffError(MID_RECORD)
        if len(records) != size:
            raise DamageError(f"holds a chunk of another size than it declares. {COPY_AGAIN}")
        self._records.add(records)

    def _block(self) -> Block:
        data, starts, ends = self._records.drain()
        connection, time_ns = np.full(len(starts), -1), np.zeros(len(starts), np.int64)
        unread, forms = np.ones(len(starts), bool), 0
        for row in _still_set(unread):
            fields, body = _split(data, int(starts[row]))
            if fields.number("op") == BagOpcode.CONNECTION:
                self._declare(fields, body)
                continue
            forms += 1
            if fields.number("op") != BagOpcode.MESSAGE or forms > MOST_HEADER_FORMS:
                raise DamageError(f"holds a chunk with malformed messages. {COPY_AGAIN}")
            rows = _headers_like(fields, data, starts, row)
            values = starts[rows] + LENGTH.size
            connection[rows] = gather(data, values + fields.where("conn").start, "<u4")
            at = values + fields.where("time").start
            seconds = gather(data, at, "<u4").astype(np.int64)
            time_ns[rows] = seconds * NS_PER_S + gather(data, at + 4, "<u4")
            unread[rows] = False
        is_message = connection >= 0
        starts, time_ns = starts[is_message], time_ns[is_message]
        payloads = starts + 2 * LENGTH.size + gather(data, starts, "<u4")
        ids = connection[is_message]
        return Block(self._topics, ids, time_ns, time_ns, data, payloads, ends[is_message])

    def _declare(self, fields: _Fields, body: Bytes) -> None:
        if (number := fields.number("conn")) not in self._topics:
            about = _Fields(body)
            schema = about.raw("message_definition") if "message_definition" in about else b""
            type_name = RENAMED_TYPES.get(about.text("type"), about.text("type"))
            self._topics[number] = Topic(fields.text("topic"), type_name, "ros1", "ros1msg", schema)


def _still_set(flags: BoolArray) -> Iterator[int]:
    """Each row whose flag is set when its turn comes."""
    row = 0
    while row < len(flags) and flags[row := row + int(flags[row:].argmax())]:
        yield row
        row += 1


def _headers_like(fields: _Fields, data: Bytes, starts: Int64Array, row: int) -> Int64Array:
    """The rows whose header differs from this one's in nothing but connection and time.

    Writers order a header's fields as they like, but each keeps to one order.
    """
    size = LENGTH.size + LENGTH.unpack_from(data, starts[row])[0]
    fixed = np.ones(size, bool)
    for name in ("conn", "time"):
        fixed[LENGTH.size :][fields.where(name)] = False
    rows = np.flatnonzero(gather(data, starts, "<u4") == size - LENGTH.size)
    heads = gather(data, starts[rows], f"V{size}").view(np.uint8).reshape(len(rows), size)
    model = np.frombuffer(data, np.uint8, size, starts[row])
    return np.asarray(rows[~((heads != model) & fixed).any(axis=1)])


def _length(prefix: bytes) -> int:
    if len(prefix) < LENGTH.size:
        raise CutOffError(MID_RECORD)
    (size,) = LENGTH.unpack(prefix)
    if size > LARGEST_RECORD:
        raise CutOffError(oversize(size))
    return int(size)


def _split(data: Bytes, start: int) -> tuple[_Fields, Bytes]:
    header_end = start + LENGTH.size + LENGTH.unpack_from(data, start)[0]
    body = data[header_end + LENGTH.size : _end(data, start)]
    return _Fields(data[start + LENGTH.size : header_end]), body


def _end(data: Bytes, start: int) -> int:
    body = start + 8 + int.from_bytes(data[start : start + 4], "little")
    return body + int.from_bytes(data[body - 4 : body], "little")


def _ends(data: Bytes, starts: Int64Array) -> Int64Array:
    bodies = starts + 2 * LENGTH.size + gather(data, starts, "<u4")
    return np.asarray(bodies + gather(data, bodies - LENGTH.size, "<u4"))


FRAMING = Framing(np.dtype([("time", "<u8"), ("offset", "<u4")]), _end, _ends)
