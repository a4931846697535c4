"""Tables as JSON, written column by column. A dictionary for each row takes five times as long.

Arrays are made from buffers, because `pa.array` and `pa.scalar` import pandas, which takes as long
as writing 100,000 episodes.
"""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

TEXT = pa.large_string()
QUOTE, BACKSLASH, FIRST_PRINTABLE = b'"\\ '


def objects(rows: pa.Table, as_json: Mapping[str, pa.Array] | None = None) -> pa.Array:
    """Each row as a JSON object. The columns in `as_json` are JSON already, and are added."""
    columns = {name: _values(rows[name].combine_chunks()) for name in rows.column_names}
    pieces: list[pa.Array | str] = []
    for name, column in {**columns, **(as_json or {})}.items():
        pieces += [f'{"," if pieces else "{"}"{name}":', column]
    return _joined(*pieces, "}")


def lists_by_owner(items: pa.Array, owners: pa.Array, count: int) -> pa.Array:
    """A JSON list for each of `count` owners. `owners` gives each item's, and is sorted."""
    offsets = np.searchsorted(np.from_dlpack(owners), np.arange(count + 1))
    return _joined("[", _with_commas(items, _integers(offsets)), "]")


def one_list(items: pa.Array) -> list[bytes | pa.Buffer]:
    """The pieces of a JSON list. The caller joins them with others, so they are copied once."""
    return [b"[", _with_commas(items, _integers([0, len(items)]))[0].as_buffer(), b"]"]


def _values(column: pa.Array) -> pa.Array:
    """Text, finite numbers or lists of those as JSON."""
    if pa.types.is_list(column.type):
        offsets = column.offsets.cast(pa.int64())
        return _joined("[", _with_commas(_values(column.values), offsets), "]")
    written = _quoted(column) if pa.types.is_string(column.type) else column.cast(TEXT)
    return pc.coalesce(written, _text("null"))


def _quoted(column: pa.Array) -> pa.Array:
    characters = np.frombuffer(column.buffers()[-1] or b"", np.uint8)
    is_special = (characters < FIRST_PRINTABLE) | (characters == QUOTE) | (characters == BACKSLASH)
    if not is_special.any():
        return _joined('"', column.cast(TEXT), '"')
    encoded = column.dictionary_encode()
    return _texts([*map(json.dumps, encoded.dictionary.to_pylist())]).take(encoded.indices)


def _with_commas(items: pa.Array, offsets: pa.Array) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), _text(","))


def _joined(*pieces: str | pa.Array) -> pa.Array:
    typed = [_text(piece) if isinstance(piece, str) else piece for piece in pieces]
    return pc.binary_join_element_wise(*typed, _text(""))


def _text(text: str) -> pa.Scalar:
    return _texts([text])[0]


def _texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(encoded), buffers)


def _integers(values: ArrayLike) -> pa.Array:
    numbers = np.ascontiguousarray(values, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])
