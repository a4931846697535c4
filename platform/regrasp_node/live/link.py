"""The node's end of a worker: the process, and the thread that takes turns with it.

The thread sends all that waits and then waits for the answer, so nothing grows old in a pipe.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe

from regrasp_node.live.outbox import MOST_AT_ONCE, Outbox
from regrasp_node.live.parcels import Report, Setup

IDLE_S = 0.25
STALLED_S = 20


@dataclass(frozen=True)
class Job:
    worker: str
    """Its class, as `module:name`. The node never imports it."""
    niceness: int
    period_s: float
    """The least time between two turns, so that messages are decoded many at once."""
    loss: str
    """What the user goes without if it fails."""
    most_newest: int = MOST_AT_ONCE


class Link:
    """`hear` gets the reports of each turn, in the link's thread."""

    def __init__(self, job: Job, setup: Setup, hear: Callable[[list[Report]], None]) -> None:
        self.outbox = Outbox(job.most_newest)
        self._job, self._setup, self._hear = job, setup, hear
        self._problems: list[str] = []
        self._answered_s = time.monotonic()
        self._is_closed = False
        self._connection, theirs = Pipe()
        command = [sys.executable, "-P", "-m", "regrasp_node.live.worker", job.worker]
        with theirs:
            # In a group of its own it gets no Ctrl-C. It ends when the node's end is closed.
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={"OMP_NUM_THREADS": "1", **os.environ},
                process_group=0,
            )
        niceness = os.getpriority(os.PRIO_PROCESS, 0) + job.niceness
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)
        self._thread = threading.Thread(target=self._run, name=job.worker, daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    @property
    def problems(self) -> list[str]:
        if not self.has_ended and time.monotonic() - self._answered_s > STALLED_S:
            stalled = f"its process has not answered for {STALLED_S} s. Is the machine overloaded?"
            return [f"{self._job.loss}: {stalled}"]
        return self._problems

    def close(self) -> None:
        self._is_closed = True
        self._process.kill()
        self._thread.join()

    def _run(self) -> None:
        cause = ""
        with self._connection, suppress(EOFError, OSError):
            self._connection.send(self._setup)
            while not isinstance(answer := self._connection.recv(), str):
                reports, self._problems = answer
                self._answered_s = time.monotonic()
                self._hear(reports)
                parcels = self.outbox.take(IDLE_S)
                self._connection.send(parcels)
                if len(parcels) < MOST_AT_ONCE:
                    time.sleep(self._job.period_s)
            cause = answer
        self._process.kill()
        status = self._process.wait()
        if not self._is_closed:
            cause = cause or f"its process ended with status {status}."
            self._problems = [f"{self._job.loss}: {cause} The model goes on. Restart to try again."]
            self._hear([])
