"""Images that are stored as JPEG, PNG or the like, as `image_transport` and Foxglove write them."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp.core.arrays import ByteArray
from regrasp.ingest.bags.media.message import MediaMessage
from regrasp.ingest.bags.media.raw_images import demosaic
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.pictures import decode_image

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
    pixels = decode_image(data.data)
    if "compressed rgb" in stated and pixels.ndim > 2:
        return pixels[..., ::-1]
    return demosaic(pixels, stated) if stated.startswith("bayer_") else pixels


def _depth(stated: str, data: ByteArray) -> NDArray[Any]:
    """Millimetres are stored as they are, and metres as a quantised inverse, with 0 for none."""
    if "rvl" in stated:
        raise UndecodableError("their depth is compressed with RVL, and only PNG is read")
    stored = decode_image(data[DEPTH_HEADER.size :].data)
    if not stated.startswith("32f"):
        return stored
    scale, shift = DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        metres = scale / (stored.astype(np.float32) - shift)
    return np.where(stored == 0, np.nan, metres).astype(np.float32)
