"""The time that a message gets as it arrives. It never runs backwards."""

import struct
import time

from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.decoding.ros import CDR_HEADER_BYTES
from regrasp.ingest.bags.messages import Topic

CLOCK = "/clock"
STOPPED_S = 3.0
RESTART_NS = NS_PER_S
"""A simulated clock that goes back by more than this belongs to another run."""


class WallClock:
    """The date at the node's start, and a steady clock since, so that no correction is a gap."""

    has_stopped = False

    def __init__(self) -> None:
        self._offset_ns = time.time_ns() - time.monotonic_ns()

    def now_ns(self) -> int | None:
        return self._offset_ns + time.monotonic_ns()


class SimulatedClock:
    """The time on `/clock`. If a bag or a simulation begins again, this one runs on."""

    def __init__(self) -> None:
        self.restarts = 0
        self._now_ns: int | None = None
        self._offset_ns = 0
        self._advanced_s = time.monotonic() - 2 * STOPPED_S

    @property
    def has_stopped(self) -> bool:
        """Or has yet to start."""
        return time.monotonic() - self._advanced_s >= STOPPED_S

    def now_ns(self) -> int | None:
        return self._now_ns

    def tick(self, topic: Topic, payload: bytes) -> None:
        start = 0 if topic.encoding == "ros1" else CDR_HEADER_BYTES
        if len(payload) < start + struct.calcsize("II"):
            return
        order = ">" if start and not payload[1] & 1 else "<"
        seconds, nanoseconds = struct.unpack_from(f"{order}II", payload, start)
        time_ns = seconds * NS_PER_S + nanoseconds + self._offset_ns
        if self._now_ns is not None and time_ns < self._now_ns - RESTART_NS:
            self._offset_ns += self._now_ns + RESTART_NS - time_ns
            time_ns, self.restarts = self._now_ns + RESTART_NS, self.restarts + 1
        if self._now_ns is None or time_ns > self._now_ns:
            self._now_ns, self._advanced_s = time_ns, time.monotonic()
