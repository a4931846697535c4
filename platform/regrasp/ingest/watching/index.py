"""What was last seen of each file and folder of a source, in a database that may be deleted.

A name is a path below the source, as bytes. A folder's ends in a slash, and the source's is empty.
"""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from regrasp.core.units import NS_PER_S
from regrasp.ingest.listing import name_below
from regrasp.ingest.own_output import marker_key, own_folders
from regrasp.ingest.tables.files import LABELS_NAME

VERSION = 1
STATE_BYTES = 7


def _toggling(row: str, sign: str) -> str:
    """SQL that adds a file to the totals, or takes it out. SQLite has no operator for XOR."""
    return f"""UPDATE totals SET files = files {sign} 1,
        digest = (digest | {row}.settled) - (digest & {row}.settled)
        WHERE {row}.kind <= 1 AND NOT {row}.is_own;"""


_NOTE_MARKERS = "UPDATE totals SET have_markers_changed = 1"
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    name BLOB PRIMARY KEY, kind, state DEFAULT 0, settled DEFAULT 0, is_due DEFAULT 1,
    written_ns DEFAULT 0, sweep DEFAULT 0, parent, is_own, marker) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_parent ON entries (parent);
CREATE INDEX IF NOT EXISTS by_age ON entries (kind, written_ns) WHERE NOT is_own;
CREATE INDEX IF NOT EXISTS due ON entries (name) WHERE is_due;
CREATE INDEX IF NOT EXISTS unseen ON entries (is_own) WHERE state = 0;
CREATE INDEX IF NOT EXISTS markers ON entries (marker) WHERE marker IS NOT NULL;
CREATE TABLE IF NOT EXISTS own (name BLOB);
CREATE TABLE IF NOT EXISTS totals (
    files DEFAULT 0, digest DEFAULT 0, have_markers_changed DEFAULT 0,
    sweep DEFAULT 0, after, reported);
INSERT INTO totals (files) SELECT 0 WHERE NOT EXISTS (SELECT * FROM totals);
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON entries BEGIN
    {_toggling("new", "+")} {_NOTE_MARKERS} WHERE new.marker IS NOT NULL; END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON entries BEGIN
    {_toggling("old", "-")} {_NOTE_MARKERS} WHERE old.marker IS NOT NULL; END;
CREATE TRIGGER IF NOT EXISTS changed AFTER UPDATE OF settled, is_own ON entries BEGIN
    {_toggling("old", "-")} {_toggling("new", "+")}
    {_NOTE_MARKERS} WHERE new.marker IS NOT NULL; END;
