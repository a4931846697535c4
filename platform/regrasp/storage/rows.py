"""Choose rows, and read them back as records."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from itertools import accumulate
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Int64Array
from regrasp.core.records import Episode, Finding, Label
from regrasp.storage.files import DataFile

Record = TypeVar("Record", DataFile, Episode, Finding, Label)


def as_records(rows: pa.Table, kind: type[Record]) -> list[Record]:
    """Each row as a record, without the columns that the record lacks."""
    return list(map(kind, *(rows[field.name].to_pylist() for field in fields(kind))))


def among(table: pa.Table, column: str, values: Iterable[str]) -> pa.Table:
    """The rows whose value in a column is one of some."""
    return table.filter(pc.is_in(table[column], _texts(values)))


def without(table: pa.Table, column: str, values: Iterable[str]) -> pa.Table:
    """The rows that `among` leaves."""
    return table.filter(pc.invert(pc.is_in(table[column], _texts(values))))


def _texts(values: Iterable[str]) -> pa.Array | pa.ChunkedArray:
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    return values if is_arrow else pa.array(list(values), pa.string())


def labels_by_episode(labels: pa.Table) -> defaultdict[str, list[Label]]:
    by_episode = defaultdict(list)
    owners = labels["episode_id"].to_pylist()
    for episode_id, label in zip(owners, as_records(labels, Label), strict=True):
        by_episode[episode_id].append(label)
    return by_episode


def by_log(table: pa.Table) -> dict[str, pa.Table]:
    """Each log's rows, in their order."""
    numbered = table["log_id"].combine_chunks().dictionary_encode()
    numbers = numbered.indices.to_numpy()
    if np.any(np.diff(numbers) < 0):
        table = table.take(np.argsort(numbers, kind="stable"))
    counts = np.bincount(numbers).tolist()
    places = zip(numbered.dictionary.to_pylist(), accumulate(counts), counts, strict=True)
    return {log_id: table.slice(end - count, count) for log_id, end, count in places}


def with_log_names(rows: pa.Table, *named: pa.Table) -> pa.Table:
    """Add `log`, from tables that have it beside `log_id`."""
    names = pa.concat_tables(table.select(["log_id", "log"]) for table in named).drop_null()
    return rows.append_column(
        "log", names["log"].take(pc.index_in(rows["log_id"], names["log_id"]))
    )


def numbered(first: pa.ChunkedArray, second: pa.ChunkedArray) -> tuple[Int64Array, Int64Array]:
    """Two columns of text as numbers, which are equal where the texts are."""
    both = pa.chunked_array([*first.chunks, *second.chunks], pa.string()).combine_chunks()
    numbers = both.dictionary_encode().indices.to_numpy()
    return numbers[: len(first)], numbers[len(first) :]
