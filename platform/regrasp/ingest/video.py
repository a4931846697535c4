"""Video files. Frames are addressed by number, since sums of seconds drift."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain, islice, repeat, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import Finding
from regrasp.core.units import NS_PER_S
from regrasp.ingest.limits import MOST_PIXELS
from regrasp.ingest.pictures import Picture
from regrasp.ingest.video_damage import RIFF, declared_samples, is_cut_off, known_cause
from regrasp.storage.outages import raise_if_outage
from regrasp.storage.places import for_library, written

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
DURATION_SLACK_S = 1.0
DURATION_SLACK_SHARE = 0.05
# Other formats, such as playlists, make FFmpeg open the files and addresses that they name.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg"
OPEN_OPTIONS = {"format_whitelist": CONTAINERS, "max_pixels": str(MOST_PIXELS)}
MOST_FRAMES = 5_000_000
FREE_PIXELS = 1 << 32
MOST_PIXELS_PER_BYTE = 100_000
"""A frame that repeats the one before it takes a few bytes, and as long to decode as any."""
MOST_REORDERED = 16
"""By how many frames H.264 and H.265 may store a frame before its turn."""
SKIPPED_STEP = 1.5
"""A step this many times the usual one has passed over a frame."""
DEEP_GREY = ("gray10le", "gray12le", "gray16le", "gray16be")
DEEP_COLOUR = re.compile(r"yuv4\d\dp1\dle")
FLUSH = None
NAL_LENGTH_BYTES = 4
SLICE_HEADERS = {
    "h264": {byte for byte in range(256) if 1 <= byte & 0x1F <= 5},
    "hevc": set(range(64)),
}
"""The first bytes of those units of a packet that hold pixels."""


@dataclass(frozen=True, eq=False)
class Video:
    """One video stream of a file."""

    path: Path
    time_ns: Int64Array
    """When each frame is shown, counted from the first."""
    ticks: Int64Array | None
    """The same in the file's own units. None in an AVI file, which only counts its frames."""
    bits: int = 8
    """Of each channel of a pixel."""
    is_cut_off: bool = False
    """Whether the file ends early. Its frames are then the whole ones before the cut."""
    track: int = 0
    """Which of the file's video streams it is."""

    def __len__(self) -> int:
        return len(self.time_ns)

    def findings(self, stream: str) -> list[Finding]:
        """What is amiss with the file, as the camera of this name."""
        message = (
            f"{self.path.name} is cut off or damaged, as after a power loss or an unfinished copy. "
            f"Its {len(self):,} whole frames are kept. If there is a longer file, copy it again."
        )
        return [Finding("truncated", "warning", message, stream)] if self.is_cut_off else []

    def pictures(
        self, first: int = 0, stop: int | None = None, *, holds_codes: bool = False
    ) -> Iterator[Picture]:
        """One picture for each frame of a span, upright. Decoding starts at its key frame.

        Codes of over 8 bits come from the plane of brightness as they are, also if it has colours.
        """
        due, stop, _ = slice(first, stop).indices(len(self))
        if due >= stop:
            return
        for number, frame in self._decoded(due):
            if due <= number < stop:
                yield from repeat(None, number - due)
                yield _pixels(frame, holds_codes)
                due = number + 1
            if number + 1 >= stop:
                break
        yield from repeat(None, stop - due)

    def digest(self, first: int, stop: int) -> bytes:
        """The SHA-256 of a span's coded frames, which stays when others are joined to the file."""
        digest = hashlib.sha256()
        left = len(range(len(self))[first:stop])
        if left:
            with _open(self.path, self.track) as stream:
                headers = SLICE_HEADERS.get(stream.codec_context.name)
                for counted, packet in enumerate(self._packets_from(stream, first)):
                    if not packet.is_discard and first <= self._number(packet, counted) < stop:
                        digest.update(_slices(bytes(packet), headers) if headers else packet)
                        if not (left := left - 1):
                            break
        return digest.digest()

    def _decoded(self, first: int) -> Iterator[tuple[int, Any]]:
        with _open(self.path, self.track) as stream:
            stream.codec_context.thread_count = 1
            stream.codec_context.options = {"max_pixels": str(MOST_PIXELS)}
            counted = 0
            for packet in chain(self._packets_from(stream, first), [FLUSH]):
                with suppress_undecodable():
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
        if timed.pts > self.ticks[-1]:
            return len(self)
        return int(np.searchsorted(self.ticks, timed.pts, side="right")) - 1


def open_video(path: Path, track: int = 0) -> Video:
    """A video with the times of its frames, which are found without decoding any."""
    with _naming(path):
        return _index(path, track, written(path))


def recorded_frames(path: Path) -> int:
    """How many frames were written. An MP4 says so in its index, also if it is cut off."""
    with _naming(path):
        _check_index(path)
    with _open(path) as stream:
        is_listed = "mp4" in stream.container.format.name
        listed = len(stream.index_entries) if is_listed else 0
    return listed or len(open_video(path))


def usual_step(times: NDArray[Any]) -> float:
    """The mean step between times, without those that pass over a frame. It is 0 if there is none.

    The median alone would be off, since some files round each time to milliseconds.
    """
    steps = np.diff(times)
    if not len(steps := steps[np.isfinite(steps) & (steps > 0)]):
        return 0.0
    return float(steps[steps < SKIPPED_STEP * np.median(steps)].mean())


@contextmanager
def suppress_undecodable() -> Iterator[None]:
    """For what FFmpeg raises at a damaged frame. Running out of memory is no damage."""
    import av

    try:
        yield
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise_if_outage(error)


