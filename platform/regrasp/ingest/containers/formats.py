"""The container formats: a recording as a log, as frames and as an id."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError, UsageError, list_choices
from regrasp.core.records import LOG_TIME, STAMP, Finding, Frame, Log, Severity
from regrasp.core.roles import Role
from regrasp.core.spelling import distinct_names
from regrasp.ingest.bags.media.clouds import cloud_figures
from regrasp.ingest.containers.array_search import find_arrays, found_with_hdf5
from regrasp.ingest.containers.hdf5 import open_hdf5
from regrasp.ingest.containers.lerobot import open_lerobot
from regrasp.ingest.containers.lerobot_index import find_lerobot
from regrasp.ingest.containers.npz import open_npz
from regrasp.ingest.containers.recording import (
    ISAAC_LAB_STATE,
    REST_IS_USED,
    LogBuilder,
    Media,
    StepValues,
    digest_all,
    series_role,
)
from regrasp.ingest.containers.rlds import find_rlds, open_rlds
from regrasp.ingest.containers.timing import TimedRows, Timing
from regrasp.ingest.containers.zarr import open_zarr
from regrasp.ingest.errors import COPY_AGAIN, DamageError
from regrasp.ingest.limits import MIB
from regrasp.ingest.pictures import Picture, camera_frames, camera_table
from regrasp.ingest.source import Claim, Format, LogSource, hash_files
from regrasp.profile.logs import LogSettings

Opener = Callable[[LogSource, LogSettings], AbstractContextManager[LogBuilder]]

MOST_HELD_BYTES = 256 * MIB
"""Of frames that are stored before their turn."""
MOST_CAUSES = 2


def _read_recording(opener: Opener, source: LogSource, settings: LogSettings) -> Log:
    """Every stream of a recording. Its pictures pass through memory one at a time."""
    tables, types, roles = {}, {}, {}
    with _open(opener, source, settings) as recording:
        timing = Timing(recording)
        for name, stream in sorted(recording.streams.items()):
            timed = timing.of(stream.steps)
            if isinstance(stream, StepValues):
                table, roles[name] = _series_table(name, stream, timed, recording)
                types[name] = "text" if stream.is_text else stream.values.dtype.name
            elif stream.is_withheld:
                table = pa.table({LOG_TIME: timed.received_ns, STAMP: timed.received_ns})
                types[name], roles[name] = "array", Role.IGNORE
            else:
                table, roles[name], findings = _media_table(name, stream, timed)
                types[name] = "points" if stream.role is Role.POINT_CLOUD else "image"
                recording.warnings += findings
            tables[name] = table.set_column(1, STAMP, pa.array(timed.stamp_ns))
    warnings = (*recording.warnings, *timing.findings)
    return Log(source.name, source.format, tables, types, roles, warnings)


def _recording_frames(
    opener: Opener, source: LogSource, stream: str, settings: LogSettings
) -> Iterator[Frame]:
    with _open(opener, source, settings) as recording:
        media = {name: rows for name, rows in recording.streams.items() if isinstance(rows, Media)}
        media = {name: rows for name, rows in media.items() if not rows.is_withheld}
        if stream not in media:
            choices = list_choices(stream, media)
            raise UsageError(f'{source.name}: no frames in "{stream}". It has: {choices}.')
        timed = Timing(recording).of(media[stream].steps)
        yield from camera_frames(stream, timed.received_ns, _in_order(media[stream], timed.rows))


def _identify_recording(opener: Opener, source: LogSource) -> str:
    """The hash of its own rows and frames, whatever else the container holds.

    Text is no part of it, so that rewording an instruction does not make a new log. Nor are the
    scales and conventions that the file states: the values count as they are stored.
    """
    if not source.part:
        return hash_files(source)
    parts = []
    with _open(opener, source, LogSettings(as_stored=True)) as recording:
        for name, stream in sorted(recording.streams.items()):
            if isinstance(stream, StepValues) and stream.is_text:
                continue
            numbers, clock = stream.steps.numbers, stream.steps.clock
            times = clock.values[numbers] if clock else numbers
            parts += [name.encode(), repr(times.tolist()).encode(), stream.digest()]
    return digest_all(parts).hex()


@contextmanager
def _open(opener: Opener, source: LogSource, settings: LogSettings) -> Iterator[LogBuilder]:
    try:
        with opener(source, settings) as recording:
            if not any(len(stream.steps.numbers) for stream in recording.streams.values()):
                raise DamageError(_why_empty(recording))
            yield recording
    except DamageError as damage:
        raise UnreadableLogError(f"{source.name}: {damage}") from damage
    except OSError as error:
        raise UnreadableLogError(f"{source.name}: {error}. Copy it again.") from error


def _why_empty(recording: LogBuilder) -> str:
    if any(finding.kind == "truncated" for finding in recording.warnings):
        return f"is damaged or cut off, and has no whole row of any array left. {COPY_AGAIN}"
    causes = (finding.message.removesuffix(REST_IS_USED) for finding in recording.warnings)
    advice = " ".join(islice(causes, MOST_CAUSES)) or "Record it again."
    return f"holds no array with a row for each step that can be read. {advice}"


def _series_table(
    name: str, series: StepValues, timed: TimedRows, recording: LogBuilder
) -> tuple[pa.Table, Role]:
    names = channel_names(name, series, recording)
    values = series.values if timed.rows is None else series.values[timed.rows]
    native = np.float32 if values.dtype == np.float16 else values.dtype
    columns = values.T.astype(np.dtype(native).newbyteorder("="), order="C")
    table = pa.table([timed.received_ns, timed.received_ns, *columns], [LOG_TIME, STAMP, *names])
    if ISAAC_LAB_STATE.fullmatch(name) and not recording.settings.as_stored:
        return table, Role.STATE
    return table, Role.TEXT if series.is_text else series_role(name, names)


def channel_names(stream: str, series: StepValues, recording: LogBuilder) -> list[str]:
    """The names that the file states, if there is one for each value. Otherwise numbers."""
    names, width = list(series.names), series.values.shape[1]
    numbers = list(map(str, range(width))) if width > 1 else ["value"]
    if len(names) == width == len(set(names) - {LOG_TIME, STAMP, ""}):
        return names
    if not names or recording.settings.as_stored:
        return numbers
    if len(names) == width:
        filled = [name or number for name, number in zip(names, numbers, strict=True)]
        used = distinct_names([LOG_TIME, STAMP, *filled])[-width:]
        message = (
            f"{stream} has a name that is empty or given twice. Its later use gets a number, as in "
            "gripper_2. Check that the values are in the order of the names."
        )
    else:
        used = numbers
        message = (
            f"{stream} has {len(names):,} names for {width:,} values, so its channels are numbered "
            "instead. To use the names, state one for each value."
        )
    # Many writers give a whole vector one name, and mean no channel by it.
    severity: Severity = "info" if len(names) == 1 else "warning"
    recording.warnings.append(Finding("name_mismatch", severity, message, stream))
    return used


def _in_order(media: Media, rows: Int64Array | None) -> Iterator[Picture]:
    """The contents of some rows. If they are far out of order, the stream is read several times."""
    if rows is None:
        yield from media.contents()
        return
    places = dict(zip(rows.tolist(), range(len(rows)), strict=True))
    due = 0
    while due < len(rows):
        early: dict[int, Picture] = {}
        for row, content in zip(range(len(media.steps.numbers)), media.contents(), strict=True):
            most_early = MOST_HELD_BYTES // (1 if content is None else content.nbytes or 1)
            if due <= (place := places.get(row, -1)) <= due + most_early:
                early[place] = content
            while due in early:
                yield early.pop(due)
                due += 1


def _media_table(name: str, media: Media, timed: TimedRows) -> tuple[pa.Table, Role, list[Finding]]:
    """Depth that is stored in colour may be an ordinary picture, so it is treated as one."""
    contents, leading = _in_order(media, timed.rows), []
    for content in contents:
        leading.append(content)
        if content is not None:
            break
    measure = cloud_figures if media.role is Role.POINT_CLOUD else None
    table, findings = camera_table(name, timed.received_ns, chain(leading, contents), measure)
    if not leading or (first := leading[-1]) is None:
        return table, Role.IGNORE, findings
    return table, Role.RGB if media.role is Role.DEPTH and first.ndim > 2 else media.role, findings


def _format(name: str, find: Callable[..., Claim]) -> Format:
    opener = OPENERS[name]
    read, frames = partial(_read_recording, opener), partial(_recording_frames, opener)
    return Format(name, find, read, frames, partial(_identify_recording, opener))


OPENERS: dict[str, Opener] = {
    "lerobot": open_lerobot,
    "rlds": open_rlds,
    "hdf5": open_hdf5,
    "zarr": open_zarr,
    "npz": open_npz,
}
CONTAINER_FORMATS = (
    _format("lerobot", find_lerobot),
    _format("rlds", find_rlds),
    _format("hdf5", find_arrays),
    _format("zarr", found_with_hdf5),
    _format("npz", found_with_hdf5),
)
