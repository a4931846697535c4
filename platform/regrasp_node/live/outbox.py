"""What waits for a worker. Adding to it never waits, and its memory is bounded."""

import threading
from collections import deque

from regrasp.ingest.limits import MIB
from regrasp_node.live.parcels import Parcel

MOST_BYTES, BYTES_PER_PARCEL = 32 * MIB, 300
MOST_LATCHED = 1_000
MOST_AT_ONCE = 500
"""Pickling holds the interpreter's lock, which the model needs too."""


class Outbox:
    def __init__(self, most_newest: int = MOST_AT_ONCE) -> None:
        """Keys take turns if more than `most_newest` have a parcel, so none ages in the worker."""
        self._most_newest = most_newest
        self.dropped = 0
        """How many of the queued parcels made room for later ones."""
        self._lock, self._filled = threading.Lock(), threading.Event()
        self._latched = deque[Parcel](maxlen=MOST_LATCHED)
        self._queued = deque[tuple[Parcel, int]]()
        self._newest: dict[str, Parcel] = {}
        self._bytes = 0

    def queue(self, parcel: Parcel, size: int = 0) -> None:
        """When the queue is full, its oldest parcels are dropped."""
        with self._lock:
            self._queued.append((parcel, size + BYTES_PER_PARCEL))
            self._bytes += size + BYTES_PER_PARCEL
            while self._bytes > MOST_BYTES:
                self._pop()
                self.dropped += 1
            self._wake()

    def latch(self, parcel: Parcel) -> None:
        """For what is sent only once. It goes first, and a full queue does not push it out."""
        with self._lock:
            self._latched.append(parcel)
            self._wake()

    def replace(self, key: str, parcel: Parcel) -> None:
        """Only the newest parcel of a key is delivered."""
        with self._lock:
            self._newest[key] = parcel
            self._wake()

    def take(self, patience_s: float) -> list[Parcel]:
        """What is waiting, or the first that comes within this time, or nothing."""
        self._filled.wait(patience_s)
        with self._lock:
            queued = [self._pop() for _ in range(min(len(self._queued), MOST_AT_ONCE))]
            newest = [self._newest.pop(key) for key in list(self._newest)[: self._most_newest]]
            parcels = [*self._latched, *queued, *newest]
            self._latched.clear()
            if not self._queued and not self._newest:
                self._filled.clear()
        return parcels

    def _pop(self) -> Parcel:
        parcel, size = self._queued.popleft()
        self._bytes -= size
        return parcel

    def _wake(self) -> None:
        if not self._filled.is_set():
            self._filled.set()
