"""The command that asks a question in SQL."""

from typing import Annotated

from typer import Argument, Option

from regrasp.core.errors import UsageError
from regrasp.core.units import counted
from regrasp_jobs.cli.dataset import DespiteFailedChecks, WithoutErased
from regrasp_jobs.cli.options import AsJson, HomePath, open_home
from regrasp_jobs.cli.output import answering

MOST_ROWS_SHOWN = 50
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
        answer = ask(queried, sql, most_rows=MOST_ROWS_AS_JSON + 1)
        is_cut = len(answer) > MOST_ROWS_AS_JSON
        if as_json:
            if is_cut:
                raise UsageError(
                    f"The answer has over {MOST_ROWS_AS_JSON:,} rows. Add a LIMIT, or take it as "
                    "an Arrow table from regrasp.query in Python."
                )
            names = _distinct(answer.column_names)
            output.json(
                {
                    "in": queried.name,
                    "columns": names,
                    "rows": answer.rename_columns(names).to_pylist(),
                }
            )
            return
        columns = (column[:MOST_ROWS_SHOWN].to_pylist() for column in answer.columns)
        rows = [list(map(_shown, row)) for row in zip(*columns, strict=True)]
        output.table(queried.name, answer.column_names, rows, limit=None)
        count = f"Over {MOST_ROWS_AS_JSON:,} rows" if is_cut else counted(len(answer), "row")
        more = (
            f", of which {len(rows)} are shown. --json lists them all"
            if len(rows) < len(answer)
            else ""
        )
        output.say(f"{count}{more}.", "dim")


def _distinct(names: list[str]) -> list[str]:
    """A JSON object has each key once, so a column that is named twice is numbered."""
    distinct: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in range(1, len(names) + 1))
        free = (other for other in numbered if other not in names and other not in distinct)
        distinct.append(next(free) if name in distinct else name)
    return distinct


def _shown(value: object) -> object:
    """A float without its last digits. Its whole part stays, since it may be a time."""
    if not isinstance(value, float):
        return value
    return round(value, SHOWN_DIGITS - 1) if abs(value) >= 1 else f"{value:.{SHOWN_DIGITS}g}"
