"""MCAP files, read from front to back, so that none needs its summary. See https://mcap.dev/spec."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

import numpy as np
from zlib_ng.zlib_ng import crc32

from regrasp.core.arrays import Int64Array
from regrasp.ingest.bags.messages import Block, Bytes, IndexSummary, Topic, gather
from regrasp.ingest.bags.storage.compression import Content, decompress, open_content
from regrasp.ingest.bags.storage.framing import Framing, RecordBuffer
from regrasp.ingest.errors import COPY_AGAIN, MID_RECORD, CutOffError, DamageError
from regrasp.ingest.limits import LARGEST_RECORD, MIB, WorkBudget, oversize

MAGIC = b"\x89MCAP0\r\n"
RECOVER = "Copy it from the robot again, or save what is whole with `mcap recover`."

PREFIX = struct.Struct("<BQ")
CHUNK = struct.Struct("<16xQI")
FOOTER = struct.Struct("<9xQ12x8s")
STATISTICS = struct.Struct("<Q18xQQ")
INDEX_ENTRIES_AT = 6
MESSAGE = np.dtype(
    [("prefix", "V9"), ("channel", "<u2"), ("sequence", "<u4"), ("log", "<i8"), ("publish", "<i8")]
)


class McapOpcode(IntEnum):
    FOOTER = 0x02
    SCHEMA = 0x03
    CHANNEL = 0x04
    MESSAGE = 0x05
    CHUNK = 0x06
    MESSAGE_INDEX = 0x07
    STATISTICS = 0x0B
    DATA_END = 0x0F


def scan(path: Path, budget: WorkBudget) -> Iterator[Block]:
    """The file's messages, with every checksum over them verified."""
    with open_content(path, budget) as content:
        _check_magic(content.read(len(MAGIC)))
        closed = content.size is not None and _summary_start(path) is not None
        try:
            yield from _Scan(content, budget).blocks()
        except CutOffError as cut:
            if closed:
                raise DamageError(f"is damaged: it has its footer, yet {cut}. {RECOVER}") from cut
            raise


def span(path: Path) -> IndexSummary | None:
    """What the summary says of the messages, if the file has one."""
    if not (start := _summary_start(path)):
        return None
    with path.open("rb") as file:
        file.seek(min(start, path.stat().st_size))
        summary = file.read(16 * MIB)
    at = 0
    while (end := _end(summary, at)) <= len(summary) and summary[at]:
        if summary[at] == McapOpcode.STATISTICS:
            count, start_ns, end_ns = STATISTICS.unpack_from(summary[:end], at + PREFIX.size)
            return IndexSummary(start_ns, end_ns, count)
        at = end
    return None


