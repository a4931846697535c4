"""The command that says which robots need attention."""

from pathlib import Path
from typing import Annotated

from typer import Option

from regrasp_jobs.cli.options import AsJson, HomePath, OnlyProfile
from regrasp_jobs.cli.output import answering


def fleet(
    name: OnlyProfile = None,
    out: Annotated[Path | None, Option(help="Also copy the page to this file.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Compare each cycle with its robot's own good ones, and write a page of what is changing."""
    with answering(as_json) as output:
        from regrasp.flow.fleet import PAGE_FILE, stored_alerts
        from regrasp.flow.state import State
        from regrasp.storage.home import Home
        from regrasp_jobs.launch import run_fleet

        folder = Home.at(home).only(name)
        with folder.lock():
            run_fleet(folder)
            alerts = stored_alerts(State(folder)).to_pylist()
        page = folder.reports / PAGE_FILE
        if out:
            out.write_bytes(page.read_bytes())
        output.json({"alerts": alerts, "page": (out or page).absolute()})
        output.facts({"Alerts": len(alerts), "Page": out or page})
        columns = ("kind", "robot", "log", "channel", "message")
        output.table("Alerts", columns, ([alert[name] for name in columns] for alert in alerts))
