"""Make Dagster's event log quick and quiet for a run from the shell."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import dagster as dg
from dagster._core.storage.event_log.sqlite.sqlite_event_log import (
    SqliteEventLogStorage,
)
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Connection, Engine, create_engine

COMPLAINT = "Exception while writing logger call to event log"


@contextmanager
def held_open(instance: dg.DagsterInstance) -> Iterator[None]:
    """On SQLite, Dagster makes an engine, connects and compiles anew for each of its queries.

    A run has about 900, which would take most of the time of a run with nothing to do.
    """
    storage = instance.event_log_storage
    if not isinstance(storage, SqliteEventLogStorage):
        yield
        return
    connect_anew = storage._connect

    @cache
    def engine_of(shard: str) -> Engine:
        with connect_anew(shard):  # This makes the tables.
            options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
            engine = create_engine(storage.conn_string_for_shard(shard), connect_args=options)
        engines.callback(engine.dispose)
        return engine

    @contextmanager
    def connect(shard: str) -> Iterator[Connection]:
        engine = engine_of(shard)
        with storage._db_lock, engine.begin() as connection:
            yield connection

    with ExitStack() as engines:
        vars(storage)["_connect"] = connect
        engines.callback(delattr, storage, "_connect")
        yield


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
