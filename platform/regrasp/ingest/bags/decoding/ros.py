"""Messages in the serialisations of ROS 1 and ROS 2."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.ingest.bags.buffers import contents, gather
from regrasp.ingest.bags.decoding.cursor import Cursor, Wire
from regrasp.ingest.bags.decoding.definitions import shapes_of
from regrasp.ingest.bags.decoding.layout import OffsetCursor
from regrasp.ingest.bags.decoding.shapes import Struct
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.limits import WorkBudget

ROS1 = Wire("<", largest_alignment=1, is_cdr=False)
CDR_BY_HEADER = {
    0x0000: Wire(">", largest_alignment=8, is_cdr=True),
    0x0001: Wire("<", largest_alignment=8, is_cdr=True),
    0x0006: Wire(">", largest_alignment=4, is_cdr=True),
    0x0007: Wire("<", largest_alignment=4, is_cdr=True),
}
CDR_HEADER_BYTES = 4
MOST_CDR_PADDING = 7


class RosDecoder:
    """Decodes the messages of one topic. A message counts only if its shape fills it exactly."""

    def __init__(self, topic: Topic, budget: WorkBudget, definitions: Mapping[str, str]) -> None:
        self._is_cdr = topic.encoding == "cdr"
        self._header_bytes = CDR_HEADER_BYTES if self._is_cdr else 0
        self._most_padding = MOST_CDR_PADDING if self._is_cdr else 0
        self._budget = budget
        self._untried = shapes_of(topic, definitions)
        self._shapes = [next(self._untried)]

    def __call__(
        self, payloads: pa.LargeBinaryArray
    ) -> Iterator[tuple[Int64Array, pa.StructArray]]:
        data, edges = contents(payloads)
        for wire, rows in self._by_wire(data, edges):
            for shape in self._candidates():
                origin, ends = edges[rows] + self._header_bytes, edges[rows + 1]
                cursor = Cursor(data, wire, self._budget, origin, ends, origin)
                values, fits = cursor.read(shape), self._is_filled(ends - cursor.at)
                if fits.all():
                    yield rows, values
                    break
                if fits.any():
                    yield rows[fits], values.filter(fits)
                rows = rows[~fits]

    def locate(self, message: bytes) -> tuple[OffsetCursor, pa.StructArray] | None:
        """A well-formed message's layout, and the message with offsets in place of its numbers."""
        for wire, _ in self._by_wire(memoryview(message), np.array([0, len(message)])):
            for shape in self._candidates():
                layout = OffsetCursor(message, wire, self._budget, self._header_bytes)
                offsets = layout.read(shape)
                if self._is_filled(len(message) - layout.at).all():
                    return layout, offsets
        return None

    def _by_wire(self, data: memoryview, edges: Int64Array) -> Iterator[tuple[Wire, Int64Array]]:
        if not self._is_cdr:
            yield ROS1, np.arange(len(edges) - 1)
            return
        headers = gather(data, edges[:-1], ">u2")
        for header, wire in CDR_BY_HEADER.items():
            if len(rows := np.flatnonzero(headers == header)):
                yield wire, rows

    def _candidates(self) -> Iterator[Struct]:
        yield from self._shapes
        for shape in self._untried:
            self._shapes.append(shape)
            yield shape

    def _is_filled(self, spare: Int64Array) -> BoolArray:
        return (spare >= 0) & (spare <= self._most_padding)
