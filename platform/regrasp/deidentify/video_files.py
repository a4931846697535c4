"""Writes the masked copy of a video file, in the original's codec and with its times."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from regrasp.core.arrays import ByteArray
from regrasp.core.records import Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.held_frames import with_detections
from regrasp.deidentify.paint import MASK_COLOUR, Painter
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.shares import ShareMeter, masks_of

FIXED_QUANTISER = {"qmin": "2", "qmax": "2"}
ENCODERS = {
    "h264": ("libx264", {"crf": "18", "preset": "superfast"}),
    "hevc": ("libx265", {"crf": "18", "preset": "superfast", "x265-params": "log-level=none"}),
    "vp8": ("libvpx", {"crf": "10", "b": "20M", "deadline": "realtime"}),
    "vp9": ("libvpx-vp9", {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "8"}),
    "av1": ("libsvtav1", {"crf": "20", "preset": "10"}),
    "ffv1": ("ffv1", {}),
    **{name: (name, FIXED_QUANTISER) for name in ("mjpeg", "mpeg4", "mpeg1video", "mpeg2video")},
}
"""The encoder for each codec. Any other codec becomes H.264, in the same container."""
USUAL_RATE_HZ = Fraction(25)
LOCAL_FILES_ONLY = {"protocol_whitelist": "file"}
PLANAR_8_BIT = re.compile(r"yuvj?4\d\dp")
SWATCH_SIDE = 16


def redact_video(
    source: Path, target: Path, detectors: Detectors, painter: Painter, meter: ShareMeter
) -> None:
    """Write the masked copy, and give each frame's masks to `meter`."""
    to_pixels, from_pixels = VideoReformatter(), VideoReformatter()
    as_frame = partial(_as_frame, converter=to_pixels)
    with _open(source) as original, av.open(str(target.absolute()), "w") as output:
        encoded = None
        for frame, in_frame in with_detections(partial(_decode, source), as_frame, detectors):
            encoded = encoded or _add_stream(output, original.streams.video[0], frame)
            masks = masks_of(painter, in_frame.frame, in_frame.detections)
            meter.add(in_frame.time_ns, (frame.height, frame.width), masks)
            if _is_planar(frame) and "person" not in masks:
                masked = _with_planes_filled(frame, chain(*masks.values()))
            else:
                painted = painter.paint(as_frame(frame).data, in_frame.detections)
                masked = _converted(
                    painted, encoded.pix_fmt, frame.colorspace, frame.color_range, from_pixels
                )
            masked.pts, masked.time_base = frame.pts, frame.time_base
            output.mux(encoded.encode(masked))
        if encoded is None:
            raise ValueError("it holds no video frames")
        output.mux(encoded.encode(None))


def _is_planar(frame: av.VideoFrame) -> bool:
    is_top_down = all(plane.line_size > 0 for plane in frame.planes)
    return is_top_down and bool(PLANAR_8_BIT.fullmatch(frame.format.name))


def _with_planes_filled(frame: av.VideoFrame, boxes: Iterable[PixelBox]) -> av.VideoFrame:
    """A masked copy that never passes through RGB, and has none of the frame's side data.

    A sample of colour serves several pixels. Each box grows to whole samples, so that none is kept
    to which a masked pixel contributed.
    """
    copy = av.VideoFrame(frame.width, frame.height, frame.format.name)
    copy.colorspace, copy.color_range = frame.colorspace, frame.color_range
    # A block is the pixels that share a sample of colour.
    block_width = SWATCH_SIDE // frame.format.chroma_width(SWATCH_SIDE)
    block_height = SWATCH_SIDE // frame.format.chroma_height(SWATCH_SIDE)
    blocks = [_outwards(box.scaled(1 / block_width, 1 / block_height)) for box in boxes]
    pixels = [box.scaled(block_width, block_height) for box in blocks]
    levels = _mask_levels(frame.format.name, frame.colorspace, frame.color_range)
    planes = zip(frame.planes, copy.planes, levels, (pixels, blocks, blocks), strict=True)
    for original, plane, level, hidden in planes:
        samples = _samples(plane)
        samples[:] = _samples(original)
        for box in hidden:
            samples[box.slices] = level
    return copy


