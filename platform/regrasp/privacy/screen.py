"""Keeps pictures and sound out of a log's channels, whatever the format and the names.

Only a stream that a reader took for media has frames, which are masked before they are stored.
Every other stream passes through here. Only `not_media` under [logs] exempts a stream. A role in
the profile does not, since a drafted profile repeats the reader's guesses as roles.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.journal import NAMESPACE
from regrasp.core.records import LOG_TIME, STAMP, Finding, Log
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.core.signals import ROUNDING_NS
from regrasp.core.spelling import toml_key
from regrasp.privacy import likeness
from regrasp.privacy.arrays import INDEX, arrays_of, as_matrix, numeric_columns, rows_per_s
from regrasp.privacy.likeness import FEWEST_LEVELS, FEWEST_PIXELS, SLOWEST_SOUND_HZ
from regrasp.privacy.microphones import is_reduced, with_bands
from regrasp.privacy.waveforms import BLOCK_NS, Waveform, block_starts, thinned
from regrasp.profile.logs import not_media_advice
from regrasp.profile.schema import Profile

PRIVATE_ROLES = frozenset({Role.GPS, Role.TEXT})
SCREENING_ROLES = MEDIA_ROLES | {Role.IGNORE}
"""The roles that, stated in a profile, change what is stored."""
FEWEST_FAST_ROWS = 256
Change = tuple[pa.Table | None, list[Finding]]

PICTURES, SOUND, ENCODED = "pictures", "sound", "encoded pictures or sound"
RUNS, VALUES_IN_A_RUN = 16, 2048
"""A stream is sampled in `RUNS` evenly spread runs of rows, and as many at its extremes."""
SHORTEST_ENCODED = 128
ENCODED_TEXT = (
    r"(?:[A-Za-z0-9+/_=-][\r\n]{0,2}){256}"  # base64 or hexadecimal
    r"|(?:[\d.e+-]*\d\.?[\s,;\[\]()]+){64}"  # a list of numbers
    r"|(?:\\x[0-9a-f]{2}[^\\]*(?:\\[^x][^\\]*)*){32}"  # bytes as Python prints them
    r"|(?:[\x00-\x08\x{fffd}][^\x00-\x08\x{fffd}]*){32}"  # bytes that were taken for text
)
FORMATS_WITH_TIMES = ("mcap", "ros1", "ros2_sqlite", "ulog", "dataflash", "lerobot")
FEWEST_UNTIMED_ROWS, UNTIMED_ROW = 4_000, 500
FEWEST_CROSSINGS = 0.03
"""The share of a sound's samples at which it crosses its median: 120 Hz, if sampled at 8 kHz."""


def screen(log: Log, profile: Profile) -> Log:
    """A log as the reader gave it, without what could be a picture or a sound, and with findings.

    It may be left with no stream. It keeps the reader's roles, but where the profile's is private.
    """
    log = _by_stated_roles(log, profile)
    log = _thinned(_map_numeric_streams(log, partial(_without_suspects, log, profile)), profile)
    stated = {name: profile.stream(name).role for name in log.streams}
    private = {name: role for name, role in stated.items() if role and role in PRIVATE_ROLES}
    return replace(log, roles={**log.roles, **private})


def reduce_streams(log: Log, profile: Profile) -> Log:
    """The part of `screen` that roles and rates decide, and the microphones' bands.

    A model that replays a raw log needs no more: it picks its channels by name, and so is not
    blinded by what one log's values happen to resemble. A log from the lake stays as it is.
    """
    sounds = (name for name in log.streams if profile.stream(name).role is Role.AUDIO)
    stored = {name: Role.AUDIO for name in sounds if is_reduced(log.streams[name])}
    reduced = _by_stated_roles(replace(log, roles={**log.roles, **stored}), profile)
    return with_bands(unless_empty(_thinned(reduced, profile)), log, profile)


def without_own_streams(log: Log) -> Log:
    """Without what a node said of the log's other streams, and without any finding about that."""
    others = {name: rows for name, rows in log.streams.items() if not name.startswith(NAMESPACE)}
    if len(others) == len(log.streams):
        return log
    findings = [found for found in log.warnings if not (found.stream or "").startswith(NAMESPACE)]
    if not any(map(len, others.values())):
        findings.append(Finding("empty", "error", "It holds only what a node said, and no sensor."))
    return log.with_streams(others, findings)


def unless_empty(log: Log) -> Log:
    """Refuse a log of which nothing is left, with the reasons."""
    if not any(map(len, log.streams.values())):
        messages = [finding.message for finding in log.warnings]
        reasons = " ".join(messages or ["The profile ignores all of it."])
        raise UnreadableLogError(f"{log.name}: nothing of it is left to use. {reasons}")
    return log


def _by_stated_roles(log: Log, profile: Profile) -> Log:
    """Drop the streams that the profile ignores, and reduce those that it calls media."""
    log = without_own_streams(log)
    ignored = (name for name in log.streams if profile.stream(name).role is Role.IGNORE)
    log = _changed(log, {name: (None, []) for name in ignored})
    return _map_numeric_streams(log, partial(_as_media, log, profile))


def _thinned(log: Log, profile: Profile) -> Log:
    return _map_numeric_streams(log, partial(_without_fast_detail, log, profile))


def _map_numeric_streams(log: Log, change: Callable[[str], Change]) -> Log:
    """Change each stream that has rows, and that the reader did not take for media."""
    numeric = (name for name in log.streams if log.roles[name] not in MEDIA_ROLES)
    return _changed(log, {name: change(name) for name in numeric if len(log.streams[name])})


