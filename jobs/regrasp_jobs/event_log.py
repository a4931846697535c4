"""Make Dagster's event log quick and quiet for a run from the shell."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import dagster as dg
from dagster._core.storage.event_log.sqlite.sqlite_event_log import (
    SqliteEventLogStorage,
)
from dagster._core.storage.runs.sqlite.sqlite_run_storage import SqliteRunStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Connection, Engine, create_engine
from sqlalchemy.event import listen

COMPLAINT = "Exception while writing logger call to event log"
ASKED_OF_EVENTS = ("has_table", "has_asset_key_col", "has_secondary_index", "has_dynamic_partition")
ASKED_OF_RUNS = ("has_run_stats_index_cols",)
"""Dagster asks these again for each step or input, and the answers hold for a whole run."""


@contextmanager
def held_open(instance: dg.DagsterInstance) -> Iterator[None]:
    """On SQLite, Dagster makes an engine, connects and compiles anew for each of its queries.

    A run has about 900, which would take most of the time of a run with nothing to do.
    """
    events, runs = instance.event_log_storage, instance.run_storage
    if not (isinstance(events, SqliteEventLogStorage) and isinstance(runs, SqliteRunStorage)):
        yield
        return
    connect_anew = events._connect

    def engine_at(address: str) -> Engine:
        engine = create_engine(address, connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS})
        undo.callback(engine.dispose)
        return engine

    @cache
    def engine_of(shard: str) -> Engine:
        with connect_anew(shard):  # This makes the tables.
            engine = engine_at(events.conn_string_for_shard(shard))
        listen(engine, "connect", _sync_seldom)
        return engine

    @contextmanager
    def connect(shard: str) -> Iterator[Connection]:
        engine = engine_of(shard)
        with events._db_lock, engine.begin() as connection:
            yield connection

    def replace(storage: object, name: str, method: object) -> None:
        vars(storage)[name] = method
        undo.callback(delattr, storage, name)

    with ExitStack() as undo:
        replace(events, "_connect", connect)
        replace(runs, "connect", engine_at(runs._conn_string).begin)
        for storage, questions in (events, ASKED_OF_EVENTS), (runs, ASKED_OF_RUNS):
            for question in questions:
                replace(storage, question, cache(getattr(storage, question)))
        yield


def _sync_seldom(connection: sqlite3.Connection, _: object) -> None:
    """With a write-ahead log, a power cut then costs the newest events, and damages nothing."""
    connection.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def without_complaints() -> Iterator[None]:
    """Drop the line that Dagster prints for each event that it cannot store. It raises too.

    The stream stays in place, as some loggers close one that is no longer `sys.stderr`.
    """
    stream, write = sys.stderr, sys.stderr.write
    vars(stream)["write"] = lambda text: len(text) if text.startswith(COMPLAINT) else write(text)
    try:
        yield
    finally:
        vars(stream).pop("write", None)
