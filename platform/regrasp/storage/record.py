"""The home's append-only record of releases, models, approvals, reviews, exports and erasures.

Each entry is a file that holds the SHA-256 of the file before it, and the head holds that of the
last. So an entry cannot be changed, removed or cut off the end unnoticed.
"""

import getpass
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from regrasp.core.errors import RegraspError
from regrasp.storage import stored
from regrasp.storage.home import Home
from regrasp.storage.locks import Lock
from regrasp.storage.stored import file_sha256, load_intact


@dataclass(frozen=True)
class RecordEntry:
    """Who did what to a release, a model or a log, and when."""

    number: int
    at: datetime
    by: str
    kind: str
    subject: str
    details: dict[str, Any]
    previous: str


@dataclass(frozen=True)
class Head:
    """The end of the record. Whoever keeps a copy can tell if the record was ever rewritten."""

    number: int = 0
    sha256: str = ""


def append(
    home: Home,
    kind: str,
    subject: str,
    details: Mapping[str, Any] | None = None,
    by: str | None = None,
) -> RecordEntry:
    """Add an entry about `name@N`, `name/N` or a `log_id`.

    No erasure reaches it, so the details hold ids, hashes and counts, and nothing from a log.
    """
    _folder(home).mkdir(parents=True, exist_ok=True)
    with Lock(_folder(home) / ".lock", "the home's record"):
        last = head(home)
        # A writer that died before it moved the head has left an entry beyond it.
        while (unsealed := _path(home, last.number + 1)).exists():
            last = Head(last.number + 1, file_sha256(unsealed))
        entry = RecordEntry(
            last.number + 1, now(), by or user(), kind, subject, dict(details or {}), last.sha256
        )
        path = _path(home, entry.number)
        stored.save(path, entry, overwrite=False)
        stored.save(_head_path(home), Head(entry.number, file_sha256(path)))
    return entry


def entries(home: Home, kind: str | None = None, subject: str | None = None) -> list[RecordEntry]:
    """The entries of a kind or about a subject, oldest first. `breaks` names unreadable ones."""
    found = (_read(_path(home, number)) for number in _numbers(home))
    return [
        entry
        for entry in found
        if entry and kind in (None, entry.kind) and subject in (None, entry.subject)
    ]


def head(home: Home) -> Head:
    path = _head_path(home)
    return load_intact(path, Head) if path.exists() else Head()


def breaks(home: Home) -> Iterator[tuple[Path, str]]:
    """Each file at which the chain does not hold, and what is wrong with it."""
    numbers = _numbers(home)
    try:
        last = head(home)
    except RegraspError:
        last = None
    # The first entry may be all that a writer left before it died.
    if last is None or (not last.number and len(numbers) > 1):
        yield _head_path(home), "is missing or unreadable"
    sealed = {entry.number - 1: entry.previous for entry in entries(home)}
    if last:
        sealed[last.number] = last.sha256
    for number in sorted({*numbers, *sealed} - {0}):
        path = _path(home, number)
        if not path.exists():
            yield path, "is missing"
        elif not _read(path) or sealed.get(number) not in (None, file_sha256(path)):
            yield path, "does not have the hash that the record holds of it"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def user() -> str:
    """The account that runs this. In a container it may have only a number."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def _read(path: Path) -> RecordEntry | None:
    try:
        return load_intact(path, RecordEntry)
    except RegraspError:
        return None


def _numbers(home: Home) -> list[int]:
    names = (path.stem for path in _folder(home).glob("*.json"))
    return sorted(int(name) for name in names if name.isdecimal())


def _folder(home: Home) -> Path:
    return home.path / "record"


def _path(home: Home, number: int) -> Path:
    return _folder(home) / f"{number:08}.json"


def _head_path(home: Home) -> Path:
    return _folder(home) / "head.json"
