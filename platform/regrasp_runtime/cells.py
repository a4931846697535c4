"""A frame's camera features: the mean of each cell of a coarse grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp_runtime.arrays import Float32Array, Int64Array
from regrasp_runtime.units import MM_PER_M

SIDE = 4
CELLS = tuple(f"cell.{row}.{column}" for row in range(SIDE) for column in range(SIDE))
SAMPLES_PER_CELL_SIDE = 16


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
