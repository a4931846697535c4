"""Keep what OPTIMIZE has compacted, for as long as it holds the rows that a table should.

To list regrasp's own files again would undo the work, and the next OPTIMIZE would copy the whole
table once more.
"""

from collections.abc import Iterator, Set
from pathlib import Path

import pyarrow as pa

from regrasp.core.errors import RegraspError
from regrasp.storage.files import ALL_LOGS, NAME_DIGITS, log_of, open_parquet
from regrasp.storage.places import missing_from

PLAIN_TYPES = {
    **dict.fromkeys((pa.string_view(), pa.large_string()), pa.string()),
    **dict.fromkeys((pa.binary_view(), pa.large_binary()), pa.binary()),
}


def keeping_compacted(
    folder: Path, listed: Set[str], before: Set[str], wanted: Set[str]
) -> Set[str]:
    """The files to list for the rows of `wanted`, where `listed` holds the rows of `before`."""
    compacted, replaced = listed - before, before - listed
    stale = {log_of(name) for name in replaced - wanted}
    if not compacted or ALL_LOGS in stale or missing_from(folder, compacted):
        return wanted
    try:
        logs = {name: _logs_in(folder / name) if stale else set() for name in compacted}
    except RegraspError:
        return wanted
    # A compacted file goes with any stale log. Its other logs may reach into further files.
    while dropped := [name for name, held in logs.items() if not stale.isdisjoint(held)]:
        stale.update(*map(logs.pop, dropped))
    still_replaced = {name for name in replaced if log_of(name) not in stale}
    return (wanted - still_replaced) | logs.keys()


def row_groups(path: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """A file's rows in plain types, whoever wrote it. Arrow cannot filter those of OPTIMIZE."""
    with open_parquet(path) as file:
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, columns)
            yield rows.cast(in_plain_types(rows.schema))


def in_plain_types(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(column.name, _plain(column.type)) for column in schema])


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_plain(kind.value_type))
    return PLAIN_TYPES.get(kind, kind)


def _logs_in(path: Path) -> set[str]:
    distinct = (rows["log_id"].unique().drop_null() for rows in row_groups(path, ["log_id"]))
    return {log_id[:NAME_DIGITS] for log_ids in distinct for log_id in log_ids.to_pylist()}
