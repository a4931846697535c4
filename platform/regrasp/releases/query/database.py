"""A DuckDB in memory with the views of a release or a profile. It reads no other file."""

import glob
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.releases.query import views
from regrasp.releases.query.sources import Files, Queried
from regrasp.releases.query.syntax import Node, compared_values, fixed_values
from regrasp.storage.files import NAME_DIGITS, OF_ONE_LOG, log_of
from regrasp.storage.outages import watching_the_store
from regrasp.storage.places import is_remote
from regrasp.storage.tables import SAMPLES

OFFLINE = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
}
QUESTIONS = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
"""A PIVOT is of the second kind."""
COMPUTED = ("readings", "extremes")
LISTS_TABLES = {"show", "information_schema", "duckdb_views", "duckdb_columns"}
LONGEST_QUERY = 1_000_000
"""Characters."""


def ask(
    queried: Queried, sql: str, parameters: Sequence[object] = (), most_rows: int | None = None
) -> pa.Table:
    """The answer to one SELECT. With `most_rows`, only its first rows."""
    with (
        TemporaryDirectory() as spill,
        closing(duckdb.connect(config=OFFLINE | {"temp_directory": spill})) as connection,
        _explaining(queried),
        watching_the_store(),
    ):
        return _Database(connection, queried, sql).answer(parameters, most_rows)


def channels_of(queried: Queried) -> list[str]:
    """The channels that `readings` has."""
    sql = f"SELECT DISTINCT channel FROM ({views.CHANNELS}) ORDER BY 1"
    return list(ask(replace(queried, hidden=frozenset()), sql).column(0).to_pylist())


def view_names(queried: Queried) -> list[str]:
    first = ["episodes", "labels", "findings", *COMPUTED]
    held = {*queried.tables, *COMPUTED} - queried.hidden
    return [*(name for name in first if name in held), *sorted(held.difference(first))]


