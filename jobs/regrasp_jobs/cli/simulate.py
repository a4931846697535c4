"""The command that records a simulated robot, alone or with a model in service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from regrasp.core.errors import UsageError
from regrasp.core.progress import track
from regrasp_jobs.cli.options import AsJson, HomePath
from regrasp_jobs.cli.output import Output, answering
from regrasp_jobs.cli.scenarios import scenario_named

if TYPE_CHECKING:
    from regrasp_sim.service import ServiceSummary


def simulate(
    scenario: Annotated[str, Argument(help="A scenario such as pick, or your own FILE.py.")],
    out: Annotated[Path, Argument(help="The folder for the logs and their labels.csv.")],
    episodes: Annotated[int, Option(help="How many attempts.")] = 60,
    seed: Annotated[int, Option(help="The same seed gives the same files.")] = 0,
    without: Annotated[list[str] | None, Option(help="Leave out a cause of failure.")] = None,
    serve: Annotated[
        Path | None, Option(help="Put this exported model in service, and write its node's clips.")
    ] = None,
    shadow: Annotated[bool, Option("--shadow", help="With --serve, ignore its choices.")] = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a robot that fails and recovers, and write ROS 2 MCAP logs."""
    with answering(as_json) as output, scenario_named(home, scenario) as scenario:
        from regrasp.engine import compute
        from regrasp_sim.simulate import cases_without, simulate

        def spread(work: Any, items: Any) -> Any:
            return track(compute.spread(work, items), "Simulating", episodes)

        if serve:
            from regrasp_sim.seeding import CasePool
            from regrasp_sim.service import Service, serve_into

            cases = cases_without(without or (), scenario, episodes, seed, CasePool.SERVICE)
            served = serve_into(out, Service(serve.absolute(), shadow=shadow), cases, spread)
            _show_service(output, served, out)
            return
        if shadow:
            raise UsageError("--shadow needs a model. Give --serve an exported folder.")
        summary = simulate(scenario, out, episodes, seed, spread, without or ())
        output.json(summary)
        failures = ", ".join(f"{count} {cause}" for cause, count in summary.failures.items())
        recoveries = f"{summary.recoveries_worked} worked, {summary.recoveries_failed} failed"
        logs = f"{summary.logs} in {out}"
        output.facts({"Logs": logs, "Failures": failures or "none", "Recoveries": recoveries})


def _show_service(output: Output, served: "ServiceSummary", out: Path) -> None:
    output.json(served)
    counts = {"Takeovers": served.takeovers, "False alarms": served.false_alarms}
    output.facts({"Attempts": f"{served.attempts}, with their clips in {out}", **counts})
    rows = []
    for cause, failures in served.failures.items():
        named = ", ".join(f"{count} {name}" for name, count in served.named[cause].items())
        rows.append((cause, failures, named, served.recovered_alone[cause]))
    output.table("Failures", ("true cause", "met", "named", "recovered without the operator"), rows)
