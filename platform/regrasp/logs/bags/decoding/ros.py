"""Messages in the serialisations of ROS 1 and ROS 2."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from regrasp.arrays import BoolArray, Int64Array
from regrasp.logs.bags.buffers import contents, gather
from regrasp.logs.bags.decoding.cursor import Cursor, Wire
from regrasp.logs.bags.decoding.definitions import shapes_of
from regrasp.logs.bags.decoding.shapes import Struct
from regrasp.logs.bags.messages import Topic
from regrasp.logs.limits import Allowance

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

    def __init__(self, topic: Topic, allowance: Allowance) -> None:
        self._is_cdr = topic.encoding == "cdr"
        self._allowance = allowance
        self._untried = shapes_of(topic)
        self._shapes = [next(self._untried)]

    def __call__(
        self, payloads: pa.LargeBinaryArray
    ) -> Iterator[tuple[Int64Array, pa.StructArray]]:
        data, edges = contents(payloads)
        for wire, rows in self._by_wire(data, edges):
            for shape in self._candidates():
                values, fits = self._read(data, edges[rows], edges[rows + 1], wire, shape)
                if fits.all():
                    yield rows, values
                    break
                if fits.any():
                    yield rows[fits], values.filter(fits)
                rows = rows[~fits]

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

    def _read(
        self, data: memoryview, starts: Int64Array, ends: Int64Array, wire: Wire, shape: Struct
    ) -> tuple[pa.StructArray, BoolArray]:
        origin = starts + CDR_HEADER_BYTES if wire.is_cdr else starts
        cursor = Cursor(data, wire, self._allowance, origin, ends, origin)
        values = cursor.read(shape)
        spare = ends - cursor.at
        return values, (spare >= 0) & (spare <= (MOST_CDR_PADDING if wire.is_cdr else 0))
