"""Each log's labels in force after every run that changed them, in one SQLite file for a profile.

The record has an entry for each such run, with a hash over the hashes of its logs' labels. An
erasure takes a log's labels and leaves their hashes, so the entries still hold.
"""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.records import Label
from regrasp.storage import record, stored
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import versions
from regrasp.storage.tombstones import tombstones

FILE, ENTRY = "label-history.sqlite", "labels"
FORMAT_VERSION = 1
BUSY_TIMEOUT_S = 120
SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE runs (run INTEGER PRIMARY KEY, at, releases_before, is_entered);
CREATE TABLE states (run, log_id, sha256, body, UNIQUE (run, log_id));
CREATE INDEX states_of_log ON states (log_id);
CREATE TABLE latest (log_id PRIMARY KEY, decided_from, said) WITHOUT ROWID;
"""
FIELDS = attrgetter("kind", "value", "start_ns", "end_ns", "source", "version", "confidence")


@dataclass(frozen=True)
class LogLabels:
    """A log's labels in force at one moment."""

    by_episode: Mapping[tuple[int, int], Collection[Label]]
    """By the start and end of each episode."""
    origins: Mapping[str, str]
    """For each kind that is imported, the file or column that states it."""

    def said(self) -> str:
        """A hash that changes with any label, but not with the version of a rule or labeller."""

        def statement(label: Label) -> tuple[object, ...]:
            review = label.source == "review" and label.version
            times = label.start_ns, label.end_ns
            return label.kind, label.value, *times, label.source, label.confidence, review

        said = [(span, list(map(statement, own))) for span, own in self.by_episode.items() if own]
        return _sha256(json.dumps(said).encode()) if said else ""

    def encode(self) -> bytes:
        episodes = [(span, list(map(FIELDS, own))) for span, own in self.by_episode.items()]
        return zlib.compress(json.dumps([episodes, self.origins]).encode())

    @classmethod
    def decode(cls, body: bytes) -> "LogLabels":
        episodes, origins = json.loads(zlib.decompress(body))
        return cls({(a, b): [Label(*row) for row in own] for (a, b), own in episodes}, origins)


@dataclass(frozen=True)
class StoredState:
    run: int
    at: datetime
    log_id: str
    labels: LogLabels | None
    """None if they are not what was hashed."""


