"""Masks one image file. Of its metadata only the orientation and the frames' timing are kept."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from regrasp.deidentify.boxes import PixelBox
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.paint import Painter
from regrasp.deidentify.pictures import as_rgb8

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


def redact_image(source: Path, target: Path, detectors: Detectors, painter: Painter) -> list[float]:
    """Write the masked image, and return the masked share of each of its pages or frames."""
    pages, shares, durations_ms = [], [], []
    with Image.open(source) as image:
        # A phone's JPEG may carry further pictures, such as a preview. They are left out.
        is_phone_jpeg = image.format == "MPO"
        file_format = "JPEG" if is_phone_jpeg else str(image.format)
        options = dict(SAVE_OPTIONS.get(file_format, {}))
        for page in [image] if is_phone_jpeg else ImageSequence.Iterator(image):
            pixels = np.asarray(_plain(page))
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
    pages[0].save(target, file_format, **options)
    return shares


def _plain(image: Image.Image) -> Image.Image:
    if image.mode in PLAIN_MODES:
        return image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")
