"""Store the rows that a step's work gives, or say what is wrong with them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeAlias, get_args

import pyarrow as pa

from regrasp.core.errors import RegraspError
from regrasp.core.records import Finding, Label, Severity
from regrasp.engine.data import Records
from regrasp.engine.step import BaseStep
from regrasp.storage.files import LogWriter, RowHash
from regrasp.storage.tables import Table

Rows: TypeAlias = pa.Table | Iterable[Any]
CONVERSION_ERRORS = (pa.ArrowException, OverflowError)


def write_rows(writer: LogWriter, step: BaseStep[Any], table: Table, rows: Rows) -> None:
    if not step.is_core:
        writer.write(table.name, _checked(step, table, rows))
    elif isinstance(rows, pa.Table):
        writer.write(table.name, rows)
    else:
        writer.write_records(table.name, rows)


def hash_rows(step: BaseStep[Any], table: Table | Records[Any], rows: list[Any]) -> str:
    """The core writes plain records. A plug-in's may hold arrays, which `repr` abridges."""
    if step.is_core or not isinstance(table, Table):
        return f"{table.name}{rows!r}"
    return f"{table.schema}{RowHash().update(_checked(step, table, rows)).hexdigest()}"


def _checked(step: BaseStep[Any], table: Table, rows: Rows) -> pa.Table:
    """Arrow alone would drop a misspelt column, and store 1.5 as the integer 1, in silence.

    A column that is left out is null. `log_id` is always the writer's, as an erasure goes by it.
    """
    if isinstance(rows, pa.Table):
        given = dict(zip(rows.column_names, rows.columns, strict=True))
    else:
        rows = [_as_dictionary(step, row) for row in rows]
        names = {name for row in rows for name in row}
        given = {name: [row.get(name) for row in rows] for name in names}
    if unknown := sorted(given.keys() - set(table.schema.names)):
        raise RegraspError(
            f'The table {table.name} has no column "{unknown[0]}". It has: '
            f"{', '.join(table.schema.names)}."
        )
    columns = {
        column.name: _column(table, column, given.get(column.name, [None] * len(rows)))
        for column in table.schema
        if column.name != "log_id"
    }
    return pa.table(columns)


def _column(table: Table, column: pa.Field, values: Any) -> Any:
    try:
        if isinstance(values, list):
            values = pa.array(values, None if pa.types.is_integer(column.type) else column.type)
        return values.cast(column.type)
    except CONVERSION_ERRORS as error:
        raise RegraspError(
            f'The column "{column.name}" of the table {table.name} holds {column.type}. Convert '
            f"the values, or change its type. {error}"
        ) from None


def _as_dictionary(step: BaseStep[Any], row: Any) -> dict[str, Any]:
    if isinstance(row, Label) and not row.version:
        row = _as_from_a_rule(step, row)
    if isinstance(row, Finding) and row.severity not in get_args(Severity):
        choices = ", ".join(get_args(Severity))
        raise RegraspError(f'A finding has the severity "{row.severity}". Choose from: {choices}.')
    if not (isinstance(row, dict) or hasattr(row, "__dict__")):
        raise RegraspError(
            f"A {type(row).__name__} is no row. Give `task.write` a list of dictionaries or "
            "dataclasses, or an Arrow table."
        )
    return row if isinstance(row, dict) else vars(row)


def _as_from_a_rule(step: BaseStep[Any], label: Label) -> Label:
    """A label's default source is `import`, which would rank a step's guess as a person's."""
    return replace(
        label,
        end_ns=label.start_ns if label.end_ns is None else label.end_ns,
        source="rule" if label.source == "import" else label.source,
        version=f"{step.name} {step.version}",
    )
