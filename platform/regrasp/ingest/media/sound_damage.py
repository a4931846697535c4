"""Whether a sound track ends before its file says that it does. FFmpeg does not tell."""

from pathlib import Path

from regrasp.ingest.listing import magic_of
from regrasp.ingest.media.tracks import open_media
from regrasp.ingest.video_damage import RIFF, is_cut_off

CONTAINERS_WITH_SIZES = ("mov", "matroska", "avi")
UNSTATED_SIZES = (0, 0x7FFFFFFF, 0xFFFFFFFF)
"""What a recorder writes as the size of a WAV file that it sends down a pipe."""
RIFF_SLACK_BYTES = 8
"""Some writers count the first chunk's own header."""
SLACK_S = 0.2


def is_cut_short(path: Path, decoded_s: float) -> bool:
    """MP3 without a Xing header, AAC, Ogg and transport streams state no length to judge by."""
    with open_media(path) as file:
        container, stream = file.format.name.partition(",")[0], file.streams.audio[0]
        stated_s = float((stream.duration or 0) * (stream.time_base or 0))
        states_length = container == "flac" or (container == "mp3" and stream.start_time)
    if container in CONTAINERS_WITH_SIZES:
        return is_cut_off(path)
    if container == "wav":
        _, size = RIFF.unpack_from(magic_of(path))
        held = path.stat().st_size - RIFF.size
        return magic_of(path).startswith(b"RIFF") and (
            size not in UNSTATED_SIZES and size > held + RIFF_SLACK_BYTES
        )
    return bool(states_length) and stated_s > decoded_s + SLACK_S
