"""Parquet files, with nested columns flattened to channels."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS
from regrasp.ingest.tables.sheet import MOST_COLUMNS, Sheet, clean_name
from regrasp.ingest.tables.values import list_slots
from regrasp.storage.places import for_library

MOST_VALUES = 500_000_000
MOST_EXPANDED_BYTES = 4 * 2**30

LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
PANDAS_INDEX = "__index_level_0__"


def read_parquet(path: Path) -> Sheet:
    """The file's numbers, flags, times and text. Bytes, maps and longer lists are left out."""
    try:
        with pq.ParquetFile(for_library(path), page_checksum_verification=True) as file:
            values, expanded_bytes = declared_size(file.metadata)
            if values > MOST_VALUES or expanded_bytes > MOST_EXPANDED_BYTES:
                raise _too_large()
            table = file.read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise UnreadableLogError(f"is damaged Parquet ({error}). Copy it again.") from None
    columns: dict[str, pa.Array] = {}
    left_out: dict[str, None] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        for flat_name, cells in _flatten(clean_name(name), column.combine_chunks()):
            if cells is None:
                left_out[re.sub(r"\.\d+(?=\.|$)", ".*", flat_name)] = None
                continue
            if flat_name in columns:
                raise UnreadableLogError(f'has two columns named "{flat_name}". Rename one.')
            columns[flat_name] = cells
            if len(columns) > MOST_COLUMNS or len(columns) * len(table) > MOST_VALUES:
                raise _too_large()
    if PANDAS_INDEX in columns:
        columns = {"": columns.pop(PANDAS_INDEX), **columns}
    return Sheet(pa.table(columns), np.arange(len(table)) + 1, typed=True, left_out=tuple(left_out))


def declared_size(metadata: pq.FileMetaData) -> tuple[int, int]:
    """How many values a file says that it holds, and their bytes once decompressed."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(chunk.num_values for chunk in chunks), sum(group.total_byte_size for group in groups)


def _too_large() -> UnreadableLogError:
    return UnreadableLogError(
        f"holds more than {MOST_VALUES:,} values, {MOST_COLUMNS:,} columns or "
        f"{MOST_EXPANDED_BYTES >> 30} GiB. Split it into files."
    )


def _flatten(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array | None]]:
    """None stands for what is left out."""
    kind = cells.type
    if isinstance(cells, pa.ExtensionArray):
        yield from _flatten(name, cells.storage)
    elif isinstance(kind, LISTS) and _width(cells) > MOST_ARRAY_COLUMNS:
        yield name, None
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, cells.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", child)
    elif isinstance(kind, LISTS):
        for index, slot in enumerate(list_slots(cells)):
            yield from _flatten(f"{name}.{index}", slot)
    elif pa.types.is_dictionary(kind):
        yield from _flatten(name, cells.dictionary_decode())
    elif pa.types.is_decimal(kind) or pa.types.is_temporal(kind) or pa.types.is_boolean(kind):
        yield name, cells
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        yield name, cells.cast(pa.float32()) if pa.types.is_float16(kind) else cells
    elif kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        yield name, cells.cast(pa.string())
    else:
        yield name, None


def _width(cells: pa.Array) -> int:
    """How many columns it would take at most."""
    if isinstance(cells.type, LISTS):
        return (pc.max(pc.list_value_length(cells)).as_py() or 0) * _width(cells.flatten())
    return sum(map(_width, cells.flatten())) if pa.types.is_struct(cells.type) else 1
