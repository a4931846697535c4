"""Messages in the serialisations of ROS 1 and ROS 2, with a fast way for those of one layout.

Most topics repeat their strings and the lengths of their arrays in every message. One message is
then decoded with each number's offset in place of its value. Whatever column an offset ends up in,
that column is a strided copy from the same offset of all the messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.core.arrays import BoolArray, ByteArray, Int64Array
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.columns import joined_ns
from regrasp.ingest.bags.decoding.cursor import Cursor, Wire
from regrasp.ingest.bags.decoding.shapes import (
    BYTE,
    COUNT,
    UNSTATED,
    Array,
    Number,
    Shape,
    Struct,
    shapes_of,
    undefined,
)
from regrasp.ingest.bags.messages import Decoded, Topic, contents, edges_of, gather, places_of
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import WorkBudget

ROS1 = Wire("<", largest_alignment=1, is_cdr=False)
APPENDABLE = ("appendable",)
CDR_BY_HEADER = {
    0x0000: Wire(">", largest_alignment=8, is_cdr=True),
    0x0001: Wire("<", largest_alignment=8, is_cdr=True),
    0x0006: Wire(">", largest_alignment=4, is_cdr=True, delimited=APPENDABLE),
    0x0007: Wire("<", largest_alignment=4, is_cdr=True, delimited=APPENDABLE),
    # Compilers of IDL differ on a struct that states nothing. It is taken to be as the outermost.
    0x0008: Wire(">", largest_alignment=4, is_cdr=True, delimited=(*APPENDABLE, None)),
    0x0009: Wire("<", largest_alignment=4, is_cdr=True, delimited=(*APPENDABLE, None)),
}
PARAMETER_LIST_HEADERS = (0x0002, 0x0003, 0x000A, 0x000B)
CDR_HEADER_BYTES = 4
FREE_FIELDS = 100
"""Each field costs some steps however few messages there are, so those of huge types count."""

FEWEST_MESSAGES = 64
LARGEST_MESSAGE = 1 << 16
"""Every offset below this is exact as a float32."""


class OffsetCursor(Cursor):
    """A cursor on one message that reads offsets, and notes the bytes that those depend on."""

    def __init__(self, message: bytes, wire: Wire, budget: WorkBudget, origin: int) -> None:
        super().__init__(message, wire, budget, np.array([origin]), np.array([len(message)]))
        self._model = np.frombuffer(message, np.uint8)
        self._is_fixed = np.arange(len(message)) < origin
        self._number_at: dict[int, Number] = {}

    def read(self, shape: Shape) -> pa.Array:
        match shape:
            case Number():
                self.skip(shape)
                return self._offsets(self.at - shape.size, shape)
            case Array(Number() as item, length) if item != BYTE:
                starts, ends = self._pass(item, self._counts(length))
                counts = (ends - starts) // item.size
                owners, places = places_of(counts)
                offsets = self._offsets(starts[owners] + places * item.size, item)
                return pa.LargeListArray.from_arrays(edges_of(counts), offsets)
        return super().read(shape)

    def fits(self, rows: ByteArray) -> bool:
        """Whether all these messages have the model's strings, bytes and lengths.

        NumPy is slow along short rows, so many are first folded into their AND and their OR.
        """
        size = len(self._model)
        if rows.shape[1] != size:
            return False
        whole = len(rows) - len(rows) % FEWEST_MESSAGES
        wide = rows[:whole].reshape(-1, FEWEST_MESSAGES * size)
        folded = [fold.reduce(wide).reshape(-1, size) for fold in (np.bitwise_and, np.bitwise_or)]
        return not ((np.vstack([*folded, rows[whole:]]) != self._model) & self._is_fixed).any()

    def stamps_ns(self, rows: ByteArray, located: int) -> Int64Array:
        """The stamps, given the one that was made of the offsets of seconds and nanoseconds."""
        if not located:
            return np.zeros(len(rows), np.int64)
        offsets = divmod(located, NS_PER_S)
        return joined_ns(*(self._strided(rows, at).astype(np.int64) for at in offsets))

    def are_equal(self, rows: ByteArray, stamp: int, others: Iterable[int]) -> bool:
        """Whether in each message other stamps equal this one. All are given as for `stamps_ns`."""
        return all(
            np.array_equal(self._strided(rows, at), self._strided(rows, other_at))
            for other in others
            if other != stamp
            for at, other_at in zip(divmod(stamp, NS_PER_S), divmod(other, NS_PER_S), strict=True)
        )

    def columns(self, rows: ByteArray, located: Mapping[str, pa.Scalar]) -> dict[str, pa.Array]:
        """The columns, given the model message's row. Its cells are offsets, or else constants."""
        columns = dict.fromkeys(located)
        by_type: dict[pa.DataType, dict[str, int]] = defaultdict(dict)
        for name, cell in located.items():
            if pa.types.is_string(cell.type) or cell.type == pa.uint8():
                columns[name] = pa.repeat(cell, len(rows))
                continue
            at = int(cell.as_py())
            is_float = pa.types.is_floating(cell.type)
            by_type[cell.type if is_float else _arrow_type(self._number_at[at])][name] = at
        for kind, offsets in by_type.items():
            values = self._copied(rows, list(offsets.values()), kind)
            for place, name in enumerate(offsets):
                columns[name] = values.slice(place * len(rows), len(rows))
        return columns

    def fixed_bits(self) -> tuple[int, int]:
        """The mask of the bytes that `fits` compares, and their value, as big-endian numbers."""
        mask = int.from_bytes((self._is_fixed * np.uint8(0xFF)).tobytes())
        return mask, int.from_bytes(self._model.tobytes()) & mask

    def record_type(self, offsets: Iterable[int]) -> np.dtype[np.void]:
        """A whole message as a record of the numbers at these offsets."""
        places = list(offsets)
        numbers = [self._number_at[at] for at in places]
        formats = ["?" if number.kind == "b" else self._dtype(number) for number in numbers]
        names = [str(place) for place in range(len(places))]
        size = len(self._model)
        return np.dtype({"names": names, "formats": formats, "offsets": places, "itemsize": size})

    def _copied(self, rows: ByteArray, offsets: list[int], kind: pa.DataType) -> pa.Array:
        """One column after another, in Arrow's memory, which allocates faster than NumPy's."""
        stored = pa.uint8() if kind == pa.bool_() else kind
        count = len(offsets) * len(rows)
        buffer = pa.allocate_buffer(count * stored.byte_width)
        targets = np.frombuffer(buffer, stored.to_pandas_dtype()).reshape(len(offsets), -1)
        for target, at in zip(targets, offsets, strict=True):
            target[:] = self._strided(rows, at)
        values = pa.Array.from_buffers(stored, count, [None, buffer])
        return values if stored == kind else values.cast(kind)

    def _strided(self, rows: ByteArray, at: int) -> NDArray[Any]:
        return np.ndarray(len(rows), self._dtype(self._number_at[at]), rows, at, rows.strides[:1])

    def _offsets(self, offsets: Int64Array, number: Number) -> pa.Array:
        self._number_at.update(dict.fromkeys(offsets.tolist(), number))
        return pa.array(offsets.astype(f"f{number.size}") if number.kind == "f" else offsets)

    def _counts(self, length: int | None) -> Int64Array:
        counts = super()._counts(length)
        if length is None:
            self._fix(self.at - COUNT.size, self.at)
        return counts

    def _pass(self, item: Number, counts: Int64Array) -> tuple[Int64Array, Int64Array]:
        starts, ends = super()._pass(item, counts)
        if item == BYTE:
            self._fix(starts, ends)
        return starts, ends

    def _fix(self, starts: Int64Array, ends: Int64Array) -> None:
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            self._is_fixed[start:end] = True


