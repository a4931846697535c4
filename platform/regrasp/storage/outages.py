"""Faults of a store, a disk or the network. They pass, and no file is to blame for them."""

import errno
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from regrasp.core.errors import RegraspError

Result = TypeVar("Result")

RETRY_WAITS_S = (0.2, 0.5, 1.0, 2.0, 4.0, 8.0)
NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")
MACHINE_FAULTS = {
    *(errno.EMFILE, errno.ENFILE),
    *(errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, errno.EHOSTUNREACH),
}
NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full")
"""Delta, DuckDB, safetensors and MLflow pass on only the words."""
SQLITE_FAULTS = {"SQLITE_CANTOPEN", "SQLITE_IOERR_READ"}
"""SQLite passes on no errno. It has other names for a bad sector and for a damaged file."""


class StoreError(Exception):
    """S3 failed a request, and each retry of it.

    It is neither an OSError nor a RegraspError, since callers take those for a bad file.
    """


_newest: StoreError | None = None


def store_failed(where: str, cause: BaseException) -> StoreError:
    """The error to raise, which `watching_the_store` will not let anybody swallow."""
    global _newest
    _newest = StoreError(
        f"{where}: the store failed {len(RETRY_WAITS_S) + 1} times: {cause!r}\n"
        "Check that it is up, and that the AWS credentials are valid and have not expired."
    )
    return _newest


def retrying(call: Callable[[], Result], where: Path, *failures: type[Exception]) -> Result:
    """For a library with an S3 client of its own. The call must be safe to repeat."""
    waits_s = list(RETRY_WAITS_S)
    while True:
        try:
            return call()
        except failures as error:
            if not waits_s:
                raise store_failed(str(where), error) from error
        time.sleep(waits_s.pop(0))


@contextmanager
def watching_the_store() -> Iterator[None]:
    """Raise StoreError if the store failed meanwhile, whatever the code within made of that.

    A native library turns a failed read into an error of its own, or into the end of the file.
    """
    before = _newest
    try:
        yield
    finally:
        if _newest is not before:
            raise StoreError(str(_newest))


def is_outage(error: BaseException) -> bool:
    """Whether the disk or the network is at fault, and no file. Readers wrap what they meet."""
    return ran_out_of_space(error) or any(
        isinstance(cause, StoreError | ConnectionError)
        or (isinstance(cause, OSError) and cause.errno in MACHINE_FAULTS)
        or getattr(cause, "sqlite_errorname", None) in SQLITE_FAULTS
        or (type(cause).__module__.startswith(NETWORK_LIBRARIES) and not hasattr(cause, "response"))
        for cause in causes(error)
    )


def ran_out_of_space(error: BaseException) -> bool:
    """Whether a disk is full. A robot's log may hold the same words, and a parser quote them."""
    return any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or (not isinstance(cause, RegraspError | ValueError) and NO_SPACE.search(str(cause)))
        for cause in causes(error)
    )


def raise_if_outage(error: BaseException) -> None:
    """For a handler that would carry on without a file: the file may be sound."""
    if is_outage(error):
        raise error


@contextmanager
def suppress_damage(*errors: type[Exception]) -> Iterator[None]:
    """As `suppress`, for what a bad file raises. An outage is raised all the same."""
    try:
        yield
    except errors as error:
        raise_if_outage(error)


def may_pass(error: BaseException) -> bool:
    """Whether another run may fare better, though only one file may be affected."""
    return isinstance(error, OSError | MemoryError | ImportError) or any(
        isinstance(cause, OSError) and cause.errno in (errno.EIO, errno.EACCES, errno.ENOMEM)
        for cause in causes(error)
    )


def ran_out_of_memory(error: BaseException) -> bool:
    """Whether that lies behind an error, whatever a library or a reader has made of it."""
    return any(
        isinstance(cause, MemoryError) or getattr(cause, "errno", None) == errno.ENOMEM
        for cause in causes(error)
    )


def causes(error: BaseException | None) -> list[BaseException]:
    """An error and those that led to it."""
    # Dagster raises an asset's error again, which makes the chain a ring.
    seen: list[BaseException] = []
    while error and error not in seen:
        seen.append(error)
        error = error.__cause__ or error.__context__
    return seen
