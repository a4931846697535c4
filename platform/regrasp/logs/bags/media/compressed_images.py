"""Images that are stored as JPEG, PNG or the like, as `image_transport` and Foxglove write them."""

import io
import struct
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from regrasp.arrays import ByteArray
from regrasp.logs.bags.faults import UndecodableError
from regrasp.logs.bags.limits import MOST_PIXELS
from regrasp.logs.bags.media.message import MediaMessage
from regrasp.logs.bags.media.raw_images import demosaic

CODECS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF")
GREY_MODES = {"L": "u1", "I;16": "u2", "I;16B": "u2", "I": "i4", "F": "f4"}
DEPTH_HEADER = struct.Struct("<4xff")
PNG_MAGIC = b"\x89PNG"


def compressed_pixels(message: MediaMessage) -> NDArray[Any]:
    """Height x width, or height x width x 3 in RGB order.

    The format reads like `rgb8; jpeg compressed bgr8`: what the sensor gave, then what OpenCV was
    handed. OpenCV takes that for BGR, so the file's colours are true unless it was handed RGB.
    """
    stated, data = message.text("format").lower(), message.data()
    if "compresseddepth" in stated and bytes(data[: len(PNG_MAGIC)]) != PNG_MAGIC:
        return _depth(stated, data)
    pixels = _decode(data)
    if "compressed rgb" in stated and pixels.ndim > 2:
        return pixels[..., ::-1]
    return demosaic(pixels, stated) if stated.startswith("bayer_") else pixels


def _depth(stated: str, data: ByteArray) -> NDArray[Any]:
    """Millimetres are stored as they are, and metres as a quantised inverse, with 0 for none."""
    if "rvl" in stated:
        raise UndecodableError("their depth is compressed with RVL, and only PNG is read")
    stored = _decode(data[DEPTH_HEADER.size :])
    if not stated.startswith("32f"):
        return stored
    scale, shift = DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        metres = scale / (stored.astype(np.float32) - shift)
    return np.where(stored == 0, np.nan, metres).astype(np.float32)


def _decode(data: ByteArray) -> NDArray[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data.data), formats=CODECS)
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if image.mode in GREY_MODES:
                return np.asarray(image).astype(GREY_MODES[image.mode], copy=False)
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Image.DecompressionBombError as error:
        raise UndecodableError(
            f"they have more than the limit of {MOST_PIXELS:,} pixels"
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UndecodableError(f"their data is no whole image in {', '.join(CODECS)}") from error
