"""The container formats: a recording as a log, as frames and as an id."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError, UsageError, list_choices
from regrasp.core.records import LOG_TIME, STAMP, Finding, Frame, Log
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.media.clouds import cloud_figures
from regrasp.ingest.containers.hdf5 import find_hdf5, open_hdf5
from regrasp.ingest.containers.lerobot import open_lerobot
from regrasp.ingest.containers.lerobot_index import find_lerobot
from regrasp.ingest.containers.recording import (
    LogBuilder,
    Media,
    Steps,
    StepTimes,
    StepValues,
    digest_all,
    series_role,
)
from regrasp.ingest.containers.rlds import find_rlds, open_rlds
from regrasp.ingest.errors import DamageError
from regrasp.ingest.pictures import camera_frames, camera_table
from regrasp.ingest.source import Claim, Format, LogSource, hash_files
from regrasp.ingest.tables.clock import read_clock
from regrasp.ingest.tables.sheet import Sheet
from regrasp.profile.logs import LogSettings

Opener = Callable[[LogSource, LogSettings], AbstractContextManager[LogBuilder]]


def _read_recording(opener: Opener, source: LogSource, settings: LogSettings) -> Log:
    """Every stream of a recording. Its pictures pass through memory one at a time."""
    tables, types, roles = {}, {}, {}
    with _open(opener, source, settings) as recording:
        timing = _Timing(recording, settings)
        for name, stream in sorted(recording.streams.items()):
            received, stamps = timing.of(stream.steps)
            if isinstance(stream, StepValues):
                table, roles[name] = _series_table(name, stream, received)
                types[name] = "text" if stream.is_text else stream.values.dtype.name
            elif stream.is_withheld:
                table = pa.table({LOG_TIME: received, STAMP: received})
                types[name], roles[name] = "array", Role.IGNORE
            else:
                table, roles[name], findings = _media_table(name, stream, received)
                types[name] = "points" if stream.role is Role.POINT_CLOUD else "image"
                recording.warnings += findings
            tables[name] = table.set_column(1, STAMP, pa.array(stamps))
    warnings = (*recording.warnings, *timing.warnings())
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
        received, _ = _Timing(recording, settings).of(media[stream].steps)
        yield from camera_frames(stream, received, media[stream].contents())


def _identify_recording(opener: Opener, source: LogSource) -> str:
    """The hash of its own rows and frames, whatever else the container holds.

    Text is no part of it, so that rewording an instruction does not make a new log.
    """
    if not source.part:
        return hash_files(source)
    parts = []
    with _open(opener, source, LogSettings()) as recording:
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
                raise DamageError("holds no array with a row for each step. Record it again.")
            yield recording
    except DamageError as damage:
        raise UnreadableLogError(f"{source.name}: {damage}") from damage
    except OSError as error:
        raise UnreadableLogError(f"{source.name}: {error}. Copy it again.") from error


class _Timing:
    """The times of steps: by their clock, or else by the profile's rate or the container's."""

    def __init__(self, recording: LogBuilder, settings: LogSettings) -> None:
        self._settings = settings
        self._stated_hz = settings.rate_hz or recording.rate_hz
        self._rate_hz = self._stated_hz or recording.usual_rate_hz
        self._is_counted = False
        self._stamps: dict[StepTimes, Int64Array] = {}

    def of(self, steps: Steps) -> tuple[Int64Array, Int64Array]:
        """Receive times and stamps. Rows keep their order, also where their clock steps back."""
        if steps.clock is None:
            self._is_counted = True
            stamps = np.rint(steps.numbers * (NS_PER_S / self._rate_hz)).astype(np.int64)
        else:
            if steps.clock not in self._stamps:
                self._stamps[steps.clock] = self._read(steps.clock)
            stamps = self._stamps[steps.clock][steps.numbers]
        return np.maximum.accumulate(stamps), stamps

    def warnings(self) -> Iterator[Finding]:
        if self._is_counted and not self._stated_hz:
            message = (
                f"The log states neither times nor a rate, so it is read at {self._rate_hz:g} Hz. "
                "Set `rate_hz` under [logs] to the true rate."
            )
            yield Finding("assumed_rate", "warning", message, value=self._rate_hz)

    def _read(self, clock: StepTimes) -> Int64Array:
        values = clock.values.astype(float) if clock.values.dtype.kind == "f" else clock.values
        sheet = Sheet(pa.table({clock.name: values}), np.arange(len(values)) + 1, typed=True)
        stated = {"time_column": clock.name, "time_unit": clock.unit or self._settings.time_unit}
        try:
            times = read_clock(sheet, self._settings.model_copy(update=stated)).log_time_ns
        except UnreadableLogError as error:
            raise DamageError(str(error)) from error
        if times.null_count:
            raise DamageError(f'lacks {times.null_count:,} times in "{clock.name}". Fill them in.')
        return np.asarray(times.to_numpy())


def _series_table(name: str, series: StepValues, time_ns: Int64Array) -> tuple[pa.Table, Role]:
    width = series.values.shape[1]
    names = list(series.names)
    if len(names) != width or len(set(names) - {LOG_TIME, STAMP, ""}) != width:
        names = list(map(str, range(width))) if width > 1 else ["value"]
    native = np.float32 if series.values.dtype == np.float16 else series.values.dtype
    columns = series.values.T.astype(np.dtype(native).newbyteorder("="), order="C")
    table = pa.table([time_ns, time_ns, *columns], [LOG_TIME, STAMP, *names])
    return table, Role.TEXT if series.is_text else series_role(name, names)


def _media_table(
    name: str, media: Media, time_ns: Int64Array
) -> tuple[pa.Table, Role, list[Finding]]:
    """Depth that is stored in colour may be an ordinary picture, so it is treated as one."""
    contents, leading = media.contents(), []
    for content in contents:
        leading.append(content)
        if content is not None:
            break
    measure = cloud_figures if media.role is Role.POINT_CLOUD else None
    table, findings = camera_table(name, time_ns, chain(leading, contents), measure)
    if not leading or (first := leading[-1]) is None:
        return table, Role.IGNORE, findings
    return table, Role.RGB if media.role is Role.DEPTH and first.ndim > 2 else media.role, findings


def _format(name: str, find: Callable[..., Claim], opener: Opener) -> Format:
    read, frames = partial(_read_recording, opener), partial(_recording_frames, opener)
    return Format(name, find, read, frames, partial(_identify_recording, opener))


CONTAINER_FORMATS = (
    _format("lerobot", find_lerobot, open_lerobot),
    _format("rlds", find_rlds, open_rlds),
    _format("hdf5", find_hdf5, open_hdf5),
)
