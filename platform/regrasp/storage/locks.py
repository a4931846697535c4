"""Locks on files. The system frees one when its holder dies, and a wait for one says so."""

import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from regrasp.core.progress import is_command, notify

SILENT_WAIT_OF_A_COMMAND_S, SILENT_WAIT_OF_THE_LIBRARY_S = 0.1, 10.0
LONGEST_NOTE = 200


class Lock:
    """The lock on a file, in which its holder notes who it is.

    A process that holds it may take it again. With `per_thread`, only the same thread may.
    """

    def __init__(self, path: Path, subject: str, *, per_thread: bool = True) -> None:
        """`subject` is what it guards, as in "the profile kitting"."""
        self._path, self._subject = path, subject
        self._lock = FileLock(path, is_singleton=True, thread_local=per_thread)

    def __enter__(self) -> None:
        self._take(None)

    def __exit__(self, *_: object) -> None:
        if self._lock.lock_counter == 1:
            self._note("")
        self._lock.release()

    @contextmanager
    def after(self, check: Callable[[], object] | None) -> Iterator[None]:
        """Hold it. If that takes a wait, `check` first raises what would make the wait vain."""
        with ExitStack() as held:
            self._take(check)
            held.push(self)
            yield

    def acquire(self, timeout: float) -> ExitStack:
        """Hold it until the block ends, or raise TimeoutError."""
        self._lock.acquire(timeout)
        self._note_holder()
        (held := ExitStack()).push(self)
        return held

    def _take(self, check: Callable[[], object] | None) -> None:
        # Older versions of filelock empty the file with each attempt.
        holder = self._holder()
        try:
            self._lock.acquire(
                SILENT_WAIT_OF_A_COMMAND_S if is_command() else SILENT_WAIT_OF_THE_LIBRARY_S
            )
        except TimeoutError:
            if check:
                check()
            holder = self._holder() or holder or "another process"
            notify(f"Waiting for {self._subject}, which is in use by {holder}.")
            self._lock.acquire()
        self._note_holder()

    def _holder(self) -> str:
        with suppress(OSError), self._path.open(errors="replace") as file:
            return "".join(filter(str.isprintable, file.read(LONGEST_NOTE)))
        return ""

    def _note_holder(self) -> None:
        if self._lock.lock_counter == 1:
            process = f"process {os.getpid()} on {socket.gethostname()}"
            self._note(f"{_program()} ({process}) since {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC")

    def _note(self, text: str) -> None:
        """The lock holds without it, so that `gc` runs on a full disk."""
        with suppress(OSError), self._path.open("r+", errors="replace") as file:
            file.truncate(file.write(text))


def _program() -> str:
    """This program and its command, without the arguments: they may name a log that is erased."""
    path = Path(sys.argv[0] if sys.argv else "python")
    name = path.parent.name if path.name == "__main__.py" else path.name
    return f"`{' '.join([name, *filter(str.isalpha, sys.argv[1:2])])}`"
