"""Keep the Delta log of each table in step with the data files that are current."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from regrasp.lake.files import DataFile
from regrasp.lake.tables import TABLES
from regrasp.places import is_remote
from regrasp.stored import FORMAT_VERSION


def commit(lake: Path, table: str, files: Sequence[DataFile]) -> int:
    """Make these the table's files, in one transaction or none, and return its version.

    A superseded file leaves the table but stays on disk, where releases still read it.
    """
    delta = _open(lake, table)
    listed = {Path(uri).name for uri in delta.file_uris()}
    wanted = {file.name: file for file in files}
    now_ms = time.time_ns() // 1_000_000
    added = [_added(file, now_ms) for name, file in wanted.items() if name not in listed]
    removed = [RemoveAction(name, True, now_ms) for name in sorted(listed - wanted.keys())]
    if added or removed:
        actions: list[AddAction | RemoveAction] = [*added, *removed]
        if _has_schema(delta, TABLES[table]):
            delta.create_write_transaction(actions, "append", TABLES[table])
        else:
            # Only a commit that replaces all files may change a column's type.
            everything = [_added(file, now_ms) for file in wanted.values()]
            delta.create_write_transaction([*everything], "overwrite", TABLES[table])
        delta.update_incremental()
    return delta.version()


def _added(file: DataFile, now_ms: int) -> AddAction:
    return AddAction(file.name, file.bytes, {}, now_ms, True, json.dumps({"numRecords": file.rows}))


def _has_schema(delta: DeltaTable, schema: pa.Schema) -> bool:
    """The `signals` of a lake that an earlier version began are float32."""
    return bool(pa.schema(delta.schema().to_arrow()).types == schema.types)


def _open(lake: Path, table: str) -> DeltaTable:
    folder, options = str(lake / table), {"allow_http": "true"} if is_remote(lake) else None
    if DeltaTable.is_deltatable(folder, options):
        return DeltaTable(folder, storage_options=options)
    description = f"regrasp format {FORMAT_VERSION}"
    return DeltaTable.create(
        folder, TABLES[table], name=table, description=description, storage_options=options
    )
