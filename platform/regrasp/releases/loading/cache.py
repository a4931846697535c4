"""Timed records in a file of the profile's cache, read at random and made again when they are gone.

A file holds the records, then their times, ends and checksums as int64, then their number.
"""

import errno
import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from shutil import disk_usage

import numpy as np
import torch
from zlib_ng.zlib_ng import crc32

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import RegraspError
from regrasp.core.progress import track
from regrasp.storage.home import ProfileFolder
from regrasp.storage.locks import Lock
from regrasp.storage.stored import content_key

FORMAT_VERSION = 1
INTEGER = np.dtype("<i8")
INDEX_COLUMNS = 3
BYTES_PER_GB = 1e9
FILES_FOR_AN_ESTIMATE = 4
WAYS_TO_SAVE = (
    "Free some space, perhaps with `regrasp gc`, or ask `windows()` for a smaller `size`, fewer "
    "cameras or one split."
)

Record = tuple[int, bytes]
"""A time of arrival in nanoseconds, and what arrived."""


class _DamagedCacheError(ValueError):
    """A cached file does not hold what was written."""


@dataclass(frozen=True, slots=True)
class Held:
    """The newest record that had arrived by each of some times."""

    numbers: list[int]
    """Its place in the file, or -1 before the first."""
    age_ns: Int64Array
    records: dict[int, memoryview]
    """Those records by their places, with the earlier ones of their groups."""


@dataclass(frozen=True)
class RecordFile:
    """It holds nothing open, so it can be sent to a worker, and `gc` may delete it at any time."""

    path: Path
    make: Callable[[], Iterable[Record]]
    """Gives the records in order of time. It must hold a lake by name: a bucket's connection does
    not survive the fork of a worker."""
    length_ns: int
    """How long a time it covers, from which the space for all files is estimated."""

    @staticmethod
    def path_for(folder: ProfileFolder, kind: str, *identity: object) -> Path:
        """Named by what it is made from, so that releases and splits share it."""
        return folder.cache / kind / content_key(FORMAT_VERSION, identity)

    def held_at(self, times_ns: Int64Array, group: int = 1) -> Held:
        """In groups of several, a record can be decoded only after the earlier ones."""
        try:
            return self._read(times_ns, group)
        except FileNotFoundError:
            pass
        except ValueError:
            self.path.unlink(missing_ok=True)
        self.build()
        return self._read(times_ns, group)

    def build(self) -> int:
        """Write it unless it is there, and give its size. Of several processes one does so."""
        while True:
            with suppress(FileNotFoundError):
                return self.path.stat().st_size
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with Lock(self.path.with_suffix(".lock"), f"the cache file {self.path}"):
                if not self.path.exists():
                    self._write()

    def _write(self) -> None:
        """The draft comes before the lake is read, so that an erasure meanwhile takes it along."""
        draft = self.path.with_name(f".draft-{self.path.name}")
        try:
            with draft.open("wb") as file:
                index = []
                for time_ns, record in self.make():
                    file.write(record)
                    index.append((time_ns, file.tell(), _checksum(time_ns, record)))
                file.write(bytes(-file.tell() % INTEGER.itemsize))
                file.write(np.array(index, INTEGER).T.tobytes())
                file.write(np.array(len(index), INTEGER).tobytes())
            with suppress(FileNotFoundError):
                draft.replace(self.path)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise RegraspError(f"{self.path.parent}: the disk is full. {WAYS_TO_SAVE}") from error
        finally:
            draft.unlink(missing_ok=True)

    def _read(self, times_ns: Int64Array, group: int) -> Held:
        with self.path.open("rb", buffering=0) as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        arrivals_ns, ends, checksums = _index_of(content)
        numbers = arrivals_ns.searchsorted(times_ns, side="right") - 1
        records = {}
        for newest in set(numbers.tolist()) - {-1}:
            for number in range(newest - newest % group, newest + 1):
                record = content[ends[number - 1] if number else 0 : ends[number]]
                if _checksum(int(arrivals_ns[number]), record) != checksums[number]:
                    raise _DamagedCacheError
                records[number] = record
        age_ns = times_ns - arrivals_ns[numbers] if len(arrivals_ns) else times_ns
        return Held(numbers.tolist(), age_ns, records)


def build_all(files: Sequence[RecordFile], description: str) -> None:
    """Write those that are missing, on as many threads as torch has, if the disk can hold them."""
    missing = [file for file in files if not file.path.exists()]
    if not missing:
        return
    total_ns, done_ns, done_bytes = sum(file.length_ns for file in missing), 0, 0
    with ThreadPool(torch.get_num_threads()) as pool:
        sizes = track(pool.imap(RecordFile.build, missing), description, len(missing))
        for count, (file, size) in enumerate(zip(missing, sizes, strict=True), 1):
            done_ns, done_bytes = done_ns + file.length_ns, done_bytes + size
            if count == FILES_FOR_AN_ESTIMATE:
                _require_room(file.path.parent, done_bytes * (total_ns / max(done_ns, 1) - 1))


def _require_room(folder: Path, needed_bytes: float) -> None:
    free_bytes = disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise RegraspError(
            f"{folder}: the cache needs about {needed_bytes / BYTES_PER_GB:.1f} GB more, and "
            f"{free_bytes / BYTES_PER_GB:.1f} GB are free. {WAYS_TO_SAVE}"
        )


def _index_of(content: memoryview) -> Iterator[Int64Array]:
    """The times, ends and checksums, if the file is as long as they say."""
    integers = np.frombuffer(content, INTEGER)
    index_length = INDEX_COLUMNS * int(integers[-1]) + 1
    if not 0 < index_length <= len(integers):
        raise _DamagedCacheError
    index = integers[-index_length:-1].reshape(INDEX_COLUMNS, -1)
    end = int(index[1, -1]) if index.size else 0
    if not 0 <= len(content) - index_length * INTEGER.itemsize - end < INTEGER.itemsize:
        raise _DamagedCacheError
    return iter(index)


def _checksum(time_ns: int, record: bytes | memoryview) -> int:
    return crc32(record, crc32(time_ns.to_bytes(INTEGER.itemsize, signed=True)))
