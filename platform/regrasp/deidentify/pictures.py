"""Any camera's pixels, in the form that the detectors were trained on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from regrasp.core.arrays import ByteArray, Float32Array

DIM_LEVEL = 100
"""An 8-bit picture with next to nothing above this level is brightened, as a viewer could."""
MOST_GAIN = 8
OUTLIER_PERCENT = 0.5
SAMPLES_PER_SIDE = 64
NETWORK_STRIDE = 32


def as_rgb8(pixels: NDArray[Any]) -> ByteArray:
    """8-bit RGB. Thermal, infrared and 16-bit values are stretched over the range that they use."""
    planes = np.atleast_3d(pixels)
    planes = planes[..., :3] if planes.shape[2] >= 3 else planes[..., :1]
    step = max(1, min(planes.shape[:2]) // SAMPLES_PER_SIDE)
    samples = planes[::step, ::step].astype(np.float32)
    samples = samples[np.isfinite(samples)]
    percents = [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT]
    low, high = np.percentile(samples, percents) if samples.size else (0, 0)
    if pixels.dtype != np.uint8:
        planes = _stretched(planes, low, high if high > low else samples.max(initial=low))
    elif high < DIM_LEVEL:
        planes = _stretched(planes, 0, max(high / DIM_LEVEL, 1 / MOST_GAIN) * 255)
    return np.ascontiguousarray(np.broadcast_to(planes, (*planes.shape[:2], 3)))


def zoomed(picture: ByteArray, zoom: float) -> ByteArray:
    """The picture at another scale, and at least one pixel in size."""
    if zoom == 1:
        return picture
    height, width = (max(1, round(side * zoom)) for side in picture.shape[:2])
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))


def as_batch(picture: ByteArray) -> Float32Array:
    """1 x 3 x height x width, padded with black on the right and below to the networks' stride."""
    height, width = picture.shape[:2]
    padding = (0, -height % NETWORK_STRIDE), (0, -width % NETWORK_STRIDE), (0, 0)
    return np.pad(picture, padding).transpose(2, 0, 1)[None].astype(np.float32, order="C")


def _stretched(planes: NDArray[Any], low: float, high: float) -> ByteArray:
    levels = (planes.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low or 1))
    stretched: ByteArray = np.nan_to_num(levels).clip(0, 255).astype(np.uint8)
    return stretched
