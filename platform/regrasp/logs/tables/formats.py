"""CSV, xlsx and Parquet as formats of the one reader."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from regrasp.errors import UnreadableLogError
from regrasp.logs.source import Claim, Format, LogSource
from regrasp.logs.tables.recordings import find_recordings, stream_name
from regrasp.logs.tables.stream import TableStream, read_stream
from regrasp.profile.logs import LogSettings
from regrasp.records import LOG_TIME, STAMP, Frame, Log
from regrasp.roles import Role, role_by_name


def _find(name: str, root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    return Claim([each for each in find_recordings(root, files, settings) if each.format == name])


def _read(source: LogSource, settings: LogSettings) -> Log:
    streams: dict[str, TableStream] = {}
    for file in source.files:
        name = stream_name(file, settings)
        if name in streams:
            raise UnreadableLogError(
                f'{source.name}: two files hold the stream "{name}", one of them {file.name}. '
                "Put what tells them apart into a field of `pattern` under [logs]."
            )
        try:
            streams[name] = read_stream(file, name, settings)
        except (UnreadableLogError, OSError) as error:
            raise UnreadableLogError(f"{file.name}: {error}") from None
    return Log(
        name=source.name,
        format=source.format,
        streams={name: stream.table for name, stream in streams.items()},
        types=dict.fromkeys(streams, "table"),
        roles={name: _role(name, stream.table) for name, stream in streams.items()},
        warnings=tuple(each for stream in streams.values() for each in stream.warnings),
    )


def _role(stream: str, table: pa.Table) -> Role:
    """The role that the stream's name suggests, or else that on which all its channels agree."""
    if role_by_name(stream) is not Role.SIGNAL:
        return role_by_name(stream)
    roles = {
        role_by_name(column.name)
        for column in table.schema
        if column.name not in (LOG_TIME, STAMP) and not pa.types.is_string(column.type)
    }
    return roles.pop() if len(roles) == 1 else Role.SIGNAL


def _frames(source: LogSource, stream: str, settings: LogSettings) -> Iterator[Frame]:
    raise UnreadableLogError(f'{source.name}: the stream "{stream}" is a table, and has no frames.')


TABLE_FORMATS = tuple(
    Format(name, partial(_find, name), _read, _frames) for name in ("csv", "xlsx", "parquet")
)
