"""Where a sample's numbers go in a message: among its channels, and among its bytes.

A sensor's messages all have one shape. So one template is built from sentinel values, their
positions are looked up, and every other message is a copy with its own numbers in those places.
"""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from regrasp.core.arrays import ByteArray, Float32Array, Float64Array, Int64Array
from regrasp.core.units import NS_PER_S
from regrasp_sim.messages import TYPES, TYPESTORE

FIRST_MARK = np.float32(12345.678)
STAMP_MARK = (0x5A5B5C5D, 0x1A1B1C1D)


class MessageLayout:
    """The shape of the messages that `message` makes of samples of this size."""

    def __init__(self, message: Callable[[int, Float64Array], Any], size: int) -> None:
        self._marks = (FIRST_MARK + np.arange(size, dtype=np.float32)).astype(np.float64)
        self._marked = message(STAMP_MARK[0] * NS_PER_S + STAMP_MARK[1], self._marks)
        self.kind: str = self._marked.__msgtype__
        numbers = dict(_channels(self._marked, ""))
        self.channels = tuple(numbers)
        self._values = np.array(list(numbers.values()), np.float32)
        self._places = np.array([list(numbers.values()).index(mark) for mark in self._marks], int)

    def values(self, sample: Float64Array) -> Float32Array:
        """A value for each of `channels`."""
        values = self._values.copy()
        values[self._places] = sample
        return values

    def payloads(self, stamps_ns: Int64Array, samples: Float64Array) -> list[bytes]:
        """A serialised message for each stamp and its row of samples."""
        marked = bytes(TYPESTORE.serialize_cdr(self._marked, self.kind))
        rows = np.tile(np.frombuffer(marked, np.uint8), (len(stamps_ns), 1))
        stamps = np.column_stack(np.divmod(stamps_ns, NS_PER_S)).astype("<u4")
        for found in re.finditer(re.escape(struct.pack("<II", *STAMP_MARK)), marked):
            _write(rows, found.start(), stamps)
        for column, mark in enumerate(self._marks):
            dtype = "<f8" if struct.pack("<d", mark) in marked else "<f4"
            offset = marked.index(np.array(mark, dtype).tobytes())
            _write(rows, offset, samples[:, [column]].astype(dtype))
        return [row.tobytes() for row in rows]


def _write(rows: ByteArray, offset: int, numbers: Any) -> None:
    content = numbers.view(np.uint8)
    rows[:, offset : offset + content.shape[1]] = content


def _channels(part: Any, path: str) -> Iterator[tuple[str, float]]:
    """The numbers of a message, under the names that the reader of bags gives them."""
    if isinstance(part, int | float):
        yield path.removeprefix("."), float(part)
    elif isinstance(part, np.ndarray):
        for place, number in enumerate(part.tolist()):
            yield from _channels(number, f"{path}.{place}")
    elif isinstance(part, TYPES["TFMessage"]):
        for stamped in part.transforms:
            yield from _channels(
                stamped.transform, f"{stamped.header.frame_id}->{stamped.child_frame_id}"
            )
    elif isinstance(part, TYPES["JointState"]):
        for quantity in ("position", "velocity", "effort"):
            for name, number in zip(part.name, getattr(part, quantity).tolist(), strict=False):
                yield f"{quantity}.{name}", number
    elif is_dataclass(part):
        for field in fields(part):
            if field.name not in ("header", "__msgtype__"):
                yield from _channels(getattr(part, field.name), f"{path}.{field.name}")
