"""One media message, with the same access to its fields whichever encoding it came in."""

import base64
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import ByteArray
from regrasp.ingest.bags.columns import Columns
from regrasp.ingest.errors import UndecodableError


class MediaMessage:
    def __init__(self, fields: Columns, row: int) -> None:
        self._fields, self._row = fields, row

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def number(self, name: str) -> int:
        """A size or a flag. One that is left out is 0, as in Protocol Buffers."""
        value = self.value(name) or 0
        if not isinstance(value, int) or value < 0:
            raise UndecodableError(f'their "{name}" is no whole number')
        return int(value)

    def text(self, name: str) -> str:
        return str(self.value(name) or "")

    def value(self, name: str) -> Any:
        return self._fields[name][self._row].as_py() if name in self else None

    def items(self, name: str) -> pa.Array:
        if not isinstance(lists := self._fields.get(name), pa.LargeListArray):
            raise UndecodableError(f'they have no array "{name}"')
        return lists[self._row].values

    def data(self) -> ByteArray:
        """The bytes of the field `data`, without a copy where the encoding allows."""
        column = self._fields.get("data")
        if isinstance(column, pa.LargeBinaryArray):
            return np.frombuffer(column[self._row].as_buffer() or b"", np.uint8)
        if isinstance(column, pa.LargeListArray) and pa.types.is_integer(column.type.value_type):
            return np.asarray(self.items("data").to_numpy(), np.uint8)
        return np.frombuffer(base64.b64decode(self.text("data")), np.uint8)
