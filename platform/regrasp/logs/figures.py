"""The few figures that stand for an image in a stream's table. None can show a person."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp.arrays import Float32Array

THUMBNAIL_SIDE = 64


class ImageFigures:
    """Measures the frames of one camera, in order."""

    def __init__(self) -> None:
        self._previous: Float32Array | None = None

    def measure(self, pixels: NDArray[Any]) -> dict[str, float]:
        """Size, brightness, contrast, and motion since the frame before (NaN for the first).

        Integer pixels are scaled to 0..1 by the range of their type.
        """
        height, width = pixels.shape[:2]
        stride = max(1, max(height, width) // THUMBNAIL_SIDE)
        small = np.nan_to_num(pixels[::stride, ::stride].astype(np.float32), posinf=0, neginf=0)
        if np.issubdtype(pixels.dtype, np.integer):
            small /= np.iinfo(pixels.dtype).max
        grey = small.mean(axis=2) if small.ndim > 2 else small
        previous, self._previous = self._previous, grey
        motion = np.nan
        if previous is not None and previous.shape == grey.shape:
            motion = float(np.abs(grey - previous).mean())
        return {
            "width": width,
            "height": height,
            "brightness": float(grey.mean()),
            "contrast": float(grey.std()),
            "motion": motion,
        }
