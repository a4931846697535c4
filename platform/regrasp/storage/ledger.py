"""The receipts of work done, in one SQLite file for each profile.

A receipt says what one step made of one log, under which key. The receipts decide which of the
lake's files are current, and the Delta logs follow them.
"""

import hashlib
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple
from itertools import product
from typing import Any

from regrasp.core.errors import RegraspError, UsageError
from regrasp.storage import stored
from regrasp.storage.files import DataFile
from regrasp.storage.format_1 import delete_format_1_receipts, format_1_receipts
from regrasp.storage.home import ProfileFolder
from regrasp.storage.receipts import WHOLE_PROFILE, Receipt, StepFailure
from regrasp.storage.stored import DamagedError

FILE = "receipts.sqlite"
BUSY_TIMEOUT_S = 120
SCHEMA = f"""
PRAGMA user_version = {stored.FORMAT_VERSION};
CREATE TABLE receipts (
    step, log_id, key, error, refused_at, crashes, is_upgraded, PRIMARY KEY (step, log_id)
) WITHOUT ROWID;
CREATE INDEX failures ON receipts (step) WHERE error IS NOT NULL;
CREATE TABLE files (
    output, step, log_id, name, rows, bytes, sha256, hash, PRIMARY KEY (output, log_id, step, name)
) WITHOUT ROWID;
CREATE INDEX files_of_log ON files (log_id, step);
CREATE TABLE records (output, step, log_id, hash, is_lasting, body, UNIQUE (log_id, step, output));
CREATE INDEX hashes_of_records ON records (output, log_id, step, hash);
CREATE TABLE committed (output PRIMARY KEY, state);
CREATE VIEW outputs AS
    SELECT output, log_id, step, hash FROM files
    UNION ALL SELECT output, log_id, step, hash FROM records;
"""
FILE_COLUMNS = "output, name, rows, bytes, sha256, hash"


