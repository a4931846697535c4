"""Drafts a commented profile from a few logs that stand for a folder."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import TypeVar

from regrasp.core.errors import RegraspError, UnreadableLogError
from regrasp.core.records import Log, group_by
from regrasp.core.roles import IMAGE_ROLES, Role, words_of
from regrasp.core.spelling import toml_key, toml_text
from regrasp.ingest.reader import find_logs, read
from regrasp.ingest.source import LogSource
from regrasp.ingest.survey import StreamSurvey, choose_rate_hz, survey_streams
from regrasp.ingest.tables.formats import TABLE_FORMAT_NAMES
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import raise_if_outage, suppress_damage

LINE_WIDTH = 100
MOST_STREAM_SECTIONS = 12
MOST_FLAGS_HINTED = 6

ATTEMPT_WORDS = {"attempt", "cycle", "episode", "trial"}

MOST_FOLDERS = 20
MOST_LOGS_TRIED_IN_A_FOLDER = 30
MOST_BYTES = 2**30
PATIENCE = 4
"""How many logs that bring no new stream are read for each that does."""


Item = TypeVar("Item")

MOST_STREAMS = 32
NAME_BREAK = re.compile(r"[/_. -]")
STREAM_ENDING = re.compile(r"[\w .-]+\.\w+")


def draft_for(path: Path) -> str:
    """A commented profile for the logs at a path, from a sample of them."""
    sources = find_logs(path)
    if not sources:
        raise RegraspError(f"{path}: holds no log. `regrasp inspect` shows what it does hold.")
    settings = LogSettings(pattern=_guess_pattern(sources))
    if settings.pattern:
        sources = find_logs(path, settings)
    try:
        samples = _read_samples(sources, settings) or [read(sources[0], settings)]
    except UnreadableLogError as error:
        raise RegraspError(f"{path}: no log could be read. The first: {error}") from error
    return _draft_profile(samples, str(path.resolve()), settings.pattern)


def _draft_profile(logs: Sequence[Log], source: str, pattern: str | None = None) -> str:
    """The text of a profile that runs as it is. What is only a guess is commented out."""
    streams = survey_streams(logs)
    sections = [
        _heading(logs),
        _logs_section(logs, source, pattern),
        ["[align]", f"rate_hz = {choose_rate_hz(logs):g}  # The steps per second that models see."],
        _streams_section(streams),
        _episodes_section(streams),
        _labels_section(streams),
        _privacy_section(streams),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _heading(logs: Sequence[Log]) -> Iterator[str]:
    sample = "one log" if len(logs) == 1 else f"{len(logs)} of the logs"
    yield f"# A regrasp profile, drafted from {sample}. It runs as it is, and is yours to edit."
    yield "# Any key may be left out. docs/profile.md describes them all."
    yield "format = 1"


def _logs_section(logs: Sequence[Log], source: str, pattern: str | None) -> Iterator[str]:
    yield "[logs]"
    yield f"source = {toml_text(source)}"
    if pattern:
        yield "# Tables that differ only in {stream} are one log. Other tables are left out."
        yield f"pattern = {toml_text(pattern)}"
    elif _workbooks_repeat_csv(logs):
        yield 'pattern = "*.csv"  # The workbooks hold the same recordings again.'
    elif any(log.format in TABLE_FORMAT_NAMES for log in logs):
        yield '# pattern = "{log}_{stream}.csv"  # If several files make one recording.'


def _workbooks_repeat_csv(logs: Sequence[Log]) -> bool:
    """Read twice, a recording could land in the training set and in the test set."""

    def recordings(log_format: str) -> set[tuple[PurePosixPath, tuple[int, int]]]:
        alike = [log for log in logs if log.format == log_format]
        return {(PurePosixPath(log.name).with_suffix(""), log.span_ns) for log in alike}

    workbooks = recordings("xlsx")
    return bool(workbooks) and workbooks <= recordings("csv") and not recordings("parquet")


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


def _labels_section(streams: Sequence[StreamSurvey]) -> Iterator[str]:
    uses = Counter(channel for stream in streams for channel in stream.channels)

    def reference(stream: StreamSurvey, channel: str) -> str:
        is_plain = uses[channel] == 1 and len(stream.channels) > 1
        return channel if is_plain else f"{stream.name}:{channel}"

    faults = [reference(stream, flag) for stream in streams for flag in stream.fault_flags]
    successes = [reference(stream, flag) for stream in streams for flag in stream.success_flags]
    states = [stream.name for stream in streams if stream.role is Role.STATE]
    yield "[labels]"
    yield "# A labels.csv beside the logs is always read. Labels can also come from:"
    yield '# folder = "outcome"  # The name of each log\'s folder.'
    if faults:
        causes = [f"{toml_key(flag)} = {_cause(flag)}" for flag in faults[:MOST_FLAGS_HINTED]]
        yield f"# failures = {{ {', '.join(causes)} }}"
    if successes:
        yield f"# success = {toml_text(successes[0])}"
    yield f"# columns = {{ phase = {toml_text(states[0] if states else 'state')} }}"


def _cause(flag: str) -> str:
    name = flag.removesuffix(":data").rpartition("/")[2]
    return toml_text(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _privacy_section(streams: Sequence[StreamSurvey]) -> Iterator[str]:
    cameras = [stream.name for stream in streams if stream.role in IMAGE_ROLES]
    dropped = [stream.name for stream in streams if stream.role in (Role.GPS, Role.TEXT)]
    if cameras or dropped:
        yield "[privacy]"
    if cameras:
        yield '# level = "strict"  # Also masks people and screens, and is slower.'
        yield f"# no_people = {_list(cameras[:1])}  # Cameras to store unmasked."
    if dropped:
        yield f"# keep = {_list(dropped[:1])}  # Places and free text to store as they are."


def _list(names: Iterable[str]) -> str:
    return f"[{', '.join(map(toml_text, names))}]"


def _read_samples(sources: Sequence[LogSource], settings: LogSettings) -> list[Log]:
    """Logs from each folder and format, for as long as they keep showing new streams."""
    folders = group_by(sources, lambda source: (source.format, source.name.rpartition("/")[0]))
    samples: list[Log] = []
    seen: set[str] = set()
    bytes_read = 0
    for folder in _spread(sorted(folders))[:MOST_FOLDERS]:
        patience = 0
        for source in _spread(folders[folder])[:MOST_LOGS_TRIED_IN_A_FOLDER]:
            try:
                samples.append(read(source, settings))
            except (UnreadableLogError, OSError) as error:
                raise_if_outage(error)
                continue
            patience += -1 if seen.issuperset(samples[-1].streams) else PATIENCE
            seen.update(samples[-1].streams)
            bytes_read += sum(file.stat().st_size for file in source.files)
            if bytes_read > MOST_BYTES:
                return samples
            if patience <= 0:
                break
    return samples


def _spread(items: Sequence[Item]) -> list[Item]:
    """The items in bit-reversed order, so that any prefix is spread over the whole."""
    order = sorted(range(len(items)), key=lambda index: f"{index:b}"[::-1])
    return [items[index] for index in order]


def _guess_pattern(sources: Sequence[LogSource]) -> str | None:
    """The pattern that joins `run1_imu.csv` with `run1_wrench.csv`, if most tables are so named.

    Tables join only if they cover the same time with other columns, so `run_a` and `run_b` do not.
    """
    tables = {source.name: source for source in sources if source.format in TABLE_FORMAT_NAMES}
    for start, endings in _shared_endings(list(tables)):
        logs: dict[PurePosixPath, Log] = {}
        for ending in endings:
            with suppress_damage(UnreadableLogError):
                logs[PurePosixPath(ending)] = read(tables[start + ending])
        suffixes = {ending.suffix for ending in logs}
        if len(suffixes) == 1 and _are_one_recording(list(logs.values())):
            streams = "|".join(ending.stem for ending in logs)
            return f"{{log}}{start[-1]}{{stream:{streams}}}{suffixes.pop()}"
    return None


def _shared_endings(names: Sequence[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The sets of endings that several starts of names share, each with one of those starts."""
    endings: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        for gap in NAME_BREAK.finditer(name):
            if STREAM_ENDING.fullmatch(name, gap.end()):
                endings[name[: gap.end()]].append(name[gap.end() :])
    start_of = {tuple(shared): start for start, shared in endings.items()}
    starts = Counter(tuple(group) for group in endings.values() if 1 < len(group) <= MOST_STREAMS)
    for shared in sorted(starts, key=lambda group: (-starts[group] * len(group), len(group[0]))):
        if starts[shared] > 1 and 2 * starts[shared] * len(shared) > len(names):
            yield start_of[shared], shared


def _are_one_recording(logs: Sequence[Log]) -> bool:
    starts, ends = zip(*(log.span_ns for log in logs), strict=True)
    columns = [{channel for name in log.streams for channel in log.channels(name)} for log in logs]
    differ = all(2 * len(one & other) < len(one | other) for one, other in combinations(columns, 2))
    return len(logs) > 1 and differ and max(starts) < min(ends)
