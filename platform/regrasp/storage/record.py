"""The home's append-only record of releases, models, approvals, reviews, exports and erasures.

Each entry is a file that holds the hash of the entry before it, and the head holds that of the
last. So an entry cannot be changed, removed or cut off the end unnoticed.
"""

import getpass
import hashlib
import hmac
import os
import re
import secrets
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

RANDOM_BYTES = 16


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
    topic: str = ""
    """The same in all entries about one name or one log, of which it tells nothing."""
    salt: str = ""
    """Keeps a withheld entry from being guessed by its hash. Format 1 has neither of these."""

    @property
    def names_its_reviewer(self) -> bool:
        """In format 1, an entry of a review has a real name where later ones have a pseudonym."""
        return self.kind == "review" and not self.by.startswith("person-")


@dataclass(frozen=True)
class Link:
    """What the chain needs of an entry. With it a pack can withhold those about other robots."""

    number: int
    kind: str
    topic: str
    sha256: str
    """Of the entry's file."""

    @classmethod
    def of(cls, entry: RecordEntry, path: Path) -> "Link":
        return cls(entry.number, entry.kind, entry.topic, file_sha256(path))

    def hash_after(self, previous: str) -> str:
        """The entry's hash. In format 1 that is its file's."""
        linked = f"{previous} {self.kind} {self.topic} {self.sha256}"
        return hashlib.sha256(linked.encode()).hexdigest() if self.topic else self.sha256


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
        while (unsealed := entry_path(home, last.number + 1)).exists():
            last = Head(last.number + 1, _hash_of(unsealed) or file_sha256(unsealed))
        said = by or user(), kind, subject, dict(details or {})
        hiding = _topic(home, subject), secrets.token_hex(RANDOM_BYTES)
        entry = RecordEntry(last.number + 1, now(), *said, last.sha256, *hiding)
        path = entry_path(home, entry.number)
        stored.save(path, entry, overwrite=False)
        stored.save(head_path(home), head_at(home, entry))
    return entry


def name_in(subject: str) -> str:
    """The name of `name@N` or `name/N`, or a `log_id` as it is."""
    return re.split("[@/]", subject)[0]


def head_at(home: Home, entry: RecordEntry) -> Head:
    """The head as it was when this entry was the last."""
    link = Link.of(entry, entry_path(home, entry.number))
    return Head(entry.number, link.hash_after(entry.previous))


def entries(home: Home, kind: str | None = None, subject: str | None = None) -> list[RecordEntry]:
    """The entries of a kind or about a subject, oldest first. `breaks` names unreadable ones."""
    found = (_read(entry_path(home, number)) for number in _numbers(home))
    return [
        entry
        for entry in found
        if entry and kind in (None, entry.kind) and subject in (None, entry.subject)
    ]


def head(home: Home) -> Head:
    path = head_path(home)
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
        yield head_path(home), "is missing or unreadable"
    sealed = {entry.number - 1: entry.previous for entry in entries(home)}
    if last:
        sealed[last.number] = last.sha256
    for number in sorted({*numbers, *sealed} - {0}):
        path = entry_path(home, number)
        if not path.exists():
            yield path, "is missing"
        elif not (found := _hash_of(path)) or sealed.get(number) not in (None, found):
            yield path, "does not have the hash that the record holds of it"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def user() -> str:
    """The account that runs this. In a container it may have only a number."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def _hash_of(path: Path) -> str | None:
    entry = _read(path)
    return Link.of(entry, path).hash_after(entry.previous) if entry else None


def _topic(home: Home, subject: str) -> str:
    """Its key stays in the home, so that nobody can try names against a pack's topics."""
    if not (key := _folder(home) / "topics.key").exists():
        stored.write_whole(key, secrets.token_bytes(RANDOM_BYTES))
    name = name_in(subject).encode(errors="replace")
    return hmac.digest(key.read_bytes(), name, "sha256")[:RANDOM_BYTES].hex()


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


def entry_path(home: Home, number: int) -> Path:
    return _folder(home) / f"{number:08}.json"


def head_path(home: Home) -> Path:
    return _folder(home) / "head.json"
