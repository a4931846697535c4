"""Gives each microphone its bands as channels: five broad ones, and a spectrum if it is declared.

Decoding stores them and a model that replays a raw log computes them again, both through here.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.core.errors import RegraspError
from regrasp.core.records import LOG_TIME, STAMP, Finding, Frame, Log
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.core.signals import ROUNDING_NS
from regrasp.core.spelling import toml_key, toml_text
from regrasp.privacy.arrays import numeric_columns, rows_per_s
from regrasp.privacy.waveforms import FASTEST_MESSAGES_HZ, Waveform, block_starts, thinned
from regrasp.profile.privacy import is_listed
from regrasp.profile.schema import Profile
from regrasp.storage.outages import is_outage, may_pass
from regrasp_runtime.sound import BROAD_BANDS, SPECTRUM, BandMeter, FilterBank, loudness_of

LOUDNESS = ("loudness", "peak")


def with_bands(log: Log, raw: Log, profile: Profile) -> Log:
    """A screened log with the bands of the sound in `raw`, which is the log as it was read.

    A window's levels are in the row of the message that completed it, so they hold no future.
    Other rows have nulls.
    """
    streams, findings = dict(log.streams), list(_declared_in_vain(raw, profile))
    for stream in (name for name in log.streams if _is_microphone(raw, name, profile)):
        is_declared = is_listed(stream, profile.privacy.no_speech)
        if raw.roles[stream] in MEDIA_ROLES and not is_declared:
            streams[stream] = _with_coarse_loudness(streams[stream], log.span_ns[0] + ROUNDING_NS)
        try:
            streams[stream] = _banded(streams[stream], raw, stream, is_declared)
        except (RegraspError, ValueError) as error:
            if is_outage(error) or may_pass(error):
                raise
            message = f"{stream} has no bands, as its sound cannot be read. `no_media` says why."
            findings.append(Finding("undecodable", "warning", message, stream))
    return log.with_streams(streams, [*log.warnings, *findings])


def spectrum_notices(channels: Collection[str], profile: Profile) -> list[str]:
    """Says how to get a spectrum of the microphones among a release's channels that have none."""
    named = (name.rpartition(":") for name in channels)
    heard = {stream for stream, _, channel in named if channel in BROAD_BANDS.channels}
    coarse = sorted(name for name in heard if not is_listed(name, profile.privacy.no_speech))
    return [
        f"Models hear only the loudness and broad bands of {name}. If it never picks up speech, "
        f"write no_speech = [{toml_text(name)}] under [privacy] to keep its spectrum."
        for name in coarse
    ]


def _is_microphone(raw: Log, stream: str, profile: Profile) -> bool:
    return (profile.stream(stream).role or raw.roles[stream]) is Role.AUDIO


def _declared_in_vain(raw: Log, profile: Profile) -> Iterator[Finding]:
    """A pattern may well fit other streams too, so it counts only if it fits no microphone."""
    for pattern in profile.privacy.no_speech:
        fitting = [name for name in raw.streams if is_listed(name, [pattern])]
        if fitting and not any(_is_microphone(raw, name, profile) for name in fitting):
            message = (
                f'[privacy] no_speech names "{pattern}", which is not read as sound, so it has no '
                f'spectrum. If it is sound, write role = "audio" under '
                f"[streams.{toml_key(fitting[0])}]."
            )
            yield Finding("privacy", "warning", message, fitting[0])


def _with_coarse_loudness(table: pa.Table, origin_ns: int) -> pa.Table:
    """The loudness of messages of a few samples would trace the waveform itself."""
    time_ns = table[LOG_TIME].to_numpy()
    if not is_reduced(table) or rows_per_s(time_ns) <= FASTEST_MESSAGES_HZ:
        return table
    starts = block_starts(time_ns, origin_ns)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(columns | {name: thinned(table[name], starts) for name in LOUDNESS})


def _banded(table: pa.Table, raw: Log, stream: str, is_declared: bool) -> pa.Table:
    banks = (BROAD_BANDS, SPECTRUM) if is_declared else (BROAD_BANDS,)
    if raw.roles[stream] in MEDIA_ROLES:
        frames = raw.frames(stream) if raw.frames else ()
        # The frames of a log from the lake are no sound, and its table has its bands already.
        return _with_levels(table, takewhile(lambda frame: frame.sample_rate_hz, frames), banks)
    if is_reduced(raw.streams[stream]) or not (waveform := Waveform.of(raw.streams[stream])):
        return table
    if is_declared:
        table = _by_message(table, waveform)
    return _with_levels(table, waveform.messages(), banks)


def is_reduced(table: pa.Table) -> bool:
    """Whether a stream has the figures that replace a sound, as it has in the lake."""
    return set(LOUDNESS) <= set(table.column_names)


def keeps_rows(stream: str, rate_hz: float, profile: Profile) -> bool:
    """Whether a stream of this rate is stored with all its rows."""
    is_sound = profile.stream(stream).role is Role.AUDIO
    is_declared = is_sound and is_listed(stream, profile.privacy.no_speech)
    return not is_declared or rate_hz <= FASTEST_MESSAGES_HZ


def _by_message(table: pa.Table, waveform: Waveform) -> pa.Table:
    """With each message's own loudness, as a robot measures it, and without rows that say nothing.

    A row for each sample, with a column for each band, would not fit in memory.
    """
    last_rows = waveform.message_edges[1:] - 1
    is_kept = _changes(table)
    is_kept[0] = is_kept[last_rows] = True
    table, places = table.filter(is_kept), np.cumsum(is_kept)[last_rows] - 1
    figures = [loudness_of(sent.data) if sent.data.size else {} for sent in waveform.messages()]
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in LOUDNESS:
        values = np.full(len(table), np.nan)
        values[places] = [own.get(name, np.nan) for own in figures]
        columns[name] = pa.array(values, from_pandas=True)
    return pa.table(columns)


def _changes(table: pa.Table) -> BoolArray:
    """The rows in which a flag or a text is new, since labels may be taken from those."""
    is_new = np.zeros(len(table), np.bool_)
    for column in table.drop_columns([LOG_TIME, STAMP, *numeric_columns(table)]).columns:
        differs = pc.not_equal(column[1:], column[:-1])
        is_new[1:] |= pc.coalesce(differs, column[1:].is_valid()).to_numpy()
    return is_new


def _with_levels(table: pa.Table, frames: Iterable[Frame], banks: Iterable[FilterBank]) -> pa.Table:
    time_ns = table[LOG_TIME].to_numpy()
    levels = {
        BandMeter(bank): np.full((len(bank.channels), len(table)), np.nan, np.float32)
        for bank in banks
    }
    for row, frame in _with_rows(frames, time_ns):
        for meter, by_band in levels.items():
            measured = meter.measure(frame.data, frame.sample_rate_hz or 0)
            by_band[: len(measured), row] = measured
    for meter, by_band in levels.items():
        for name, values in zip(meter.bank.channels, by_band, strict=True):
            if not np.isnan(values).all():
                table = table.append_column(name, pa.array(values, from_pandas=True))
    return table


def _with_rows(frames: Iterable[Frame], time_ns: Int64Array) -> Iterator[tuple[int, Frame]]:
    """Messages may share a time, and one that could not be decoded has a row but no frame."""
    row = -1
    for frame in frames:
        first, stop = time_ns.searchsorted([frame.log_time_ns, frame.log_time_ns + 1])
        row = max(first, min(row + 1, stop - 1))
        if row < len(time_ns):
            yield row, frame
