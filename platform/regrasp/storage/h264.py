"""A short run of 8-bit pictures as an H.264 stream that stands alone.

Training reads single frames at random, so the stream is laid out for that: a key frame every 15
frames, a P-frame every seventh, and between them B-frames on which no other frame depends. Any
frame is then at most four packets away.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np

from regrasp.core.arrays import ByteArray

Size = tuple[int, int]
"""Width and height, in pixels."""

OPTIONS = {
    "preset": "ultrafast",
    "crf": "17",
    # The bytes enter the release's digest, so they must not depend on the machine.
    # `chromaloc` tells decoders that a sample of colour is the mean of its four pixels.
    "x264-params": "cpu-independent=1:threads=1:keyint=15:bframes=6:b-pyramid=none:chromaloc=1",
}
MOST_PIXELS_IN_FULL_COLOUR = 128 * 128
"""A larger picture has its colour at half the resolution, as video has, which halves the cost."""

SLICE = re.compile(rb"\x00\x00\x01([\x01\x21\x41\x61\x25\x45\x65].)", re.DOTALL)
"""The start of a unit that holds pixels, with its header and the first byte of its slice's."""
UNIT_TYPE_BITS, KEY_UNIT, REFERENCE_BITS = 0x1F, 5, 0x60
SLICE_TYPE_BITS, B_SLICE = 0b11111100, 0b10011100
CONVERTERS_KEPT = 32


def pack(pictures: Iterable[ByteArray]) -> bytes:
    """Grey or RGB pictures of one shape, of which only a few are held at a time."""
    import av
    from av.video.reformatter import Interpolation, VideoReformatter

    exactly = Interpolation.AREA | Interpolation.BITEXACT | Interpolation.ACCURATE_RND
    converter, packets = VideoReformatter(), []
    for index, picture in enumerate(pictures):
        if not index:
            encoder = _encoder(picture.shape)
            source = av.VideoFrame(encoder.width, encoder.height, _layout(picture.ndim == 2))
        np.copyto(_pixels_within(source), picture.reshape(*picture.shape[:2], -1))
        frame = converter.reformat(source, format=encoder.pix_fmt, interpolation=exactly, threads=1)
        frame.pts = index
        packets += encoder.encode(frame)
    return b"".join(map(bytes, [*packets, *encoder.encode(None)]))


def unpack(
    data: bytes | memoryview, wanted: Sequence[int] | None, size: Size | None, *, is_grey: bool
) -> Iterator[ByteArray]:
    """The pictures with these rising numbers, or all. Only the packets they need are decoded."""
    import av

    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    packets = _coded_frames([*decoder.parse(data), *decoder.parse(None)])
    chosen = set(range(len(packets)) if wanted is None else wanted)
    needed = _needed_for(chosen, packets)
    sent = [*(coded.packet for coded in needed), None]
    frames = (frame for packet in sent for frame in decoder.decode(packet))
    for number, frame in zip(sorted(coded.number for coded in needed), frames, strict=True):
        if number in chosen:
            yield _pixels(frame, size or (frame.width, frame.height), _layout(is_grey))
            chosen.remove(number)
        if not chosen:
            return


def _layout(is_grey: bool) -> str:
    return "gray" if is_grey else "rgb24"


def _pixels_within(frame: Any) -> ByteArray:
    """A view of a grey or RGB frame's own memory, as height x width x channels."""
    [plane], channels = frame.planes, len(frame.format.components)
    shape, strides = (frame.height, frame.width, channels), (plane.line_size, channels, 1)
    return np.ndarray(shape, np.uint8, plane, strides=strides)


def _encoder(shape: tuple[int, ...]) -> Any:
    import av
    from av.video.reformatter import ColorRange

    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = height, width = shape[:2]
    encoder.options = dict(OPTIONS)
    if len(shape) == 2:
        encoder.pix_fmt, encoder.color_range = "gray", ColorRange.JPEG
    else:
        has_full_colour = height % 2 or width % 2 or height * width <= MOST_PIXELS_IN_FULL_COLOUR
        encoder.pix_fmt = "yuv444p" if has_full_colour else "yuv420p"
        encoder.color_range = ColorRange.MPEG
    return encoder


@dataclass(slots=True)
class _CodedFrame:
    packet: Any
    is_key: bool
    is_reference: bool
    is_b_frame: bool
    number: int
    """Its place in the order of showing, if no B-frame is a reference."""


def _coded_frames(packets: Sequence[Any]) -> list[_CodedFrame]:
    """In the order of decoding, in which B-frames follow the frame that is shown after them."""
    frames: list[_CodedFrame] = []
    anchor = 0
    for position, packet in enumerate(packets):
        if not (found := SLICE.search(memoryview(packet))):
            raise ValueError("a stored H.264 packet holds no picture")
        unit, start = found[1]
        is_key, is_b_frame = unit & UNIT_TYPE_BITS == KEY_UNIT, start & SLICE_TYPE_BITS == B_SLICE
        number = position - is_b_frame
        frames.append(_CodedFrame(packet, is_key, bool(unit & REFERENCE_BITS), is_b_frame, number))
        anchor = anchor if is_b_frame else position
        frames[anchor].number = position
    return frames


def _needed_for(wanted: set[int], frames: Sequence[_CodedFrame]) -> list[_CodedFrame]:
    """The wanted frames, and the references between each of them and its key frame."""
    if any(frame.is_b_frame and frame.is_reference for frame in frames):
        # Earlier versions stored such streams. Their order shows only as they are decoded.
        return list(frames)
    needed, is_depended_on = [], False
    for frame in reversed(frames):
        if frame.number in wanted or (is_depended_on and frame.is_reference):
            needed.append(frame)
            is_depended_on = not frame.is_key
    return needed[::-1]


def _pixels(frame: Any, size: Size, layout: str) -> ByteArray:
    from av.video.reformatter import Interpolation

    # FFmpeg's faster ways darken half-resolution colour by a level or two, on some machines.
    exactly = Interpolation.BITEXACT | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    if size != (frame.width, frame.height):
        interpolation = Interpolation.AREA | exactly
    else:
        interpolation = Interpolation.POINT | exactly if frame.format.name == "yuv420p" else None
    converter = _converter(get_ident(), frame.format.name, frame.width, frame.height, size)
    converted = converter.reformat(frame, *size, layout, interpolation=interpolation, threads=1)
    pixels = np.asarray(converted.to_ndarray())
    # A frame that needed no conversion is still the decoder's reference for the next.
    return pixels.copy() if converted is frame else pixels


@lru_cache(CONVERTERS_KEPT)
def _converter(*thread_and_conversion: object) -> Any:
    """A converter takes longer to set up than a frame takes to decode."""
    from av.video.reformatter import VideoReformatter

    return VideoReformatter()
