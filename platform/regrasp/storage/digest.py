"""A hash of a table's rows that does not depend on how they were batched, encoded or stored."""

import hashlib
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc


class RowHash:
    """Takes the rows of one table, batch by batch."""

    def __init__(self) -> None:
        self._parts: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)

    def update(self, rows: pa.Table) -> "RowHash":
        for name in rows.column_names:
            for chunk in rows[name].chunks:
                self._add(name, chunk)
        return self

    def hexdigest(self) -> str:
        parts = sorted(f"{name}={part.hexdigest()}" for name, part in self._parts.items())
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def _add(self, name: str, values: pa.Array) -> None:
        """Feed a column's nulls, lengths and contents each to a hash of their own."""
        if not len(values):
            return
        self._parts[f"{name}.null"].update(values.is_null().to_numpy(zero_copy_only=False))
        values = values.drop_null()
        if not len(values):
            return
        if pa.types.is_list(values.type):
            self._add(f"{name}.length", pc.list_value_length(values))
            self._add(f"{name}.item", values.flatten())
        elif values.type in (pa.string(), pa.binary()):
            self._add(f"{name}.length", pc.binary_length(values))
            self._parts[name].update(b"".join(values.cast(pa.binary()).to_pylist()))
        else:
            self._parts[name].update(values.to_numpy(zero_copy_only=False))
