"""The small tables of all logs in one cached file each, so that a run opens only the new files."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.storage.damage import DamagedError
from regrasp.storage.files import DataFile, parquet_bytes, read_files, read_parquet
from regrasp.storage.home import ProfileFolder
from regrasp.storage.stored import write_whole
from regrasp.storage.tables import TABLES

FILE = "file"
FEWEST_CACHED = 50
"""Fewer files than this are read as they are, even if the cache lacks them."""


def read_gathered(
    folder: ProfileFolder, table: str, files: Sequence[DataFile], current: Iterable[DataFile]
) -> pa.Table:
    """The rows that `read_files` gives. A file's name is its content's, so none is ever stale."""
    files = [file for file in files if file.table == table]
    if len(files) < FEWEST_CACHED:
        return read_files(folder.lake, table, files)
    path = folder.cache / f"gathered-{table}.parquet"
    known = _cached(path, table)
    held = set(known[FILE].unique().to_pylist())
    if missing := [file for file in dict.fromkeys(files) if file.name not in held]:
        names = pa.array([file.name for file in missing]).take(
            np.repeat(np.arange(len(missing)), [x.rows for x in missing])
        )
        added = read_files(folder.lake, table, missing).append_column(FILE, names)
        known = pa.concat_tables([known, added])
        if len(missing) >= FEWEST_CACHED:
            kept = pa.array([file.name for file in current if file.table == table])
            # A reader may have no right to write here.
            with suppress(PermissionError):
                write_whole(path, parquet_bytes(known.filter(pc.is_in(known[FILE], kept))))
    places = pc.index_in(known[FILE], pa.array([file.name for file in files]))
    order = pc.sort_indices(places)[: len(places) - places.null_count]
    return known.drop_columns(FILE).take(order).combine_chunks()


def _cached(path: Path, table: str) -> pa.Table:
    schema = TABLES[table].append(pa.field(FILE, pa.string()))
    with suppress(DamagedError):
        return read_parquet(path).cast(schema)
    return schema.empty_table()
