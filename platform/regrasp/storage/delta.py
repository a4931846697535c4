"""Keep the Delta log of each table in step with the data files that are current."""

import json
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction

from regrasp.storage.outages import retrying
from regrasp.storage.places import is_remote
from regrasp.storage.stored import FORMAT_VERSION

Result = TypeVar("Result")
Files = Mapping[str, tuple[int, int]]
"""Each file's rows and bytes, by name."""
S3_OPTIONS = {"allow_http": "true", "max_retries": "0"}
"""A fault is retried here, since deltalake would not retry an expired token."""


def commit(lake: Path, table: str, files: Files, schema: pa.Schema | None) -> None:
    """Make these the table's files, in one transaction or none.

    A superseded file leaves the table but stays on disk, where releases still read it. Without a
    schema, the table keeps the one that it has.
    """
    _patiently(partial(_commit, lake, table, files, schema), lake / table)


def files_of(lake: Path, table: str) -> set[str]:
    """The names of a table's files. A table that does not exist yet has none."""
    return _patiently(lambda: _names_in(_existing(lake, table)), lake / table)


def _patiently(call: Callable[[], Result], folder: Path) -> Result:
    return retrying(call, folder, DeltaError, OSError) if is_remote(folder) else call()


def _commit(lake: Path, table: str, files: Files, schema: pa.Schema | None) -> None:
    delta = _existing(lake, table)
    if delta is None:
        if schema is None:
            return
        delta = _create(lake, table, schema)
    listed = _names_in(delta)
    if listed == files.keys():
        return
    now_ms, present = time.time_ns() // 1_000_000, pa.schema(delta.schema().to_arrow())
    if schema is None or (present.names, present.types) == (schema.names, schema.types):
        added = [_added(name, *files[name], now_ms) for name in sorted(files.keys() - listed)]
        removed = [RemoveAction(name, True, now_ms) for name in sorted(listed - files.keys())]
        delta.create_write_transaction([*added, *removed], "append", schema or present)
    else:
        # Only a commit that replaces all files may change the columns.
        everything = [_added(name, *files[name], now_ms) for name in files]
        delta.create_write_transaction([*everything], "overwrite", schema)


def _added(name: str, rows: int, size: int, now_ms: int) -> AddAction:
    return AddAction(name, size, {}, now_ms, True, json.dumps({"numRecords": rows}))


def _names_in(delta: DeltaTable | None) -> set[str]:
    return set() if delta is None else {uri.rpartition("/")[2] for uri in delta.file_uris()}


def _options(lake: Path) -> dict[str, str] | None:
    return S3_OPTIONS if is_remote(lake) else None


def _existing(lake: Path, table: str) -> DeltaTable | None:
    folder, options = str(lake / table), _options(lake)
    is_table = DeltaTable.is_deltatable(folder, options)
    return DeltaTable(folder, storage_options=options) if is_table else None


def _create(lake: Path, table: str, schema: pa.Schema) -> DeltaTable:
    folder, options = str(lake / table), _options(lake)
    description = f"regrasp format {FORMAT_VERSION}"
    return DeltaTable.create(
        folder, schema, name=table, description=description, storage_options=options
    )
