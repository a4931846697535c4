"""Commands that run the flow or look at it: run, check, status and ui."""

import signal
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp_jobs.cli.models import show_card, show_gates, show_scores
from regrasp_jobs.cli.options import AcceptMissing, AsJson, HomePath, Logs, Name, ProfilePath
from regrasp_jobs.cli.output import ANSWER_IS_NO, Output, answering, clock_time
from regrasp_jobs.steps import ASSET_OF_STEP

if TYPE_CHECKING:
    from regrasp.flow.status import Status


def run(
    logs: Logs,
    name: Name = None,
    profile: ProfilePath = None,
    until: Annotated[
        str, Option(metavar="STEP", help=f"Stop after this step: {', '.join(ASSET_OF_STEP)}.")
    ] = "gate",
    accept_missing: AcceptMissing = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Turn logs into a release and a registered model. Only what changed is redone."""
    with answering(as_json) as output:
        last_asset = _asset_of(until)
        from regrasp.flow.gate import last_screening
        from regrasp.flow.naming import folder_for
        from regrasp.flow.profiles import set_up_profile
        from regrasp.flow.state import State
        from regrasp.flow.status import status_of
        from regrasp.flow.train import Training
        from regrasp.registry.history import history_of
        from regrasp.registry.screening import caution_about
        from regrasp.storage.home import Home
        from regrasp_jobs.launch import run_flow

        own = folder_for(Home.at(home), logs, name)
        with own.lock():
            folder, notices = set_up_profile(own, logs, profile)
            outcome = run_flow(folder, last_asset, accept_missing=accept_missing)
        done, status = outcome.materialised, status_of(folder)
        status = replace(status, warnings=[*notices, *status.warnings])
        training = Training.newest(State(folder)) if "release" in done else None
        entry = training.registered() if training and "registration" in done else None
        screening = last_screening(folder.home, entry) if entry else None
        if entry and (standing := history_of(folder)).rejection(entry.reference):
            caution = str(caution_about(standing, entry.reference))
            status = replace(status, warnings=[caution, *status.warnings])
        card = training.card() if training and "model" in done else None
        answer = {
            "release": training.release.pin if training else None,
            "digest": training.release.digest if training else None,
            "model": entry.reference if entry else None,
            "candidate": bool(screening and screening.is_candidate),
            "gates": screening.gates if screening else (),
            "compared": card.candidates if card else (),
            "limits": card.limits if card else (),
            "why_no_model": training.why_no_model() if training else None,
            "episodes": training.release.manifest.episodes if training else status.episodes,
            "quarantined": len(status.quarantined),
            "failed_checks": status.failed_checks if "quality" in done else [],
            "report": status.report if "quality" in done else None,
            "logs": outcome.logs,
        }
        output.json(answer | {"refused": status.refused, "warnings": status.warnings})
        output.facts(
            {
                "Profile": own.profile_file,
                "Logs": ", ".join(f"{count} {kind}" for kind, count in outcome.logs.items()),
                "Episodes": f"{answer['episodes']}, and {answer['quarantined']} quarantined",
                "Report": answer["report"],
                "Release": answer["release"],
                "Model": answer["model"],
                "No model": answer["why_no_model"],
            }
        )
        if card:
            show_card(output, card)
        if training and "evaluation" in done:
            show_scores(output, training.evaluate())
        show_gates(output, screening.gates if screening else ())
        _show_left_out(output, status)
        home_option = f" --home {home}" if home else ""
        output.say(f"\nTo see this run in Dagster and MLflow: regrasp ui{home_option}")
        if answer["failed_checks"]:
            raise Exit(ANSWER_IS_NO)


def check(
    logs: Logs,
    name: Name = None,
    profile: ProfilePath = None,
    accept_missing: AcceptMissing = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Find defects of sensors, clocks and labels, and make no release. Exits 1 on an error."""
    with answering(as_json) as output:
        from regrasp.flow.check import named_findings
        from regrasp.flow.naming import folder_for
        from regrasp.flow.profiles import set_up_profile
        from regrasp.flow.state import State
        from regrasp.flow.status import status_of
        from regrasp.storage.home import Home
        from regrasp_jobs.launch import run_flow

        own = folder_for(Home.at(home), logs, name)
        with own.lock():
            folder, notices = set_up_profile(own, logs, profile, is_trial=True)
            run_flow(folder, ASSET_OF_STEP["check"], accept_missing=accept_missing)
        status, findings = status_of(folder), named_findings(State(folder))
        warnings = [*notices, *status.warnings]
        verdict = {"findings": findings, "failed_checks": status.failed_checks}
        output.json(verdict | {"report": status.report, "warnings": warnings})
        errors = sum(finding["severity"] == "error" for finding in findings)
        output.facts(
            {
                "Logs": status.logs,
                "Episodes": f"{status.episodes}, of which {len(status.quarantined)} quarantined",
                "Findings": f"{len(findings)}, of which {errors} are errors",
                "Report": status.report,
            }
        )
        columns = ("severity", "kind", "log", "stream")
        rows = [
            (*(each[column] for column in columns), clock_time(each["start_ns"]), each["message"])
            for each in findings
        ]
        output.table("Findings", (*columns, "from", "message"), rows)
        output.warn([*warnings, *status.failed_checks])
        if errors or status.failed_checks:
            raise Exit(ANSWER_IS_NO)


def status(
    name: Annotated[str | None, Argument(help="One profile. Default: all.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Show what came in, what was refused or quarantined, and the newest release and model."""
    with answering(as_json) as output:
        from regrasp.flow.status import status_of
        from regrasp.storage.home import Home

        chosen = Home.at(home)
        statuses = [
            status_of(chosen.existing(each)) for each in ([name] if name else chosen.names())
        ]
        output.json({"home": chosen.path, "profiles": statuses})
        if not statuses:
            output.say(f"{chosen.path} holds no profile yet. Start with `regrasp run LOGS`.")
        for each in statuses:
            output.facts(
                {
                    "Profile": each.name,
                    "Source": each.source,
                    "Logs": f"{each.logs}, of which {len(each.refused)} refused",
                    "Episodes": f"{each.episodes}, of which {len(each.quarantined)} quarantined",
                    "Report": each.report,
                    "Release": each.release or "none",
                    "Model": each.model or "none",
                    "Champion": each.champion,
                    "No model": each.why_no_model,
                }
            )
            _show_left_out(output, each)
            output.say()


def ui(
    port: Annotated[
        int | None,
        Option(min=1, max=65533, help="Dagster's port, at first 3000. The next two are used too."),
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Serve Dagster, MLflow and the reports of this home on 127.0.0.1, until interrupted."""
    with answering(as_json) as output:
        from regrasp.storage.home import Home
        from regrasp_assets.links import Links
        from regrasp_jobs.servers import serving

        links = Links(Home.at(home), port) if port else Links.of(Home.at(home))
        # SIGINT too: a shell's background job ignores it, and the servers would inherit that.
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, signal.default_int_handler)
        output.say("Starting...", "dim")
        try:
            with serving(links) as servers:
                output.json({"dagster": links.dagster, "mlflow": links.mlflow})
                output.facts({"Dagster": links.dagster, "MLflow": links.mlflow})
                output.say("Ctrl-C stops them.", "dim")
                while all(server.poll() is None for server in servers):
                    time.sleep(1)
                raise RegraspError(f"A server stopped. See {links.home.path / 'ui.log'}.")
        except KeyboardInterrupt:
            output.say("Stopped.")


def _asset_of(step: str) -> str:
    """The asset that a step makes. The asset's own name will do too."""
    spelled = step.lower().replace("-", "")
    asset = ASSET_OF_STEP.get(spelled, spelled)
    if asset not in ASSET_OF_STEP.values():
        raise UsageError(
            f'There is no step "{step}". Choose from: {list_choices(step, ASSET_OF_STEP)}.'
        )
    return asset


def _show_left_out(output: Output, status: "Status") -> None:
    output.table(
        "Refused", ("log", "reason"), ((each.name, each.reason) for each in status.refused)
    )
    quarantined = [(each.log, each.episode_id, each.reason) for each in status.quarantined]
    output.table("Quarantined", ("log", "episode", "reason"), quarantined)
    output.warn(status.warnings)
    for failure in status.failed_checks:
        output.say(f"Training is stopped by a failed check. {failure}", "red")
