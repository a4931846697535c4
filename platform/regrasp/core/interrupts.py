"""What must hold when a process is interrupted, whatever its libraries do with signals."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

last_deeds: list[Callable[[], object]] = []
"""Called from another thread, newest first, if a command has to end without unwinding."""


@contextmanager
def even_if_stuck(deed: Callable[[], object]) -> Iterator[None]:
    """Have something done after the block, even if an interrupt finds the block in native code."""
    last_deeds.append(deed)
    try:
        yield
    finally:
        deed()
        last_deeds.remove(deed)


@contextmanager
def keeping_signal_handlers() -> Iterator[None]:
    """Dagster and Ray set handlers of their own, and leave them or others behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
