"""The schema `stored` of a query's database: each table's files or rows, which the views read."""

import glob
from collections.abc import Iterable
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from regrasp.releases.query.sources import Files, Queried
from regrasp.storage.files import NAME_DIGITS, OF_ONE_LOG, log_of
from regrasp.storage.places import is_remote

OF_ONE_SCHEMA = ("episodes", "labels", "findings", "extremes", "samples")
"""Another table's columns may differ from file to file, so all its files are opened to see."""


class StoredTables:
    def __init__(self, connection: duckdb.DuckDBPyConnection, queried: Queried) -> None:
        self._connection, self._queried = connection, queried
        self._rows_of = cache(lambda table: queried.tables[table]())
        self._added: set[str] = set()
        self._paths: set[str] = set()
        self.execute("CREATE SCHEMA stored")

    def execute(self, sql: str) -> None:
        self._connection.execute(sql)

    def column(self, sql: str) -> list[Any]:
        return [value for (value,) in self._connection.execute(sql).fetchall()]

    def has(self, table: str) -> bool:
        return table in self._added

    def add(self, *tables: str) -> None:
        for table in tables:
            if table not in self._added:
                self._added.add(table)
                self.add_part(table, table, None)

    def add_part(self, table: str, name: str, of_episodes: str | None) -> None:
        """Add a table by another name, less the logs in which no episode meets a condition."""
        if not isinstance(rows := self._rows_of(table), Files):
            self._add_rows(name, rows)
        elif paths := self._paths_of(table, rows, of_episodes):
            self._add_files(name, paths, rows.release, unify=table not in OF_ONE_SCHEMA)
        else:
            nothing = (rows.schema() or pa.schema([])).empty_table()
            self._add_rows(name, nothing.drop_columns("release") if rows.release else nothing)

    def allow_no_other_file(self) -> None:
        self.execute(f"SET allowed_paths = [{literals(self._paths)}]")
        self.execute("SET enable_external_access = false")

    def _paths_of(self, table: str, files: Files, of_episodes: str | None) -> list[str]:
        logs = None
        if of_episodes or table in self._queried.of_all_logs:
            self.add("episodes")
            prefixes = f"SELECT DISTINCT log_id[:{NAME_DIGITS}] FROM stored.episodes"
            logs = set(self.column(f"{prefixes} WHERE {of_episodes or 'true'}"))
        # DuckDB's own S3 client is an extension, which it would have to download.
        bucket: Any = next(filter(is_remote, files.folders), None)
        if bucket and not self._connection.filesystem_is_registered("s3"):
            self._connection.register_filesystem(bucket.fs)
        return [
            f"{folder}/{name}"
            for folder, names in files.folders.items()
            for name in sorted(names)
            if logs is None or not OF_ONE_LOG.fullmatch(name) or log_of(name) in logs
        ]

    def _add_files(self, name: str, paths: list[str], release: str | None, *, unify: bool) -> None:
        patterns = list(map(glob.escape, paths))
        self._paths.update(paths, patterns)
        options = f"hive_partitioning = false, union_by_name = {unify}"
        rows = f"read_parquet([{', '.join(map(literal, patterns))}], {options})"
        if release:
            rows = f"(SELECT * EXCLUDE (release) FROM {rows} WHERE release = {literal(release)})"
        self.execute(f'CREATE VIEW stored."{name}" AS FROM {rows}')

    def _add_rows(self, name: str, rows: pa.Table) -> None:
        self._connection.register("given", rows)
        self.execute(f'CREATE TABLE stored."{name}" AS FROM given')
        self._connection.unregister("given")


def literal(text: str) -> str:
    """A text as SQL. A view takes no parameters."""
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, sorted(texts)))
