"""Read a raw log's journal, and take what is personal out of its events."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from regrasp.core.journal import EVENT, FORMAT, JOURNAL, ClipBegan, Event, Verdict
from regrasp.core.records import Finding, Label, Log
from regrasp.core.units import NS_PER_S, counted
from regrasp.privacy.personal import is_nobody
from regrasp.privacy.screen import without_own_streams
from regrasp.privacy.scrub import Stated, scrub_labels
from regrasp.privacy.stand_ins import pseudonym
from regrasp.profile.privacy import PrivacySettings, is_listed

FINDING = "journal"
LATEST_NS = 2**63 - 1
SHORTEST_CLIP_NS = NS_PER_S
KINDS_OF_TEXT = {
    "by": "reviewer",
    "cause": "failure",
    "recovery": "recovery",
    "robot": "group",  # By default it is the name of a computer, which may be its owner's.
    **dict.fromkeys(("session", "model", "release", "digest", "export_sha256"), "robot"),
    **dict.fromkeys(("zone", "what", "channels", "streams"), "object"),
}
"""Each field of text is filtered as the value of a label of this kind."""
NUMBERED_NAME, HASH = r"[\w.-]{1,64}[/@]\d+", r"[0-9a-f-]{8,}"
OWN_NAMES = {
    **dict.fromkeys(("model", "release"), re.compile(NUMBERED_NAME)),
    **dict.fromkeys(("session", "digest", "export_sha256"), re.compile(HASH)),
}
"""What regrasp itself makes stays, even if a profile is called as a person might be."""
LISTS = ("channels", "streams")


@dataclass(frozen=True)
class Journal:
    """The events that could be read, of which the first is a `ClipBegan`, and what could not."""

    events: Sequence[Event] = ()
    findings: Sequence[Finding] = ()


def read_journal(log: Log) -> Journal:
    if JOURNAL not in log.streams:
        return Journal()
    rows = [
        {name: value for name, value in row.items() if value is not None}
        for row in log.streams[JOURNAL].to_pylist()
    ]
    formats = (row.get("format") for row in rows if row.get("event") == "clip")
    if newer := [stated for stated in formats if isinstance(stated, int) and stated > FORMAT]:
        return _unused(
            f"is of format {newer[0]}, and this regrasp reads up to {FORMAT}", "Upgrade regrasp."
        )
    events = list(_valid_events(rows))
    starts = [event for event in events if isinstance(event, ClipBegan)]
    if len({start.session for start in starts}) != 1:
        cause = "holds several sessions" if starts else "does not say which session it is of"
        return _unused(cause, "Bring the clips as the node wrote them, neither cut nor joined.")
    findings = [_as_damage(finding) for finding in log.warnings if _is_loss(finding)]
    if lost := len(rows) - len(events):
        message = (
            f"Its journal has {counted(lost, 'event')} that cannot be understood, among "
            f"{len(rows):,}. The alarms or verdicts in those are lost. Copy the clip again."
        )
        findings.append(Finding(FINDING, "warning", message, value=lost))
    return Journal([starts[0], *(event for event in events if event is not starts[0])], findings)


def has_readings(clip: Log) -> bool:
    """A late verdict may come while the robot is silent, and then has a clip to itself."""
    sensed = without_own_streams(clip)
    if not any(map(len, sensed.streams.values())):
        return False
    return sensed.span_ns[1] - sensed.span_ns[0] >= SHORTEST_CLIP_NS


def scrub_events(
    events: Sequence[Event], log: Log, settings: PrivacySettings, secret: bytes, stated: Stated
) -> list[Event]:
    """The events with stand-ins. The names of the log's own streams and channels stay."""
    if not events:
        return []
    own = {*log.streams}
    own.update(f"{stream}:{name}" for stream in log.streams for name in log.channels(stream))
    typed = sorted({text for event in events for text in _doubtful_texts(event, own)})
    kinds = KINDS_OF_TEXT | ({"robot": "robot"} if is_listed("robot", settings.keep) else {})
    labels = [Label(kinds[field], text) for field, text in typed]
    scrubbed = scrub_labels(labels, settings, secret, stated)
    stored = {key: label.value for key, label in zip(typed, scrubbed, strict=True)}
    for name in (text for field, text in typed if field == "by"):
        stored["by", name] = "" if is_nobody(name) else pseudonym(name, secret)

    def cleaned(event: Event) -> Event:
        texts = {
            field: ",".join(stored.get((field, part), part) for part in parts)
            for field, parts in _texts(event).items()
        }
        return event.model_copy(update=texts)

    return list(map(cleaned, events))


def reviewers_in(events: Sequence[Event]) -> set[str]:
    return {event.by for event in events if isinstance(event, Verdict) and event.by}


def _texts(event: Event) -> dict[str, list[str]]:
    return {
        field: value.split(",") if field in LISTS else [value]
        for field, value in vars(event).items()
        if field in KINDS_OF_TEXT and value
    }


def _doubtful_texts(event: Event, channels: Collection[str]) -> Iterator[tuple[str, str]]:
    for field, parts in _texts(event).items():
        for part in parts:
            is_own = field in OWN_NAMES and OWN_NAMES[field].fullmatch(part)
            if not (is_own or (field in LISTS and part in channels)):
                yield field, part


def _valid_events(rows: Sequence[dict[str, Any]]) -> Iterator[Event]:
    for row in rows:
        with suppress(ValidationError):
            event = EVENT.validate_python(row)
            numbers = (value for value in vars(event).values() if isinstance(value, int))
            if all(0 <= number <= LATEST_NS for number in numbers):
                yield event


def _is_loss(finding: Finding) -> bool:
    return finding.stream == JOURNAL and finding.kind == "undecodable"


def _as_damage(finding: Finding) -> Finding:
    message = f"Some events of its journal are lost, with any verdict in them. {finding.message}"
    return Finding(FINDING, "warning", message, value=finding.value)


def _unused(cause: str, advice: str) -> Journal:
    message = (
        f"Its journal {cause}, so the log is used without its alarms, verdicts and recoveries. "
        f"{advice}"
    )
    return Journal((), [Finding(FINDING, "warning", message)])
