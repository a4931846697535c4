"""The registered formats, and the order in which they may claim files.

A team's own format is held to what later steps, and privacy screening above all, rely on.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.core.errors import RegraspError, UnreadableLogError, UsageError, list_choices
from regrasp.core.records import LOG_TIME, STAMP, TEXT_TYPES, Finding, Frame, Log
from regrasp.core.roles import MEDIA_ROLES, Role
from regrasp.engine.extensions import Extension, ExtensionPoint, plugin_of
from regrasp.engine.plugins import Plugin
from regrasp.ingest.bags.formats import BAG_FORMATS
from regrasp.ingest.bags.media.audio import sound_figures
from regrasp.ingest.bags.media.clouds import cloud_figures
from regrasp.ingest.containers.formats import CONTAINER_FORMATS
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.flight.formats import FLIGHT_FORMATS
from regrasp.ingest.limits import MOST_COLUMNS
from regrasp.ingest.media.formats import MEDIA_FORMATS
from regrasp.ingest.pictures import Measure, camera_table
from regrasp.ingest.source import Claim, Format, LogSource, hash_files
from regrasp.ingest.tables.files import is_labels_file
from regrasp.ingest.tables.formats import TABLE_FORMATS, guess_role
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import may_pass

FORMATS = ExtensionPoint("formats", Format)

BUILT_IN = (
    # Containers first: their folders hold Parquet files and videos that are no logs of their own.
    # Then bags, and the tables, which have the weakest signature. Last the videos that are left.
    *CONTAINER_FORMATS,
    *BAG_FORMATS,
    *FLIGHT_FORMATS,
    *TABLE_FORMATS,
    *MEDIA_FORMATS,
)

SHA256 = re.compile(r"[0-9a-f]{64}")
MEDIA_COLUMNS = (LOG_TIME, STAMP, "frame_id")
COLOURS = 3
MEASURES: dict[Role, Measure] = {Role.POINT_CLOUD: cloud_figures, Role.AUDIO: sound_figures}


def formats_by_precedence() -> list[Format]:
    """A team's formats come before regrasp's own, so one may claim a `.csv` of its own dialect."""
    extensions = sorted(FORMATS.extensions().values(), key=lambda extension: not extension.code)
    return list(map(_checked, extensions))


def format_of(source: LogSource) -> Format:
    """The format that found a log, perhaps in an earlier run."""
    extensions = FORMATS.extensions()
    if source.format not in extensions:
        raise UsageError(
            f'{source.name}: is in the format "{source.format}", which is not installed. Install '
            "its package, or put its file into the home's plugins folder. Installed are: "
            f"{list_choices(source.format, extensions)}."
        )
    return _checked(extensions[source.format])


def _checked(extension: Extension[Format]) -> Format:
    if extension.code is None:
        return extension.value
    own = extension.value
    checked = CheckedFormat(own, plugin_of(extension.code))
    identify = hash_files if own.identify is hash_files else checked.identify
    return Format(own.name, checked.find, checked.read, checked.frames, identify)


class _TransientError(UnreadableLogError, OSError):
    """The reader lacked a file, memory or a library. As an OSError it is tried again next run."""


@dataclass(frozen=True)
class CheckedFormat:
    """Calls a team's format, and turns what it does wrong into a sentence."""

    own: Format
    code: Plugin

    def find(self, root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
        """A labels file is never a log, though it may have the format's suffix."""
        with self.code.running(f'finding logs in the format "{self.own.name}"', UsageError):
            claim = self.own.find(root, list(files), settings)
            _check_claim(claim, self.own.name)
            logs = [source for source in claim.sources if not is_labels_file(source.files[0])]
            return Claim(logs, tuple(claim.companions))

    def read(self, source: LogSource, settings: LogSettings) -> Log:
        """Stamps, roles and types that the reader leaves out are filled in."""
        with self._refusing(source):
            log = _checked_log(self.own.read(source, settings), source)
            streams = dict(log.streams)
            for stream, role in log.roles.items():
                if role in MEDIA_ROLES:
                    frames = self.own.frames(source, stream, settings)
                    streams[stream] = _with_figures(stream, streams[stream], role, frames)
        return replace(log, streams=streams)

    def frames(self, source: LogSource, stream: str, settings: LogSettings) -> Iterator[Frame]:
        with self._refusing(source):
            yield from self.own.frames(source, stream, settings)

    def identify(self, source: LogSource) -> str:
        with self._refusing(source):
            log_id = self.own.identify(source)
            if not (isinstance(log_id, str) and SHA256.fullmatch(log_id)):
                raise UnreadableLogError("`identify` must return a SHA-256, as 64 hex digits.")
        return log_id

    @contextmanager
    def _refusing(self, source: LogSource) -> Iterator[None]:
        try:
            with self.code.running("reading it"):
                yield
        except RegraspError as error:
            failure = _TransientError if may_pass(error.__cause__ or error) else UnreadableLogError
            raise failure(f'{source.name}, in the format "{self.own.name}": {error}') from error


def _check_claim(claim: object, name: str) -> None:
    def is_source(source: object) -> bool:
        if not (isinstance(source, LogSource) and isinstance(source.files, tuple)):
            return False
        has_paths = source.files and all(hasattr(file, "parts") for file in source.files)
        return bool(has_paths and source.name and source.format == name)

    sources = claim.sources if isinstance(claim, Claim) else None
    if not (isinstance(sources, Sequence) and all(map(is_source, sources))):
        raise UsageError(
            f'The format "{name}": `find` must return a Claim with a list of LogSource, each with '
            f'a name, the format "{name}" and a tuple of paths.'
        )
    for log, count in Counter(source.name for source in sources).most_common(1):
        if count > 1:
            raise UsageError(f'The format "{name}" calls {count} logs "{log}". Name each apart.')


def _checked_log(log: object, source: LogSource) -> Log:
    if not isinstance(log, Log):
        raise UnreadableLogError(f"`read` returned {type(log).__name__}. Return a regrasp.Log.")
    is_dict = isinstance(log.streams, Mapping)
    if not (is_dict and all(isinstance(name, str) and name for name in log.streams)):
        raise UnreadableLogError("its streams are no dict by name. Return {name: pyarrow.Table}.")
    if not all(isinstance(finding, Finding) for finding in log.warnings):
        raise UnreadableLogError("its warnings are not all regrasp.Finding. Make them so.")
    streams = {}
    for stream, table in log.streams.items():
        try:
            streams[stream] = _checked_table(table)
        except UndecodableError as error:
            raise UnreadableLogError(f'the stream "{stream}" {error}') from None
    if not any(map(len, streams.values())):
        raise UnreadableLogError("it holds no rows. Check the file, and the reader.")
    types = {stream: str(log.types.get(stream, source.format)) for stream in streams}
    roles = {stream: _role(stream, streams[stream], log.roles.get(stream)) for stream in streams}
    return Log(source.name, source.format, streams, types, roles, tuple(log.warnings))


def _role(stream: str, table: pa.Table, stated: str | None) -> Role:
    if stated is None:
        return guess_role(stream, table)
    if stated not in list(Role):
        choices = list_choices(str(stated), Role)
        raise UnreadableLogError(f'"{stated}" of "{stream}" is no role. Give one of: {choices}.')
    return Role(stated)


def _checked_table(table: Any) -> pa.Table:
    """With both times first, and its other columns in the types that the lake stores."""
    if not isinstance(table, pa.Table):
        raise UndecodableError(f"is of type {type(table).__name__}. Return a pyarrow.Table.")
    names = table.column_names
    if len(set(names)) < len(names) or "" in names:
        raise UndecodableError("has columns without a name of their own. Name each apart.")
    if len(names) > MOST_COLUMNS:
        raise UndecodableError(f"has more than the limit of {MOST_COLUMNS:,} columns. Split it.")
    if LOG_TIME not in names:
        raise UndecodableError(f'has no column "{LOG_TIME}". Add the receive time in nanoseconds.')
    times = {LOG_TIME: table[LOG_TIME], STAMP: table[STAMP if STAMP in names else LOG_TIME]}
    for name, column in times.items():
        if column.type != pa.int64():
            raise UndecodableError(f'has "{name}" as {column.type}. Give int64 nanoseconds.')
        if column.null_count:
            raise UndecodableError(f'has rows without "{name}". Fill it in, or leave them out.')
    if pc.any(pc.less(table[LOG_TIME][1:], table[LOG_TIME][:-1])).as_py():
        raise UndecodableError(f'is not in order of time. Sort it with sort_by("{LOG_TIME}").')
    others = {name: _flat_column(name, table[name]) for name in names if name not in times}
    return pa.table(times | others)


def _flat_column(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Scrubbing knows text by one type, so every other type of text is cast to that."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _flat_column(name, column.cast(kind.value_type))
    if kind in TEXT_TYPES:
        return column.cast(pa.string())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column
    raise UndecodableError(
        f'has "{name}" as {kind}. A column holds numbers, booleans or text: give each item of a '
        f'list or struct a column of its own, such as "{name}.0".'
    )


def _with_figures(stream: str, table: pa.Table, role: Role, frames: Iterator[Frame]) -> pa.Table:
    """A media stream's table is not screened, so it holds only figures that are measured here."""
    if others := [name for name in table.column_names if name not in MEDIA_COLUMNS]:
        raise UnreadableLogError(
            f'"{stream}" has the role {role}, so its table may hold only '
            f'{", ".join(MEDIA_COLUMNS)}. Put "{others[0]}" into another stream.'
        )
    time_ns = table[LOG_TIME].to_numpy()
    measure = MEASURES.get(role)
    contents = _contents(stream, role, time_ns.tolist(), frames)
    figures, _ = camera_table(stream, time_ns, contents, measure)
    for name in figures.column_names:
        if name not in MEDIA_COLUMNS:
            table = table.append_column(name, figures[name])
    return table


def _contents(
    stream: str, role: Role, times_ns: Sequence[int], frames: Iterator[Frame]
) -> Iterator[NDArray[Any]]:
    frames = iter(frames)
    mismatch = f'`frames` must yield one Frame for each row of "{stream}", with that row\'s time.'
    for time_ns in times_ns:
        frame = next(frames, None)
        if not isinstance(frame, Frame) or frame.log_time_ns != time_ns:
            raise UnreadableLogError(mismatch)
        if not _fits_role(frame, role):
            raise UnreadableLogError(
                f'a frame of "{stream}" does not fit the role {role}. See regrasp.Frame for the '
                "shapes and types that do."
            )
        yield frame.data
    if next(frames, None) is not None:
        raise UnreadableLogError(mismatch)


def _fits_role(frame: Frame, role: Role) -> bool:
    data = frame.data
    if not isinstance(data, np.ndarray):
        return False
    if role is Role.POINT_CLOUD:
        return data.ndim == 2 and bool(data.dtype.names)
    if role is Role.AUDIO:
        return data.ndim == 2 and data.dtype == np.float32 and bool(frame.sample_rate_hz)
    is_colour = role is not Role.DEPTH and data.shape[2:] == (COLOURS,)
    return (data.ndim == 2 or is_colour) and data.size > 0 and data.dtype.kind in "uif"
