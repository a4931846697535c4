"""The command that says which robots need attention."""

from pathlib import Path
from typing import Annotated

from typer import Option

from regrasp_jobs.cli.options import AsJson, HomePath, OnlyProfile, open_home, require_place_for
from regrasp_jobs.cli.output import answering


def fleet(
    name: OnlyProfile = None,
    out: Annotated[Path | None, Option(help="Also copy the page to this file.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Compare each cycle with its robot's own good ones, and write a page of what is changing."""
    with answering(as_json) as output:
        from regrasp.engine.results import Results
        from regrasp.storage.stored import write_whole
        from regrasp_fleet.steps import ALERTS, FLEET_PAGE, JOB
        from regrasp_jobs.launch import run_job

        folder = open_home(home).only(name)
        require_place_for(out)
        with folder.lock():
            run_job(folder, JOB)
            alerts = Results(folder).rows(ALERTS).to_pylist()
        page = FLEET_PAGE.path(folder)
        if out:
            write_whole(out, page.read_bytes())
        output.json({"alerts": alerts, "page": (out or page).absolute()})
        output.facts({"Alerts": len(alerts), "Page": out or page})
        columns = ("kind", "robot", "log", "channel", "message")
        output.table("Alerts", columns, ([alert[name] for name in columns] for alert in alerts))
