"""The few figures and coarse cell means that stand for an image. None can show a person."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp_runtime.arrays import Float32Array, Int64Array

THUMBNAIL_SIDE = 64
BLURRED_SIDE = 24
BLUR_CELLS = 0.8
FLOW = ("flow.x", "flow.y", "flow.zoom", "flow.turn")
DAMPING = 1e-3
SIDE = 4
CELLS = tuple(f"cell.{row}.{column}" for row in range(SIDE) for column in range(SIDE))
SAMPLES_PER_CELL_SIDE = 16
MM_PER_M = 1000


class ImageFigures:
    """Measures the frames of one camera, in order."""

    def __init__(self) -> None:
        self._previous: tuple[Float32Array, Float32Array] | None = None

    def measure(self, pixels: NDArray[Any]) -> dict[str, float]:
        """Size, brightness and contrast; and motion and flow since the frame before, else NaN.

        Integer pixels are scaled to 0..1 by the range of their type.
        """
        height, width = pixels.shape[:2]
        grey = _thumbnail(pixels)
        blurred = _blur(len(grey)) @ grey @ _blur(grey.shape[1]).T
        previous, self._previous = self._previous, (grey, blurred)
        motion, flow = np.nan, [np.nan] * len(FLOW)
        if previous is not None and previous[0].shape == grey.shape:
            motion = float(np.abs(grey - previous[0]).mean())
            flow = _flow(previous[1], blurred)
        figures = {"width": width, "height": height, "brightness": float(grey.mean())}
        figures |= {"contrast": float(grey.std()), "motion": motion}
        return figures | dict(zip(FLOW, flow, strict=True))


def _thumbnail(pixels: NDArray[Any]) -> Float32Array:
    stride = max(1, max(pixels.shape[:2]) // THUMBNAIL_SIDE)
    small = pixels[::stride, ::stride].astype(np.float32)
    if np.issubdtype(pixels.dtype, np.integer):
        small /= np.iinfo(pixels.dtype).max
    else:
        small[~np.isfinite(small)] = 0
    if small.ndim == 2:
        return small
    return small @ np.full(small.shape[2], 1 / small.shape[2], dtype=np.float32)


@lru_cache(maxsize=16)
def _blur(side: int) -> Float32Array:
    """The matrix that shrinks one side of a thumbnail to a few soft cells."""
    cells = (np.arange(side) + 0.5) * BLURRED_SIDE / side - 0.5
    distance = (np.arange(BLURRED_SIDE)[:, None] - cells) / BLUR_CELLS
    weights = np.exp(-0.5 * np.minimum(distance**2, 50))
    blur: Float32Array = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return blur


def _flow(before: Float32Array, after: Float32Array) -> list[float]:
    """The shift, zoom and turn of the whole image, in shares of its side, by Lucas-Kanade.

    Unlike `motion` these have a sign and grow in step with speed, so they time a camera better.
    """
    mean = (before + after).astype(np.float64) / 2
    by_x = (mean[1:-1, 2:] - mean[1:-1, :-2]) * BLURRED_SIDE / 2
    by_y = (mean[2:, 1:-1] - mean[:-2, 1:-1]) * BLURRED_SIDE / 2
    x = (np.arange(1, BLURRED_SIDE - 1) + 0.5) / BLURRED_SIDE - 0.5
    y = x[:, None]
    basis = np.array([by_x, by_y, x * by_x + y * by_y, x * by_y - y * by_x]).reshape(len(FLOW), -1)
    normal = basis @ basis.T
    normal += np.eye(len(FLOW)) * (DAMPING * normal.trace() + np.finfo(np.float32).tiny)
    change = (before - after)[1:-1, 1:-1].ravel()
    return list(map(float, np.linalg.solve(normal, basis @ change)))


def cells_of(pixels: NDArray[Any], *, is_depth: bool) -> Float32Array:
    """Brightness from 0 to 1, or for depth 1/m, which is 0 where nothing is in range.

    A frame of one flat value comes from a blinded camera. It gives NaN, as if it had not come.
    """
    values = pixels.take(_samples(len(pixels)), 0).take(_samples(pixels.shape[1]), 1)
    is_whole = values.dtype.kind in "iu"
    if not is_whole:
        values = np.where(np.isfinite(values), values, 0)
    if values.min() == values.max():
        return np.full(len(CELLS), np.nan, np.float32)
    values = values.astype(np.float32)
    if is_depth:
        values = (MM_PER_M if is_whole else 1) / np.where(values > 0, values, np.inf)
    elif is_whole:
        values /= np.iinfo(pixels.dtype).max
    bands = values.reshape(SIDE, SAMPLES_PER_CELL_SIDE, -1).sum(axis=1)
    return np.asarray(bands.reshape(len(CELLS), -1).sum(axis=1) * (len(CELLS) / values.size))


def _samples(side: int) -> Int64Array:
    count = SIDE * SAMPLES_PER_CELL_SIDE
    return np.arange(count) * side // count
