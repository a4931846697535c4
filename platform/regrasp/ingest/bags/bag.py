"""Passes over the files of a bag: its messages in batches by topic, or in order of time."""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.bags import messages
from regrasp.ingest.bags.messages import Block, Bytes, MessageBatch, Topic
from regrasp.ingest.bags.storage.compression import ZSTD_MAGIC, decompress
from regrasp.ingest.bags.storage.sqlite import journal_of
from regrasp.ingest.errors import COPY_AGAIN, CutOffError, DamageError
from regrasp.ingest.limits import MIB, MOST_TOPICS, WorkBudget
from regrasp.profile.logs import LogSettings

BATCH_BYTES = 2 * MIB
MOST_PENDING_BYTES = 64 * MIB
BYTES_PER_MESSAGE = 32

Scan = Callable[[Path, WorkBudget], Iterator[Block]]

MOST_HELD_BYTES = 256 * MIB


@dataclass(frozen=True)
class Truncation:
    """A file that ends early, and the time of the last message before its end."""

    file: Path
    cause: str
    time_ns: int | None


class Bag:
    """The files of one recording. `topics` and `cuts` are complete once a pass has ended."""

    def __init__(self, scan: Scan, files: Sequence[Path], settings: LogSettings) -> None:
        self.settings = settings
        self._scan = scan
        self._files = files
        self._serial = 0
        self.topics: dict[Topic, None] = {}
        self.cuts: list[Truncation] = []
        self.budget = WorkBudget(0)

    def again(self) -> "Bag":
        """The same bag, for another pass."""
        return Bag(self._scan, self._files, self.settings)

    def batches(self, wanted: Callable[[Topic], bool] = lambda _: True) -> Iterator[MessageBatch]:
        """Batches of about `BATCH_BYTES`, so that a sparse topic is not decoded bit by bit."""
        pending: dict[Topic, list[MessageBatch]] = defaultdict(list)
        sizes: Counter[Topic] = Counter()
        for piece in self.pieces(wanted):
            pending[piece.topic].append(piece)
            overhead = BYTES_PER_MESSAGE * len(piece)
            sizes[piece.topic] += piece.payloads.total_values_length + overhead
            full = sizes[piece.topic] >= BATCH_BYTES
            if full or sizes.total() >= MOST_PENDING_BYTES:
                topic = piece.topic if full else sizes.most_common(1)[0][0]
                del sizes[topic]
                yield messages.join(pending.pop(topic))
        yield from map(messages.join, pending.values())

    def pieces(self, wanted: Callable[[Topic], bool]) -> Iterator[MessageBatch]:
        """Batches as they come out of the files, none much larger than `BATCH_BYTES`."""
        file = self._files[0]
        try:
            self.budget = WorkBudget(sum(map(_bytes_on_disk, self._files)))
            for file in self._files:
                yield from self._pieces_of(file, wanted)
        except DamageError as damage:
            raise UnreadableLogError(f"{file}: {damage}") from damage
        except struct.error as error:
            reason = f"is damaged: a record is too short for its fields. {COPY_AGAIN}"
            raise UnreadableLogError(f"{file}: {reason}") from error
        except OSError as error:
            reason = f"{error.strerror}. Make it readable, and try again."
            raise UnreadableLogError(f"{error.filename or file}: {reason}") from error

    def _pieces_of(self, file: Path, wanted: Callable[[Topic], bool]) -> Iterator[MessageBatch]:
        last_ns = None
        try:
            if len(self._files) > 1 and not file.stat().st_size:
                raise CutOffError("is empty")
            for block in self._scan(file, self.budget):
                for batch in self._sort(block, wanted):
                    yield from self._unwrap(batch) if _is_wrapped(batch) else [batch]
                if len(block.log_time_ns):
                    last_ns = int(block.log_time_ns.max())
        except CutOffError as cut:
            self.cuts.append(Truncation(file, str(cut), last_ns))

    def _sort(self, block: Block, wanted: Callable[[Topic], bool]) -> Iterator[MessageBatch]:
        self.topics.update(dict.fromkeys(block.topics.values()))
        if len(self.topics) > MOST_TOPICS:
            raise DamageError(f"holds more than the limit of {MOST_TOPICS:,} topics. Split it.")
        if (block.log_time_ns < 0).any():
            raise DamageError(f"holds a receive time before 1970 or after 2262. {COPY_AGAIN}")
        for topic, found in _rows_by_topic(block).items():
            for rows in _in_batches(block, found) if wanted(topic) else ():
                times = block.log_time_ns[rows], block.publish_time_ns[rows]
                payloads = messages.slices(block.data, block.starts[rows], block.ends[rows])
                yield MessageBatch(topic, self._serial + rows, *times, payloads)
        self._serial += len(block.topic_id)

    def _unwrap(self, batch: MessageBatch) -> Iterator[MessageBatch]:
        payloads: list[Bytes] = []
        first = size = 0
        for end, payload in enumerate(batch.payloads.to_pylist(), start=1):
            wrapped = payload.startswith(ZSTD_MAGIC)
            payloads.append(decompress("zstd", payload, self.budget) if wrapped else payload)
            size += len(payloads[-1])
            if size >= BATCH_BYTES or end == len(batch):
                yield replace(batch[first:end], payloads=pa.array(payloads, pa.large_binary()))
                payloads, first, size = [], end, 0


