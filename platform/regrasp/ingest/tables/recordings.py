"""Which tables and videos make a recording, and the stream that each holds."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.listing import magic_of, name_below
from regrasp.ingest.own_output import masked_copies
from regrasp.ingest.source import Claim, LogSource
from regrasp.ingest.tables.columns import is_log_header
from regrasp.ingest.tables.delimited import find_layout
from regrasp.ingest.tables.files import is_labels_file, table_format
from regrasp.ingest.tables.runs import (
    is_run_table,
    split_into_runs,
)
from regrasp.ingest.video import is_video
from regrasp.profile.logs import STREAM_FIELD, LogSettings, fit_pattern, uncompressed
from regrasp.storage.outages import raise_if_outage
from regrasp.storage.places import readable

ONLY_TABLE = "table"
ONLY_VIDEO = "video"

TEXT_SUFFIXES = (".txt", ".dat", ".log", "")
NO_TABLE_SUFFIXES = frozenset(
    {
        *(".md", ".rst", ".tex", ".html", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini"),
        *(".xml", ".urdf", ".xacro", ".sdf", ".launch", ".svg", ".ipynb", ".py", ".m", ".sh"),
        *(".c", ".h", ".cpp", ".hpp", ".js", ".msg", ".obj", ".stl", ".ply", ".pcd", ".dae"),
        *(".bak", ".old", ".orig", ".tmp", ".part", ".partial", ".crdownload"),
    }
)
"""Documents, code and meshes, which are not searched for a time column, and copies of tables."""
EXCEL_LOCK_PREFIX = "~$"
NAME_BREAKS = "_-. "


def find_recordings(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    """The tables among the files, with their videos. One file brings the rest of its recording."""
    sources = _group(root, files, settings)
    if len(files) == 1 and sources:
        neighbours = sorted(path for path in files[0].parent.glob("[!.]*") if path.is_file())
        if settings.pattern or any(map(is_video, neighbours)):
            masked = set(masked_copies(neighbours))
            together = _group(root, [path for path in neighbours if path not in masked], settings)
            sources = [source for source in together if files[0] in source.files]
    run_tables = [file for file in files if is_run_table(file, settings)]
    if settings.run_column:
        sources = [run for source in sources for run in _runs_of(source, settings)]
    return Claim(sources, run_tables)


def _runs_of(source: LogSource, settings: LogSettings) -> list[LogSource]:
    """A video belongs to no one run."""
    tables = replace(source, files=tuple(file for file in source.files if not is_video(file)))
    runs = split_into_runs(tables, settings)
    return [source] if runs == [tables] else runs


def _stream_name(source: LogSource, file: Path, settings: LogSettings) -> str:
    """What `{stream}` stands for in a table's path, or what a video's name adds to the log's."""
    if is_video(file):
        added = readable(file.stem).removeprefix(readable(_stem(source)))
        return added.strip(NAME_BREAKS) or ONLY_VIDEO
    fit = fit_pattern(settings.pattern, file)
    return readable(fit.groupdict().get(STREAM_FIELD, ONLY_TABLE)) if fit else ONLY_TABLE


def _group(root: Path, files: Sequence[Path], settings: LogSettings) -> list[LogSource]:
    """Tables that differ only in `{stream}` are taken together."""
    recordings: defaultdict[str, dict[Path, str]] = defaultdict(dict)
    for file in _without_compressed_copies(files):
        fit = fit_pattern(settings.pattern, file)
        if fit and (log_format := _log_format(file, settings.for_table(file))):
            recordings[shared_name(root, file, fit)][file] = log_format
    sources = [
        LogSource(name, next(iter(formats.values())), tuple(formats))
        for name, formats in recordings.items()
    ]
    videos = list(filter(is_video, files))
    return _with_videos(sources, videos) if videos else sources


def _without_compressed_copies(files: Sequence[Path]) -> list[Path]:
    """Read beside `run.csv`, `run.csv.gz` could land in the test set while that is trained on."""
    compressed = [file for file in files if uncompressed(file) is not file]
    present = set(files) if compressed else set()
    copies = {file for file in compressed if uncompressed(file) in present}
    return [file for file in files if file not in copies] if copies else list(files)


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
    is_one_file = readable(name) == readable(source.files[0].name)
    return uncompressed(source.files[0]).stem if is_one_file else name


def _log_format(file: Path, settings: LogSettings) -> str | None:
    is_for_labels = is_labels_file(file) or is_run_table(file, settings)
    if is_for_labels or file.name.startswith(EXCEL_LOCK_PREFIX):
        return None
    if known := table_format(file):
        return known
    return "csv" if _may_be_text_table(file, settings) and _has_clock(file, settings) else None


def _may_be_text_table(file: Path, settings: LogSettings) -> bool:
    """Whether the name and the first bytes allow it, which rules out most files at no cost."""
    plain = uncompressed(file)
    if plain.suffix.lower() in TEXT_SUFFIXES or _is_named_by_pattern(file, settings):
        return True
    if plain.suffix.lower() in NO_TABLE_SUFFIXES or plain.name.endswith("~"):
        return False
    return plain != file or _starts_as_text(file, settings.encoding)


def _starts_as_text(file: Path, encoding: str) -> bool:
    try:
        return "\0" not in codecs.getincrementaldecoder(encoding)().decode(magic_of(file))
    except UnicodeError:
        return False


def _is_named_by_pattern(file: Path, settings: LogSettings) -> bool:
    """Whether a file that fits the pattern is asked for by its suffix, and not by a wildcard."""
    if not settings.pattern:
        return False
    suffix = uncompressed(file).suffix.lower()
    return suffix in TEXT_SUFFIXES or suffix == uncompressed(Path(settings.pattern)).suffix.lower()


def _has_clock(file: Path, settings: LogSettings) -> bool:
    """Whether a text file that is not called a table is one, and no licence or list of notes."""
    is_header = partial(is_log_header, settings)
    try:
        layout = find_layout(file, is_header, settings)
    except (UnreadableLogError, OSError) as error:
        raise_if_outage(error)
        return False
    is_asked_for = bool(settings.columns) or _is_named_by_pattern(file, settings)
    return layout.holds_numbers and (is_asked_for or is_header(layout.header))


def shared_name(root: Path, file: Path, fit: re.Match[str]) -> str:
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


def stream_names(source: LogSource, settings: LogSettings) -> dict[Path, str]:
    """The stream in each file. Beside `wrist.csv`, `wrist.mp4` is `wrist.video`."""
    names: dict[Path, str] = {}
    for file in source.files:
        name = _stream_name(source, file, settings)
        if is_video(file) and name in names.values():
            name = f"{name}.{ONLY_VIDEO}"
        if name in names.values():
            raise UnreadableLogError(
                f'{source.name}: two files hold the stream "{name}", one of them {file.name}. '
                "Put what tells them apart into a field of `pattern` under [logs]."
            )
        names[file] = name
    return names
