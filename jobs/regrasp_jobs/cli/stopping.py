"""End a command on Ctrl-C or SIGTERM: in one sentence, within seconds, and with all its processes.

The command unwinds as from a KeyboardInterrupt. But Dagster and Ray replace the handlers, other
libraries swallow the exception, and native code delays it. So a thread learns of the signal from
Python's wake-up descriptor, which every handler writes to, and ends a command that takes too long.
What is stored survives that, as it survives a crash.
"""

import atexit
import os
import select
import signal
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from regrasp.core.interrupts import STOP_SIGNALS, last_deeds

UNWINDING_S, LAST_DEEDS_S, REAPING_S = 4.0, 2.0, 5.0
POLL_S = 0.02
STANDARD_OUTPUT, STANDARD_ERROR = 1, 2
KILLED_BY_SIGNAL = 128
PR_SET_CHILD_SUBREAPER = 36
CAUSES = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM", signal.SIGHUP: "a hang-up"}


class Watch:
    """A process has one, from its first moment."""

    current: "Watch | None" = None

    def __init__(self) -> None:
        self.owes_json = "--json" in sys.argv
        self._signal: int | None = None
        self._status: int | None = None
        self._has_raised = False
        self._noting, self._ending = threading.Lock(), threading.Lock()
        self._stdout, self._stderr = os.dup(STANDARD_OUTPUT), os.dup(STANDARD_ERROR)
        self._arrivals, self._wake_up = os.pipe()
        os.set_blocking(self._arrivals, False)
        os.set_blocking(self._wake_up, False)
        signal.set_wakeup_fd(self._wake_up, warn_on_full_buffer=False)
        os.register_at_fork(after_in_child=_leave_a_forked_child_alone)
        # The first to be registered runs last, after Ray has stopped and its folder has gone.
        atexit.register(self._end_if_stopped)
        for task in (self._do_last_deeds, self._end_in_time):
            threading.Thread(target=task, daemon=True).start()
        Watch.current = self
        # `nohup` asks that a hang-up be ignored.
        is_detached = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in STOP_SIGNALS if is_detached else CAUSES:
            signal.signal(number, self._interrupt)

    def is_stopping(self) -> bool:
        """Whether a signal has come. From then on, nothing that a library prints is shown."""
        with self._noting, suppress(BlockingIOError):
            if self._signal is None and (number := os.read(self._arrivals, 1)[0]) in CAUSES:
                self._signal = number
                # This byte stays unread, and so wakes each thread.
                os.write(self._wake_up, bytes(1))
                _silence()
                _adopt_orphans()
        return self._signal is not None

    def note_end(self, status: int | None) -> None:
        """The command has returned. If it was not stopped, a later signal only hastens its exit."""
        self._has_raised = True
        if not self.is_stopping():
            self._status = status

    def _interrupt(self, *_: object) -> None:
        """Once only: `timeout` sends two signals, and the second would cut the tidying short."""
        if not self._has_raised:
            self._has_raised = True
            raise KeyboardInterrupt

    def _wait_until_overdue(self, seconds: float) -> None:
        while not self.is_stopping():
            select.select([self._arrivals], [], [])
        time.sleep(seconds)

    def _do_last_deeds(self) -> None:
        self._wait_until_overdue(UNWINDING_S)
        for deed in last_deeds[::-1]:
            deed()
        self._end_if_stopped()

    def _end_in_time(self) -> None:
        """A last deed may wait for something that the command holds."""
        self._wait_until_overdue(UNWINDING_S + LAST_DEEDS_S)
        self._end_if_stopped()

    def _end_if_stopped(self) -> None:
        if not self.is_stopping() or self._signal is None:
            return
        self._ending.acquire()
        _end_descendants()
        if self._status is not None:
            os._exit(self._status)
        cause = CAUSES[signal.Signals(self._signal)]
        sentence = f"Stopped by {cause}; nothing is lost, and the same command can be run again."
        if self.owes_json:
            _write(self._stdout, f'{{"error":"{sentence}"}}\n')
        # A spinner may have hidden the cursor, and left its line.
        restore = "\r\x1b[2K\x1b[?25h" if os.isatty(self._stderr) else ""
        _write(self._stderr, f"{restore}{sentence}\n")
        os._exit(KILLED_BY_SIGNAL + self._signal)


def raise_if_stopping() -> None:
    """For where a library may have swallowed the interrupt, or made an error of it."""
    if Watch.current and Watch.current.is_stopping():
        raise KeyboardInterrupt


def note_json() -> None:
    """The one JSON object is being printed."""
    if Watch.current:
        Watch.current.owes_json = False


def leave_signals_to_the_command() -> None:
    """For a server, whose usual end is an interrupt."""
    signal.set_wakeup_fd(-1)


def _leave_a_forked_child_alone() -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _silence() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (STANDARD_OUTPUT, STANDARD_ERROR):
        os.dup2(nowhere, descriptor)


def _write(descriptor: int, text: str) -> None:
    with suppress(OSError):
        os.write(descriptor, text.encode())


def _adopt_orphans() -> None:
    """On Linux, the children of a child that ends become this process's own."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _end_descendants() -> None:
    """Kill them until none is left: one may start another meanwhile."""
    deadline_s = time.monotonic() + REAPING_S
    while descendants := _living_descendants():
        for process in descendants:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)
        if time.monotonic() > deadline_s:
            return
        time.sleep(POLL_S)


def _living_descendants() -> list[int]:
    children, ended = defaultdict(list), set()
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            state, parent, *_ = file.read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append(process := int(file.parent.name))
            if state == b"Z":
                ended.add(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process, [])
    return [process for process in found if process not in ended]