class LabelHistory:
    """Anybody may read it. Only the holder of the profile's lock writes, and creates the file."""

    def __init__(self, folder: ProfileFolder) -> None:
        self._folder = folder
        self.path = folder.state / FILE

    def decided_from(self) -> dict[str, str]:
        """The hash of what each log's labels were decided from, when they were last added."""
        with self._open() as database:
            return dict(database.execute("SELECT log_id, decided_from FROM latest"))

    def add(self, logs: Iterable[tuple[str, str, LogLabels]]) -> None:
        """Keep the labels that differ from their log's last, and enter the run in the record.

        Each log is given by its id, with the hash of what its labels were decided from.
        """
        with self._open(create=True) as database:
            with database:
                [(run,)] = database.execute("SELECT coalesce(max(run), 0) + 1 FROM runs")
                if sum(_add_if_changed(database, run, *log) for log in logs):
                    began = record.now().isoformat(), max(versions(self._folder), default=0)
                    database.execute("INSERT INTO runs VALUES (?, ?, ?, FALSE)", (run, *began))
            # A run that was killed just here is entered by the next.
            for (run,) in database.execute("SELECT run FROM runs WHERE NOT is_entered").fetchall():
                record.append(self._folder.home, ENTRY, self._folder.name, _details(database, run))
                with database:
                    database.execute("UPDATE runs SET is_entered = TRUE WHERE run = ?", (run,))

    def releases_before(self) -> int | None:
        """The number of the newest release when the history began. None if it has not."""
        with self._open() as database:
            first = database.execute("SELECT releases_before FROM runs ORDER BY run").fetchone()
        return first[0] if first else None

    def states_of(self, log_id: str) -> list[StoredState]:
        """Oldest first."""
        query = "SELECT run, at, sha256, body FROM states JOIN runs USING (run) WHERE log_id = ?"
        with self._open() as database:
            rows = database.execute(f"{query} ORDER BY run", (log_id,)).fetchall()
        is_erased = log_id in tombstones(self._folder.home)
        return [
            StoredState(run, datetime.fromisoformat(at), log_id, _if_intact(body, sha256))
            for run, at, sha256, body in rows
            if not is_erased
        ]

    def mismatches(self) -> Iterator[str]:
        """A sentence for each run of which this file and the record say different things."""
        entries = record.entries(self._folder.home, ENTRY, self._folder.name)
        with self._open() as database:
            runs = database.execute("SELECT run, is_entered FROM runs").fetchall()
            held = [(_details(database, run), is_entered) for run, is_entered in runs]
        held_hashes = {details["sha256"] for details, _ in held}
        for entry in entries:
            if entry.details.get("sha256") not in held_hashes:
                yield (
                    f"{self.path} no longer has the changes of {entry.at:%Y-%m-%d %H:%M:%S} UTC "
                    f"as entry {entry.number} of the record has them."
                )
        entered = {entry.details.get("sha256") for entry in entries}
        for details, is_entered in held:
            if details["sha256"] not in entered:
                why = "" if is_entered else " The run was cut short, and the next one enters them."
                yield f"The record has no entry for run {details['run']} in {self.path}.{why}"

    def erase(self, log_id: str) -> None:
        with self._open() as database:
            with database:
                database.execute("DELETE FROM latest WHERE log_id = ?", (log_id,))
                held = database.execute("UPDATE states SET body = NULL WHERE log_id = ?", (log_id,))
            if held.rowcount:
                # SQLite may keep parts of a changed row until the file is rebuilt.
                database.execute("VACUUM")

    @contextmanager
    def _open(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """Until the file exists, readers get an empty history."""
        if not self.path.exists():
            with closing(sqlite3.connect(":memory:")) as empty:
                empty.executescript(SCHEMA)
                if not create:
                    yield empty
                    return
                stored.write_whole(self.path, empty.serialize())
        try:
            with closing(sqlite3.connect(self.path, BUSY_TIMEOUT_S)) as database:
                if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise UsageError(
                        f"{self.path}: written by a newer regrasp. Upgrade to open it."
                    )
                yield database
        except sqlite3.DatabaseError as error:
            raise RegraspError(
                f"{self.path}: {error}. If it is damaged, restore it from a backup, or move it "
                "away to begin the history of labels anew."
            ) from error


def _add_if_changed(
    database: sqlite3.Connection, run: int, log_id: str, decided_from: str, labels: LogLabels
) -> bool:
    last = database.execute("SELECT said FROM latest WHERE log_id = ?", (log_id,)).fetchone()
    said = labels.said()
    database.execute("REPLACE INTO latest VALUES (?, ?, ?)", (log_id, decided_from, said))
    if said == (last[0] if last else ""):
        return False
    body = labels.encode()
    database.execute("INSERT INTO states VALUES (?, ?, ?, ?)", (run, log_id, _sha256(body), body))
    return True


def _details(database: sqlite3.Connection, run: int) -> dict[str, object]:
    """What the record holds of a run."""
    began = database.execute(
        "SELECT at, releases_before FROM runs WHERE run = ?", (run,)
    ).fetchone()
    query = "SELECT log_id || sha256 FROM states WHERE run = ? ORDER BY log_id"
    logs = [str(log) for (log,) in database.execute(query, (run,))]
    return {"run": run, "logs": len(logs), "sha256": stored.content_key(run, began, logs)}


def _if_intact(body: object, sha256: str) -> LogLabels | None:
    return LogLabels.decode(body) if isinstance(body, bytes) and _sha256(body) == sha256 else None


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