def _outwards(box: PixelBox) -> PixelBox:
    return PixelBox(*map(math.floor, box[:2]), *map(math.ceil, box[2:]))


def _samples(plane: av.video.plane.VideoPlane) -> ByteArray:
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))


@cache
def _mask_levels(layout: str, colorspace: int, color_range: int) -> list[int]:
    """The masks' colour as a level for each plane."""
    swatch = np.full((SWATCH_SIDE, SWATCH_SIDE, 3), 255 * np.array(MASK_COLOUR), np.uint8)
    converted = _converted(swatch, layout, colorspace, color_range, VideoReformatter())
    return [int(_samples(plane)[0, 0]) for plane in converted.planes]


def _converted(
    pixels: NDArray[Any],
    layout: str,
    colorspace: int,
    color_range: int,
    converter: VideoReformatter,
) -> av.VideoFrame:
    own = "rgb24" if pixels.ndim > 2 else "gray" if pixels.dtype == np.uint8 else "gray16le"
    return converter.reformat(
        av.VideoFrame.from_ndarray(pixels, own),
        format=layout,
        dst_colorspace=colorspace,
        dst_color_range=color_range,
        threads=1,
    )


def _open(path: Path) -> av.container.InputContainer:
    return av.open(str(path.absolute()), container_options=LOCAL_FILES_ONLY)


def _decode(path: Path) -> Iterator[av.VideoFrame]:
    """Frames whose times rise, also where the container gives none, as AVI may not."""
    with _open(path) as container:
        for stream in container.streams.video[:1]:
            step = max(1, round(1 / (_rate_hz(stream) * stream.time_base)))
            previous = None
            for frame in container.decode(stream):
                if frame.pts is None or (previous is not None and frame.pts <= previous):
                    frame.pts = 0 if previous is None else previous + step
                previous, frame.time_base = frame.pts, stream.time_base
                yield frame


def _as_frame(frame: av.VideoFrame, converter: VideoReformatter) -> Frame:
    time_ns = int(frame.pts * frame.time_base * NS_PER_S)
    return Frame(time_ns, converter.reformat(frame, format=_layout(frame), threads=1).to_ndarray())


def _layout(frame: av.VideoFrame) -> str:
    if frame.format.name.startswith("gray"):
        return "gray" if frame.format.name == "gray" else "gray16le"
    return "rgb24"


def _rate_hz(stream: av.VideoStream) -> Fraction:
    return Fraction(stream.guessed_rate or stream.average_rate or USUAL_RATE_HZ)


def _add_stream(
    output: av.container.OutputContainer, original: av.VideoStream, first: av.VideoFrame
) -> av.VideoStream:
    encoder, options = ENCODERS.get(original.codec.canonical_name, ENCODERS["h264"])
    # The AV1 encoder prints its settings otherwise, and has no option for that.
    os.environ.setdefault("SVT_LOG", "1")
    stream = output.add_stream(encoder, _rate_hz(original), dict(options))
    supported = [layout.name for layout in stream.codec.video_formats]
    stream.pix_fmt = first.format.name if first.format.name in supported else "yuv420p"
    if encoder == "libx264" and (first.width % 2 or first.height % 2):
        stream.pix_fmt = "yuv444p"
    stream.width, stream.height = first.width, first.height
    if "qmin" not in options:  # MPEG's older codecs allow only a constant rate.
        stream.time_base = stream.codec_context.time_base = original.time_base
    for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(stream.codec_context, name, getattr(first, name))
    if original.sample_aspect_ratio:
        stream.codec_context.sample_aspect_ratio = original.sample_aspect_ratio
    if first.rotation:
        stream.set_display_rotation(first.rotation)
    return stream
