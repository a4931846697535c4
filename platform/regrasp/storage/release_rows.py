"""The rows that a release adds to the tables of all releases, from the parts of its manifest."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa

from regrasp.core.labels.columns import with_verdicts
from regrasp.storage.files import DataFile, as_stored_rows, read_parquet, store_rows
from regrasp.storage.published import (
    OF_RELEASES,
    RELEASE_EPISODES,
    RELEASE_EXCLUSIONS,
    RELEASE_FINDINGS,
    RELEASE_LABELS,
)
from regrasp.storage.release import Release
from regrasp.storage.rows import among, with_log_names

Parts = Callable[[str], pa.Table]
"""Gives a table of `manifest.PARTS` by its name."""


def _exclusions(part: Parts) -> pa.Table:
    excluded = part("excluded")
    return pa.concat_tables([part("quarantined").select(excluded.column_names), excluded])


def _findings(part: Parts) -> pa.Table:
    return with_log_names(part("findings"), part("logs"), _exclusions(part))


ROWS_OF: Mapping[str, Callable[[Parts], pa.Table]] = {
    RELEASE_EPISODES: lambda part: with_verdicts(part("episodes"), part("labels")),
    RELEASE_LABELS: lambda part: part("labels"),
    RELEASE_FINDINGS: _findings,
    RELEASE_EXCLUSIONS: _exclusions,
}


def release_rows(release: Release, table: str) -> pa.Table:
    rows = ROWS_OF[table](release.part)
    with_pin = rows.append_column("release", pa.repeat(release.pin, len(rows)))
    return as_stored_rows(with_pin, OF_RELEASES[table])


def store_release_rows(lake: Path, release: Release, table: str) -> DataFile | None:
    """The file of a release's rows, which has the same name each time. None if it has no rows."""
    rows = release_rows(release, table)
    return store_rows(lake / table, [rows], OF_RELEASES[table]) if len(rows) else None


def rows_in(paths: list[Path], schema: pa.Schema, pin: str) -> pa.Table:
    """A release's rows in some files of a table, whoever wrote those."""
    found = (among(as_stored_rows(read_parquet(path), schema), "release", [pin]) for path in paths)
    return pa.concat_tables([as_stored_rows(schema.empty_table(), schema), *found])
