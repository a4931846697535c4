"""Images that are stored as rows of pixels."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp.logs.bags.faults import UndecodableError
from regrasp.logs.bags.media.message import MediaMessage

NAMED = re.compile(r"(?P<order>mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(?P<bits>8|16)")
OPENCV = re.compile(r"(?P<bits>8|16|32|64)(?P<kind>[usf])c(?P<channels>[134]?)")
PACKED_YUV = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}
PLANAR_YUV = {"nv12": "NV12", "nv21": "NV21"}
# OpenCV names a mosaic by its second row and column, and ROS by its first.
BAYER = {"rggb": "BayerBG", "bggr": "BayerRG", "gbrg": "BayerGR", "grbg": "BayerGB"}


def raw_pixels(message: MediaMessage) -> NDArray[Any]:
    """Height x width, or height x width x 3 in RGB order, in the sensor's own type."""
    encoding, height = message.text("encoding").lower(), message.number("height")
    if encoding in PACKED_YUV:
        return _convert(_rows(message, height, "u1", 2), "YUV", f"_{PACKED_YUV[encoding]}")
    if encoding in PLANAR_YUV:
        return _convert(_rows(message, height * 3 // 2, "u1", 1), "YUV", f"_{PLANAR_YUV[encoding]}")
    if named := NAMED.fullmatch(encoding):
        order, dtype = named["order"], f"u{int(named['bits']) // 8}"
        channels = len(order) if order.startswith(("rgb", "bgr")) else 1
    elif (typed := OPENCV.fullmatch(encoding)) and not encoding.startswith("8f"):
        order, dtype = "bgr", f"{typed['kind'].replace('s', 'i')}{int(typed['bits']) // 8}"
        channels = int(typed["channels"] or 1)
    else:
        raise UndecodableError(f"their image encoding {encoding[:40]!r} is not known")
    pixels = _rows(message, height, dtype, channels)
    if channels == 1:
        return demosaic(pixels[..., 0], encoding)
    return pixels[..., 2::-1] if order.startswith("bgr") else pixels[..., :3]


def demosaic(pixels: NDArray[Any], encoding: str) -> NDArray[Any]:
    """Colour from a Bayer mosaic. Any other image is returned as it is."""
    pattern = BAYER.get(encoding.removeprefix("bayer_")[:4])
    return _convert(pixels, pattern) if pattern and pixels.ndim == 2 else pixels


def _rows(message: MediaMessage, height: int, dtype: str, channels: int) -> NDArray[Any]:
    """The pixels without the padding at the end of each row, in this machine's byte order."""
    width, data = message.number("width"), message.data()
    stored = np.dtype((">" if message.number("is_bigendian") else "<") + dtype)
    pixel = stored.itemsize * channels
    # Some drivers leave the step at 0, or give it in pixels.
    step = message.number("step")
    if step < width * pixel and len(data) == height * width * pixel:
        step = width * pixel
    if (
        not width
        or not height
        or step < width * pixel
        or (height - 1) * step + width * pixel > len(data)
    ):
        raise UndecodableError(f"{len(data):,} bytes are no image of {width} x {height} pixels")
    strides = (step, pixel, stored.itemsize)
    pixels: NDArray[Any] = np.ndarray((height, width, channels), stored, data, strides=strides)
    return pixels.astype(dtype, copy=False)


def _convert(pixels: NDArray[Any], source: str, layout: str = "") -> NDArray[Any]:
    import cv2

    code = getattr(cv2, f"COLOR_{source}2RGB{layout}")
    try:
        return np.asarray(cv2.cvtColor(np.ascontiguousarray(pixels), code))
    except cv2.error as error:
        raise UndecodableError("their size does not suit their image encoding") from error
