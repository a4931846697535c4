"""ROS 2 bags in SQLite. Nothing is ever written beside them, not even a lock."""

import shutil
import sqlite3
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from regrasp.ingest.bags.messages import Block, IndexSummary, Topic, edges_of
from regrasp.ingest.bags.storage.compression import ZSTD_MAGIC, ZstdFile, first_bytes
from regrasp.ingest.bags.storage.framing import BLOCK_BYTES
from regrasp.ingest.errors import COPY_AGAIN, CutOffError, DamageError
from regrasp.ingest.limits import LARGEST_RECORD, MIB, MOST_TOPICS, WorkBudget
from regrasp.storage.outages import raise_if_outage
from regrasp.storage.places import is_remote

MAGIC = b"SQLite format 3\0"
HEADER = struct.Struct(">16xH10xI")
LARGEST_PAGE = 65_536
MOST_BLOCK_ROWS = 50_000

MESSAGES = """
    SELECT topic_id, timestamp, data, rowid FROM messages
    WHERE rowid > ? AND typeof(topic_id) = 'integer' AND typeof(timestamp) = 'integer'
    ORDER BY rowid LIMIT ?
"""
VIEWS = """SELECT 1 FROM sqlite_master
    WHERE type = 'view' AND lower(name) IN ('messages', 'topics', 'message_definitions')"""
Row = tuple[int, int, bytes, int]


def journal_of(path: Path) -> Path:
    """The write-ahead log. After a power loss it holds the newest messages."""
    return path.with_name(f"{path.name}-wal")


def has_journal(path: Path) -> bool:
    return journal_of(path).is_file() and journal_of(path).stat().st_size > 0


def scan(path: Path, budget: WorkBudget) -> Iterator[Block]:
    """The bag's messages, in the order in which they were stored."""
    if first_bytes(path, len(MAGIC)) != MAGIC:
        raise DamageError(f"does not start as a ROS 2 SQLite bag does. {COPY_AGAIN}")
    try:
        with _open(path, budget) as (database, cut):
            topics = _topics(database)
            rows: list[Row] = []
            size = 0
            for row in _rows_before_cut(database) if cut else database.execute(MESSAGES, (-1, -1)):
                rows.append(row)
                size += len(row[2])
                if size >= BLOCK_BYTES or len(rows) >= MOST_BLOCK_ROWS:
                    yield _block(topics, rows, budget)
                    rows, size = [], 0
            yield _block(topics, rows, budget)
    except (sqlite3.Error, TypeError, UnicodeDecodeError) as error:
        raise DamageError(f"is damaged, or is no ROS 2 bag ({error}). {COPY_AGAIN}") from error
    if cut or has_journal(path):
        raise CutOffError


def span(path: Path) -> IndexSummary | None:
    """The times and the number of the messages, unless the file must first be unpacked."""
    if _is_wrapped(path) or has_journal(path):
        return None
    query = """SELECT (SELECT min(timestamp) FROM messages), (SELECT max(timestamp) FROM messages),
        (SELECT max(rowid) FROM messages)"""
    try:
        with _open(path, WorkBudget(path.stat().st_size)) as (database, _):
            figures = database.execute(query).fetchone()
    except sqlite3.Error as error:
        raise_if_outage(error)
        return None
    return IndexSummary(*figures) if all(isinstance(figure, int) for figure in figures) else None


@contextmanager
def _open(path: Path, budget: WorkBudget) -> Iterator[tuple[sqlite3.Connection, bool]]:
    """The database, and whether its end is missing.

    SQLite must seek in it, and writes when it replays a journal, so some bags need a private
    copy. That is unlinked as soon as it is open: not even a crash then leaves it behind.
    """
    cut = not _is_wrapped(path) and _is_cut(path)
    if cut or _is_wrapped(path) or has_journal(path) or is_remote(path):
        with TemporaryDirectory(prefix="regrasp-") as folder:
            copy = Path(folder, "bag.db3")
            _copy(path, copy, budget)
            if has_journal(path):
                with journal_of(path).open("rb") as journal, journal_of(copy).open("wb") as target:
                    shutil.copyfileobj(journal, target)
                with closing(_connect(copy, "mode=rw")) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            cut = _is_cut(copy)
            database = _connect(copy, "immutable=1")
    else:
        database = _connect(path, "immutable=1")
    with closing(database):
        yield database, cut


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
    try:
        database.text_factory = lambda text: text.decode(errors="replace")
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LARGEST_RECORD)
        # Without this, SQLite opens no file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        if database.execute(VIEWS).fetchone():
            raise sqlite3.DatabaseError("it holds queries in place of tables")
    except (sqlite3.Error, UnicodeDecodeError) as error:
        database.close()
        raise sqlite3.DatabaseError(error) from error
    return database


def _is_wrapped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(ZSTD_MAGIC)) == ZSTD_MAGIC


def _pages(path: Path) -> tuple[int, int]:
    """The size of a page, and how many the header counts."""
    size, count = HEADER.unpack(first_bytes(path, HEADER.size))
    return size if size > 1 else LARGEST_PAGE, count


def _is_cut(path: Path) -> bool:
    size, count = _pages(path)
    return path.stat().st_size < size * count


def _copy(path: Path, copy: Path, budget: WorkBudget) -> None:
    """Copy the whole pages. SQLite would fill up a part of one with zeros, and say nothing."""
    with path.open("rb") as file, copy.open("wb") as target:
        content = ZstdFile(file, budget) if _is_wrapped(path) else file
        while piece := content.read(MIB):
            target.write(piece)
        target.truncate(target.tell() - target.tell() % _pages(path)[0])


def _topics(database: sqlite3.Connection) -> dict[int, Topic]:
    schemas = {}
    query = "SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'"
    if database.execute(query).fetchone():
        query = "SELECT topic_type, encoding, encoded_message_definition FROM message_definitions"
        for type_name, encoding, text in database.execute(query).fetchmany(MOST_TOPICS):
            schemas[type_name] = str(encoding), str(text or "").encode()
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {
        number: Topic(str(name), str(type_name), str(encoding), *schemas.get(type_name, ("", b"")))
        for number, name, type_name, encoding in rows.fetchmany(MOST_TOPICS + 1)
    }


def _rows_before_cut(database: sqlite3.Connection) -> Iterator[Row]:
    """One query for each row, since a cursor looks ahead and would drop the last that is whole."""
    last = -1
    try:
        while (row := database.execute(MESSAGES, (last, 1)).fetchone()) and row[-1] > last:
            yield row
            last = row[-1]
    except sqlite3.DatabaseError:
        return


def _block(topics: Mapping[int, Topic], rows: Sequence[Row], budget: WorkBudget) -> Block:
    payloads = [row[2] for row in rows]
    edges = edges_of(np.fromiter(map(len, payloads), np.int64, len(rows)))
    budget.spend_records(len(rows))
    budget.spend_bytes(int(edges[-1]))
    topic_id = np.array([row[0] for row in rows], np.int64)
    time_ns = np.array([row[1] for row in rows], np.int64)
    return Block(topics, topic_id, time_ns, time_ns, b"".join(payloads), edges[:-1], edges[1:])
