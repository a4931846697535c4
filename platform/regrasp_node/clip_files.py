"""Clips on disk: written in a thread of their own, and kept within a limit."""

import os
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO

from filelock import FileLock, Timeout
from mcap.writer import Writer

from regrasp.core.errors import UsageError
from regrasp.core.journal import JOURNAL, Reason
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Topic
from regrasp_node.observer import Message

BY_WORTH = ("quiet", "alert", "alarm", "recovery", "takeover", "verdict")
"""The first make room for the later ones."""
MOST_WAITING_BYTES = 512 << 20
BYTES_AROUND_A_MESSAGE = 200
FLUSH_NS = NS_PER_S
MESSAGES_BETWEEN_YIELDS = 32
UNFINISHED = ".part"
SCHEMA_ENCODINGS = {"cdr": "ros2msg", "ros1": "ros1msg", "json": "jsonschema"}


def size_of(message: Message) -> int:
    """In memory, roughly."""
    return len(message.payload) + BYTES_AROUND_A_MESSAGE


@dataclass
class Clip:
    start_ns: int
    reason: Reason
    """The worthiest so far."""
    size: int = 0


@dataclass
class _OpenFile:
    clip: Clip
    path: Path
    file: BinaryIO
    writer: Writer
    channels: dict[Topic, int] = field(default_factory=dict)
    flushed_ns: int = 0


class ClipFiles:
    """A slow or full disk costs clips, which is counted, and never delays an alarm."""

    def __init__(self, folder: Path, robot: str, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._robot = re.sub(r"[^\w-]+", "-", robot)[:60]
        reasons = "|".join(BY_WORTH)
        self._own_name = re.compile(rf"{self._robot}_(\d{{8}}T[\d.]+Z)_({reasons})\.mcap")
        self.lost_messages = self.deleted_clips = 0
        self.fault: str | None = None
        """Why the latest clip could not be written."""
        self._queued_bytes = self._done_bytes = self._stored_bytes = 0
        self._open: _OpenFile | None = None
        self.abandoned: Clip | None = None
        """The latest that could not be written."""
        self._lock = self._claim_folder()
        self._queue: SimpleQueue[tuple[Clip, list[Message]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    @property
    def waiting_bytes(self) -> int:
        return self._queued_bytes - self._done_bytes

    def write(self, clip: Clip, messages: list[Message]) -> None:
        size = sum(map(size_of, messages))
        if self.waiting_bytes > MOST_WAITING_BYTES and messages[0].topic.name != JOURNAL:
            self.lost_messages += len(messages)
            return
        clip.size += size
        self._queued_bytes += size
        self._queue.put((clip, messages))

    def finish(self, clip: Clip) -> None:
        self._queue.put((clip, []))

    def close(self) -> None:
        """Wait until all is on disk."""
        self._queue.put(None)
        self._thread.join()
        self._lock.release()

    def _claim_folder(self) -> FileLock:
        """What a node that died left unfinished is kept. Ingestion reads it up to its cut."""
        lock = FileLock(self._folder / f".{self._robot}.lock", thread_local=False)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
            for left in self._folder.glob(f".{self._robot}_*{UNFINISHED}"):
                if self._own_name.fullmatch(name := left.name[1:].removesuffix(UNFINISHED)):
                    left.rename(left.with_name(name)) if left.stat().st_size else left.unlink()
        except Timeout as error:
            way_out = "Give this one another folder with --record, or another name with --robot."
            raise UsageError(f"{self._folder}: another node records there. {way_out}") from error
        except OSError as error:
            way_out = "Give --record a folder that can be written."
            raise UsageError(f"{self._folder}: {error.strerror}. {way_out}") from error
        return lock

    def _work(self) -> None:
        while task := self._queue.get():
            clip, messages = task
            try:
                if clip is self.abandoned:
                    self.lost_messages += len(messages)
                elif messages:
                    self._append(self._open or self._begin(clip), messages)
                elif self._open:
                    self._end(self._open)
            except OSError as error:
                self._abandon(clip, f"{self._folder}: {error.strerror}.")
            self._done_bytes += sum(map(size_of, messages))

    def _name(self, clip: Clip) -> str:
        began = datetime.fromtimestamp(clip.start_ns / NS_PER_S, UTC)
        return f"{self._robot}_{began:%Y%m%dT%H%M%S.%f}Z_{clip.reason}.mcap"

    def _begin(self, clip: Clip) -> _OpenFile:
        """The file is hidden until it is whole, so that no copy or run takes a part of it."""
        path = self._folder / f".{self._name(clip)}{UNFINISHED}"
        self._stored_bytes = sum(path.stat().st_size for path in self._stored())
        file = path.open("wb")
        self._open = _OpenFile(clip, path, file, Writer(file))
        self._open.writer.start(library="regrasp-robot")
        return self._open

    def _append(self, own: _OpenFile, messages: list[Message]) -> None:
        for place, message in enumerate(messages, start=1):
            if (channel := own.channels.get(topic := message.topic)) is None:
                schema_encoding = topic.schema_encoding or SCHEMA_ENCODINGS.get(topic.encoding, "")
                schema = own.writer.register_schema(topic.type, schema_encoding, topic.schema)
                channel = own.writer.register_channel(topic.name, topic.encoding, schema)
                own.channels[topic] = channel
            own.writer.add_message(channel, message.time_ns, message.payload, message.time_ns)
            if not place % MESSAGES_BETWEEN_YIELDS:
                # The model's thread would otherwise wait for Python's lock after each NumPy call.
                time.sleep(0)
            if self._stored_bytes + own.file.tell() > self._most_bytes:
                self._make_room(own)
        if messages[-1].time_ns - own.flushed_ns >= FLUSH_NS or topic.name == JOURNAL:
            own.flushed_ns = messages[-1].time_ns
            own.writer.flush()  # type: ignore[no-untyped-call]

    def _end(self, own: _OpenFile) -> None:
        own.writer.finish()  # type: ignore[no-untyped-call]
        own.file.flush()
        os.fsync(own.file.fileno())
        self._make_room(own)
        own.file.close()
        while (path := self._folder / self._name(own.clip)).exists():
            # Simulated time begins anew with each run.
            own.clip.start_ns += 1_000
        own.path.rename(path)
        self._open = self.fault = None

    def _stored(self) -> list[Path]:
        """This robot's clips, the first to be deleted first."""
        fitting = filter(
            None, (self._own_name.fullmatch(own.name) for own in self._folder.iterdir())
        )
        by_worth = sorted(fitting, key=lambda name: (BY_WORTH.index(name[2]), name[1]))
        return [self._folder / name[0] for name in by_worth]

    def _make_room(self, own: _OpenFile) -> None:
        """Quiet time and alerts displace nothing that is worth more."""
        sizes = {}
        for path in self._stored():
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
        self._stored_bytes = sum(sizes.values())
        for path, size in sizes.items():
            if self._stored_bytes + own.file.tell() <= self._most_bytes:
                return
            worth, other = map(BY_WORTH.index, (own.clip.reason, path.stem.rpartition("_")[2]))
            if worth < min(other, BY_WORTH.index("alarm")):
                raise OSError(0, "It is full of clips that are worth more. Collect them")
            path.unlink(missing_ok=True)
            self._stored_bytes -= size
            self.deleted_clips += 1

    def _abandon(self, clip: Clip, fault: str) -> None:
        own, self._open, self.abandoned, self.fault = self._open, None, clip, fault
        if own:
            with suppress(OSError):
                own.file.close()
            with suppress(OSError):
                own.path.unlink()
