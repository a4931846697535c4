"""Finding where the records of many chunks start, without a Python step for each.

MCAP files and ROS 1 bags follow each chunk with an index. No checksum covers it, so it is only a
hint: it is believed where each record ends exactly at the start of the next.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Int64Array
from regrasp.ingest.bags.messages import Bytes
from regrasp.ingest.errors import COPY_AGAIN, DamageError
from regrasp.ingest.limits import MIB, WorkBudget

BLOCK_BYTES = MIB // 2
"""Below the usual size of a chunk, so that chunks need not be joined."""


@dataclass(frozen=True)
class Framing:
    """How a format delimits its records."""

    index_entry: np.dtype[np.void]
    """With a field `offset`."""
    end: Callable[[Bytes, int], int]
    """Where a record ends; past the data, if it is cut short."""
    ends: Callable[[Bytes, Int64Array], Int64Array]
    """The same for many."""


class RecordBuffer:
    """Collects chunks and loose records until they are worth a pass of NumPy."""

    def __init__(self, framing: Framing, budget: WorkBudget) -> None:
        self._framing = framing
        self._budget = budget
        self._pieces: list[Bytes] = []
        self._indexes: list[Bytes] = []
        self._index_bases: list[int] = []
        self._size = 0

    @property
    def full(self) -> bool:
        return self._size >= BLOCK_BYTES

    def add(self, records: Bytes) -> None:
        self._pieces.append(records)
        self._size += len(records)

    def add_whole(self, records: Bytes) -> None:
        """Add those records of a chunk that was cut short which are complete."""
        _, end = self._walk(records, 0, len(records))
        self.add(records[:end])

    def add_index(self, entries: Bytes) -> None:
        """Note where records of the chunk last added are said to start."""
        if self._pieces and len(entries) % self._framing.index_entry.itemsize == 0:
            self._indexes.append(entries)
            self._index_bases.append(self._size - len(self._pieces[-1]))

    def drain(self) -> tuple[Bytes, Int64Array, Int64Array]:
        """All that was added, and the start and end of each record in it."""
        data = self._pieces[0] if len(self._pieces) == 1 else b"".join(self._pieces)
        starts = self._complete(data, self._hints())
        if starts is None:
            starts = self._complete(data, np.zeros(0, np.int64))
        if starts is None:
            raise DamageError(f"holds a record that runs past the end of its chunk. {COPY_AGAIN}")
        self._pieces, self._indexes, self._index_bases, self._size = [], [], [], 0
        return data, starts, np.append(starts, len(data))[1:]

    def _hints(self) -> Int64Array:
        entry = self._framing.index_entry
        counts = [len(entries) // entry.itemsize for entries in self._indexes]
        self._budget.spend_records(sum(counts))
        offsets = np.frombuffer(b"".join(self._indexes), entry)["offset"].astype(np.int64)
        hints = offsets + np.repeat(np.array(self._index_bases, np.int64), counts)
        return np.sort(hints[(hints >= 0) & (hints < self._size)])

    def _complete(self, data: Bytes, hints: Int64Array) -> Int64Array | None:
        """The hints with the records between them, or None if together they do not fit."""
        gap_starts = np.append(0, self._framing.ends(data, hints))
        gap_ends = np.append(hints, len(data))
        gaps = gap_starts != gap_ends
        between: list[int] = []
        for start, end in zip(gap_starts[gaps].tolist(), gap_ends[gaps].tolist(), strict=True):
            starts, reached = self._walk(data, start, end)
            if reached != end:
                return None
            between += starts
        return np.sort(np.append(hints, between)) if between else hints

    def _walk(self, data: Bytes, at: int, stop: int) -> tuple[list[int], int]:
        """The starts of the whole records in a span, and the end of the last."""
        starts, end_of = [], self._framing.end
        for _ in range(self._budget.records + 1):
            if at >= stop or (end := end_of(data, at)) > stop:
                break
            starts.append(at)
            at = end
        self._budget.spend_records(len(starts))
        return starts, at
