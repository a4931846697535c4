"""Keeps pictures and sound out of a log's channels, whatever the format and the names.

Only a stream that a reader took for media has frames, which are masked before they are stored.
Every other stream passes through here. Only `not_media` under [logs] exempts a stream. A role in
the profile does not, since a drafted profile repeats the reader's guesses as roles.
"""

from collections.abc import Callable, Mapping
from functools import partial

import pyarrow as pa

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import LOG_TIME, STAMP, Finding, Log
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.core.signals import ROUNDING_NS
from regrasp.core.spelling import toml_key
from regrasp.privacy.arrays import INDEX, numeric_columns, rows_per_s
from regrasp.privacy.likeness.sounds import SLOWEST_SOUND_HZ
from regrasp.privacy.suspects import ENCODED, SOUND, Suspect, suspects_in
from regrasp.privacy.waveforms import BLOCK_NS, Waveform, block_starts, thinned
from regrasp.profile.logs import not_media_advice
from regrasp.profile.schema import Profile

SCREENING_ROLES = MEDIA_ROLES | {Role.IGNORE}
"""The roles that, stated in a profile, change what is stored."""
FEWEST_FAST_ROWS = 256
Change = tuple[pa.Table | None, list[Finding]]


def screen(log: Log, profile: Profile) -> Log:
    """A log as the reader gave it, without what could be a picture or a sound, and with findings.

    It may be left with no stream.
    """
    log = _by_stated_roles(log, profile)
    return _thinned(_map_numeric_streams(log, partial(_without_suspects, log, profile)), profile)


def reduce_streams(log: Log, profile: Profile) -> Log:
    """The part of `screen` that roles and rates decide, and that makes channels which models see.

    A model that replays a raw log needs no more: it picks its channels by name, and so is not
    blinded by what one log's values happen to resemble.
    """
    log = _by_stated_roles(log, profile)
    return unless_empty(_thinned(log, profile))


def unless_empty(log: Log) -> Log:
    """Refuse a log of which nothing is left, with the reasons."""
    if not any(map(len, log.streams.values())):
        reasons = [finding.message for finding in log.warnings] or [
            "The profile ignores all of it."
        ]
        raise UnreadableLogError(f"{log.name}: nothing of it is left to use. {' '.join(reasons)}")
    return log


def _by_stated_roles(log: Log, profile: Profile) -> Log:
    """Drop the streams that the profile ignores, and reduce those that it calls media."""
    ignored = (name for name, role in profile.roles.items() if role is Role.IGNORE)
    log = _changed(log, {name: (None, []) for name in ignored})
    return _map_numeric_streams(log, partial(_as_media, log, profile))


def _thinned(log: Log, profile: Profile) -> Log:
    return _map_numeric_streams(log, partial(_without_fast_detail, log, profile))


def _map_numeric_streams(log: Log, change: Callable[[str], Change]) -> Log:
    """Change each stream that has rows, and that the reader did not take for media."""
    numeric = (name for name in log.streams if log.roles[name] not in MEDIA_ROLES)
    return _changed(log, {name: change(name) for name in numeric if len(log.streams[name])})


def _without_suspects(log: Log, profile: Profile, stream: str) -> Change:
    suspects = [
        suspect
        for suspect in suspects_in(log, stream)
        if not profile.logs.is_not_media(stream, suspect.name)
    ]
    dropped = {column for suspect in suspects for column in suspect.columns}
    table = log.streams[stream]
    kept = [column for column in table.column_names if column not in dropped]
    is_emptied = dropped and kept == [LOG_TIME, STAMP]
    return None if is_emptied else table.select(kept), [
        _withheld(stream, suspect) for suspect in suspects
    ]


def _withheld(stream: str, suspect: Suspect) -> Finding:
    subject = stream if suspect.name == "*" else f'"{suspect.name}" of {stream}'
    message = f"{subject} could hold {suspect.could_be}, and is not stored. "
    message += not_media_advice(stream, suspect.name)
    if SOUND in suspect.could_be and suspect.could_be != ENCODED:
        message += (
            f' If it is sound, role = "audio" under [streams.{toml_key(stream)}] stores its '
            "loudness and band energies, and hides the stream's other channels from models."
        )
    return Finding("withheld", "warning", message, stream, value=len(suspect.columns))


def _as_media(log: Log, profile: Profile, stream: str) -> Change:
    """For numbers that the profile calls media: keep a sound's loudness, and drop all else."""
    table, stated = log.streams[stream], profile.stream(stream).role
    if stated not in MEDIA_ROLES:
        return table, []
    if stated is Role.AUDIO and (waveform := Waveform.of(table)):
        others = {name: table[name] for name in table.column_names if name not in waveform.replaces}
        return pa.table(others | waveform.figures()), []
    message = (
        f'The profile gives {stream} the role "{stated}", but it holds plain numbers that cannot '
        "be read as that, so it is not stored. To store the numbers, give it another role."
    )
    return None, [Finding("withheld", "warning", message, stream)] if log.channels(stream) else []


def _without_fast_detail(log: Log, profile: Profile, stream: str) -> Change:
    table, time_ns = log.streams[stream], log.times(stream)
    if len(table) < FEWEST_FAST_ROWS or rows_per_s(time_ns) < SLOWEST_SOUND_HZ:
        return table, []
    starts = block_starts(time_ns, log.span_ns[0] + ROUNDING_NS)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    fast = [
        column
        for column in numeric_columns(table)
        if not profile.logs.is_not_media(stream, column)
        if not profile.logs.is_not_media(stream, INDEX.sub("*", column))
    ]
    if not fast:
        return table, []
    columns |= {column: thinned(columns[column], starts) for column in fast}
    message = (
        f"{stream} has {rows_per_s(time_ns):,.0f} rows a second, so it could hold sound. Of each "
        f"{BLOCK_NS // 10**6} ms only the first, lowest, highest and last value are stored. "
    )
    finding = Finding("withheld", "warning", message + not_media_advice(stream), stream)
    return pa.table(columns), [finding]


def _changed(log: Log, changes: Mapping[str, Change]) -> Log:
    tables = {**log.streams, **{stream: table for stream, (table, _) in changes.items()}}
    streams = {stream: table for stream, table in tables.items() if table is not None}
    findings = (finding for _, found in changes.values() for finding in found)
    return log.with_streams(streams, [*log.warnings, *findings])
