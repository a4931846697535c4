"""CSV, xlsx and Parquet as formats of the one reader."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from regrasp.core.errors import UnreadableLogError, list_choices
from regrasp.core.records import LOG_TIME, STAMP, Finding, Frame, Log
from regrasp.core.roles import Role, camera_role, role_by_name
from regrasp.ingest.pictures import camera_frames, camera_table
from regrasp.ingest.source import Claim, Format, LogSource
from regrasp.ingest.tables.cameras import place_video
from regrasp.ingest.tables.recordings import ONLY_VIDEO, find_recordings, is_video, stream_name
from regrasp.ingest.tables.stream import read_stream
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import raise_if_outage


def _find(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    return Claim(find_recordings(root, files, settings))


def _found_with_csv(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    """One recording may mix the formats, so one search finds them all."""
    return Claim(())


def _read(source: LogSource, settings: LogSettings) -> Log:
    names = _stream_names(source, settings)
    tables, warnings = _read_tables(names, settings)
    streams = {names[file]: table for file, table in tables.items()}
    types = dict.fromkeys(streams, "table")
    roles = {name: guess_role(name, table) for name, table in streams.items()}
    for file in filter(is_video, names):
        name = names[file]
        try:
            camera = place_video(file, name, tables)
            streams[name], lost = camera_table(name, camera.time_ns, camera.pictures())
        except UnreadableLogError as error:
            raise_if_outage(error)
            message = str(error).replace(str(file), file.name)
            warnings.append(Finding("undecodable", "warning", message, name))
        else:
            types[name], roles[name] = "video", camera_role(name)
            warnings += [*camera.warnings, *lost]
    return Log(source.name, source.format, streams, types, roles, tuple(warnings))


def _frames(source: LogSource, stream: str, settings: LogSettings) -> Iterator[Frame]:
    names = _stream_names(source, settings)
    videos = {name: file for file, name in names.items() if is_video(file)}
    if stream not in videos:
        choices = list_choices(stream, videos)
        raise UnreadableLogError(f'{source.name}: has no video "{stream}". It has: {choices}.')
    camera = place_video(videos[stream], stream, _read_tables(names, settings)[0])
    return camera_frames(stream, camera.time_ns, camera.pictures())


def _stream_names(source: LogSource, settings: LogSettings) -> dict[Path, str]:
    """The stream in each file. Beside `wrist.csv`, `wrist.mp4` is `wrist.video`."""
    names: dict[Path, str] = {}
    for file in source.files:
        name = stream_name(source, file, settings)
        if is_video(file) and name in names.values():
            name = f"{name}.{ONLY_VIDEO}"
        if name in names.values():
            raise UnreadableLogError(
                f'{source.name}: two files hold the stream "{name}", one of them {file.name}. '
                "Put what tells them apart into a field of `pattern` under [logs]."
            )
        names[file] = name
    return names


def _read_tables(
    names: Mapping[Path, str], settings: LogSettings
) -> tuple[dict[Path, pa.Table], list[Finding]]:
    tables, warnings = {}, []
    for file in (path for path in names if not is_video(path)):
        try:
            tables[file], found = read_stream(file, names[file], settings)
        except (UnreadableLogError, OSError) as error:
            raise UnreadableLogError(f"{file.name}: {error}") from None
        warnings += found
    return tables, warnings


def guess_role(stream: str, table: pa.Table) -> Role:
    """The role that the stream's name suggests, or else that on which all its channels agree."""
    if role_by_name(stream) is not Role.SIGNAL:
        return role_by_name(stream)
    roles = {
        role_by_name(column.name)
        for column in table.schema
        if column.name not in (LOG_TIME, STAMP) and not pa.types.is_string(column.type)
    }
    return roles.pop() if len(roles) == 1 else Role.SIGNAL


TABLE_FORMATS = (
    Format("csv", _find, _read, _frames),
    Format("xlsx", _found_with_csv, _read, _frames),
    Format("parquet", _found_with_csv, _read, _frames),
)
TABLE_FORMAT_NAMES = frozenset(log_format.name for log_format in TABLE_FORMATS)
