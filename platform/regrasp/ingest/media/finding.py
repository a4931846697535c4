"""Which video and sound files are logs, once the other formats have claimed theirs."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import group_by
from regrasp.ingest.listing import head_of
from regrasp.ingest.media.layout import Layout, guess_layout
from regrasp.ingest.media.recordings import EACH_FILE, fit_media, recording_with, recordings
from regrasp.ingest.media.tracks import is_media, is_sound, length_s
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.columns import is_log_header
from regrasp.ingest.tables.files import read_sheet
from regrasp.ingest.tables.formats import TABLE_FORMAT_NAMES, read_tables
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import suppress_damage

FILES_FOR_A_TABLE = 8
"""Among so many more video and sound files, a table without times is about them."""
FEWEST_LISTED = 2
FEWEST_CLIPS = 3
LARGEST_LIST_BYTES = 2**24
PADDING_S = 0.25
ABOUT_MEDIA = (
    "is no log, but a table about the video and sound files. It gives labels only if `file` under "
    "[labels] names it."
)
CONVERTED = (
    "is taken for a converted copy of the larger file of its name and length. If it is another "
    "recording, rename it."
)
CELL_BREAK = re.compile(r"[,;\t\"/\\]")


@dataclass(frozen=True)
class WithMedia:
    """All the logs at a path."""

    sources: Sequence[LogSource]
    layout: Layout | None = None
    """How the files were taken to make logs, if the settings did not say."""
    passed_over: Mapping[Path, str] = field(default_factory=dict)
    """The files that could be taken for logs, each with the reason why it is none."""


def with_media(
    path: Path, others: Sequence[LogSource], unclaimed: Sequence[Path], settings: LogSettings
) -> WithMedia:
    """Unless `media` asks for them, such files are logs only where there is no other log."""
    if not others and list(unclaimed) == [path]:
        patterns = settings.media if settings.media is not None else _from_pattern([path], settings)
        alone = recording_with(path, patterns)
        return WithMedia(alone, Layout(EACH_FILE) if alone and not patterns else None)
    if settings.media == ():
        return WithMedia(others)
    tables = [source for source in others if source.format in TABLE_FORMAT_NAMES]
    beside = (file for source in tables for file in source.files)
    files = sorted(set(filter(is_media, [*unclaimed, *beside])))
    if not (files and path.is_dir()) or (settings.media is None and len(tables) < len(others)):
        return WithMedia(others)
    is_list = cache(_test_for_lists(len(tables), files, settings))
    if settings.media is None and not all(map(is_list, tables)):
        return WithMedia(others)
    lists = set(filter(is_list, tables))
    logs = [source for source in others if source not in lists]
    layout = None
    if settings.media is None:
        own = _from_pattern(files, settings)
        if settings.pattern and not own:
            return WithMedia(others)
        layout = Layout(own[0]) if own else guess_layout(path, files)
    patterns = (layout.pattern,) if layout else settings.media or ()
    logs = [_without_clips(path, source, patterns) for source in logs]
    taken = {file for source in logs for file in source.files}
    free = [file for file in files if file not in taken and fit_media(patterns, file)]
    reasons = dict.fromkeys(_converted(free), CONVERTED)
    found = recordings(path, [file for file in free if file not in reasons], patterns)
    reasons |= {source.files[0]: ABOUT_MEDIA for source in lists}
    return WithMedia([*logs, *found], layout, reasons)


def _converted(files: Sequence[Path]) -> Iterator[Path]:
    """Read beside `take.wav`, `take.mp3` could land in the test set while that is trained on."""
    for namesakes in group_by(files, lambda file: (file.with_suffix(""), is_sound(file))).values():
        if len(namesakes) > 1:
            largest = max(namesakes, key=lambda file: file.stat().st_size)
            whole_s = length_s(largest)
            for file in namesakes:
                own_s = length_s(file) if whole_s and file != largest else None
                if own_s and whole_s and abs(own_s - whole_s) <= PADDING_S:
                    yield file


def _from_pattern(files: Sequence[Path], settings: LogSettings) -> tuple[str, ...]:
    """A `pattern` that was written for the video and sound files serves as `media`."""
    patterns = (settings.pattern,) if settings.pattern else ()
    return patterns if any(fit_media(patterns, file) for file in files) else ()


def _without_clips(root: Path, source: LogSource, patterns: Sequence[str]) -> LogSource:
    """The only table in a folder of clips does not make them its cameras."""
    if source.format not in TABLE_FORMAT_NAMES:
        return source
    stem = source.files[0].name.partition(".")[0]
    unnamed = [file for file in source.files if is_media(file) and not file.name.startswith(stem)]
    clips = recordings(root, unnamed, patterns)
    if len(clips) < FEWEST_CLIPS:
        return source
    freed = {file for clip in clips for file in clip.files}
    return replace(source, files=tuple(file for file in source.files if file not in freed))


def _test_for_lists(
    tables: int, files: Sequence[Path], settings: LogSettings
) -> Callable[[LogSource], bool]:
    """Tells whether one of so many tables is about the files, and no log."""
    names = {file.name.lower() for file in files}
    short = {name.lower() for file in files for name in (file.stem, file.parent.name)}
    are_few = settings.media or len(files) >= FILES_FOR_A_TABLE * tables

    def is_list(source: LogSource) -> bool:
        table, *rest = source.files
        if source.part or not all(map(is_media, rest)):
            return False
        if _names_one_in_each_row(table, names):
            return True
        may_be = are_few or _names_one_in_each_row(table, short)
        return bool(may_be) and _lacks_times(source, settings.for_table(table))

    return is_list


def _names_one_in_each_row(table: Path, names: Collection[str]) -> bool:
    """Whether most of a text table's first rows name another of the files."""
    _, *rows = head_of(table).decode(errors="replace").lower().splitlines() or [""]
    cells = ({cell.strip() for cell in CELL_BREAK.split(row)} for row in rows)
    named = {frozenset(filter(names.__contains__, own)) for own in cells} - {frozenset()}
    return len(named) >= FEWEST_LISTED and 2 * len(named) >= len(rows)


def _lacks_times(source: LogSource, settings: LogSettings) -> bool:
    """Whether a table is whole, and is refused as a log since it names no time."""
    table = source.files[0]
    if table.stat().st_size > LARGEST_LIST_BYTES:
        return False
    with suppress_damage(UnreadableLogError):
        read_tables(replace(source, files=(table,)), settings)
        return False
    is_header = partial(is_log_header, settings)
    with suppress_damage(UnreadableLogError, OSError):
        return not is_header(read_sheet(table, is_header, settings).names)
    return False