@lru_cache(maxsize=16)
def _index(path: Path, track: int, state: object) -> Video:
    """Cached by the file's state, since one file can hold hundreds of episodes."""
    _check_index(path)
    with _open(path, track) as stream:
        is_cut = is_cut_off(path)
        packets = (packet for packet in _packets(stream) if not packet.is_discard)
        if is_cut:
            packets = (packet for packet in packets if not packet.is_corrupt)
        is_timed = stream.container.format.name != "avi"
        listed = islice(packets, MOST_FRAMES + 1)
        if is_timed:
            stated = [packet.pts for packet in listed]
        else:
            stated, is_damaged = _counted_frames(stream, listed)
            is_cut |= is_damaged
        tick_ns = Fraction(stream.time_base or 0) * NS_PER_S
        pixels = len(stated) * stream.codec_context.width * stream.codec_context.height
        layout = stream.codec_context.format
        bits = layout.components[0].bits if layout and layout.components else 0
        is_reordered = is_timed and stream.codec_context.has_b_frames
    if pixels > FREE_PIXELS + MOST_PIXELS_PER_BYTE * path.stat().st_size:
        raise UnreadableLogError(
            f"{path}: expands past the limit of {FREE_PIXELS:,} pixels plus "
            f"{MOST_PIXELS_PER_BYTE:,} for each of its bytes. If it is a real recording, scale "
            "it down."
        )
    if len(stated) > MOST_FRAMES:
        raise UnreadableLogError(f"{path}: has over {MOST_FRAMES:,} frames, the limit. Split it.")
    ticks = sorted({tick for tick in stated if tick is not None})
    if not ticks or not 0 <= (ticks[-1] - ticks[0]) * tick_ns < np.iinfo(np.int64).max:
        raise UnreadableLogError(f"{path}: holds no frames with valid times. Copy it again.")
    if is_cut and is_reordered:
        ticks = _before_lost_frames(ticks)
    time_ns = [(tick - ticks[0]) * tick_ns.numerator // tick_ns.denominator for tick in ticks]
    own_ticks = np.array(ticks) if is_timed else None
    return Video(path, np.array(time_ns), own_ticks, bits, is_cut, track)


def _counted_frames(stream: Any, packets: Iterator[Any]) -> tuple[list[int | None], bool]:
    """The numbers of an AVI file's frames before any damage, and whether there is some.

    FFmpeg counts on past a hole, so the frames behind it would be shown too early.
    """
    indexed = [entry.pos + RIFF.size for entry in stream.index_entries if entry.size]
    found = {packet.pos: packet.dts for packet in packets}
    if len(found) < len(indexed):
        return [found[place] for place in takewhile(found.__contains__, indexed)], True
    return list(found.values()), False


def _before_lost_frames(ticks: list[int]) -> list[int]:
    """The last frames before a cut may be shown after some that were stored behind it."""
    steps = np.diff(ticks[-MOST_REORDERED:])
    skips = np.flatnonzero(steps > SKIPPED_STEP * usual_step(np.array(ticks)))
    return ticks[: len(ticks) - len(steps) + int(skips[0])] if len(skips) else ticks


def _check_index(path: Path) -> None:
    if declared_samples(path) > MOST_FRAMES + path.stat().st_size:
        raise UnreadableLogError(
            f"{path}: declares more frames than the limit of {MOST_FRAMES:,} plus one for each of "
            "its bytes. Copy it again."
        )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableLogError(f"{path}: {error.strerror}. Copy it again.") from error


@contextmanager
def _open(path: Path, track: int = 0) -> Iterator[Any]:
    import av

    try:
        with av.open(for_library(path), options=OPEN_OPTIONS, metadata_errors="replace") as file:
            if track >= len(file.streams.video) or not file.streams.video[track].codec_context:
                cause = known_cause(path) or "holds no video in a known codec. Convert it."
                raise UnreadableLogError(f"{path}: {cause}")
            yield file.streams.video[track]
    except MemoryError:
        raise
    except av.FFmpegError as error:
        cause = f"is no whole video in MP4, Matroska or AVI ({error.strerror}). Copy it again."
        raise UnreadableLogError(f"{path}: {known_cause(path) or cause}") from error


def _packets(stream: Any) -> Iterator[Any]:
    """As far as the file goes: a video that was cut off keeps the frames before the cut."""
    with suppress_undecodable():
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


def _slices(packet: bytes, headers: set[int]) -> bytes:
    """A packet without its parameter sets, which joining files repeats before each key frame."""
    kept, at = [], 0
    while (start := at + NAL_LENGTH_BYTES) < len(packet):
        at = start + int.from_bytes(packet[at:start], "big")
        if packet[start] in headers:
            kept.append(packet[start:at])
    return b"".join(kept) or packet


def _pixels(frame: Any, holds_codes: bool) -> Picture:
    if frame.format.name in DEEP_GREY:
        pixels = frame.to_ndarray()
    elif holds_codes and DEEP_COLOUR.fullmatch(frame.format.name):
        pixels = np.frombuffer(frame.planes[0], "<u2").reshape(frame.height, -1)
        pixels = pixels[:, : frame.width].copy()
    else:
        pixels = frame.to_ndarray(format="rgb24", threads=1)
    return np.rot90(np.asarray(pixels), round(frame.rotation / 90))


def is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES


def lasts_as_long(video_s: float, log_s: float) -> bool:
    """Whether a video that starts with a log also ends with it, near enough."""
    return abs(video_s - log_s) <= max(DURATION_SLACK_S, DURATION_SLACK_SHARE * log_s)
