"""The tables of a stream's batches as one."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from regrasp.ingest.limits import check_table


def merge(tables: Sequence[pa.Table], most_cells: int) -> pa.Table:
    """All rows and all columns. Where types differ, a column takes one that holds them all."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    types: dict[str, set[pa.DataType]] = defaultdict(set)
    for schema in {table.schema: None for table in tables}:
        for column in schema:
            types[column.name].add(column.type)
    check_table(sum(map(len, tables)), len(types), most_cells)
    common = {name: _common(kinds) for name, kinds in types.items() if len(kinds) > 1}
    if common:
        tables = [_cast(table, common) for table in tables]
    return pa.concat_tables(tables, promote_options="default")


def _common(types: set[pa.DataType]) -> pa.DataType:
    if pa.string() in types:
        return pa.string()
    if all(map(pa.types.is_unsigned_integer, types)):
        return pa.uint64()
    whole = not any(map(pa.types.is_floating, types)) and pa.uint64() not in types
    return pa.int64() if whole else pa.float64()


def _cast(table: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    schema = pa.schema([(field.name, types.get(field.name, field.type)) for field in table.schema])
    return table.cast(schema, safe=False)
