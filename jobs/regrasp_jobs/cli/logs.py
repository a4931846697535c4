"""Commands on raw logs: inspect, init and redact."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from regrasp.core.errors import UnreadableLogError, UsageError
from regrasp.core.progress import activity, announced, track
from regrasp.core.units import NS_PER_S
from regrasp_jobs.cli.options import AsJson, HomePath, Logs, Name, ProfilePath, open_home
from regrasp_jobs.cli.output import ANSWER_IS_NO, Output, answering, clock_time

if TYPE_CHECKING:
    from regrasp.core.records import Log

MOST_LOGS_IN_DETAIL = 3
MOST_LISTED = 50


def inspect(
    path: Logs, profile: ProfilePath = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Show what a file or folder holds. Stores nothing."""
    with answering(as_json) as output:
        from regrasp.flow.profiles import profile_beside
        from regrasp.ingest.own_output import passed_over_notice
        from regrasp.ingest.reader import read, search
        from regrasp.privacy.screen import screen
        from regrasp.profile.load import load_profile
        from regrasp.profile.model_inputs import kept_from_models_in
        from regrasp.profile.schema import Profile
        from regrasp.storage.outages import raise_if_outage
        from regrasp.storage.places import readable

        chosen = profile or profile_beside(path)
        settings = load_profile(chosen) if chosen else Profile()
        found = search(path, settings.logs)
        sources, passed_over = found.sources, passed_over_notice(found.own_output)
        logs = []
        refused = [{"name": name, "reason": reason} for name, reason in found.unlisted.items()]
        for source in track(sources, "Reading", len(sources)):
            try:
                log = read(source, settings.logs)
                findings = screen(log, settings).warnings
                log = replace(settings.assign_roles(log), warnings=findings)
                logs.append(
                    _describe(log) | {"kept_from_models": kept_from_models_in(log, settings)}
                )
            except (UnreadableLogError, OSError) as error:
                raise_if_outage(error)
                refused.append({"name": source.name, "reason": str(error)})
        if not sources:
            is_one_file = path.is_file() and found.unread
            reason = str(found.unread[0]) if is_one_file else "It holds no log in a known format."
            refused.append({"name": readable(path.name), "reason": reason})
        passed = {"not_read": found.unread, "own_output": found.own_output}
        output.json({"logs": logs, "refused": refused, **passed})
        _show_logs(output, logs)
        output.warn([*passed_over, *(found.layout.doubt if found.layout else ())])
        rows = ((unread.name, unread.files, f"It {unread.reason}") for unread in found.unread)
        output.table("Not read", ("name", "files", "reason"), rows, limit=MOST_LISTED)
        output.table("Refused", ("log", "reason"), (list(refusal.values()) for refusal in refused))
        if not logs:
            raise Exit(ANSWER_IS_NO)


