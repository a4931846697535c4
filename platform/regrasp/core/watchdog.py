"""Ends a worker that hangs, even in native code. Work that shows progress is given more time."""

import faulthandler
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

STANDARD_ERROR = 2
RENEWALS_PER_TIMEOUT = 100


@dataclass
class _Watchdog:
    """A process has one. It is off while `timeout_s` is None."""

    timeout_s: float | None = None
    renewed_s: float = 0

    def renew(self) -> None:
        now_s = time.monotonic()
        if self.timeout_s and now_s - self.renewed_s > self.timeout_s / RENEWALS_PER_TIMEOUT:
            faulthandler.dump_traceback_later(self.timeout_s, exit=True, file=STANDARD_ERROR)
            self.renewed_s = now_s


_WATCHDOG = _Watchdog()


def with_watchdog(call: Callable[[], Result], timeout_s: float | None) -> Result:
    """The process ends if the call goes on for so long without progress."""
    _WATCHDOG.timeout_s, _WATCHDOG.renewed_s = timeout_s, float("-inf")
    _WATCHDOG.renew()
    try:
        return call()
    finally:
        _WATCHDOG.timeout_s = None
        faulthandler.cancel_dump_traceback_later()


def as_progress(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, of which there must be finitely many. Each one counts as progress."""
    for item in items:
        _WATCHDOG.renew()
        yield item