class _Scan:
    def __init__(self, content: Content, budget: WorkBudget) -> None:
        self._content = content
        self._budget = budget
        self._records = RecordBuffer(FRAMING, budget)
        self._schemas: dict[int, tuple[str, str, bytes]] = {0: ("", "", b"")}
        self._topics: dict[int, Topic] = {}
        self._crc = crc32(MAGIC)
        self._unseen = 0

    def blocks(self) -> Iterator[Block]:
        try:
            while (record := self._next_record())[0][0] != McapOpcode.FOOTER:
                if self._records.full and record[0][0] != McapOpcode.MESSAGE_INDEX:
                    yield self._block()
                self._take(*record)
        except CutOffError:
            yield self._block()
            raise
        yield self._block()
        if self._unseen > 0:
            raise DamageError(f"lacks {self._unseen:,} messages that its summary counts. {RECOVER}")
        if self._content.read(len(MAGIC)) != MAGIC:
            raise CutOffError

    def _next_record(self) -> tuple[bytes, bytes]:
        self._budget.spend_records(1)
        prefix = self._content.read(PREFIX.size)
        if len(prefix) < PREFIX.size or not prefix[0]:
            raise CutOffError
        op, size = PREFIX.unpack(prefix)
        if size > LARGEST_RECORD:
            raise CutOffError(oversize(size))
        body = self._content.read(size)
        if len(body) < size:
            if op == McapOpcode.CHUNK:
                with suppress(struct.error):  # Cut within the chunk's own header.
                    self._records.add_whole(self._open_chunk(body)[0])
            raise CutOffError(MID_RECORD)
        return prefix, body

    def _take(self, prefix: bytes, body: bytes) -> None:
        match prefix[0]:
            case McapOpcode.MESSAGE | McapOpcode.SCHEMA | McapOpcode.CHANNEL:
                self._records.add(prefix + body)
            case McapOpcode.MESSAGE_INDEX:
                self._records.add_index(body[INDEX_ENTRIES_AT:])
            case McapOpcode.CHUNK:
                records, size, crc = self._open_chunk(body)
                if len(records) != size or crc not in (0, crc32(records)):
                    raise DamageError(f"is damaged: a chunk fails its CRC check. {RECOVER}")
                self._records.add(records)
            case McapOpcode.STATISTICS:
                self._unseen += STATISTICS.unpack_from(body)[0]
            case McapOpcode.DATA_END if int.from_bytes(body[:4], "little") not in (0, self._crc):
                raise DamageError(f"is damaged: its data fails the CRC check. {RECOVER}")
        self._crc = crc32(body, crc32(prefix, self._crc))

    def _open_chunk(self, body: bytes) -> tuple[Bytes, int, int]:
        """A chunk's records, with the size and the CRC that it declares for them."""
        size, crc = CHUNK.unpack_from(body)
        codec, at = _string(body, CHUNK.size)
        (stored,) = struct.unpack_from("<Q", body, at)
        data = memoryview(body)[at + 8 :][:stored]
        return decompress(codec, data, self._budget, size), size, crc

    def _block(self) -> Block:
        data, starts, ends = self._records.drain()
        ops = gather(data, starts, np.uint8)
        for row in np.flatnonzero((ops == McapOpcode.SCHEMA) | (ops == McapOpcode.CHANNEL)):
            self._declare(ops[row], bytes(data[starts[row] + PREFIX.size : ends[row]]))
        starts, ends = starts[ops == McapOpcode.MESSAGE], ends[ops == McapOpcode.MESSAGE]
        if (ends - starts < MESSAGE.itemsize).any():
            raise DamageError(f"holds a message record without its times. {RECOVER}")
        self._unseen -= len(starts)
        heads = gather(data, starts, f"V{MESSAGE.itemsize}").view(MESSAGE)
        channel, times = heads["channel"].astype(np.int64), (heads["log"], heads["publish"])
        return Block(self._topics, channel, *times, data, starts + MESSAGE.itemsize, ends)

    def _declare(self, op: int, body: bytes) -> None:
        """Note a schema or a channel. The summary repeats them, under no checksum that we read."""
        (number,) = struct.unpack_from("<H", body)
        if op == McapOpcode.SCHEMA and number not in self._schemas:
            name, at = _string(body, 2)
            encoding, at = _string(body, at)
            self._schemas[number] = name, encoding, _sized(body, at)[0]
        elif op == McapOpcode.CHANNEL and number not in self._topics:
            (schema_id,) = struct.unpack_from("<H", body, 2)
            name, at = _string(body, 4)
            type_name, schema_encoding, schema = self._schemas.get(schema_id, self._schemas[0])
            encoding, _ = _string(body, at)
            self._topics[number] = Topic(name, type_name, encoding, schema_encoding, schema)


def _check_magic(start: bytes) -> None:
    if start.startswith((b"\x89MCAP0\n", b"\x89MCAP0\r\r")):
        raise DamageError(
            "had its line endings converted, as Git or FTP does to text, which destroys an MCAP "
            "file. Copy the original again, as binary."
        )
    if start != MAGIC:
        raise DamageError(f"does not start as an MCAP file does. {COPY_AGAIN}")


def _summary_start(path: Path) -> int | None:
    """Where the footer says the summary is, 0 for nowhere. None if there is no footer."""
    with path.open("rb") as file:
        if file.seek(0, io.SEEK_END) < FOOTER.size:
            return None
        file.seek(-FOOTER.size, io.SEEK_END)
        start, magic = FOOTER.unpack(file.read(FOOTER.size))
    return int(start) if magic == MAGIC else None


def _sized(body: bytes, at: int) -> tuple[bytes, int]:
    (size,) = struct.unpack_from("<I", body, at)
    return struct.unpack_from(f"{size}s", body, at + 4)[0], at + 4 + size


def _string(body: bytes, at: int) -> tuple[str, int]:
    text, end = _sized(body, at)
    return text.decode(errors="replace"), end


def _end(data: Bytes, start: int) -> int:
    return start + 9 + int.from_bytes(data[start + 1 : start + 9], "little")


def _ends(data: Bytes, starts: Int64Array) -> Int64Array:
    sizes = np.minimum(gather(data, starts + 1, "<u8"), len(data))
    return np.asarray(starts + PREFIX.size + sizes.astype(np.int64))


FRAMING = Framing(np.dtype([("time", "<u8"), ("offset", "<u8")]), _end, _ends)
