"""Which files are logs, and which of them make one recording."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.listing import name_below
from regrasp.ingest.masked_copies import masked_copies
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.delimited import find_layout
from regrasp.ingest.tables.files import is_labels_file, table_format
from regrasp.ingest.tables.stream import is_log_header
from regrasp.ingest.video import VIDEO_SUFFIXES
from regrasp.profile.logs import LogSettings
from regrasp.profile.pattern import STREAM_FIELD, fit_pattern
from regrasp.storage.outages import raise_if_outage

ONLY_TABLE = "table"
ONLY_VIDEO = "video"
TEXT_SUFFIXES = (".txt", ".dat", ".log", "")
EXCEL_LOCK_PREFIX = "~$"
NAME_BREAKS = "_-. "


def find_recordings(root: Path, files: Sequence[Path], settings: LogSettings) -> list[LogSource]:
    """The tables among the files, with their videos. One file brings the rest of its recording."""
    sources = _group(root, files, settings)
    if len(files) == 1 and sources:
        neighbours = sorted(path for path in files[0].parent.glob("[!.]*") if path.is_file())
        if settings.pattern or any(map(is_video, neighbours)):
            masked = set(masked_copies(neighbours))
            neighbours = [path for path in neighbours if path not in masked]
            return [
                source for source in _group(root, neighbours, settings) if files[0] in source.files
            ]
    return sources


def is_video(file: Path) -> bool:
    """Whether a file of a recording is a video, and not a table."""
    return file.suffix.lower() in VIDEO_SUFFIXES


def stream_name(source: LogSource, file: Path, settings: LogSettings) -> str:
    """What `{stream}` stands for in a table's path, or what a video's name adds to the log's."""
    if is_video(file):
        return file.stem.removeprefix(_stem(source)).strip(NAME_BREAKS) or ONLY_VIDEO
    fit = fit_pattern(settings.pattern, file)
    return fit.groupdict().get(STREAM_FIELD, ONLY_TABLE) if fit else ONLY_TABLE


def _group(root: Path, files: Sequence[Path], settings: LogSettings) -> list[LogSource]:
    """Tables that differ only in `{stream}` are taken together."""
    recordings: defaultdict[str, dict[Path, str]] = defaultdict(dict)
    for file in files:
        fit = fit_pattern(settings.pattern, file)
        if fit and (log_format := _log_format(file, settings)):
            recordings[_name(root, file, fit)][file] = log_format
    sources = [
        LogSource(name, next(iter(formats.values())), tuple(formats))
        for name, formats in recordings.items()
    ]
    videos = list(filter(is_video, files))
    return _with_videos(sources, videos) if videos else sources


def _with_videos(sources: Sequence[LogSource], videos: Sequence[Path]) -> list[LogSource]:
    """A video joins the log whose name begins its own, or else the only log in its folder."""
    in_folder: defaultdict[Path, dict[str, LogSource]] = defaultdict(dict)
    for source in sources:
        in_folder[source.files[0].parent].setdefault(_stem(source), source)
    joining: defaultdict[LogSource, list[Path]] = defaultdict(list)
    for video in videos:
        logs = in_folder[video.parent]
        breaks = [at for at, character in enumerate(video.name) if character in NAME_BREAKS]
        named = [logs[video.name[:at]] for at in breaks if video.name[:at] in logs]
        if named or len(logs) == 1:
            joining[(named or list(logs.values()))[-1]].append(video)
    return [replace(source, files=(*source.files, *joining[source])) for source in sources]


def _stem(source: LogSource) -> str:
    name = source.name.rpartition("/")[2]
    return source.files[0].stem if name == source.files[0].name else name


def _log_format(file: Path, settings: LogSettings) -> str | None:
    if is_labels_file(file) or file.name.startswith(EXCEL_LOCK_PREFIX):
        return None
    if known := table_format(file):
        return known
    return "csv" if file.suffix.lower() in TEXT_SUFFIXES and _has_clock(file, settings) else None


def _has_clock(file: Path, settings: LogSettings) -> bool:
    """Whether a text file that is not called a table is one, and no licence or list of notes."""
    is_header = partial(is_log_header, settings)
    try:
        layout = find_layout(file, is_header, settings.encoding)
    except (UnreadableLogError, OSError) as error:
        raise_if_outage(error)
        return False
    return layout.holds_numbers and (bool(settings.pattern) or is_header(layout.header))


def _name(root: Path, file: Path, fit: re.Match[str]) -> str:
    """The file's path below the root, or for one of several files the part that they share."""
    if STREAM_FIELD not in fit.groupdict():
        return name_below(root, file)
    path = fit.string
    ends = [fit.end(field) for field in fit.groupdict() if field != STREAM_FIELD]
    end = max([path.rfind("/"), *ends])
    start, stop = fit.span(STREAM_FIELD)
    shared = path[:end] if start >= end else path[:start] + path[stop:end].lstrip(f"/{NAME_BREAKS}")
    name = Path(os.path.relpath(shared, str(root))).as_posix()
    return Path(shared).name if name.startswith(".") else name
