"""The first bytes of a file, by which formats know their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from regrasp.storage.outages import suppress_damage

MAGIC_BYTES, HEAD_BYTES = 64, 4096

_magic_by_file: ContextVar[dict[Path, bytes]] = ContextVar("magic_by_file")


@contextmanager
def caching_magic() -> Iterator[None]:
    """For one search, in which every format asks about every file: open each file only once."""
    token = _magic_by_file.set({})
    try:
        yield
    finally:
        _magic_by_file.reset(token)


def magic_of(path: Path) -> bytes:
    """Enough of a file's start to hold a magic number, or nothing if it cannot be read."""
    cached = _magic_by_file.get({})
    if (magic := cached.get(path)) is None:
        magic = cached[path] = head_of(path, MAGIC_BYTES)
    return magic


def head_of(path: Path, size: int = HEAD_BYTES) -> bytes:
    """The start of a file, or nothing if it cannot be read."""
    with suppress_damage(OSError), path.open("rb") as file:
        return file.read(size)
    return b""
