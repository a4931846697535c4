"""Which files hold video or sound, and the tracks in each. No tag of a file is ever read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regrasp.core.errors import UnreadableLogError
from regrasp.core.units import NS_PER_S
from regrasp.ingest.listing import magic_of
from regrasp.ingest.video import CONTAINERS, MOST_FRAMES, OPEN_OPTIONS
from regrasp.ingest.video import VIDEO_SUFFIXES as SUFFIXES_BESIDE_LOGS
from regrasp.ingest.video_damage import RIFF, declared_samples, known_cause
from regrasp.storage.outages import raise_if_outage, suppress_damage
from regrasp.storage.places import for_library

VIDEO_SUFFIXES = (
    *SUFFIXES_BESIDE_LOGS,
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv", ".wmv", ".3gp", ".ogv"),
)
SOUND_SUFFIXES = (
    *(".wav", ".wave", ".w64", ".rf64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac"),
    *(".aif", ".aiff", ".caf", ".mka", ".wma"),
)
SOURCE_CODE_SUFFIXES = (".ts", ".mts")
"""TypeScript shares these with MPEG transport streams."""
SYNC_BYTE, SYNC_PLACES = b"G", (0, 4)
SOUND_CONTAINERS = "wav,w64,flac,mp3,aac,aiff,caf"
WAVE = re.compile(rb"(?s)RIFF....WAVE")
TAGS = re.compile(rb"\0?(ID3|id3 |LIST|APETAGEX)")
SHORTEST_REST = 4_096
MOST_TRACKS = 64
NS_PER_US = 1_000


@dataclass(frozen=True)
class Track:
    """One video or sound stream of a file."""

    path: Path
    is_video: bool
    number: int
    """Among the file's streams of its kind."""
    start_ns: int
    """How much later it starts than the first of the file's tracks."""


@dataclass(frozen=True)
class Contents:
    """What the header of a file says."""

    tracks: tuple[Track, ...]
    duration_s: float | None
    others: int
    """How many streams it has of subtitles or data, such as the GPS track of an action camera."""


def is_media(file: Path) -> bool:
    """Whether a file is named as video or sound. A damaged one is, so that it can be refused."""
    suffix = file.suffix.lower()
    if suffix in SOURCE_CODE_SUFFIXES:
        start = magic_of(file)
        return b"\0" in start and any(start[at : at + 1] == SYNC_BYTE for at in SYNC_PLACES)
    return suffix in VIDEO_SUFFIXES or suffix in SOUND_SUFFIXES


def is_sound(file: Path) -> bool:
    return file.suffix.lower() in SOUND_SUFFIXES


def contents_of(path: Path) -> Contents:
    """Cover art is no track, and neither is a picture in a file that is named as sound."""
    from av.stream import Disposition

    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    with open_media(path) as file:
        videos = [] if is_sound(path) else file.streams.video
        streams = [
            (stream, number)
            for of_kind in (videos, file.streams.audio)
            for number, stream in enumerate(of_kind)
            if not stream.disposition & stills
        ]
        if not streams:
            raise UnreadableLogError(f"{path}: holds neither video nor sound. Copy it again.")
        if len(streams) > MOST_TRACKS:
            raise UnreadableLogError(f"{path}: has over {MOST_TRACKS} tracks, the limit. Split it.")
        starts_ns = [_start_ns(stream) for stream, _ in streams]
        first_ns = min((start_ns for start_ns in starts_ns if start_ns is not None), default=0)
        tracks = tuple(
            Track(path, stream.type == "video", number, 0 if own_ns is None else own_ns - first_ns)
            for (stream, number), own_ns in zip(streams, starts_ns, strict=True)
        )
        duration_s = file.duration and file.duration * NS_PER_US / NS_PER_S
        return Contents(tracks, duration_s, len(file.streams.subtitles) + len(file.streams.data))


def length_s(file: Path) -> float | None:
    """How long a file lasts, if its header can be read and says so."""
    with suppress_damage(UnreadableLogError):
        return contents_of(file).duration_s
    return None


def _start_ns(stream: Any) -> int | None:
    if stream.start_time is None or not stream.time_base:
        return None
    return int(stream.start_time * stream.time_base * NS_PER_S)


def outruns_header(path: Path) -> bool:
    """Whether a WAV file goes on past its stated end, with something other than tags."""
    if not WAVE.match(start := magic_of(path)):
        return False
    with path.open("rb") as file:
        file.seek(RIFF.size + RIFF.unpack_from(start)[1])
        rest = file.read(SHORTEST_REST)
    return len(rest) == SHORTEST_REST and not TAGS.match(rest)


@contextmanager
def open_media(path: Path) -> Iterator[Any]:
    """The file as PyAV opens it. Its content decides the container, whatever its suffix."""
    import av

    options = OPEN_OPTIONS | {"format_whitelist": f"{CONTAINERS},{SOUND_CONTAINERS}"}
    try:
        if not (size := path.stat().st_size):
            raise UnreadableLogError(f"{path}: is empty. Copy it again.")
        if declared_samples(path) > MOST_FRAMES + size:
            raise UnreadableLogError(f"{path}: declares more than it can hold. Copy it again.")
        if outruns_header(path):
            options["ignore_length"] = "1"
        with av.open(for_library(path), options=options, metadata_errors="replace") as file:
            yield file
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise_if_outage(error)
        cause = f"is no whole video or sound file ({error.strerror}). Copy it again."
        raise UnreadableLogError(f"{path}: {known_cause(path) or cause}") from error
    except OSError as error:
        raise UnreadableLogError(f"{path}: {error.strerror}. Copy it again.") from error
