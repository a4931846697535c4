"""A worker process of this machine, and the driver's handle on it.

The worker imports nothing of regrasp before it is sent work, so that it starts at once.
"""

import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle

OUTPUT_SHOWN_BYTES = 500
FIRST_TO_BE_KILLED = "1000"
GC_THRESHOLD = 50_000
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
"""There is a worker for each core, so the numerical libraries should start no threads."""


class WorkerDiedError(Exception):
    """The process ended before it answered. The message is the last that it printed."""


class Worker:
    """Calls one function at a time. It ends when the driver does, even if that is killed."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            # -P: the working folder may be the logs', and nothing is imported from there.
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=ONE_THREAD | os.environ,
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                # Ctrl-C is for the driver alone, and what the work starts ends with the worker.
                process_group=0,
            )
        self.connection = Connection(ours.detach())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def preload(self, module: str) -> None:
        """Have it import a module now. Nothing is answered, and an error shows on first use."""
        self._send(_preload, module, sys.path)

    def load(self, function: bytes) -> None:
        """Send a pickled function, to be called as if in this process. `answer` confirms it."""
        self._send(_load, function, ONE_THREAD | os.environ, Path.cwd(), sys.path)

    def call(self, argument: bytes, timeout_s: float | None = None) -> None:
        """Send a pickled argument for the function. `answer` gives the result."""
        self._send(_call, argument, timeout_s)

    def answer(self) -> Any:
        """Wait for the reply to the oldest request. What the worker raised is raised here."""
        try:
            result, error = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.wait()
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - OUTPUT_SHOWN_BYTES))
            last_words = self._output.read().decode(errors="replace").strip()
            raise WorkerDiedError(last_words or f"status {self._process.returncode}") from None
        if error:
            raise error
        return result

    def stop(self) -> None:
        with self._process, self._output, self.connection, suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _send(self, request: Callable[..., Any], *arguments: Any) -> None:
        """A worker that has died is noticed by `answer`."""
        with suppress(ConnectionError):
            self.connection.send((request.__name__, arguments))


_function: list[Callable[[Any], Any]] = []


def _preload(module: str, path: list[str]) -> None:
    sys.path[:] = path
    import_module(module)


def _load(function: bytes, environment: dict[str, str], folder: Path, path: list[str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path[:] = path
    _function[:] = [pickle.loads(function)]


def _call(argument: bytes, timeout_s: float | None) -> Any:
    from regrasp.core.watchdog import with_watchdog

    return with_watchdog(lambda: _function[0](pickle.loads(argument)), timeout_s)


def _end_with_the_driver() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


def _pickled_error(error: Exception) -> bytes:
    """An error that does not survive pickling is sent as its traceback."""
    told = f"In a worker:\n{traceback.format_exc()}"
    error.add_note(told)
    with suppress(TypeError, AttributeError, pickle.PickleError):
        pickle.loads(reply := cloudpickle.dumps((None, error)))
        return bytes(reply)
    return pickle.dumps((None, RuntimeError(told)))


def _serve(connection: Connection) -> None:
    gc.set_threshold(GC_THRESHOLD)
    # A program that the work starts must not keep the driver waiting on a dead worker.
    os.set_inheritable(connection.fileno(), False)
    os.register_at_fork(after_in_child=connection.close)
    threading.Thread(target=_end_with_the_driver, daemon=True).start()
    # When memory runs out, Linux should end a worker and not the driver.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(FIRST_TO_BE_KILLED)
    while True:
        name, arguments = connection.recv()
        try:
            reply = cloudpickle.dumps((globals()[name](*arguments), None))
        except Exception as error:  # noqa: BLE001
            reply = _pickled_error(error)
        if name != _preload.__name__:
            connection.send_bytes(reply)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
