"""What a model takes from a frame: the mean of each cell of a coarse grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp.arrays import Float32Array

SIDE = 4
CELLS = tuple(f"cell.{row}.{column}" for row in range(SIDE) for column in range(SIDE))
SAMPLES_PER_CELL_SIDE = 16
MM_PER_M = 1000


def cells_of(pixels: NDArray[Any], *, is_depth: bool) -> Float32Array:
    """Brightness from 0 to 1, or for depth 1/m, which is 0 where nothing is in range.

    A frame of one flat value comes from a blinded camera. It gives NaN, as if it had not come.
    """
    count = SIDE * SAMPLES_PER_CELL_SIDE
    rows, columns = ((np.arange(count) * side) // count for side in pixels.shape[:2])
    values = np.nan_to_num(pixels[rows][:, columns].astype(np.float32), posinf=0, neginf=0)
    if values.min() == values.max():
        return np.full(len(CELLS), np.nan, np.float32)
    is_whole = np.issubdtype(pixels.dtype, np.integer)
    if is_depth:
        unit = MM_PER_M if is_whole else 1
        values = np.divide(unit, values, out=np.zeros_like(values), where=values > 0)
    elif is_whole:
        values /= np.iinfo(pixels.dtype).max
    blocks = values.reshape(SIDE, SAMPLES_PER_CELL_SIDE, SIDE, -1)
    return np.asarray(blocks.mean(axis=(1, 3)).ravel())
