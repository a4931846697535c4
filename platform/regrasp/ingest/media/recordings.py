"""Which video and sound files make a log, by the patterns under `media` in the profile."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from regrasp.ingest.listing import list_files, name_below
from regrasp.ingest.media.tracks import is_media, is_sound
from regrasp.ingest.own_output import masked_copies
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.recordings import shared_name
from regrasp.profile.logs import LOG_FIELD, STREAM_FIELD, compile_pattern
from regrasp.storage.places import readable

MEDIA_FORMAT = "media"
EACH_FILE = "{log}.*"
SEPARATOR = "/"
"""Between the sensors' names in the `part` of a log, which has one for each of its files."""


def recordings(root: Path, files: Sequence[Path], patterns: Sequence[str]) -> list[LogSource]:
    """The logs that the files make. Those that fit no pattern are left."""
    sensors: defaultdict[str, dict[Path, str]] = defaultdict(dict)
    fits = {file: fit for file in files if (fit := fit_media(patterns, file))}
    videos = {file.with_suffix(""): file for file in reversed(fits) if not is_sound(file)}
    for file, fit in fits.items():
        # A sound file that is named as a video is its sound track.
        named_by = videos.get(file.with_suffix(""), file) if is_sound(file) else file
        sensor = readable(fit.groupdict().get(STREAM_FIELD, "")).lower()
        sensors[_log_name(root, named_by, fits[named_by])][file] = sensor
    return [_source(name, own) for name, own in sensors.items()]


def recording_with(file: Path, patterns: Sequence[str]) -> list[LogSource]:
    """The log of a file that was given alone. It is one by itself if it fits no pattern."""
    if not is_media(file):
        return []
    fit = fit_media(patterns, file)
    if fit and STREAM_FIELD in fit.groupdict():
        above = file.parents[fit.string.count("/", fit.start(STREAM_FIELD))]
        others = list_files(above)[0]
    else:
        others = [path for path in file.parent.glob("[!.]*") if path.stem == file.stem]
    others = list(filter(is_media, others))
    near = sorted({*others} - {*masked_copies(others)} | {file})
    found = recordings(file.parent, near, patterns if fit else [EACH_FILE])
    return [source for source in found if file in source.files]


def fit_media(patterns: Sequence[str], file: Path) -> re.Match[str] | None:
    """How the end of a file's path fits the first pattern that it fits."""
    path = file.as_posix()
    return next(
        filter(None, (compile_pattern(own, longest_choice=True).search(path) for own in patterns)),
        None,
    )


def sensors_of(source: LogSource) -> dict[Path, str]:
    """What `{stream}` stood for in the path of each file, or else the empty text."""
    return dict(zip(source.files, source.part.split(SEPARATOR), strict=True))


def _source(name: str, sensors: dict[Path, str]) -> LogSource:
    files = sorted(sensors, key=lambda file: (sensors[file], is_sound(file), file.name))
    part = SEPARATOR.join(sensors[file] for file in files)
    return LogSource(name, MEDIA_FORMAT, tuple(files), part, described_as=part)


def _log_name(root: Path, file: Path, fit: re.Match[str]) -> str:
    fields = fit.groupdict()
    if STREAM_FIELD in fields:
        return shared_name(root, file, fit)
    if LOG_FIELD in fields and "/" in fit.string[fit.end(LOG_FIELD) :]:
        folder = file.parents[fit.string.count("/", fit.end(LOG_FIELD)) - 1]
        return name_below(root, folder) or folder.name
    return name_below(root, file)