class _Database:
    """Only the views that the query names are made, since each costs the reading of a Delta log."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, queried: Queried, sql: str) -> None:
        self._connection, self._queried, self._sql = connection, queried, sql
        self._stored: set[str] = set()
        self._paths: set[str] = set()
        self._require_one_question()
        self._tree: Node = json.loads(self._column(f"SELECT json_serialize_sql({_text(sql)})")[0])
        words = set(re.findall(r"\w+", sql.lower()))
        self._named = [
            name for name in view_names(queried) if name in words or words & LISTS_TABLES
        ]

    def answer(self, parameters: Sequence[object], most_rows: int | None) -> pa.Table:
        run = self._connection.execute
        run("CREATE SCHEMA stored")
        for name in self._named:
            run(f'CREATE VIEW "{name}" AS {self._definition(name)}')
        run(f"SET allowed_paths = [{', '.join(map(_text, self._paths))}]")
        run("SET enable_external_access = false")
        self._warn_of_unknown_channels()
        answer = self._connection.sql(self._sql, params=list(parameters))
        return (answer if most_rows is None else answer.limit(most_rows)).to_arrow_table()

    def _require_one_question(self) -> None:
        if len(self._sql) > LONGEST_QUERY:
            raise UsageError(f"A query may have {LONGEST_QUERY:,} characters, and this has more.")
        kinds = [statement.type for statement in self._connection.extract_statements(self._sql)]
        if len(kinds) != 1 or kinds[0] not in QUESTIONS:
            raise UsageError(
                "A query is one SELECT, and changes nothing. Try: SELECT * FROM episodes LIMIT 5"
            )

    def _definition(self, name: str) -> str:
        if name == "episodes":
            if "quarantine" not in self._queried.tables:
                self._store("episodes")
                is_release = "exclusions" in self._queried.tables or self._queried.hidden
                return views.EPISODES.format(quarantined="false" if is_release else "NULL::BOOLEAN")
            self._store("episodes", "quarantine")
            return views.EPISODES.format(quarantined=views.IS_QUARANTINED)
        if name == "extremes":
            return self._extremes()
        self._store(name)
        if name in self._queried.of_all_logs:
            return f'FROM stored."{name}" WHERE log_id IN (SELECT log_id FROM stored.episodes)'
        return f'FROM stored."{name}"'

    def _extremes(self) -> str:
        """From the readings where they were not stored: for a trimmed release, or a wide stream."""
        if "extremes" in self._queried.tables:
            self._store("episodes", "extremes")
            wide = tuple(self._column(views.WIDE_STREAMS))
            asked = fixed_values(self._tree, "extremes", "channel")
            if not wide or (asked and not any(channel.startswith(wide) for channel in asked)):
                return views.STORED_EXTREMES
        self._store("readings")
        return views.COMPUTED_EXTREMES

    def _store(self, *names: str) -> None:
        for name in (name for name in names if name not in self._stored):
            self._stored.add(name)
            if name == "readings":
                self._store("episodes", "labels", SAMPLES.name)
                self._connection.execute(f"CREATE VIEW stored.readings AS {views.READINGS}")
            elif isinstance(rows := self._queried.tables[name](), Files):
                self._store_files(name, rows)
            else:
                self._store_rows(name, rows)

    def _store_rows(self, name: str, rows: pa.Table) -> None:
        self._connection.register("given", rows)
        self._connection.execute(f'CREATE TABLE stored."{name}" AS FROM given')
        self._connection.unregister("given")

    def _store_files(self, name: str, files: Files) -> None:
        logs = self._logs_needed(name)
        paths = [
            f"{folder}/{file}"
            for folder, names in files.folders.items()
            for file in sorted(names)
            if logs is None or not OF_ONE_LOG.fullmatch(file) or log_of(file) in logs
        ]
        if not paths:
            nothing = (files.schema() or pa.schema([])).empty_table()
            self._store_rows(name, nothing.drop_columns("release") if files.release else nothing)
            return
        self._reach(files.folders)
        patterns = list(map(glob.escape, paths))
        self._paths.update(paths, patterns)
        listed = ", ".join(map(_text, patterns))
        # The views' own tables have one schema. Another's columns may differ from file to file.
        unify = name not in ("episodes", "labels", "findings", "extremes", SAMPLES.name)
        rows = f"read_parquet([{listed}], hive_partitioning = false, union_by_name = {unify})"
        if files.release:
            rows = (
                f"(SELECT * EXCLUDE (release) FROM {rows} WHERE release = {_text(files.release)})"
            )
        self._connection.execute(f'CREATE VIEW stored."{name}" AS FROM {rows}')

    def _logs_needed(self, name: str) -> set[str] | None:
        """How the names of the files begin that the query can need of a table. None for all."""
        conditions = []
        if name == SAMPLES.name and {"extremes", SAMPLES.name}.isdisjoint(self._named):
            for column in "episode_id", "log":
                if values := fixed_values(self._tree, "readings", column):
                    conditions.append(f"{column} IN ({', '.join(map(_text, values))})")
        if not conditions and name not in self._queried.of_all_logs:
            return None
        self._store("episodes")
        where = " AND ".join(conditions) or "true"
        return set(
            self._column(
                f"SELECT DISTINCT log_id[:{NAME_DIGITS}] FROM stored.episodes WHERE {where}"
            )
        )

    def _reach(self, folders: Iterable[Path]) -> None:
        """DuckDB's own S3 client is an extension, which it would have to download."""
        bucket: Any = next(filter(is_remote, folders), None)
        if bucket and not self._connection.filesystem_is_registered("s3"):
            self._connection.register_filesystem(bucket.fs)

    def _warn_of_unknown_channels(self) -> None:
        """A misspelt channel meets no row, which would look like an answer."""
        asked = compared_values(self._tree, "channel")
        if not asked or not set(self._named).issubset(
            ("episodes", "labels", "findings", *COMPUTED)
        ):
            return
        for source, sql in (("extremes", views.STORED_CHANNELS), (SAMPLES.name, views.CHANNELS)):
            if source in self._stored and (
                source == SAMPLES.name or SAMPLES.name not in self._stored
            ):
                found = {
                    channel
                    for channel in asked
                    if self._column(f"FROM ({sql}) WHERE channel = {_text(channel)} LIMIT 1")
                }
                for channel in sorted(asked - found):
                    known = list_choices(
                        channel, sorted(self._column(f"SELECT DISTINCT channel FROM ({sql})"))
                    )
                    warnings.warn(
                        f'No reading is of the channel "{channel}". There are: {known}.',
                        stacklevel=1,
                    )

    def _column(self, sql: str) -> list[Any]:
        return [value for (value,) in self._connection.execute(sql).fetchall()]


@contextmanager
def _explaining(queried: Queried) -> Iterator[None]:
    try:
        yield
    except duckdb.CatalogException as error:
        known = ", ".join(view_names(queried))
        first_line = str(error).partition("\n")[0]
        is_table = "Table with name" in first_line
        raise UsageError(
            f"{first_line} {queried.name} has: {known}." if is_table else str(error)
        ) from None
    except duckdb.PermissionException:
        raise UsageError(
            f"A query reads the views of {queried.name}, and no file or address."
        ) from None
    except duckdb.IOException as error:
        raise RegraspError(
            f"{error}\n`regrasp verify` names lost and damaged files, and a run makes them again."
        ) from None
    except duckdb.OutOfMemoryException as error:
        raise RegraspError(
            f"The query needs too much memory. Ask for fewer rows. {error}"
        ) from None
    except duckdb.Error as error:
        raise UsageError(str(error)) from None


def _text(value: str) -> str:
    """A literal. A view takes no parameters."""
    return "'" + value.replace("'", "''") + "'"
