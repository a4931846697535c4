"""The small tables of all logs in one cached file each, so that a run opens only the new files."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.storage.damage import DamagedError
from regrasp.storage.files import DataFile, parquet_bytes, read_files, read_parquet
from regrasp.storage.ledger import Ledger
from regrasp.storage.stored import write_whole
from regrasp.storage.tables import Table

FILE = "file"
FEWEST_CACHED = 50
"""Fewer files than this are read as they are, even if the cache lacks them."""


def read_gathered(
    ledger: Ledger, table: Table, log_ids: Sequence[str], steps: Collection[str] = ()
) -> pa.Table:
    """The current rows of some logs, in their order, from some steps or from all.

    A file is named by its content, so what is cached is never stale.
    """
    places = {log_id: place for place, log_id in enumerate(log_ids)}
    listed = [row for row in ledger.file_rows(table.name, steps) if row[0] in places]
    listed.sort(key=lambda row: places[row[0]])
    if not listed:
        return table.schema.empty_table()
    lake, path = ledger.folder.lake, ledger.folder.cache / f"gathered-{table.name}.parquet"
    if len(listed) < FEWEST_CACHED:
        return read_files(lake, table.name, (DataFile(*row[1:]) for row in listed))
    known, names = _cached(path, table), pa.array([row[2] for row in listed])
    is_new = pc.invert(pc.is_in(names, known[FILE].unique()))
    new = {DataFile(*listed[place][1:]): None for place in np.flatnonzero(is_new)}
    if new:
        owners = np.repeat([file.name for file in new], [file.rows for file in new])
        added = read_files(lake, table.name, new).append_column(FILE, pa.array(owners))
        known = pa.concat_tables([known, added])
    if len(new) >= FEWEST_CACHED:
        current = pa.array(ledger.file_names(table.name).split(","))
        # A reader may have no right to write here.
        with suppress(PermissionError):
            write_whole(path, parquet_bytes(known.filter(pc.is_in(known[FILE], current))))
    ranks = pc.index_in(known[FILE], names)
    order = pc.sort_indices(ranks)[: len(ranks) - ranks.null_count]
    return known.drop_columns(FILE).take(order).combine_chunks()


def _cached(path: Path, table: Table) -> pa.Table:
    schema = table.schema.append(pa.field(FILE, pa.string()))
    with suppress(DamagedError):
        if (cached := read_parquet(path)).schema == schema:
            return cached
    return schema.empty_table()
