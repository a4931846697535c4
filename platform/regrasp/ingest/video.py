"""Video files. Frames are addressed by number, since sums of seconds drift."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.units import NS_PER_S
from regrasp.ingest.limits import MOST_PIXELS
from regrasp.ingest.pictures import Picture
from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import for_library, written

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
# Other formats, such as playlists, make FFmpeg open the files and addresses that they name.
OPEN_OPTIONS = {"format_whitelist": "mov,matroska,avi", "max_pixels": str(MOST_PIXELS)}
MOST_FRAMES = 5_000_000
DEEP_GREY = ("gray10le", "gray12le", "gray16le", "gray16be")
FLUSH = None
NAL_LENGTH_BYTES = 4
SLICE_HEADERS = {
    "h264": {byte for byte in range(256) if 1 <= byte & 0x1F <= 5},
    "hevc": set(range(64)),
}
"""The first bytes of those units of a packet that hold pixels."""


@dataclass(frozen=True, eq=False)
class Video:
    """The first video stream of a file."""

    path: Path
    time_ns: Int64Array
    """When each frame is shown, counted from the first."""
    ticks: Int64Array | None
    """The same in the file's own units. None in an AVI file, which only counts its frames."""

    def __len__(self) -> int:
        return len(self.time_ns)

    def pictures(self, first: int = 0, stop: int | None = None) -> Iterator[Picture]:
        """One picture for each frame of a span, upright. Decoding starts at its key frame."""
        due, stop, _ = slice(first, stop).indices(len(self))
        if due >= stop:
            return
        for number, frame in self._decoded(due):
            if due <= number < stop:
                yield from repeat(None, number - due)
                yield _pixels(frame)
                due = number + 1
            if number + 1 >= stop:
                break
        yield from repeat(None, stop - due)

    def digest(self, first: int, stop: int) -> bytes:
        """The SHA-256 of a span's coded frames, which stays when others are joined to the file."""
        digest = hashlib.sha256()
        left = len(range(len(self))[first:stop])
        if left:
            with _open(self.path) as stream:
                headers = SLICE_HEADERS.get(stream.codec_context.name)
                for counted, packet in enumerate(self._packets_from(stream, first)):
                    if not packet.is_discard and first <= self._number(packet, counted) < stop:
                        digest.update(_slices(bytes(packet), headers) if headers else packet)
                        if not (left := left - 1):
                            break
        return digest.digest()

    def _decoded(self, first: int) -> Iterator[tuple[int, Any]]:
        import av

        with _open(self.path) as stream:
            stream.codec_context.thread_count = 1
            stream.codec_context.options = {"max_pixels": str(MOST_PIXELS)}
            counted = 0
            for packet in chain(self._packets_from(stream, first), [FLUSH]):
                with suppress(av.FFmpegError):
                    for frame in stream.decode(packet):
                        yield self._number(frame, counted), frame
                        counted += 1

    def _packets_from(self, stream: Any, first: int) -> Iterator[Any]:
        if first and self.ticks is not None:
            # Some files seek by decoding time, and land on a key frame that is shown too late.
            target = int(self.ticks[first])
            stream.container.seek(target, stream=stream)
            landed = next(_packets(stream), None)
            if landed is not None and landed.pts > target:
                target = min(target, landed.dts or target) - 1
            stream.container.seek(target, stream=stream)
        return _packets(stream)

    def _number(self, timed: Any, counted: int) -> int:
        if self.ticks is None or timed.pts is None:
            return counted
        return int(np.searchsorted(self.ticks, timed.pts, side="right")) - 1


def open_video(path: Path) -> Video:
    """A video with the times of its frames, which are found without decoding any."""
    try:
        state = written(path)
    except OSError as error:
        raise UnreadableLogError(f"{path}: {error.strerror}. Copy it again.") from error
    return _index(path, state)


@lru_cache(maxsize=16)
def _index(path: Path, state: object) -> Video:
    """Cached by the file's state, since one file can hold hundreds of episodes."""
    with _open(path) as stream:
        packets = (packet for packet in _packets(stream) if not packet.is_discard)
        is_timed = stream.container.format.name != "avi"
        listed = islice(packets, MOST_FRAMES + 1)
        stated = [packet.pts if is_timed else packet.dts for packet in listed]
        tick_ns = Fraction(stream.time_base or 0) * NS_PER_S
    if len(stated) > MOST_FRAMES:
        raise UnreadableLogError(f"{path}: has over {MOST_FRAMES:,} frames, the limit. Split it.")
    ticks = sorted({tick for tick in stated if tick is not None})
    if not ticks or not 0 <= (ticks[-1] - ticks[0]) * tick_ns < np.iinfo(np.int64).max:
        raise UnreadableLogError(f"{path}: holds no frames with valid times. Copy it again.")
    time_ns = [(tick - ticks[0]) * tick_ns.numerator // tick_ns.denominator for tick in ticks]
    return Video(path, np.array(time_ns), np.array(ticks) if is_timed else None)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import av

    try:
        with av.open(for_library(path), options=OPEN_OPTIONS, metadata_errors="replace") as file:
            if not file.streams.video or not file.streams.video[0].codec_context:
                raise UnreadableLogError(f"{path}: holds no video in a known codec. Convert it.")
            yield file.streams.video[0]
    except av.FFmpegError as error:
        raise UnreadableLogError(
            f"{path}: is no whole video in MP4, Matroska or AVI ({error.strerror}). Copy it again."
        ) from error


def _packets(stream: Any) -> Iterator[Any]:
    """As far as the file goes: a video that was cut off keeps the frames before the cut."""
    import av

    with suppress_damage(av.FFmpegError):
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


def _slices(packet: bytes, headers: set[int]) -> bytes:
    """A packet without its parameter sets, which joining files repeats before each key frame."""
    kept, at = [], 0
    while (start := at + NAL_LENGTH_BYTES) < len(packet):
        at = start + int.from_bytes(packet[at:start], "big")
        if packet[start] in headers:
            kept.append(packet[start:at])
    return b"".join(kept) or packet


def _pixels(frame: Any) -> Picture:
    is_deep = frame.format.name in DEEP_GREY
    pixels = frame.to_ndarray() if is_deep else frame.to_ndarray(format="rgb24", threads=1)
    return np.rot90(np.asarray(pixels), round(frame.rotation / 90))
