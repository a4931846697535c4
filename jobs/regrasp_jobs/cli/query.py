"""The command that asks a question in SQL."""

from base64 import b64encode
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from regrasp.core.errors import UsageError
from regrasp.core.progress import activity
from regrasp.core.units import counted
from regrasp_jobs.cli.dataset import DespiteFailedChecks, WithoutErased
from regrasp_jobs.cli.options import AsJson, HomePath, open_home
from regrasp_jobs.cli.output import Output, answering

if TYPE_CHECKING:
    import pyarrow as pa

MOST_ROWS_SHOWN, MOST_ITEMS_SHOWN = 50, 8
MOST_ROWS_AS_JSON = 1_000_000
SHOWN_DIGITS = 7


def query(
    sql: Annotated[
        str,
        Argument(help="A SELECT on the views episodes, labels, findings, readings and extremes."),
    ],
    within: Annotated[
        str | None,
        Option(
            "--in",
            metavar="PIN_OR_PROFILE",
            help="A release, name@N, or a profile as it is now. Default: the home's only profile.",
        ),
    ] = None,
    without_erased: WithoutErased = False,
    despite_failed_checks: DespiteFailedChecks = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Ask a release or a profile a question in SQL. `SHOW TABLES` lists what there is to ask."""
    with answering(as_json) as output:
        from regrasp.releases.query.database import ask
        from regrasp.releases.query.sources import open_queried

        chosen = open_home(home)
        queried = open_queried(
            chosen,
            within or chosen.only(None).name,
            without_erased=without_erased,
            despite_failed_checks=despite_failed_checks,
        )
        with activity(f"Querying {queried.name}"):
            answer = ask(queried, sql, most_rows=MOST_ROWS_AS_JSON + 1)
        if as_json:
            output.json({"in": queried.name, "rows": _as_objects(answer)})
        else:
            _show(output, queried.name, answer)


def _show(output: Output, title: str, answer: "pa.Table") -> None:
    columns = (_values(column[:MOST_ROWS_SHOWN]) for column in answer.columns)
    rows = [list(map(_shown, row)) for row in zip(*columns, strict=True)]
    output.table(title, answer.column_names, rows, limit=None)
    if len(answer) > MOST_ROWS_AS_JSON:
        output.say(f"The first {len(rows)} of over {MOST_ROWS_AS_JSON:,} rows.", "dim")
    elif len(answer) > len(rows):
        output.say(f"The first {len(rows)} of {len(answer):,} rows. --json lists them all.", "dim")
    else:
        output.say(f"{counted(len(answer), 'row')}.", "dim")


def _as_objects(answer: "pa.Table") -> list[dict[str, object]]:
    if len(answer) > MOST_ROWS_AS_JSON:
        raise UsageError(
            f"The answer has over {MOST_ROWS_AS_JSON:,} rows. Add a LIMIT, or take it as an Arrow "
            "table from regrasp.query in Python."
        )
    names = _distinct(answer.column_names)
    columns = (map(_for_json, _values(column)) for column in answer.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _values(column: "pa.ChunkedArray") -> list[object]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError) as error:
        raise UsageError(
            f"The answer has a {column.type} that cannot be shown: {error}. Times are "
            "nanoseconds, so write make_timestamp(start_ns // 1000)."
        ) from None


def _for_json(value: object) -> object:
    """DuckDB gives a sum of integers as a decimal, which would be written as text."""
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, dict):
        return {key: _for_json(inner) for key, inner in value.items()}
    return list(map(_for_json, value)) if isinstance(value, list | tuple) else value


def _distinct(names: list[str]) -> list[str]:
    """A JSON object has each key once, so a column that is named twice is numbered."""
    distinct: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in range(1, len(names) + 1))
        free = (other for other in numbered if other not in names and other not in distinct)
        distinct.append(next(free) if name in distinct else name)
    return distinct


def _shown(value: object) -> object:
    """A cell, without what would flood a screen. A float's whole part stays: it may be a time."""
    if isinstance(value, bytes):
        return counted(len(value), "byte")
    if isinstance(value, list) and len(value) > MOST_ITEMS_SHOWN:
        return f"{value[:MOST_ITEMS_SHOWN]} and {len(value) - MOST_ITEMS_SHOWN:,} more"
    if not isinstance(value, float):
        return value
    return round(value, SHOWN_DIGITS - 1) if abs(value) >= 1 else f"{value:.{SHOWN_DIGITS}g}"
