"""How cached frames are stored, so that any one of them is cheap to read.

Pictures go in as height x width x channels, and come out as channels x height x width.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache, lru_cache
from threading import get_ident
from typing import Any

import av
import numpy as np
import zstandard
from av.video.frame import PictureType
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray

from regrasp.core.arrays import ByteArray
from regrasp.releases.loading.cache import Held, Record

Picture = tuple[int, NDArray[Any]]
"""A time of arrival in nanoseconds, and the pixels."""

MPEG2_OPTIONS = {
    "qmin": "3",
    "qmax": "3",
    "dc": "9",
    "intra_vlc": "1",
    "flags": "+low_delay",
    "strict": "experimental",
}
ANY_FRAME_PERIOD_S = Fraction(1, 25)
ACCURATELY = Interpolation.AREA | Interpolation.ACCURATE_RND
RGB_OF_PLANES = (1, 2, 0)
"""FFmpeg's planes are green, blue and red."""
LEVELS_PER_LUMA = 255 / 219
CALIBRATION_SHAPE = (64, 64, 3)
UNCLIPPED_LEVELS = (64, 192)
DECODERS_KEPT = 32


class Mpeg2Codec:
    """Pairs of a key frame and a frame that depends on it, at a fixed fine quantiser.

    MPEG-2 has neither arithmetic coding nor a loop filter. It decodes faster than JPEG, at
    under half the size.
    """

    group = 2

    def encode(self, pictures: Iterable[Picture]) -> Iterator[Record]:
        converter = VideoReformatter()
        for number, (time_ns, pixels) in enumerate(pictures):
            frame = _as_yuv(pixels, converter)
            if not number:
                encoder = _encoder(frame.width, frame.height)
            luma = np.frombuffer(frame.planes[0], np.uint8)
            luma += _luma_lost()
            frame.pts = number
            frame.pict_type = PictureType.P if number % self.group else PictureType.I
            [packet] = encoder.encode(frame)
            yield time_ns, bytes(packet)

    def decode(self, held: Held, out: NDArray[Any]) -> None:
        """Fill in those steps of `out` that have a frame."""
        decoder, converter = _decoder(get_ident(), out.shape[1:])
        for number in sorted(held.records):
            # A packet made from a buffer would lack the padding that a decoder reads into.
            packet = av.Packet(len(held.records[number]))
            packet.update(held.records[number])
            [frame] = decoder.decode(packet)
            if steps := [step for step, shown in enumerate(held.numbers) if shown == number]:
                _write_planes(frame, converter, out[steps[0]])
                for step in steps[1:]:
                    out[step] = out[steps[0]]


class LosslessCodec:
    """Each picture alone in zstd, after a letter for its type."""

    group = 1

    def __init__(self, integer_unit: float | None = None) -> None:
        """`integer_unit` is what 1 is worth in a picture of integers, if not 1."""
        self._integer_unit = integer_unit

    def encode(self, pictures: Iterable[Picture]) -> Iterator[Record]:
        compressor = zstandard.ZstdCompressor(level=1)
        for time_ns, pixels in pictures:
            planes = pixels.transpose(2, 0, 1).tobytes()
            yield time_ns, pixels.dtype.char.encode() + compressor.compress(planes)

    def decode(self, held: Held, out: NDArray[Any]) -> None:
        """Fill in those steps of `out` that have a frame."""
        for number, record in held.records.items():
            planes = np.frombuffer(zstandard.decompress(record[1:]), chr(record[0]))
            if self._integer_unit and planes.dtype.kind != "f":
                planes = planes * np.float32(self._integer_unit)
            out[np.equal(held.numbers, number)] = planes.reshape(out.shape[1:])


def _encoder(width: int, height: int) -> Any:
    encoder = av.CodecContext.create("mpeg2video", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.thread_count = ANY_FRAME_PERIOD_S, 1
    encoder.options = dict(MPEG2_OPTIONS)
    return encoder


@lru_cache(DECODERS_KEPT)
def _decoder(*thread_and_shape: object) -> tuple[Any, Any]:
    """A decoder and a converter take longer to set up than a frame takes to decode."""
    decoder = av.CodecContext.create("mpeg2video", "r")
    decoder.thread_count = 1
    return decoder, VideoReformatter()


def _as_yuv(pixels: ByteArray, converter: Any) -> Any:
    """Colour at half resolution needs even sides, so an odd one has its edge repeated."""
    height, width, _ = pixels.shape
    if height % 2 or width % 2:
        pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
    return converter.reformat(frame, format="yuv420p", interpolation=ACCURATELY, threads=1)


def _write_planes(frame: Any, converter: Any, out: ByteArray) -> None:
    planes = converter.reformat(frame, format="gbrp", threads=1).planes
    for colour, plane in zip(RGB_OF_PLANES, planes, strict=True):
        out[colour] = np.ndarray(out.shape[1:], np.uint8, plane, strides=(plane.line_size, 1))


@cache
def _luma_lost() -> int:
    """On x86 FFmpeg's fast conversion to RGB rounds down. The encoder makes up for that."""
    pixels = np.random.default_rng(0).integers(*UNCLIPPED_LEVELS, CALIBRATION_SHAPE, np.uint8)
    back = np.empty_like(pixels.transpose(2, 0, 1), order="C")
    _write_planes(_as_yuv(pixels, VideoReformatter()), VideoReformatter(), back)
    return max(round(float(pixels.mean() - back.mean()) / LEVELS_PER_LUMA), 0)