COMMIT;
"""
LAST_BYTE = b"\xff" * 2
"""A name with this at its end sorts after all that lie below that name."""


class Kind(IntEnum):
    FILE = 0
    LABELS = 1
    """A file that is named like `labels.csv`, and so is likely to be edited."""
    FOLDER = 2
    BRANCH = 3
    """In a bucket, a folder that holds folders."""


class Entry(NamedTuple):
    name: bytes
    kind: Kind
    state: int
    """A hash of its name, size and time. 0 until it has been looked at."""
    settled: int
    """The last state in which it was seen to rest, or 0."""
    is_due: bool
    """Whether it has yet to be seen at rest."""


COLUMNS = ", ".join(Entry._fields)


@dataclass
class Progress:
    sweep: int
    """How many sweeps of the whole source have ended."""
    after: bytes | None
    """The last name that the current sweep has passed."""
    reported: int | None
    """The digest when the index had last caught up with the source."""


class SourceIndex:
    """Its totals are kept up by triggers, so that no poll has to read every row."""

    def __init__(self, database: sqlite3.Connection, root: Path, settle_s: float) -> None:
        database.executescript(SCHEMA)
        database.execute("BEGIN IMMEDIATE")
        self.root, self._settle_ns, self._execute = root, settle_s * NS_PER_S, database.execute
        self._own = set(self._column("SELECT name FROM own"))
        self.progress = Progress(*self._one("SELECT sweep, after, reported FROM totals"))

    @property
    def files(self) -> int:
        return int(self._one("SELECT files FROM totals")[0])

    def path(self, name: bytes) -> Path:
        return self.root / os.fsdecode(name)

    def get(self, name: bytes) -> Entry | None:
        return self._entry("name = ?", name)

    def first_after(self, name: bytes | None, *, only_due: bool = False) -> Entry | None:
        beyond = "name >= ?" if name is None else "name > ?"
        return self._entry(f"{beyond} {'AND is_due' * only_due} ORDER BY name", name or b"")

    def last_below(self, folder: bytes) -> bytes:
        query = "SELECT max(name) FROM entries WHERE name BETWEEN ? AND ?"
        return bytes(self._one(query, folder, folder + LAST_BYTE)[0])

    def names_in(self, folder: bytes) -> set[bytes]:
        return set(self._column("SELECT name FROM entries WHERE parent = ?", folder))

    def newest(self, kind: Kind, most: int = -1) -> Iterator[tuple[bytes, int]]:
        """Names, each with when it was written, from the newest on."""
        query = "SELECT name, written_ns FROM entries WHERE kind = ? AND NOT is_own"
        return self._execute(f"{query} ORDER BY written_ns DESC LIMIT ?", (kind, most))

    def due(self, most: int) -> list[bytes]:
        """The files that will have settled, unless they were written to again."""
        query = "SELECT name FROM entries INDEXED BY due WHERE is_due AND NOT is_own"
        settled_ns = time.time_ns() - self._settle_ns
        return self._column(f"{query} AND written_ns <= ? LIMIT ?", settled_ns, most)

    def has_unseen(self) -> bool:
        return bool(self._column("SELECT 1 FROM entries WHERE state = 0 AND is_own = 0 LIMIT 1"))

    def add(self, name: bytes) -> None:
        """Note a name, which is yet to be looked at."""
        self._execute(
            "INSERT INTO entries (name, kind, parent, is_own, marker) VALUES (?, ?, ?, ?, ?)",
            (name, _kind_of(name), parent_of(name), self._is_own(name), _marker_of(name)),
        )

    def note(self, name: bytes, written: tuple[int, int, str]) -> bool:
        """Note a size, a time and a tag. True if that is news."""
        if not (before := self.get(name)):
            self.add(name)
        state, written_ns = state_of(name, written), written[1]
        is_due = bool(self._settle_ns) and time.time_ns() - written_ns < self._settle_ns
        if before and (before.state, before.is_due) == (state, is_due):
            return False
        # A file that grows counts as it was before, so that it starts one run and not two.
        settled = (before.settled if before else 0) if is_due else state
        self._execute(
            "UPDATE entries SET state = ?, settled = ?, is_due = ?, written_ns = ? WHERE name = ?",
            (state, settled, is_due, written_ns, name),
        )
        return True

    def note_folder(self, name: bytes, kind: Kind, written_ns: int) -> None:
        """A bucket's folder is as new as the newest file below it."""
        if not self.get(name):
            self.add(name)
        self._execute(
            """UPDATE entries SET state = 1, is_due = 0, kind = max(kind, ?),
            written_ns = max(written_ns, ?) WHERE name = ?""",
            (kind, written_ns, name),
        )

    def remove(self, name: bytes) -> None:
        """With all below it."""
        last = name + LAST_BYTE if name.endswith(b"/") else name
        self._execute("DELETE FROM entries WHERE name BETWEEN ? AND ?", (name, last))

    def mark_present(self, name: bytes) -> None:
        self._execute("UPDATE entries SET sweep = ? WHERE name = ?", (self.progress.sweep, name))

    def remove_unmarked(self) -> None:
        """Forget all that was not marked as present since the current sweep began."""
        self._execute("DELETE FROM entries WHERE sweep < ?", (self.progress.sweep,))

    def save(self, *, has_caught_up: bool) -> None:
        """The caller commits."""
        if has_caught_up:
            self._set_own_output_aside()
            [self.progress.reported] = self._one("SELECT digest FROM totals")
        change = "UPDATE totals SET sweep = :sweep, after = :after, reported = :reported"
        self._execute(change, asdict(self.progress))

    def _set_own_output_aside(self) -> None:
        """An export, a home or a lake among the logs would otherwise start runs without end."""
        if not self._one("SELECT have_markers_changed FROM totals")[0]:
            return
        query = "SELECT min(name) FROM entries WHERE marker IS NOT NULL GROUP BY marker"
        owned = own_folders(self.root, list(map(self.path, self._column(query))))
        before = self._own
        self._own = {os.fsencode(name_below(self.root, path)) for path, _ in owned} - {b""}
        for whole in before ^ self._own:
            query = "SELECT name FROM entries WHERE name BETWEEN ? AND ?"
            for name in self._column(query, whole, whole + b"/" + LAST_BYTE):
                change = "UPDATE entries SET is_own = ? WHERE name = ?"
                self._execute(change, (self._is_own(name), name))
        self._execute("DELETE FROM own")
        for whole in self._own:
            self._execute("INSERT INTO own VALUES (?)", (whole,))
        self._execute("UPDATE totals SET have_markers_changed = 0")

    def _is_own(self, name: bytes) -> bool:
        while name and self._own:
            if name in self._own:
                return True
            name = name.rpartition(b"/")[0]
        return False

    def _entry(self, condition: str, name: bytes) -> Entry | None:
        row = self._one(f"SELECT {COLUMNS} FROM entries WHERE {condition} LIMIT 1", name)
        return row and Entry(*row)

    def _one(self, query: str, *values: object) -> Any:
        return self._execute(query, values).fetchone()

    def _column(self, query: str, *values: object) -> list[Any]:
        return [value for [value] in self._execute(query, values)]


def state_of(name: bytes, written: tuple[int, int, str]) -> int:
    digest = hashlib.blake2b(name + repr(written).encode(), digest_size=STATE_BYTES)
    return int.from_bytes(digest.digest())


def parent_of(name: bytes) -> bytes | None:
    folder, slash, _ = name.removesuffix(b"/").rpartition(b"/")
    return folder + slash if name else None


def _kind_of(name: bytes) -> Kind:
    if not (last := name.rpartition(b"/")[2]):
        return Kind.FOLDER
    return Kind.LABELS if LABELS_NAME.fullmatch(os.fsdecode(last)) else Kind.FILE


def _marker_of(name: bytes) -> bytes | None:
    key = marker_key(os.fsdecode(name))
    return os.fsencode(key) if key else None
