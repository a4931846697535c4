"""De-identifies plain images and videos, keeping their names and formats."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import av
from PIL import Image

from regrasp.core.errors import UsageError
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.images import IMAGE_SUFFIXES, redact_image
from regrasp.deidentify.paint import Painter
from regrasp.deidentify.videos import VIDEO_SUFFIXES, redact_video
from regrasp.ingest.masked_copies import NOTE_FILE, Written, copies_in, note_copy
from regrasp.profile.privacy import PrivacySettings
from regrasp.storage.stored import draft_path

UNREADABLE = (OSError, ValueError, av.FFmpegError, Image.DecompressionBombError)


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
    redact = redact_image if original.suffix.lower() in IMAGE_SUFFIXES else redact_video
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
