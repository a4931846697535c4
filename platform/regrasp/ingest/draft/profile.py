"""The text of a drafted profile, section by section."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from regrasp.core.records import Log
from regrasp.core.roles import IMAGE_ROLES, Role, words_of
from regrasp.core.spelling import toml_key, toml_text
from regrasp.ingest.containers.exports import MISSING, descriptions_of
from regrasp.ingest.draft.column_roles import draft_column_roles
from regrasp.ingest.draft.left_out import kept_from_models_section, not_read_section
from regrasp.ingest.draft.reading import draft_reading
from regrasp.ingest.media.recordings import MEDIA_FORMAT
from regrasp.ingest.reader import search
from regrasp.ingest.survey import StreamSurvey, choose_rate_hz, survey_streams
from regrasp.profile.load import parse_profile

LINE_WIDTH = 100
MOST_STREAM_SECTIONS = 12
MOST_FLAGS_HINTED = 6

ATTEMPT_WORDS = {"attempt", "cycle", "episode", "trial"}
TAKEOVER_WORDS = {"takeover", "override", "manual", "deadman"}
NO_LABELLER = "by_example = false  # The export brings what the labeller said. True labels anew."
OF_AN_EXPORT = """\
# The export brings what the rules said. Without these two sections they label anew.
[rules]
use = []
[spatial]
views_hz = 0