class RosDecoder:
    """Decodes the messages of one type. A message counts only if its shape fills it exactly."""

    def __init__(self, topic: Topic, budget: WorkBudget, definitions: Mapping[str, str]) -> None:
        self._type = topic.type
        self._is_cdr = topic.encoding == "cdr"
        self._header_bytes = CDR_HEADER_BYTES if self._is_cdr else 0
        self._budget = budget
        self._untried = shapes_of(topic, definitions)
        self._shapes = [next(self._untried)]

    def __call__(self, payloads: pa.LargeBinaryArray) -> Decoded:
        data, edges = contents(payloads)
        if self._shapes[0] is UNSTATED:
            yield self._without_fields(payloads)
            return
        decoded = 0
        for wire, rows in self._by_wire(data, edges):
            decoded += len(rows)
            for shape in self._candidates():
                tried = rows[np.diff(edges)[rows] >= shape.least_size]
                origin, ends = edges[tried] + self._header_bytes, edges[tried + 1]
                cursor = Cursor(data, wire, self._budget, origin, ends)
                values, fits = cursor.read(shape), _is_filled(wire, ends - cursor.at)
                if fits.sum() == len(rows):
                    yield rows, values
                    break
                if fits.any():
                    yield tried[fits], values.filter(fits)
                rows = np.setdiff1d(rows, tried[fits], assume_unique=True)
        if decoded < len(payloads) and np.isin(_headers(data, edges), PARAMETER_LIST_HEADERS).any():
            raise UndecodableError("they are CDR parameter lists, which are not read")

    def _without_fields(self, payloads: pa.LargeBinaryArray) -> tuple[Int64Array, pa.StructArray]:
        """A blank definition is believed only of messages that hold nothing but padding."""
        for payload in payloads.unique().to_pylist():
            if len(payload) > 2 * self._header_bytes or any(payload[self._header_bytes :]):
                raise UndecodableError(undefined(self._type))
        return np.arange(len(payloads)), pa.array([{}] * len(payloads), pa.struct([]))

    def locate(self, message: bytes) -> tuple[OffsetCursor, pa.StructArray] | None:
        """A well-formed message's layout, and the message with offsets in place of its numbers."""
        if self._shapes[0] is UNSTATED:
            return None
        for wire, _ in self._by_wire(memoryview(message), np.array([0, len(message)])):
            for shape in self._candidates():
                layout = OffsetCursor(message, wire, self._budget, self._header_bytes)
                offsets = layout.read(shape)
                if _is_filled(wire, len(message) - layout.at).all():
                    return layout, offsets
        return None

    def _by_wire(self, data: memoryview, edges: Int64Array) -> Iterator[tuple[Wire, Int64Array]]:
        if not self._is_cdr:
            yield ROS1, np.arange(len(edges) - 1)
            return
        headers = _headers(data, edges)
        for header, wire in CDR_BY_HEADER.items():
            if len(rows := np.flatnonzero(headers == header)):
                yield wire, rows

    def _candidates(self) -> Iterator[Struct]:
        for shape in chain(self._shapes[:], self._untried):
            if not any(shape is known for known in self._shapes):
                self._shapes.append(shape)
            self._budget.spend_steps(max(0, shape.field_count - FREE_FIELDS))
            yield shape


def _headers(data: memoryview, edges: Int64Array) -> NDArray[Any]:
    return gather(data, edges[:-1], ">u2")


def _is_filled(wire: Wire, spare: Int64Array) -> BoolArray:
    return (spare >= 0) & (spare < wire.largest_alignment)


def as_rows(payloads: pa.LargeBinaryArray) -> ByteArray | None:
    """Messages x bytes, if the messages are many, small and all of one size."""
    data, edges = contents(payloads)
    size = int(edges[1] - edges[0])
    if len(payloads) < FEWEST_MESSAGES or not 0 < size <= LARGEST_MESSAGE:
        return None
    if (np.diff(edges) != size).any():
        return None
    return np.frombuffer(data[edges[0] : edges[-1]], np.uint8).reshape(-1, size)


def _arrow_type(number: Number) -> pa.DataType:
    return pa.bool_() if number.kind == "b" else pa.from_numpy_dtype(f"{number.kind}{number.size}")
