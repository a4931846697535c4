"""Masks one video file. Its frames, their times and its rotation are kept, and nothing else."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av

from regrasp.core.records import Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.keyframes import detect_in_video
from regrasp.deidentify.paint import Painter

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts"}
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


def redact_video(source: Path, target: Path, detectors: Detectors, painter: Painter) -> list[float]:
    """Write the masked video, and return the masked share of each frame."""
    detected = detect_in_video((_as_frame(frame) for _, frame in _decode(source)), detectors)
    if not detected:
        raise ValueError("it holds no video frames")
    shares = []
    with av.open(str(target.absolute()), "w") as output:
        encoded = None
        for (stream, frame), in_frame in zip(_decode(source), detected, strict=True):
            encoded = encoded or _add_stream(output, stream, frame)
            pixels = _as_frame(frame).data
            painted = painter.paint(pixels, in_frame.detections)
            masked = av.VideoFrame.from_ndarray(painted, _layout(frame))
            masked = masked.reformat(
                format=encoded.pix_fmt,
                dst_colorspace=frame.colorspace,
                dst_color_range=frame.color_range,
            )
            masked.pts, masked.time_base = frame.pts, frame.time_base
            output.mux(encoded.encode(masked))
            shares.append(painter.share(in_frame.frame, in_frame.detections))
        output.mux(output.streams.video[0].encode(None))
    return shares


def _decode(path: Path) -> Iterator[tuple[av.VideoStream, av.VideoFrame]]:
    """Frames whose times rise, also where the container gives none, as AVI may not."""
    with av.open(str(path.absolute()), container_options=LOCAL_FILES_ONLY) as container:
        for stream in container.streams.video[:1]:
            step = max(1, round(1 / (_rate_hz(stream) * stream.time_base)))
            previous = None
            for frame in container.decode(stream):
                if frame.pts is None or (previous is not None and frame.pts <= previous):
                    frame.pts = 0 if previous is None else previous + step
                previous, frame.time_base = frame.pts, stream.time_base
                yield stream, frame


def _as_frame(frame: av.VideoFrame) -> Frame:
    time_ns = int(frame.pts * frame.time_base * NS_PER_S)
    return Frame(time_ns, frame.to_ndarray(format=_layout(frame)))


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
