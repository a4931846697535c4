"""Reading many places of one buffer at once."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from regrasp.core.arrays import Int64Array

Bytes = bytes | memoryview


def gather(data: Bytes, offsets: Int64Array, dtype: DTypeLike) -> NDArray[Any]:
    """The value at each byte offset, aligned or not. Past the end, the value means nothing."""
    last = len(data) - np.dtype(dtype).itemsize
    if last < 0:
        return np.zeros(len(offsets), dtype)
    at_every_byte: NDArray[Any] = np.ndarray(last + 1, dtype, data, strides=(1,))
    return at_every_byte[np.minimum(offsets, last)]


def slices(data: Bytes, starts: Int64Array, ends: Int64Array) -> pa.LargeBinaryArray:
    """Copies of spans that lie in order within the buffer.

    The spans and the gaps between them are viewed as one Arrow array, and the gaps left behind.
    """
    edges = np.zeros(2 * len(starts) + 1, np.int64)
    edges[1::2], edges[2::2] = starts, ends
    edges[0] = starts[0] if len(starts) else 0
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    spans = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    return spans.take(np.arange(1, len(edges), 2))


def contents(values: pa.LargeBinaryArray) -> tuple[memoryview, Int64Array]:
    """The buffer under an array, and the edges of its values in that buffer."""
    _, edges, data = values.buffers()
    offsets = np.frombuffer(edges, np.int64, len(values) + 1, 8 * values.offset)
    return memoryview(data or b"").cast("B"), offsets


def edges_of(counts: Int64Array) -> Int64Array:
    """Where each of a run of lists starts, and where the last one ends."""
    edges = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=edges[1:])
    return edges


def places_of(counts: Int64Array) -> tuple[Int64Array, Int64Array]:
    """For each item of a run of lists: which list it is in, and its place in that list."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - edges_of(counts)[owners]
