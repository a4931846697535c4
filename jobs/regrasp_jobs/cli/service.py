"""The command that compares the models in service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from regrasp.core.errors import UsageError
from regrasp_jobs.cli.options import AsJson, HomePath, OnlyProfile, open_home, require_place_for
from regrasp_jobs.cli.output import Output, answering

if TYPE_CHECKING:
    from regrasp_fleet.service.comparison import ServiceComparison


def service(
    name: OnlyProfile = None,
    out: Annotated[Path | None, Option(help="Write the page to this file instead.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Compare the models in service: alarms, misses, takeovers and recoveries an hour."""
    with answering(as_json) as output:
        from regrasp.engine.results import Results
        from regrasp.ingest.journal.step import JOURNALS
        from regrasp.label.service.incidents import incidents_in
        from regrasp.label.service.sessions import sessions_of
        from regrasp.label.steps import LABELS_IN_FORCE
        from regrasp.storage.stored import write_whole
        from regrasp_fleet.service.comparison import compare_service
        from regrasp_fleet.service.page import render_service
        from regrasp_fleet.service.step import SERVICE_PAGE

        folder = open_home(home).only(name)
        require_place_for(out)
        results = Results(folder)
        sessions = sessions_of(results.records(JOURNALS))
        if sessions and results.summary(LABELS_IN_FORCE) is None:
            raise UsageError(f"The clips of {folder.name} have no labels yet. Run the flow first.")
        found = compare_service(sessions, incidents_in(results))
        page = (out or SERVICE_PAGE.path(folder)).absolute()
        write_whole(page, render_service(folder.name, found).encode())
        output.json({**vars(found), "page": page})
        output.facts({"Models": len(found.models), "Page": page})
        if not found.models:
            output.say("No clip has come in. Put those of `regrasp-robot` among the logs, and run.")
        _show(output, found)


def _show(output: Output, found: "ServiceComparison") -> None:
    from regrasp.evaluation.summary import cell
    from regrasp_fleet.service.comparison import MEASURES, title_of
    from regrasp_fleet.service.page import figure, interval, last_heard

    rates, models = [], []
    for row in found.models:
        own = row.per_hour.values()
        cells = (f"{figure(rate.value)}\n{interval(rate)}" if rate else "" for rate in own)
        rates.append((title_of(row), *cells))
        hours = figure(row.served_h), figure(row.blind_h)
        alarms = row.counts["alarms"], row.unjudged, row.lost
        models.append((title_of(row), row.release, row.digest[:12], *hours, *alarms))
    output.table("For each hour served, with 95% intervals", ("model", *MEASURES), rates)
    counted = "served, h", "blind, h", "alarms", "no verdict", "clip lost"
    output.table("Models", ("model", "release", "digest", *counted), models)
    recoveries = (
        (title_of(row), row.recovery, row.chosen_by, row.tried, cell(row.success, ".0%"))
        for row in found.recoveries
    )
    output.table("Recoveries", ("model", "recovery", "chosen by", "tried", "worked"), recoveries)
    robots = (
        (row.robot, last_heard(row.last_heard_ns, found.written_ns), title_of(row))
        for row in found.robots
    )
    output.table("Robots", ("robot", "last heard of", "serving then"), robots)
    output.warn(found.notes)