# Its episodes passed the checks as they were recorded. Since then values have been held on a grid,
# and means and black frames stand in for what was missing. None of that is a defect.
[checks.severity]
frozen = "info"
saturation = "info"
blank_frames = "info"
unit_mismatch = "info"
calibration = "info"
no_geometry = "info"
"""


def draft_for(path: Path) -> str:
    """A profile for the logs at a path that runs as it is. What is only a hint is commented out."""
    reading = draft_reading(path)
    logs = reading.samples
    streams = survey_streams(logs)
    if all(log.format == MEDIA_FORMAT for log in logs):
        # A file states its own rate, and one that was saved at another is no defect.
        streams = [replace(stream, rate_hz=None) for stream in streams]
    is_export = any(log.format == "lerobot" for log in logs) and descriptions_of(path.resolve())
    if is_export:
        # The flags bear the channels' names, and so would be taken for those sensors.
        streams = [
            replace(stream, role=Role.STATE) if stream.name.split(".")[0] == MISSING else stream
            for stream in streams
        ]
    sections = [
        list(_heading(logs)),
        reading.section,
        ["[align]", f"rate_hz = {choose_rate_hz(logs):g}  # The steps per second that models see."],
        list(_streams_section(streams)),
        list(_episodes_section(streams)),
        list(_labels_section(streams, [*reading.labels, *([NO_LABELLER] if is_export else [])])),
        OF_AN_EXPORT.splitlines() if is_export else [],
        list(_privacy_section(streams)),
    ]
    profile = parse_profile(_joined(sections), f"the draft for {path}")
    sections.append(not_read_section(search(path, profile.logs).unread, logs, profile))
    sections.append(kept_from_models_section(logs, profile))
    return _joined(sections)


def _joined(sections: Iterable[Iterable[str]]) -> str:
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _heading(logs: Sequence[Log]) -> Iterator[str]:
    sample = "one log" if len(logs) == 1 else f"{len(logs)} of the logs"
    yield f"# A regrasp profile, drafted from {sample}. It runs as it is, and is yours to edit."
    yield "# Any key may be left out. docs/profile.md describes them all."
    yield "format = 1"


def _streams_section(streams: Sequence[StreamSurvey]) -> Iterator[str]:
    yield "# Correct a role that is wrong. Models do not see state, and ignore is not stored."
    yield "# With `required = true`, an episode that lacks the stream is quarantined."
    roles = f"Roles: {', '.join(Role)}."
    yield from textwrap.wrap(roles, LINE_WIDTH, initial_indent="# ", subsequent_indent="#   ")
    if len(streams) > MOST_STREAM_SECTIONS:
        yield "[streams]"
        for stream in streams:
            keys = ", ".join(_stream_keys(stream, commented=False))
            yield f"{toml_key(stream.name)} = {{ {keys} }}  # {_describe(stream)}"
        return
    for position, stream in enumerate(streams):
        if position:
            yield ""
        yield f"[streams.{toml_key(stream.name)}]  # {_describe(stream)}"
        yield from _stream_keys(stream)


def _describe(stream: StreamSurvey) -> str:
    if stream.role is None:
        return "Its role differs between logs, so each keeps its own."
    channels = "1 channel" if len(stream.channels) == 1 else f"{len(stream.channels)} channels"
    return f"{toml_text(stream.type)[1:-1]}, {channels}"


def _stream_keys(stream: StreamSurvey, commented: bool = True) -> Iterator[str]:
    # A stream may be ignored only because it could not be read, which the profile can yet mend.
    if stream.role and (stream.channels or stream.role is not Role.IGNORE):
        yield f'role = "{stream.role}"'
    if stream.role is Role.SIGNAL and (roles := draft_column_roles(stream.name, stream.channels)):
        if commented:
            yield "# It holds several sensors. These roles of its columns come from their names."
        for pattern, role in roles.items():
            yield f'roles.{toml_key(pattern)} = "{role}"'
    if stream.rate_hz:
        yield f"rate_hz = {stream.rate_hz:g}"
    leaking = {*stream.counters, *stream.fault_flags, *stream.success_flags}
    if leaking and stream.role is not Role.STATE:
        if commented:
            yield "# These only count up, or state the answer, so models must not see them."
        yield f"exclude = {_list(channel for channel in stream.channels if channel in leaking)}"


def _episodes_section(streams: Sequence[StreamSurvey]) -> Iterator[str]:
    words = {channel: words_of(channel) for stream in streams for channel in stream.channels}
    markers = [name for name, own in words.items() if own & ATTEMPT_WORDS and "duty" not in own]
    yield "[episodes]"
    yield '# Each log is one attempt, unless cut by "column", "topic", "labels" or "idle".'
    if markers:
        yield '# by = "column"'
        yield f"# column = {toml_text(markers[0])}"
    else:
        yield '# by = "idle"'


def _labels_section(streams: Sequence[StreamSurvey], stated: Sequence[str]) -> Iterator[str]:
    uses = Counter(channel for stream in streams for channel in stream.channels)

    def reference(stream: StreamSurvey, channel: str) -> str:
        is_plain = uses[channel] == 1 and len(stream.channels) > 1
        return channel if is_plain else f"{stream.name}:{channel}"

    faults = [reference(stream, flag) for stream in streams for flag in stream.fault_flags]
    successes = [reference(stream, flag) for stream in streams for flag in stream.success_flags]
    states = [stream.name for stream in streams if stream.role is Role.STATE]
    yield "[labels]"
    yield from stated
    yield "# A labels.csv beside the logs is always read. Labels can also come from:"
    yield '# folder = "outcome"  # The name of each log\'s folder.'
    if faults:
        causes = [f"{toml_key(flag)} = {_cause(flag)}" for flag in faults[:MOST_FLAGS_HINTED]]
        yield f"# failures = {{ {', '.join(causes)} }}"
    if successes:
        yield f"# success = {toml_text(successes[0])}"
    if takeover := _takeover_among(streams):
        yield f"# takeover = {toml_text(takeover)}  # On while an operator has control."
    yield f"# columns = {{ phase = {toml_text(states[0] if states else 'state')} }}"


def _takeover_among(streams: Sequence[StreamSurvey]) -> str | None:
    """A flag that is named for it, or else a joystick. LeRobot's own flag needs no line."""
    for stream in streams:
        if words_of(stream.name) & TAKEOVER_WORDS:
            return stream.name
        if named := [name for name in stream.channels if words_of(name) & TAKEOVER_WORDS]:
            return f"{stream.name}:{named[0]}"
    return next((stream.name for stream in streams if stream.type.endswith("/Joy")), None)


def _cause(flag: str) -> str:
    name = flag.removesuffix(":data").removesuffix(":value").rpartition("/")[2]
    return toml_text(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _privacy_section(streams: Sequence[StreamSurvey]) -> Iterator[str]:
    cameras = [stream.name for stream in streams if stream.role in IMAGE_ROLES]
    microphones = [stream.name for stream in streams if stream.role is Role.AUDIO]
    dropped = [stream.name for stream in streams if stream.role in (Role.GPS, Role.TEXT)]
    if cameras or microphones or dropped:
        yield "[privacy]"
    if cameras:
        yield '# level = "strict"  # Also masks people and screens, and is slower.'
        yield f"# no_people = {_list(cameras[:1])}  # Cameras to store unmasked."
    if microphones:
        first = _list(microphones[:1])
        yield f"# no_speech = {first}  # Microphones that never hear speech. Keeps their spectrum."
    if dropped:
        yield f"# keep = {_list(dropped[:1])}  # Places and free text to store as they are."


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(map(toml_text, names))}]"
