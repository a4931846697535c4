"""The command that records a simulated robot, alone or with a model in service."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from regrasp.core.errors import UsageError
from regrasp.core.progress import activity, track
from regrasp_jobs.cli.fit_report import show_fit
from regrasp_jobs.cli.options import AsJson, HomePath, open_home
from regrasp_jobs.cli.output import Output, answering
from regrasp_jobs.cli.scenarios import scenario_named

if TYPE_CHECKING:
    from regrasp_sim.fitting.like import FitReport
    from regrasp_sim.service import ServiceSummary
    from regrasp_sim.simulate import SimulationSummary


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
    like: Annotated[
        str | None,
        Option(metavar="PIN", help="First fit noise, delay and friction to this real release."),
    ] = None,
    match: Annotated[
        list[str] | None,
        Option(metavar="A=B", help="With --like, pair a stream or stream:channel with a real one."),
    ] = None,
    scale: Annotated[
        list[str] | None,
        Option(metavar="B=FACTOR", help="With --like, turn a real stream:channel into SI units."),
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a robot that fails and recovers, and write ROS 2 MCAP logs."""
    with answering(as_json) as output, scenario_named(home, scenario) as scenario:
        from regrasp.engine import compute
        from regrasp_sim.fitted import fit_beside, require_fittable
        from regrasp_sim.simulate import cases_without, simulate

        def spread(work: Any, items: Any) -> Any:
            return track(compute.spread(work, items), "Simulating", episodes)

        if (match or scale) and like is None:
            raise UsageError("--match and --scale need a real release. Give --like its pin.")
        if serve and like is not None:
            raise UsageError("--serve uses the fit of the model's own profile. Leave out --like.")
        if serve:
            from regrasp_sim.seeding import CasePool
            from regrasp_sim.service import Service, serve_into

            cases = cases_without(without or (), scenario, episodes, seed, CasePool.SERVICE)
            served = serve_into(out, Service(serve.absolute(), shadow=shadow), cases, spread)
            _show_service(output, served, out)
            return
        if shadow:
            raise UsageError("--shadow needs a model. Give --serve an exported folder.")
        report = None
        if like is not None:
            # A mistake in the rest of the request is told before the work of fitting.
            cases_without(without or (), scenario, episodes, seed)
            require_fittable(out)
            report = _fit(scenario, home, like, match or [], scale or [])
            show_fit(output, report)
        fit = report.fit if report else fit_beside(out)
        summary = simulate(scenario, out, episodes, seed, spread, without or (), fit)
        output.json(vars(summary) | (vars(report) if report else {"fit": fit}))
        _show_logs(output, summary, out, fit.release if fit else None)


def _show_logs(
    output: Output, summary: "SimulationSummary", out: Path, fitted_to: str | None
) -> None:
    failures = ", ".join(f"{count} {cause}" for cause, count in summary.failures.items())
    output.facts(
        {
            "Logs": f"{summary.logs} in {out}",
            "Failures": failures or "none",
            "Recoveries": f"{summary.recoveries_worked} worked, {summary.recoveries_failed} failed",
            "Fitted to": fitted_to and f"{fitted_to}, by [safety.fit] in the folder's profile",
        }
    )
    way_out = "Make it harsher or earlier, or make `in_trouble` notice it."
    output.warn([f'The fault "{cause}" caused no failure. {way_out}' for cause in summary.harmless])


def _fit(
    scenario: str, home: Path | None, pin: str, matches: list[str], scales: list[str]
) -> "FitReport":
    from regrasp.engine import compute
    from regrasp.report.pairing import Pairing
    from regrasp.storage.release import open_release
    from regrasp_sim.fitting.like import RealLogs, fit_scenario

    pairing, real = Pairing.parse(matches, scales), open_release(open_home(home), pin)
    with activity(f"Fitting {scenario} to {real.pin}"):
        return fit_scenario(scenario, RealLogs.of(real), pairing, compute.spread)


def _show_service(output: Output, served: "ServiceSummary", out: Path) -> None:
    output.json(served)
    counts = {"Takeovers": served.takeovers, "False alarms": served.false_alarms}
    output.facts({"Attempts": f"{served.attempts}, with their clips in {out}", **counts})
    rows = []
    for cause, failures in served.failures.items():
        named = ", ".join(f"{count} {name}" for name, count in served.named[cause].items())
        rows.append((cause, failures, named, served.recovered_alone[cause]))
    output.table("Failures", ("true cause", "met", "named", "recovered without the operator"), rows)
