"""Results as Dagster metadata. Previews are tables, never Markdown, so users' text stays text."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import dagster as dg
import pyarrow as pa

from regrasp.flow.state import State
from regrasp.flow.work import Step, Tally

PREVIEW_ROWS = 15
Metadata = dict[str, Any]


def preview(rows: Sequence[Mapping[str, Any]], limit: int = PREVIEW_ROWS) -> dg.MetadataValue[Any]:
    """The first rows, as text: a browser would round a time in nanoseconds."""
    if not rows:
        return dg.MetadataValue.text("none")
    records = [
        dg.TableRecord({name: "" if value is None else str(value) for name, value in row.items()})
        for row in rows[:limit]
    ]
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return dg.MetadataValue.table(records, schema)


def counts(table: pa.Table, *columns: str) -> dg.MetadataValue[Any]:
    """How many rows have each combination of values, the commonest first."""
    tally = Counter(zip(*(table[name].to_pylist() for name in columns), strict=True))
    return preview(
        [
            dict(zip(columns, values, strict=True), count=count)
            for values, count in tally.most_common()
        ]
    )


def records(items: Iterable[Any], limit: int = PREVIEW_ROWS) -> dg.MetadataValue[Any]:
    return preview([asdict(item) for item in items], limit)


def version_of(*steps: Step) -> str:
    """An asset's code version. When it changes, the UI marks the asset as due for a backfill."""
    return " ".join(f"{step.name} {step.version}" for step in steps)


def work_done(state: State, tally: Tally, table: str) -> Metadata:
    """What a step did in this run, and the Delta table that holds the result."""
    return {
        "logs done": tally.done,
        "logs cached": tally.cached,
        "logs failed": tally.failed,
        "delta table": dg.MetadataValue.path(str(state.folder.lake / table)),
    }