class Ledger:
    """Anybody may read one. Only the holder of the profile's lock writes, and creates the file."""

    def __init__(self, folder: ProfileFolder) -> None:
        self.folder = folder
        self._path = folder.state / FILE
        self._is_stored = self._path.exists()
        self._database = _connect(self._path if self._is_stored else ":memory:")
        if not self._is_stored:
            self._database.executescript(SCHEMA)
            with self._database:
                for step, receipts, lasting in format_1_receipts(folder):
                    self._insert(step, receipts, lasting)
        elif self._rows("PRAGMA user_version")[0][0] > stored.FORMAT_VERSION:
            raise UsageError(f"{self._path}: written by a newer regrasp. Upgrade to open it.")

    def steps(self) -> list[str]:
        return [step for (step,) in self._rows("SELECT DISTINCT step FROM receipts")]

    def keys(self, step: str) -> dict[str, str | None]:
        """The key of each of a step's receipts, by log."""
        return dict(self._rows("SELECT log_id, key FROM receipts WHERE step = ?", step))

    def key(self, step: str, log_id: str = WHOLE_PROFILE) -> str | None:
        rows = self._rows("SELECT key FROM receipts WHERE step = ? AND log_id = ?", step, log_id)
        return rows[0][0] if rows else None

    def logs_done(self, step: str, *, upgraded: bool = False) -> set[str]:
        """The logs on which a step succeeded, or only those whose result it took over."""
        where = "WHERE step = ? AND error IS NULL AND is_upgraded >= ?"
        [(joined,)] = self._select("group_concat(log_id)", "receipts", where, step, upgraded)
        return set((joined or "").split(",")) - {WHOLE_PROFILE}

    def failures(self) -> list[StepFailure]:
        query = "SELECT step, log_id, error, refused_at FROM receipts WHERE error IS NOT NULL"
        return [StepFailure(*row) for row in sorted(self._rows(query))]

    def receipt(self, step: str, log_id: str) -> Receipt | None:
        where = "WHERE log_id = ? AND step = ?", log_id, step
        rows = self._select("key, error, refused_at, crashes", "receipts", *where)
        if not rows:
            return None
        files = tuple(DataFile(*row) for row in self._select(FILE_COLUMNS, "files", *where))
        records = dict(self._select("output, body", "records", *where))
        return Receipt(log_id, rows[0][0], files, records, *rows[0][1:])

    def hashes(self, output: str, steps: Collection[str]) -> dict[str, str]:
        """The hashes of the rows that some steps wrote to an output, joined, by log."""
        where = f"WHERE output = ? AND {_among(steps)} GROUP BY log_id"
        columns = "log_id, group_concat(hash)"
        in_files = self._select(columns, "files", where, output, *steps)
        return dict(in_files or self._select(columns, "records", where, output, *steps))

    def digest(self, output: str, steps: Collection[str]) -> str:
        """Changes with any row that some steps wrote to an output."""
        where = f"WHERE output = ? AND {_among(steps)}"
        [(joined,)] = self._select("group_concat(log_id || hash)", "outputs", where, output, *steps)
        return hashlib.sha256((joined or "").encode()).hexdigest()

    def records(self, output: str, log_id: str | None = None) -> dict[str, bytes]:
        """The encoded records of one log or of all, by log."""
        if log_id is None:
            return dict(self._select("log_id, body", "records", "WHERE output = ?", output))
        where = "WHERE output = ? AND log_id = ?"
        return dict(self._select("log_id, body", "records", where, output, log_id))

    def files(self, log_id: str) -> list[DataFile]:
        """A log's current files."""
        where = "WHERE log_id = ? ORDER BY step"
        return [DataFile(*row) for row in self._select(FILE_COLUMNS, "files", where, log_id)]

    def files_by_step(self, log_id: str) -> dict[tuple[str, str], DataFile]:
        """The same by step and table."""
        rows = self._select(f"step, {FILE_COLUMNS}", "files", "WHERE log_id = ?", log_id)
        return {(row[0], row[1]): DataFile(*row[1:]) for row in rows}

    def file_rows(self, table: str, steps: Collection[str] = ()) -> list[tuple[Any, ...]]:
        """A table's current files from some steps or all: each as its log's id and its fields."""
        where = f"WHERE output = ? AND {_among(steps) if steps else True} ORDER BY log_id, step"
        return self._select(f"log_id, {FILE_COLUMNS}", "files", where, table, *steps)

    def names_by_log(self, table: str, steps: Collection[str] = ()) -> dict[str, str]:
        """The names of each log's files of a table, joined."""
        where = f"WHERE output = ? AND {_among(steps) if steps else True} GROUP BY log_id"
        return dict(self._select("log_id, group_concat(name)", "files", where, table, *steps))

    def all_files(self) -> list[DataFile]:
        return [DataFile(*row) for row in self._select(FILE_COLUMNS, "files", "")]

    def row_count(self, table: str, step: str) -> int:
        where = "WHERE output = ? AND step = ?"
        return int(self._select("total(rows)", "files", where, table, step)[0][0])

    def tables(self) -> set[str]:
        """The names of the tables that have files, or had some when they were last committed."""
        query = "SELECT DISTINCT output FROM files UNION SELECT output FROM committed"
        return {table for (table,) in self._rows(query)}

    def file_names(self, table: str, log_id: str | None = None) -> set[str]:
        """The names of a table's current files: all, or those of a log or of the whole profile."""
        where = "WHERE output = ?" + ("" if log_id is None else " AND log_id = ?")
        values = (table,) if log_id is None else (table, log_id)
        [(joined,)] = self._select("group_concat(name)", "files", where, *values)
        return set(joined.split(",")) if joined else set()

    def committed(self, table: str) -> str | None:
        """What `note_commit` last noted of a table."""
        rows = self._select("state", "committed", "WHERE output = ?", table)
        return rows[0][0] if rows else None

    def note_commit(self, table: str, state: str | None) -> None:
        with self._transaction() as database:
            database.execute("REPLACE INTO committed VALUES (?, ?)", (table, state))

    def record(
        self,
        step: str,
        receipts: Sequence[Receipt],
        dropped: Iterable[str] = (),
        lasting: Collection[str] = (),
    ) -> None:
        """In one transaction, add receipts to a step and drop those of some logs.

        The records that are named as `lasting` stay when their receipt goes.
        """
        stale = [(log_id, step) for log_id in (*dropped, *(new.log_id for new in receipts))]
        if not stale:
            return
        with self._transaction() as database:
            where = "WHERE log_id = ? AND step = ?"
            database.executemany(f"DELETE FROM receipts {where}", stale)
            database.executemany(f"DELETE FROM files {where}", stale)
            database.executemany(f"DELETE FROM records {where} AND NOT is_lasting", stale)
            self._insert(step, receipts, lasting)

    def replace_file(self, name: str, new: DataFile) -> None:
        """Put a file in the place of one of the whole profile. One without rows takes none."""
        where, old = (
            "WHERE output = ? AND log_id = ? AND name = ?",
            (new.table, WHOLE_PROFILE, name),
        )
        with self._transaction() as database:
            if new.rows:
                columns = "name = ?, rows = ?, bytes = ?, sha256 = ?, hash = ?"
                values = (*astuple(new)[1:-1], *old)
                database.execute(f"UPDATE OR REPLACE files SET {columns} {where}", values)
            else:
                database.execute(f"DELETE FROM files {where}", old)

    def invalidate(self, lost: Collection[str]) -> None:
        """Have the work that wrote some files done again. Each is given as `table/name`."""
        held = self._select("step, log_id, output || '/' || name", "files", "")
        stale = [(step, log_id, WHOLE_PROFILE) for step, log_id, key in held if key in lost]
        with self._transaction() as database:
            update = "UPDATE receipts SET key = NULL WHERE step = ? AND log_id IN (?, ?)"
            database.executemany(update, stale)

    def make_due(self, log_ids: Iterable[str]) -> None:
        """Have every step work on some logs again, and the steps across logs with them."""
        with self._transaction() as database:
            update = "UPDATE receipts SET key = NULL, crashes = 0 WHERE step = ? AND log_id = ?"
            database.executemany(update, product(self.steps(), [*log_ids, WHOLE_PROFILE]))

    def erase(self, log_id: str) -> None:
        """Keep no trace of a log, nor what the steps across logs made of it."""
        with self._transaction() as database:
            for table in ("receipts", "files", "records"):
                database.execute(f"DELETE FROM {table} WHERE log_id = ?", (log_id,))
            whole = (WHOLE_PROFILE,)
            database.execute("DELETE FROM receipts WHERE log_id = ?", whole)
            database.execute("DELETE FROM records WHERE log_id = ? AND NOT is_lasting", whole)
        # SQLite may keep parts of a deleted row until the file is rebuilt.
        self._rows("VACUUM")

    def _insert(self, step: str, receipts: Sequence[Receipt], lasting: Collection[str]) -> None:
        self._database.executemany(
            "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                (step, new.log_id, new.key, new.error, new.refused_at, new.crashes, new.is_upgraded)
                for new in receipts
            ),
        )
        self._database.executemany(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (file.table, step, new.log_id, *astuple(file)[1:-1])
                for new in receipts
                for file in new.files
            ),
        )
        self._database.executemany(
            "REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)",
            (
                (name, step, new.log_id, hashlib.sha256(body).hexdigest(), name in lasting, body)
                for new in receipts
                for name, body in new.records.items()
            ),
        )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explaining():
            if not self._is_stored:
                self._store()
            delete_format_1_receipts(self.folder)
            with self._database:
                yield self._database

    def _store(self) -> None:
        with closing(self._database):
            stored.write_whole(self._path, self._database.serialize())
        self._database, self._is_stored = _connect(self._path), True

    def _select(self, columns: str, table: str, where: str, *values: Any) -> list[Any]:
        return self._rows(f"SELECT {columns} FROM {table} {where}", *values)

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._explaining():
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):
                raise RegraspError(f"{self._path}: {error}. Mend that, and run again.") from error
            raise DamagedError(self._path) from error


def _connect(path: object) -> sqlite3.Connection:
    return sqlite3.connect(str(path), BUSY_TIMEOUT_S, check_same_thread=False)


def _among(steps: Collection[str]) -> str:
    return f"step IN ({', '.join('?' * len(steps))})"
