"""Video and sound files as a format: each track is a stream, and every file starts at 0."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from regrasp.core.errors import UnreadableLogError, list_choices
from regrasp.core.records import Finding, Frame, Log
from regrasp.core.roles import Role, camera_role
from regrasp.core.spelling import distinct_names
from regrasp.ingest.media.damage import require_one_take
from regrasp.ingest.media.recordings import MEDIA_FORMAT, sensors_of
from regrasp.ingest.media.sound import Sound
from regrasp.ingest.media.tracks import Track, contents_of, is_sound
from regrasp.ingest.pictures import camera_frames, camera_table
from regrasp.ingest.placeholders import why_placeholder
from regrasp.ingest.source import Claim, Format, LogSource
from regrasp.ingest.video import open_video
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import raise_if_outage

VIDEO, AUDIO = "video", "audio"


@dataclass
class _Recording:
    """The tracks of a log's files by the names of their streams, and what cannot be read."""

    tracks: dict[str, Track] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)

    def note(self, error: UnreadableLogError, file: Path, stream: str) -> None:
        raise_if_outage(error)
        message = str(error).replace(str(file), file.name)
        if placeholder := why_placeholder(file):
            message = f"{file.name}: {placeholder}"
        self.warnings.append(Finding("undecodable", "warning", message, stream))


def _open(source: LogSource) -> _Recording:
    recording, sensors = _Recording(), sensors_of(source)
    named: list[tuple[str, Track]] = []
    for file, sensor in sensors.items():
        try:
            contents = contents_of(file)
        except UnreadableLogError as error:
            recording.note(error, file, sensor or (AUDIO if is_sound(file) else VIDEO))
            continue
        named += [(sensor, track) for track in contents.tracks]
        if contents.others:
            message = (
                f"{file.name} has tracks of subtitles or data ({contents.others}), such as a "
                "time code or a place. They are not read."
            )
            recording.warnings.append(Finding("left_out", "info", message))
    filmed = {sensor for file, sensor in sensors.items() if not is_sound(file)}
    # A recorder's own file is the microphone, and the camera's track only a spare.
    named.sort(key=lambda pair: (pair[0], not pair[1].is_video, not is_sound(pair[1].path)))
    names = [_stream_name(sensor, track, sensor in filmed) for sensor, track in named]
    recording.tracks = dict(zip(distinct_names(names), (track for _, track in named), strict=True))
    return recording


def _stream_name(sensor: str, track: Track, has_camera: bool) -> str:
    if not sensor:
        return VIDEO if track.is_video else AUDIO
    return f"{sensor}.{AUDIO}" if has_camera and not track.is_video else sensor


def is_cameras_sound(stream: str) -> bool:
    """Whether a stream is named as a video's sound track, which some clips are saved without."""
    return bool(re.fullmatch(rf"(.*\.)?{AUDIO}(_\d+)?", stream))


def read_media(source: LogSource, settings: LogSettings, most_frames: int | None = None) -> Log:
    """A file or a track that cannot be read costs the log only if nothing else is left."""
    recording, streams, types, roles = _open(source), {}, {}, {}
    for name, track in recording.tracks.items():
        try:
            if track.is_video:
                streams[name], found = _film(name, track, most_frames)
            else:
                streams[name], found = Sound(track).table(name)
        except UnreadableLogError as error:
            recording.note(error, track.path, name)
            continue
        recording.warnings += found
        types[name] = VIDEO if track.is_video else AUDIO
        roles[name] = camera_role(name) if track.is_video else Role.AUDIO
    if not streams:
        causes = (found.message for found in recording.warnings if found.kind == "undecodable")
        raise UnreadableLogError(" ".join(dict.fromkeys(causes)))
    return Log(source.name, source.format, streams, types, roles, tuple(recording.warnings))


def _film(stream: str, track: Track, most_frames: int | None) -> tuple[pa.Table, list[Finding]]:
    require_one_take(track)
    video = open_video(track.path, track.number)
    time_ns = track.start_ns + video.time_ns[:most_frames]
    table, lost = camera_table(stream, time_ns, video.pictures(0, most_frames))
    if lost and lost[0].value == len(table):
        raise UnreadableLogError(f"{track.path}: no frame of it can be decoded. Copy it again.")
    return table, [*video.findings(stream), *lost]


def _frames(source: LogSource, stream: str, settings: LogSettings) -> Iterator[Frame]:
    tracks = _open(source).tracks
    if stream not in tracks:
        choices = list_choices(stream, tracks)
        raise UnreadableLogError(f'{source.name}: has no stream "{stream}". It has: {choices}.')
    if not (track := tracks[stream]).is_video:
        return Sound(track).frames()
    video = open_video(track.path, track.number)
    return camera_frames(stream, track.start_ns + video.time_ns, video.pictures())


def _found_last(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    """Whether such files are logs depends on the other logs, so `with_media` finds them."""
    return Claim(())


MEDIA_FORMATS = (Format(MEDIA_FORMAT, _found_last, read_media, _frames),)
