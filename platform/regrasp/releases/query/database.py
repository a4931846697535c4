"""A DuckDB in memory with the views of a release or a profile. It reads no other file."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.releases.query import views
from regrasp.releases.query.sources import Queried
from regrasp.releases.query.stored import StoredTables, literal, literals
from regrasp.releases.query.syntax import Node, ViewUse, compared_texts, fixed_texts, uses_of
from regrasp.storage.outages import watching_the_store

OFFLINE = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
}
QUESTIONS = (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)
"""A PIVOT is of the second kind."""
VIEWS = ("episodes", "labels", "findings", "readings", "extremes")
LISTS_TABLES = {"show", "information_schema", "duckdb_views", "duckdb_columns"}
LONGEST_QUERY = 1_000_000
"""Characters."""


def ask(queried: Queried, sql: str, most_rows: int | None = None) -> pa.Table:
    """The answer to one SELECT. With `most_rows`, only its first rows."""
    if len(sql) > LONGEST_QUERY:
        raise UsageError(f"A query may have {LONGEST_QUERY:,} characters, and this has more.")
    with (
        TemporaryDirectory() as spill,
        closing(duckdb.connect(config=OFFLINE | {"temp_directory": spill})) as connection,
        _explaining(queried),
        watching_the_store(),
    ):
        kinds = [statement.type for statement in connection.extract_statements(sql)]
        if len(kinds) != 1 or kinds[0] not in QUESTIONS:
            raise UsageError(
                "A query is one SELECT, and changes nothing. Try: SELECT * FROM episodes LIMIT 5"
            )
        _Views(StoredTables(connection, queried), queried, sql).create()
        answer = connection.sql(sql)
        return (answer if most_rows is None else answer.limit(most_rows)).to_arrow_table()


def channels_of(queried: Queried) -> list[str]:
    """The channels that `readings` has."""
    sql = f"SELECT DISTINCT channel FROM ({views.CHANNELS}) ORDER BY 1"
    return list(ask(replace(queried, hidden=frozenset()), sql).column(0).to_pylist())


def view_names(queried: Queried) -> list[str]:
    held = {*queried.tables, "readings", "extremes"} - queried.hidden
    return [*(name for name in VIEWS if name in held), *sorted(held.difference(VIEWS))]


class _Views:
    """Only those that the query names are made, since each costs the reading of a Delta log."""

    def __init__(self, stored: StoredTables, queried: Queried, sql: str) -> None:
        self._stored, self._queried = stored, queried
        [tree] = stored.column(f"SELECT json_serialize_sql({literal(sql)})")
        self._tree: Node = json.loads(tree)
        words = set(re.findall(r"\w+", sql.lower()))
        self._named = [
            name for name in view_names(queried) if name in words or words & LISTS_TABLES
        ]

    def create(self) -> None:
        for name in self._named:
            self._stored.execute(f'CREATE VIEW "{name}" AS {self._definition(name)}')
        self._warn_of_unknown_channels()
        self._stored.allow_no_other_file()

    def _definition(self, name: str) -> str:
        if name == "episodes":
            return self._episodes()
        if name == "readings":
            return self._readings_for(name)
        if name == "extremes":
            return self._extremes()
        self._stored.add(name)
        if name in self._queried.of_all_logs:
            return f'FROM stored."{name}" WHERE log_id IN (SELECT log_id FROM stored.episodes)'
        return f'FROM stored."{name}"'

    def _episodes(self) -> str:
        self._stored.add("episodes")
        if "quarantine" in self._queried.tables:
            self._stored.add("quarantine")
            return views.EPISODES.format(quarantined=views.IS_QUARANTINED)
        return views.EPISODES.format(
            quarantined="false" if self._queried.is_release else "NULL::BOOL"
        )

    def _extremes(self) -> str:
        """From the readings where they were not stored: for a trimmed release, or a wide stream."""
        if self._has_extremes_of(fixed_texts(self._tree, "extremes", "channel")):
            self._stored.add("episodes")
            return views.STORED_EXTREMES
        return views.COMPUTED_EXTREMES.format(readings=self._readings_for("extremes"))

    def _readings_for(self, view: str) -> str:
        """The readings, from only those files and streams that the query can need of a view."""
        uses = uses_of(self._tree, view)
        self._stored.add("episodes", "labels")
        conditions = [" AND ".join(self._conditions_on_episodes(use, view)) for use in uses]
        where = " OR ".join(conditions) if all(conditions) else None
        self._stored.add_part("samples", f"samples_for_{view}", where)
        samples = f"stored.samples_for_{view}"
        if channels := fixed_texts(self._tree, view, "channel"):
            streams = {
                name[: colon.start()] for name in channels for colon in re.finditer(":", name)
            }
            samples = f"(FROM {samples} WHERE stream IN ({literals(streams or [''])}))"
        return views.READINGS.format(samples=samples)

    def _conditions_on_episodes(self, use: ViewUse, view: str) -> Iterator[str]:
        for column in "episode_id", "log":
            if texts := use.texts(column):
                yield f"{column} IN ({literals(texts)})"
        # A profile's extremes may be older than its episodes.
        channels = (
            use.texts("channel") if view == "readings" and self._queried.is_release else set()
        )
        for operator, number in use.limits("value") if channels else ():
            if self._has_extremes_of(channels):
                extreme = "max" if ">" in operator else "min"
                yield (
                    "episode_id IN (SELECT episode_id FROM stored.extremes WHERE "
                    f"channel IN ({literals(channels)}) AND {extreme} {operator} {number})"
                )

    def _has_extremes_of(self, channels: set[str]) -> bool:
        """Whether the stored table has all of some channels. If none is named, of every one."""
        if "extremes" not in self._queried.tables:
            return False
        wide = self._wide_streams
        return not wide or (bool(channels) and not any(name.startswith(wide) for name in channels))

    @cached_property
    def _wide_streams(self) -> tuple[str, ...]:
        self._stored.add("extremes")
        return tuple(self._stored.column(views.WIDE_STREAMS))

    def _warn_of_unknown_channels(self) -> None:
        """A misspelt channel meets no row, which would look like an answer."""
        if not set(VIEWS).issuperset(self._named) or {"readings", "extremes"}.isdisjoint(
            self._named
        ):
            return
        if not (asked := compared_texts(self._tree, "channel")):
            return
        if self._has_extremes_of(asked):
            known = self._stored.column(views.STORED_CHANNELS)
        else:
            self._stored.add("samples")
            first = f"FROM ({views.CHANNELS}) WHERE channel = {{}} LIMIT 1"
            if all(self._stored.column(first.format(literal(channel))) for channel in asked):
                return
            known = self._stored.column(f"SELECT DISTINCT channel FROM ({views.CHANNELS})")
        for channel in sorted(asked.difference(known)):
            message = f'No reading is of the channel "{channel}".'
            warnings.warn(
                f"{message} There are: {list_choices(channel, sorted(known))}.", stacklevel=1
            )


@contextmanager
def _explaining(queried: Queried) -> Iterator[None]:
    try:
        yield
    except duckdb.CatalogException as error:
        first_line, known = str(error).partition("\n")[0], ", ".join(view_names(queried))
        is_table = "Table with name" in first_line
        message = f"{first_line} {queried.name} has: {known}." if is_table else str(error)
        raise UsageError(message) from None
    except duckdb.PermissionException:
        message = f"A query reads the views of {queried.name}, and no file or address."
        raise UsageError(message) from None
    except duckdb.IOException as error:
        advice = "`regrasp verify` names lost and damaged files, and a run makes lost ones again."
        raise RegraspError(f"{error}\n{advice}") from None
    except duckdb.OutOfMemoryException as error:
        raise RegraspError(f"The query needs too much memory. Ask for less. {error}") from None
    except duckdb.Error as error:
        raise UsageError(str(error)) from None