def _rows_by_topic(block: Block) -> dict[Topic, Int64Array]:
    """Several numbers stand for one topic if it has several publishers."""
    numbers = block.topic_id
    if not len(numbers):
        return {}
    # NumPy sorts numbers of 16 bits by radix, which is several times as fast.
    short = numbers.astype(np.uint16)
    order = np.argsort(short if (short == numbers).all() else numbers, kind="stable")
    found: dict[Topic, list[Int64Array]] = defaultdict(list)
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        if (topic := block.topics.get(int(numbers[rows[0]]))) is None:
            raise DamageError(f"holds messages of a topic that it never names. {COPY_AGAIN}")
        found[topic].append(rows)
    return {key: np.sort(np.concatenate(own)) if own[1:] else own[0] for key, own in found.items()}


def _in_batches(block: Block, rows: Int64Array) -> list[Int64Array]:
    if len(block.data) + BYTES_PER_MESSAGE * len(rows) < 2 * BATCH_BYTES:
        return [rows]
    filled = np.cumsum(block.ends[rows] - block.starts[rows] + BYTES_PER_MESSAGE)
    return np.split(rows, np.flatnonzero(np.diff(filled // BATCH_BYTES)) + 1)


def _is_wrapped(batch: MessageBatch) -> bool:
    """Whether rosbag2 compressed each message. CDR starts with a zero, so this is no guess."""
    if batch.topic.encoding != "cdr":
        return False
    data, edges = messages.contents(batch.payloads)
    starts = messages.gather(data, edges[:-1], "<u4")
    return bool((starts == int.from_bytes(ZSTD_MAGIC, "little")).any())


def _bytes_on_disk(file: Path) -> int:
    journal = journal_of(file)
    return file.stat().st_size + (journal.stat().st_size if journal.exists() else 0)


def in_time_order(bag: Bag, stream: str) -> Iterator[MessageBatch]:
    """The messages in batches, which are as long as the file's order allows.

    A first pass finds the order. In the second, a message that comes early is held until its turn.
    One that is more than `MOST_HELD_BYTES` early is left for a further pass.
    """

    def wanted(topic: Topic) -> bool:
        return topic.name == stream

    listed = [
        np.stack([piece.serial, piece.log_time_ns, np.diff(messages.contents(piece.payloads)[1])])
        for piece in bag.pieces(wanted)
    ]
    if not listed:
        return
    serials, times, sizes = np.concatenate(listed, axis=1)
    order = np.lexsort((serials, times))
    turn_of = {serial: turn for turn, serial in enumerate(serials[order].tolist())}
    bytes_before = messages.edges_of(sizes[order])
    due = 0
    while due < len(order):
        held: dict[int, MessageBatch] = {}
        first = due
        for piece in bag.again().pieces(wanted):
            turns = [turn_of.get(serial) for serial in piece.serial.tolist()]
            if not held and turns == list(range(due, due + len(turns))):
                due += len(turns)
                yield piece
                continue
            for row, serial in enumerate(piece.serial.tolist()):
                turn = turn_of.get(serial, -1)
                if turn >= due and bytes_before[turn] - bytes_before[due] <= MOST_HELD_BYTES:
                    held[turn] = piece[row : row + 1]
                while due in held:
                    yield held.pop(due)
                    due += 1
        if due == first:
            raise UnreadableLogError(f"{stream}: its log changed while it was read. Try again.")
