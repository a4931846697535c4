"""The small tables of all logs in one cached file each, so that a run opens only the new files."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.storage.files import parquet_bytes, read_each, read_parquet
from regrasp.storage.ledger import Ledger
from regrasp.storage.stored import DamagedError, write_whole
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
    by_log = ledger.names_by_log(table.name, steps)
    listed = ",".join(filter(None, map(by_log.get, log_ids)))
    if not listed:
        return table.schema.empty_table()
    path, names = ledger.folder.cache / f"gathered-{table.name}.parquet", listed.split(",")
    known = _cached(path, table) if len(names) >= FEWEST_CACHED else _with_names(table, {})
    folder = ledger.folder.lake / table.name
    held = set(known[FILE].unique().to_pylist())
    new = [name for name in dict.fromkeys(names) if name not in held]
    added = dict(zip(new, read_each([folder / name for name in new]), strict=True))
    known = pa.concat_tables([known, _with_names(table, added)])
    if len(new) >= FEWEST_CACHED:
        current = pa.array(list(ledger.file_names(table.name)))
        # A reader may have no right to write here.
        with suppress(OSError):
            write_whole(path, parquet_bytes(known.filter(pc.is_in(known[FILE], current))))
    ranks = pc.index_in(known[FILE], pa.array(names))
    order = pc.sort_indices(ranks)[: len(ranks) - ranks.null_count]
    return known.drop_columns(FILE).take(order).combine_chunks()


def _with_names(table: Table, files: Mapping[str, pa.Table]) -> pa.Table:
    rows = pa.concat_tables(files.values()) if files else table.schema.empty_table()
    owners = [name for name, of_file in files.items() for _ in range(len(of_file))]
    return rows.append_column(FILE, pa.array(owners, pa.string())).combine_chunks()


def _cached(path: Path, table: Table) -> pa.Table:
    empty = _with_names(table, {})
    with suppress(DamagedError):
        if (cached := read_parquet(path)).schema == empty.schema:
            return cached
    return empty