def _without_suspects(log: Log, profile: Profile, stream: str) -> Change:
    found, is_not_media = _suspects_in(log, stream), profile.logs.is_not_media
    suspects = [suspect for suspect in found if not is_not_media(stream, suspect.name)]
    dropped = {column for suspect in suspects for column in suspect.columns}
    table = log.streams[stream]
    kept = [column for column in table.column_names if column not in dropped]
    is_emptied = dropped and kept == [LOG_TIME, STAMP]
    findings = [_withheld(stream, suspect) for suspect in suspects]
    return None if is_emptied else table.select(kept), findings


class Suspect(NamedTuple):
    """An array or a column, by the name that `not_media` takes, and what it could be."""

    name: str
    columns: Sequence[str]
    could_be: str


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
    if profile.stream(stream).role is Role.AUDIO:  # Its samples are gone already.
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


def _suspects_in(log: Log, stream: str) -> Iterator[Suspect]:
    """Columns that belong to no large array are judged together, as they may be pixels too."""
    table = log.streams[stream]
    yield from _encoded_text(table)
    is_scan = log.types[stream].endswith("LaserScan")
    rate_hz, in_arrays = rows_per_s(log.times(stream)), set[str]()
    for name, columns in arrays_of(table).items():
        could_be = _judge(table, columns, rate_hz, is_scan)
        if could_be:
            yield Suspect(name, columns, could_be)
        if could_be or len(columns) >= FEWEST_PIXELS:
            in_arrays.update(columns)
    others = [column for column in numeric_columns(table) if column not in in_arrays]
    if len(others) >= FEWEST_PIXELS and PICTURES in _judge(table, others, 0, is_scan):
        yield Suspect("*", others, PICTURES)
    elif len(table) >= FEWEST_UNTIMED_ROWS and _is_untimed(log, stream):
        for column in others:
            if _oscillates(as_matrix(table, [column]).ravel()):
                yield Suspect(column, [column], SOUND)


def _judge(table: pa.Table, columns: Sequence[str], rate_hz: float, is_scan: bool) -> str:
    """What the columns could hold, or nothing."""
    if len(columns) < FEWEST_LEVELS and not likeness.is_enough_for_sound(len(columns), rate_hz):
        return ""
    places = _sample_runs(table, columns)
    if not places.size:
        return ""
    runs = as_matrix(table.select(columns).take(places.ravel()), columns)
    runs = runs.reshape(*places.shape, -1)
    # A row that is shorter than the longest ends in nulls.
    lengths = len(columns) - np.isnan(runs[..., ::-1]).argmin(axis=2)
    rows = [row[:length] for row, length in zip(runs[:, 0], lengths[:, 0], strict=True)]
    usual = runs[..., : int(np.median(lengths.min(axis=1)))]
    whole = usual[np.isfinite(usual).all(axis=(1, 2))]
    with np.errstate(all="ignore"):
        is_sound = whole.size and not is_scan and likeness.could_be_sound(whole, rate_hz)
        is_picture = likeness.could_be_pictures(rows, is_scan)
    if is_sound or is_picture:
        return " or ".join(compress([PICTURES, SOUND], [is_picture, is_sound]))
    return ENCODED if not is_scan and _are_packets(rows) else ""


def _sample_runs(table: pa.Table, columns: Sequence[str]) -> Int64Array:
    """Runs x consecutive rows, among the rows that carry the array."""
    first = table[columns[0]]
    rows = np.flatnonzero(first.is_valid().to_numpy())
    if not len(rows):
        return rows
    length = min(len(rows), max(2, VALUES_IN_A_RUN // len(columns)))
    probe = np.nan_to_num(as_matrix(table, [columns[len(columns) // 2]])[rows, 0]) / 2
    by_run = np.abs(probe - np.median(probe))[: len(rows) // length * length].reshape(-1, length)
    spread = np.linspace(0, len(by_run) - 1, RUNS).astype(np.int64)
    chosen = np.union1d(spread, by_run.max(axis=1).argsort()[-RUNS:])
    return np.asarray(rows[chosen[:, None] * length + np.arange(length)])


def _are_packets(rows: Sequence[Float64Array]) -> bool:
    """Whether rows look like a codec's packets: bytes of all values, in rows of varying length."""
    values = np.concatenate(rows)
    if 2 * len(set(map(len, rows))) <= len(rows) or max(map(len, rows)) < FEWEST_LEVELS:
        return False
    return likeness.are_bytes(values) and len(np.unique(values)) > SHORTEST_ENCODED


def _encoded_text(table: pa.Table) -> Iterator[Suspect]:
    for column in (field.name for field in table.schema if pa.types.is_string(field.type)):
        long = table[column].filter(pc.greater(pc.binary_length(table[column]), SHORTEST_ENCODED))
        if len(long) and pc.any(pc.match_substring_regex(long, ENCODED_TEXT)).as_py():
            yield Suspect(column, [column], ENCODED)


def _is_untimed(log: Log, stream: str) -> bool:
    """Whether its rows were only counted, at a rate that may be another array's or a guess."""
    states_times = log.types[stream] == "table" or log.format in FORMATS_WITH_TIMES
    doubts = ("assumed_rate",) if states_times else ("assumed_rate", "left_out")
    has_doubt = any(finding.kind in doubts for finding in log.warnings)
    return has_doubt and log.times(stream)[0] == 0


def _oscillates(values: Float64Array) -> bool:
    values = values[np.isfinite(values)]
    rows = values[: len(values) // UNTIMED_ROW * UNTIMED_ROW].reshape(1, -1, UNTIMED_ROW)
    if not rows.size:
        return False
    sides = np.sign(values - np.median(values))
    sides = sides[sides != 0]
    crossings = np.count_nonzero(np.diff(sides))
    return bool(crossings > FEWEST_CROSSINGS * len(sides)) and likeness.is_waveform(rows)