def init(
    logs: Logs,
    name: Name = None,
    out: Annotated[Path | None, Option(help="Write it here instead of in the home.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a profile that exists.")] = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Draft a commented regrasp.toml from the logs."""
    with answering(as_json) as output:
        from regrasp.flow.profiles import folder_for
        from regrasp.ingest.draft.profile import draft_for
        from regrasp.profile.schema import PROFILE_FILE
        from regrasp.storage.stored import write_whole

        target = out or folder_for(open_home(home), logs, name).profile_file
        if target.is_dir():
            target /= PROFILE_FILE
        if target.exists() and not force:
            raise UsageError(f"{target}: exists already. Edit it, or replace it with --force.")
        with announced("Drafting the profile"):
            text = draft_for(logs)
        write_whole(target, text.encode())
        output.json({"profile": target, "text": text})
        output.say(text)
        options = (f" --name {name}" if name else "") + (f" --profile {target}" if out else "")
        output.say(f"Written to {target}. Edit it, then: regrasp run {logs}{options}", "bold")


def redact(
    source: Annotated[Path, Argument(metavar="IN", help="An image, a video, or a folder of them.")],
    target: Annotated[Path, Argument(metavar="OUT", help="Where the masked copy goes.")],
    level: Annotated[
        Literal["standard", "strict"] | None,
        Option(help="standard masks faces, text and plates; strict adds people and screens."),
    ] = None,
    profile: Annotated[Path | None, Option(help="Take zones and level from a profile.")] = None,
    as_json: AsJson = False,
) -> None:
    """De-identify plain images and videos, keeping their names and formats."""
    with answering(as_json) as output:
        from regrasp.deidentify.files import redact_path, unused_zones
        from regrasp.profile.load import load_profile
        from regrasp.profile.schema import Profile

        settings = (load_profile(profile) if profile else Profile()).privacy
        if level == "standard" and settings.people == "silhouettes":
            raise UsageError(f"{profile}: its silhouettes need level strict. Leave out --level.")
        settings = settings.model_copy(update={"level": level or settings.level})
        with activity("Masking") as show:
            results = redact_path(source, target, settings, lambda file: show(f"at {file}"))
        unused = unused_zones(results, settings)
        output.json({"files": results, "warnings": unused})
        rows = [
            (file.name, file.status, file.frames, file.reason or file.masked) for file in results
        ]
        output.table(f"Written to {target}", ("file", "status", "frames", ""), rows)
        output.warn([*unused, *(file.warning for file in results if file.warning)])
        if any(file.status == "failed" for file in results):
            raise Exit(ANSWER_IS_NO)


def _describe(log: "Log") -> dict[str, Any]:
    streams = [_describe_stream(log, name) for name in log.streams]
    start_ns, end_ns = log.span_ns
    return {
        "name": log.name,
        "format": log.format,
        "start_ns": start_ns,
        "end_ns": end_ns,
        "streams": streams,
        "warnings": [f"{warning.kind}: {warning.message}" for warning in log.warnings],
    }


def _describe_stream(log: "Log", name: str) -> dict[str, Any]:
    times = log.times(name)
    return {
        "name": name,
        "type": log.types[name],
        "role": log.roles[name],
        "count": len(times),
        "start_ns": int(times[0]) if len(times) else None,
        "end_ns": int(times[-1]) if len(times) else None,
        "channels": log.channels(name),
    }


def _show_logs(output: Output, logs: list[dict[str, Any]]) -> None:
    from regrasp.profile.model_inputs import merge_kept

    header = ("log", "format", "start", "seconds", "streams", "messages")
    output.table(f"Logs: {len(logs)}", header, map(_log_row, logs), limit=MOST_LISTED)
    for log in logs if len(logs) <= MOST_LOGS_IN_DETAIL else logs[:1]:
        header = ("stream", "type", "role", "messages", "Hz", "channels")
        output.table(f"Streams of {log['name']}", header, map(_stream_row, log["streams"]), None)
    merged = merge_kept(kept for log in logs for kept in log["kept_from_models"])
    rows = ((kept.stream, kept.some_channels, kept.reason) for kept in merged)
    output.table("Kept from models", ("stream", "columns", "each"), rows, limit=MOST_LISTED)
    output.warn([f"{log['name']}: {warning}" for log in logs for warning in log["warnings"]])


def _log_row(log: dict[str, Any]) -> tuple[object, ...]:
    start, seconds = clock_time(log["start_ns"]), f"{_seconds(log):.1f}"
    messages = sum(stream["count"] for stream in log["streams"])
    return log["name"], log["format"], start, seconds, len(log["streams"]), messages


def _stream_row(stream: dict[str, Any]) -> tuple[object, ...]:
    count, channels = stream["count"], stream["channels"]
    rate = f"{(count - 1) / _seconds(stream):.4g}" if _seconds(stream) else ""
    names = ", ".join(channels) if len(channels) < 3 else f"{len(channels)}: {channels[0]}, ..."
    return stream["name"], stream["type"], stream["role"], count, rate, names


def _seconds(span: dict[str, Any]) -> float:
    return float((span["end_ns"] or 0) - (span["start_ns"] or 0)) / NS_PER_S
