"""What the Delta log says of a data file, so that a filter skips it: from its Parquet footer."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from regrasp.storage.files import open_parquet

LONGEST_BOUND = 64
"""Characters. A SHA-256 fits."""
LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class Footer:
    name: str
    bytes: int
    statistics: str
    """As the JSON of a Delta `add` action."""
    schema: pa.Schema


def read_footer(path: Path) -> Footer:
    with open_parquet(path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    lows, highs, nulls, is_bounded = {}, {}, {}, True
    # A list has one leaf as every other column has, so both count their columns alike.
    for index, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
        if kind.num_fields or kind == pa.binary():
            continue
        parts = [(group.num_rows, group.column(index).statistics) for group in groups]
        if not all(part is not None and part.has_null_count for _, part in parts):
            is_bounded = False
            continue
        nulls[name] = sum(part.null_count for _, part in parts)
        filled = [part for rows, part in parts if part.null_count < rows]
        if not all(part.has_min_max for part in filled):
            is_bounded = False
        elif filled:
            lows[name] = _bound(min(part.min for part in filled), "")
            highs[name] = _bound(max(part.max for part in filled), LAST_CHARACTER)
    # Given bounds for only some columns, deltalake loses the file's rows to a filter on another.
    bounds = {"minValues": lows, "maxValues": highs} if is_bounded else {}
    statistics = {"numRecords": metadata.num_rows, **bounds, "nullCount": nulls}
    # deltalake misreads a character that is escaped as two halves.
    text = json.dumps(statistics, ensure_ascii=False, separators=(",", ":"))
    return Footer(path.name, path.stat().st_size, text, schema)


def _bound(value: Any, if_cut: str) -> Any:
    if isinstance(value, str) and len(value) > LONGEST_BOUND:
        return value[:LONGEST_BOUND] + if_cut
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value
