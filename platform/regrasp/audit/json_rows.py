"""Tables as JSON, written column by column. A dictionary for each row takes five times as long."""

import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
NEEDS_ESCAPING = r'["\\\x00-\x1f]'


def objects(rows: pa.Table, as_json: Mapping[str, pa.Array] | None = None) -> pa.Array:
    """Each row as a JSON object. The columns in `as_json` are JSON already, and are added."""
    columns = {name: values(rows[name].combine_chunks()) for name in rows.column_names}
    pieces: list[pa.Array | str] = []
    for name, column in {**columns, **(as_json or {})}.items():
        pieces += [f'{"," if pieces else "{"}"{name}":', column]
    return joined(*pieces, "}")


def lists(items: pa.Array, offsets: pa.Array | np.ndarray | list[int]) -> pa.Array:
    """JSON lists, each of the items from one offset to the next."""
    grouped = pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), items)
    return joined("[", pc.binary_join(grouped, pa.scalar(",", TEXT)), "]")


def one_list(items: pa.Array) -> bytes:
    return bytes(lists(items, [0, len(items)])[0].as_buffer())


def values(column: pa.Array) -> pa.Array:
    """Text, finite numbers or lists of those as JSON."""
    if pa.types.is_list(column.type):
        return lists(values(column.values), column.offsets)
    if not pa.types.is_string(column.type):
        return column.cast(TEXT).fill_null("null")
    encoded = column.dictionary_encode()
    distinct = encoded.dictionary.cast(TEXT)
    if pc.any(pc.match_substring_regex(distinct, NEEDS_ESCAPING)).as_py():
        quoted = pa.array(map(json.dumps, distinct.to_pylist()), TEXT)
    else:
        quoted = joined('"', distinct, '"')
    return quoted.take(encoded.indices).fill_null("null")


def joined(*pieces: str | pa.Array) -> pa.Array:
    typed = [pa.scalar(each, TEXT) if isinstance(each, str) else each for each in (*pieces, "")]
    return pc.binary_join_element_wise(*typed)
