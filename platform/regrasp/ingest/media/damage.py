"""Damage that FFmpeg passes over in silence: a cut, and times that start again."""

import struct
from pathlib import Path

from regrasp.core.errors import UnreadableLogError
from regrasp.ingest.listing import magic_of
from regrasp.ingest.media.tracks import Track, open_media
from regrasp.ingest.video import suppress_undecodable
from regrasp.ingest.video_damage import is_cut_off

CONTAINERS_WITH_SIZES = ("mov", "matroska", "avi")
JOINABLE_CONTAINERS = ("mpegts", "mpeg", "flv")
"""Two such files make a valid one when their bytes are joined."""
FIRST_CHUNKS = {b"RIFF": struct.Struct("<4xI"), b"FORM": struct.Struct(">4xI")}
"""Of WAV and of AIFF, each with the size of the file."""
UNSTATED_SIZES = (0x7FFFFFFF, 0xFFFFFFFF)
"""What a recorder writes as the size of a file that it sends down a pipe."""
SLACK_S = 0.2


def is_cut_short(path: Path, decoded_s: float) -> bool:
    """Whether a sound ends before its file says. Some containers state no length to judge by."""
    with open_media(path) as file:
        container, stream = file.format.name.partition(",")[0], file.streams.audio[0]
        stated_s = float((stream.duration or 0) * (stream.time_base or 0))
        # Only the Xing header gives an MP3 a start, and a length that is no estimate.
        states_length = container == "flac" or (container == "mp3" and stream.start_time)
    if container in CONTAINERS_WITH_SIZES:
        return is_cut_off(path)
    if chunk := FIRST_CHUNKS.get(magic_of(path)[: len(b"RIFF")]):
        (size,) = chunk.unpack_from(magic_of(path))
        return size not in UNSTATED_SIZES and size > path.stat().st_size
    return bool(states_length) and stated_s > decoded_s + SLACK_S


def require_one_take(track: Track) -> None:
    """Frames are put in the order of their times, which would sort two takes into each other."""
    with open_media(track.path) as file, suppress_undecodable():
        if file.format.name not in JOINABLE_CONTAINERS:
            return
        stream, latest = file.streams.video[track.number], None
        for tick in (packet.dts for packet in file.demux(stream) if packet.dts is not None):
            if latest is not None and (latest - tick) * stream.time_base > SLACK_S:
                raise UnreadableLogError(
                    f"{track.path}: its times start again, as where files were joined. Give the "
                    "parts, or write it anew with `ffmpeg -i IN -c copy OUT.mkv`."
                )
            latest = tick
