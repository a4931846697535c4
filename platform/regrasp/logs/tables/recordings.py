"""Which files are logs, and which of them make one recording."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from regrasp.errors import UnreadableLogError
from regrasp.logs.source import LogSource
from regrasp.logs.tables.delimited import find_layout
from regrasp.logs.tables.files import is_labels_file, table_format
from regrasp.logs.tables.stream import is_log_header
from regrasp.profile.logs import LogSettings
from regrasp.profile.pattern import STREAM_FIELD, compile_pattern

ONLY_STREAM = "table"
TEXT_SUFFIXES = (".txt", ".dat", ".log", "")
EXCEL_LOCK_PREFIX = "~$"


def find_recordings(root: Path, files: Sequence[Path], settings: LogSettings) -> list[LogSource]:
    """The tables among the files, those that differ only in `{stream}` taken together."""
    pattern = compile_pattern(settings.pattern or "*")
    recordings: defaultdict[str, dict[Path, str]] = defaultdict(dict)
    for file in files:
        fit = pattern.search(file.as_posix())
        if fit and (log_format := _log_format(file, settings)):
            recordings[_name(root, file, fit)][file] = log_format
    return [
        LogSource(name, next(iter(formats.values())), tuple(formats))
        for name, formats in recordings.items()
    ]


def stream_name(file: Path, settings: LogSettings) -> str:
    """The name of the stream that a table holds."""
    fit = compile_pattern(settings.pattern or "*").search(file.as_posix())
    return fit.groupdict().get(STREAM_FIELD, ONLY_STREAM) if fit else ONLY_STREAM


def _log_format(file: Path, settings: LogSettings) -> str | None:
    if is_labels_file(file) or file.name.startswith(EXCEL_LOCK_PREFIX):
        return None
    if known := table_format(file):
        return known
    return "csv" if file.suffix.lower() in TEXT_SUFFIXES and _has_clock(file, settings) else None


def _has_clock(file: Path, settings: LogSettings) -> bool:
    """Whether a text file that is not called a table is one, and no licence or list of notes."""
    try:
        layout = find_layout(file, partial(is_log_header, settings), settings.encoding)
    except (UnreadableLogError, OSError):
        return False
    return layout.holds_numbers and (bool(settings.pattern) or is_log_header(settings, layout.header))


def _name(root: Path, file: Path, fit: re.Match[str]) -> str:
    """The file's path below the root, or for one of several files the part that they share."""
    if STREAM_FIELD not in fit.groupdict():
        return file.relative_to(root).as_posix()
    path = fit.string
    ends = [fit.end(field) for field in fit.groupdict() if field != STREAM_FIELD]
    end = max([path.rfind("/"), *ends])
    start, stop = fit.span(STREAM_FIELD)
    shared = path[:end] if start >= end else path[:start] + path[stop:end].lstrip("/_-. ")
    name = Path(os.path.relpath(shared, root)).as_posix()
    return Path(shared).name if name.startswith(".") else name
