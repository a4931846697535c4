"""De-identifies plain images and videos, keeping their names and formats."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from PIL import ExifTags, Image, ImageSequence

from regrasp.core.errors import UsageError
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.large_masks import large_masks
from regrasp.deidentify.paint import Painter
from regrasp.deidentify.pictures import PixelBox, as_rgb8
from regrasp.deidentify.shares import ShareMeter, kinds_in_words, masks_of, percent
from regrasp.deidentify.video_files import redact_video
from regrasp.ingest.own_output import NOTE_FILE, Written, copies_in, note_copy
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp.storage.outages import raise_if_outage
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


@dataclass(frozen=True)
class FileResult:
    """What became of one file. Only a redacted one is written."""

    name: str
    status: Literal["redacted", "skipped", "failed"]
    frames: int = 0
    masked_share: float = 0
    reason: str = ""
    masked_as: dict[str, float] = field(default_factory=dict)
    worst_frame_share: float = 0
    warning: str = ""
    """If much is masked, how much, and the setting that would spare it."""

    @property
    def masked(self) -> str:
        """What is masked, in words."""
        if not self.masked_as:
            return "0% masked"
        worst = f", {percent(self.worst_frame_share)} of the worst frame" * (self.frames > 1)
        return f"{percent(self.masked_share)} masked ({kinds_in_words(self.masked_as)}){worst}"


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
        results.append(_redact_file(name, original, copy, detectors, settings))
    return results


def unused_zones(results: Iterable[FileResult], settings: PrivacySettings) -> list[str]:
    """A sentence for each zone that fits no file, as it would be left unmasked in silence."""
    names = [name for file in results if file.status != "skipped" for name in _names(file.name)]
    return [
        f'[privacy] zones names "{pattern}", which fits no file, so it had no effect. Write the '
        'name of a file, or "*" for all.'
        for pattern in settings.zones
        if not any(is_listed(name, [pattern]) for name in names)
    ]


def _names(file: str) -> tuple[str, str]:
    """A zone may name a file by its path, or as a camera is named in a folder of videos."""
    return file, Path(file).stem


def _painter_for(file: str, settings: PrivacySettings) -> Painter:
    zones = dict.fromkeys(zone for name in _names(file) for zone in settings.zones_of(name))
    return Painter(settings.model_copy(update={"zones": {file: tuple(zones)}}), file)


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
    name: str, original: Path, copy: Path, detectors: Detectors, settings: PrivacySettings
) -> FileResult:
    if not _is_media(original):
        return FileResult(name, "skipped", reason="not an image or a video, so not copied")
    redact = _redact_image if original.suffix.lower() in IMAGE_SUFFIXES else redact_video
    partial, meter = draft_path(copy.parent).with_suffix(copy.suffix), ShareMeter(name)
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{copy.parent}: {error.strerror}. Write somewhere else.") from error
    try:
        redact(original, partial, detectors, _painter_for(name, settings), meter)
        _refuse_others_files([copy])  # Masking takes time, in which a file may have arrived.
        note_copy(copy, partial)
        partial.replace(copy)
    except (*UNREADABLE, UsageError) as error:
        raise_if_outage(error)
        return FileResult(name, "failed", reason=f"not copied: {error}")
    finally:
        partial.unlink(missing_ok=True)
    shares = meter.result()
    large = large_masks(shares, settings, is_stream=False)
    return FileResult(
        name,
        "redacted",
        shares.frames,
        shares.mean,
        masked_as=shares.by_kind,
        worst_frame_share=shares.most,
        warning=large.message if large else "",
    )


def _redact_image(
    source: Path, copy: Path, detectors: Detectors, painter: Painter, meter: ShareMeter
) -> None:
    """Write the masked image, with all its pages or frames."""
    pages, durations_ms = [], []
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
            meter.add(
                len(pages),
                pixels.shape,
                masks_of(painter, whole, detections),
            )
            durations_ms.append(page.info.get("duration", 0))
        if orientation := image.getexif().get(ExifTags.Base.Orientation):
            options["exif"] = Image.Exif()
            options["exif"][ExifTags.Base.Orientation] = orientation
        if len(pages) > 1:
            options |= {"save_all": True, "append_images": pages[1:], "duration": durations_ms}
            options |= {"loop": image.info["loop"]} if "loop" in image.info else {}
    pages[0].save(copy, file_format, **options)
