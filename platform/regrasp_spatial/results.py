"""The results of spatial labelling, as its parts collect them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from regrasp.core.records import LOG_TIME, Label

OUTSIDE, HIDDEN, VISIBLE = 0, 1, 2
"""A keypoint's `visibility`, in COCO's codes."""


@dataclass
class SpatialResults:
    """Labels, tables of geometry by name, and what could not be worked out, as sentences."""

    labels: list[Label] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    _tables: dict[str, pa.Table] = field(default_factory=dict)
    _rows: defaultdict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))

    def add_row(self, table: str, time_ns: int, **values: Any) -> None:
        self._rows[table].append({LOG_TIME: time_ns, **values})

    def add_table(self, table: str, columns: dict[str, Any]) -> None:
        self._tables[table] = pa.table(columns)

    @property
    def tables(self) -> dict[str, pa.Table]:
        gathered = {name: pa.Table.from_pylist(rows) for name, rows in self._rows.items()}
        every = sorted((self._tables | gathered).items())
        return {name: table.sort_by(LOG_TIME) for name, table in every if len(table)}
