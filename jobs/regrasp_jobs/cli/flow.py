"""Commands that run the flow or look at it: run, check, status and ui."""

import os
import signal
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from regrasp.core.errors import RegraspError
from regrasp.core.progress import announced
from regrasp_jobs.cli.models import show_card, show_gates, show_scores
from regrasp_jobs.cli.options import (
    AcceptMissing,
    AsJson,
    HomePath,
    Logs,
    Name,
    ProfilePath,
    open_home,
)
from regrasp_jobs.cli.output import ANSWER_IS_NO, Output, answering, clock_time
from regrasp_jobs.cli.stopping import leave_signals_to_the_command

if TYPE_CHECKING:
    from regrasp.engine.results import Results
    from regrasp.flow.status import Status
    from regrasp.storage.home import ProfileFolder
    from regrasp_jobs.launch import Outcome


def run(
    logs: Logs,
    name: Name = None,
    profile: ProfilePath = None,
    until: Annotated[
        str, Option(metavar="STEP", help="Stop after this step or asset, such as check or release.")
    ] = "gate",
    accept_missing: AcceptMissing = False,
    redo: Annotated[
        list[str] | None,
        Option(
            metavar="DAY_OR_NAME",
            help="Work on some logs again: a day in UTC, FIRST..LAST, or a pattern of names.",
        ),
    ] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Turn logs into a release and a registered model. Only what changed is redone."""
    with answering(as_json) as output:
        own, outcome, notices = run_logs(
            logs, name, profile, home, until, accept_missing, redo=redo or ()
        )
        from regrasp.flow import steps
        from regrasp.flow.status import status_of
        from regrasp.registry.history import caution_about, history_of
        from regrasp.releases.step import RELEASE

        done, status = outcome.materialised, status_of(outcome.results)
        release, trained = outcome.made(RELEASE), outcome.made(steps.MODEL)
        entry, screening = outcome.made(steps.REGISTRATION), outcome.made(steps.SCREENING)
        if entry and (history := history_of(own)).rejection(entry.reference):
            notices.insert(0, str(caution_about(history, entry.reference)))
        status = replace(status, warnings=[*notices, *status.warnings])
        card = trained.card if trained else None
        answer = {
            "release": release.pin if release else None,
            "digest": release.digest if release else None,
            "model": entry.reference if entry else None,
            "candidate": bool(screening and screening.is_candidate),
            "gates": screening.gates if screening else (),
            "compared": card.candidates if card else (),
            "limits": card.limits if card else (),
            "why_no_model": status.why_no_model if release else None,
            "episodes": release.episodes if release else status.episodes,
            "quarantined": len(status.quarantined),
            "failed_checks": status.failed_checks if "quality" in done else [],
            "report": status.report if "report" in done else None,
            "logs": outcome.logs,
            "masked": status.masked,
        }
        output.json(answer | {"refused": status.refused, "warnings": status.warnings})
        output.facts(
            {
                "Profile": own.profile_file,
                "Logs": ", ".join(f"{count} {kind}" for kind, count in outcome.logs.items()),
                "Episodes": f"{answer['episodes']}, and {answer['quarantined']} quarantined",
                "Report": answer["report"],
                "In service": _service_page(outcome.results),
                "Release": answer["release"],
                "Model": answer["model"],
                "No model": answer["why_no_model"],
            }
        )
        if card:
            show_card(output, card)
        if evaluation := outcome.made(steps.EVALUATION):
            show_scores(output, evaluation)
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
        _, outcome, notices = run_logs(
            logs, name, profile, home, "check", accept_missing, is_trial=True
        )
        from regrasp.check.steps import named_findings
        from regrasp.flow.status import status_of

        status, findings = status_of(outcome.results), named_findings(outcome.results)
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
        _show_masked(output, status)
        columns = ("severity", "kind", "log", "stream")
        rows = [
            (*(row[column] for column in columns), clock_time(row["start_ns"]), row["message"])
            for row in findings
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
        from regrasp.engine.results import Results
        from regrasp.flow.status import status_of
        from regrasp.storage.release import all_folders

        chosen = open_home(home)
        statuses = [
            status_of(Results(chosen.existing(profile)))
            for profile in ([name] if name else chosen.names())
        ]
        output.json({"home": chosen.path, "profiles": statuses})
        if not statuses:
            way_on = "Start with `regrasp run LOGS`."
            if all_folders(chosen):
                way_on = "`regrasp dataset list` and `regrasp models` show what was unpacked."
            output.say(f"{chosen.path} holds no profile yet. {way_on}")
        for shown in statuses:
            output.facts(
                {
                    "Profile": shown.name,
                    "Source": shown.source,
                    "Logs": f"{shown.logs}, of which {len(shown.refused)} refused",
                    "Episodes": f"{shown.episodes}, of which {len(shown.quarantined)} quarantined",
                    "Report": shown.report,
                    "In service": _service_page(Results(chosen.existing(shown.name))),
                    "Release": shown.release or "none",
                    "Model": shown.model or "none",
                    "Champion": shown.champion,
                    "No model": shown.why_no_model,
                }
            )
            _show_left_out(output, shown)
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
        from regrasp_assets.links import Links
        from regrasp_jobs.servers import serving

        links = Links(open_home(home), port) if port else Links.of(open_home(home))
        leave_signals_to_the_command()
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


def run_logs(
    logs: Path,
    name: str | None,
    profile: Path | None,
    home: Path | None,
    until: str,
    accept_missing: bool,
    *,
    is_trial: bool = False,
    redo: Sequence[str] = (),
) -> tuple["ProfileFolder", "Outcome", list[str]]:
    """The profile's own folder, the run's outcome, and what to tell the user of its settings."""
    from regrasp.engine import pool

    # Workers import while this process does. A home's first run is sure to need them both.
    if not os.environ.get("RAY_ADDRESS"):
        pool.start_one("regrasp.flow.steps", "pandas")
    if not open_home(home).names():
        pool.warm_up("regrasp.check.validation")
    from regrasp.engine.extensions import refuse_plugins_among
    from regrasp.engine.graph import registered_graph
    from regrasp.engine.results import Results
    from regrasp.flow.profiles import check_inputs, folder_for, set_up_profile
    from regrasp.flow.redo import chosen_logs, mark_for_redoing
    from regrasp_jobs.launch import run_flow

    refuse_plugins_among(logs, with_profile=True)
    steps = registered_graph().until(until)
    own = folder_for(open_home(home), logs, name)
    if redo:
        chosen_logs(Results(own), redo)
    with own.lock().after(lambda: check_inputs(own, logs, profile)):
        with announced("profile"):
            folder, notices = set_up_profile(own, logs, profile, is_trial=is_trial)
        notices += [mark_for_redoing(Results(folder), redo)] if redo else []
        return own, run_flow(folder, steps, accept_missing=accept_missing), notices


def _service_page(results: "Results") -> Path | None:
    """The page of the models in service, once a node's clips have come in."""
    from regrasp.ingest.journal.step import JOURNALS
    from regrasp_fleet.service.step import SERVICE_PAGE

    page = SERVICE_PAGE.path(results.folder)
    return page if page.exists() and any(results.records(JOURNALS).values()) else None


def _show_masked(output: Output, status: "Status") -> None:
    from regrasp.deidentify.shares import kinds_in_words, percent

    rows = [
        (
            camera.stream,
            percent(camera.masked_share),
            percent(camera.worst_frame_share),
            kinds_in_words(camera.masked_as),
            "" if camera.treatment == "masked" else camera.treatment,
        )
        for camera in status.masked
    ]
    output.table("Pixels masked", ("camera", "mean", "worst frame", "as", ""), rows)


def _show_left_out(output: Output, status: "Status") -> None:
    _show_masked(output, status)
    output.table("Refused", ("log", "reason"), ((log.name, log.reason) for log in status.refused))
    quarantined = [(row.log, row.episode_id, row.reason) for row in status.quarantined]
    output.table("Quarantined", ("log", "episode", "reason"), quarantined)
    output.warn(status.warnings)
    for failure in status.failed_checks:
        output.say(f"Training is stopped by a failed check. {failure}", "red")
