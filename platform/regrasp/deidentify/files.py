"""De-identifies plain images and videos, keeping their names and formats."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from PIL import ExifTags, Image, ImageSequence

from regrasp.core.errors import UsageError
from regrasp.core.records import Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.keyframes import detect_in_video
from regrasp.deidentify.paint import Painter
from regrasp.deidentify.pictures import PixelBox, as_rgb8
from regrasp.ingest.own_output import NOTE_FILE, Written, copies_in, note_copy
from regrasp.profile.privacy import PrivacySettings
from regrasp.storage.stored import draft_path

UNREADABLE = (OSError, ValueError, av.FFmpegError, Image.DecompressionBombError)

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm", ".pnm"),
}
PLAIN_MODES = {"L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F"}
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": "4:4:4"},
    "WEBP": {"quality": 95},
    "AVIF": {"quality": 95},
    "TIFF": {"compression": "tiff_adobe_deflate"},
}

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


@dataclass(frozen=True)
class FileResult:
    """What became of one file. Only a redacted one is written."""

    name: str
    status: Literal["redacted", "skipped", "failed"]
    frames: int = 0
    masked_share: float = 0
    reason: str = ""


def redact_path(
    source: Path,
    target: Path,
    settings: PrivacySettings,
    on_file: Callable[[Path], None] | None = None,
) -> list[FileResult]:
    """Mask an image, a video or a folder of them. `on_file` hears of each file as it is begun.

    One file may be given a new name or a folder to go in. A damaged file fails alone, but a
    missing detector, or a file in the way that is no earlier copy, raises before anything is
    written.
    """
    pairs = _plan(source, target)
    detectors = Detectors(settings)
    results = []
    for name, (original, copy) in pairs.items():
        if on_file:
            on_file(original)
        results.append(_redact_file(name, original, copy, detectors, Painter(settings, name)))
    return results


def _plan(source: Path, target: Path) -> dict[str, tuple[Path, Path]]:
    if not source.exists():
        raise UsageError(f"{source}: no such file or folder. Give an image, a video or a folder.")
    pairs = _plan_folder(source, target) if source.is_dir() else _plan_file(source, target)
    if not any(_is_media(original) for original, _ in pairs.values()):
        known = " ".join(sorted(IMAGE_SUFFIXES | VIDEO_SUFFIXES))
        raise UsageError(f"{source}: no image or video. These endings are known: {known}.")
    originals = {original.resolve() for original, _ in pairs.values()}
    for _, copy in pairs.values():
        if copy.resolve() in originals:
            raise UsageError(f"{copy}: this would overwrite an original. Write somewhere else.")
    _refuse_others_files(copy for original, copy in pairs.values() if _is_media(original))
    return pairs


def _refuse_others_files(copies: Iterable[Path]) -> None:
    """Only a copy that regrasp wrote, and that is still as it was written, may be replaced."""
    noted = cache(copies_in)

    def is_own(copy: Path) -> bool:
        is_plain = copy.is_file() and not copy.is_symlink()
        return is_plain and Written.of(copy.name, copy) in noted(copy.parent)

    taken = [copy for copy in copies if os.path.lexists(copy) and not is_own(copy)]
    if taken:
        more = f", and {len(taken) - 1:,} more files" if taken[1:] else ""
        raise UsageError(
            f"{taken[0]}: this would overwrite a file that regrasp did not write{more}. "
            "Write somewhere else, or move what is there away."
        )


def _plan_folder(source: Path, target: Path) -> dict[str, tuple[Path, Path]]:
    if target.is_file():
        raise UsageError(f"{target}: is a file. The copies of a folder need a folder.")
    if target.resolve().is_relative_to(source.resolve()):
        raise UsageError(f"{target}: lies among the originals in {source}. Write somewhere else.")
    files = (file for file in source.rglob("*") if file.is_file() and file.name != NOTE_FILE)
    names = sorted(file.relative_to(source) for file in files)
    return {name.as_posix(): (source / name, target / name) for name in names}


def _plan_file(source: Path, target: Path) -> dict[str, tuple[Path, Path]]:
    if target.is_dir() or not target.suffix:
        target /= source.name
    formats = Image.registered_extensions()
    old, new = (formats.get(path.suffix.lower(), path.suffix.lower()) for path in (source, target))
    if old != new:
        raise UsageError(f"{target}: the format is kept, so end the name with {source.suffix}.")
    return {source.name: (source, target)}


def _is_media(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not path.name.startswith("._")


def _redact_file(
    name: str, original: Path, copy: Path, detectors: Detectors, painter: Painter
) -> FileResult:
    if not _is_media(original):
        return FileResult(name, "skipped", reason="not an image or a video, so not copied")
    redact = _redact_image if original.suffix.lower() in IMAGE_SUFFIXES else redact_video
    partial = draft_path(copy.parent).with_suffix(copy.suffix)
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{copy.parent}: {error.strerror}. Write somewhere else.") from error
    try:
        shares = redact(original, partial, detectors, painter)
        _refuse_others_files([copy])  # Masking takes time, in which a file may have arrived.
        note_copy(copy, partial)
        partial.replace(copy)
    except (*UNREADABLE, UsageError) as error:
        return FileResult(name, "failed", reason=f"not copied: {error}")
    finally:
        partial.unlink(missing_ok=True)
    return FileResult(name, "redacted", len(shares), round(sum(shares) / len(shares), 4))


def _redact_image(source: Path, copy: Path, detectors: Detectors, painter: Painter) -> list[float]:
    """Write the masked image, and return the masked share of each of its pages or frames."""
    pages, shares, durations_ms = [], [], []
    with Image.open(source) as image:
        # A phone's JPEG may carry further pictures, such as a preview. They are left out.
        is_phone_jpeg = image.format == "MPO"
        file_format = "JPEG" if is_phone_jpeg else str(image.format)
        options = dict(SAVE_OPTIONS.get(file_format, {}))
        for page in [image] if is_phone_jpeg else ImageSequence.Iterator(image):
            mode = "RGBA" if page.has_transparency_data else "RGB"
            pixels = np.asarray(page if page.mode in PLAIN_MODES else page.convert(mode))
            whole = PixelBox.of_picture(pixels.shape)
            detections = detectors.detect(as_rgb8(pixels), [whole]).detections
            pages.append(Image.fromarray(painter.paint(pixels, detections)))
            shares.append(painter.share(whole, detections))
            durations_ms.append(page.info.get("duration", 0))
        if orientation := image.getexif().get(ExifTags.Base.Orientation):
            options["exif"] = Image.Exif()
            options["exif"][ExifTags.Base.Orientation] = orientation
        if len(pages) > 1:
            options |= {"save_all": True, "append_images": pages[1:], "duration": durations_ms}
            options |= {"loop": image.info["loop"]} if "loop" in image.info else {}
    pages[0].save(copy, file_format, **options)
    return shares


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
