"""Notices print that has come into view since text was last sought, at a hundredth of the cost.

Print has thin dark strokes and thin light gaps side by side. A cable or an edge has one or neither.
"""

import numpy as np
from scipy import ndimage

from regrasp.core.arrays import BoolArray, ByteArray
from regrasp.deidentify.motion import TrackingFrame, by_cell

STROKE_REACHES_PX = (2, 5)
"""A stroke differs from the pixels this far off on both sides, in small print and in large."""
STROKE_LEVELS = 24
PRINT_SHARE, TRACE_SHARE = 0.08, 0.02
"""Of a cell, for the strokes and for the gaps. Read print stays read while a trace is left."""
LEAST_CELLS = 3
DRIFT_CELLS = 2
"""Print that moves no further than this between two checks is taken to be the same."""
NEIGHBOURS = np.ones((3, 3), bool)


class FreshPrint:
    """Follows the print that the text detector has seen, cell by cell."""

    def __init__(self, picture: ByteArray, view: TrackingFrame) -> None:
        """Starts from a frame in which it has seen all."""
        self._read = _stroke_shares(picture, view) >= TRACE_SHARE
        self._pan = np.zeros(2)

    def move(self, pan: tuple[float, float]) -> None:
        self._pan += pan

    def cells(
        self, picture: ByteArray, view: TrackingFrame, unmasked: BoolArray, new: BoolArray
    ) -> BoolArray:
        """Each patch of print of which some `unmasked` cells are `new`, or have not been read."""
        shares = _stroke_shares(picture, view)
        right, down = np.round(self._pan / view.cell_px)
        moved = ndimage.shift(self._read, (down, right), order=0)
        self._read = (shares >= TRACE_SHARE) & ndimage.binary_dilation(
            moved, NEIGHBOURS, DRIFT_CELLS
        )
        self._pan = np.zeros(2)
        is_print = shares >= PRINT_SHARE
        patches, count = ndimage.label(ndimage.binary_dilation(is_print, NEIGHBOURS))
        unread = np.bincount(
            patches[is_print & unmasked & (new | ~self._read)], minlength=count + 1
        )
        return np.asarray(is_print & (unread >= LEAST_CELLS)[patches])

    def note_read(self, cells: BoolArray) -> None:
        self._read |= cells


def _stroke_shares(picture: ByteArray, view: TrackingFrame) -> np.typing.NDArray[np.float64]:
    """The share of each cell that is dark strokes or light ones, whichever is less."""
    rows, columns = (count * view.cell_px for count in view.cells_shape)
    most = max(STROKE_REACHES_PX)
    padding = [(most, most + rows - picture.shape[0]), (most, most + columns - picture.shape[1])]
    levels = np.pad(picture[..., 1], padding, "edge").astype(np.int16)

    def moved(down: int, right: int) -> np.typing.NDArray[np.int16]:
        return levels[most + down : most + down + rows, most + right : most + right + columns]

    contrast = round(STROKE_LEVELS * view.sensitivity)
    lighter, darker = moved(0, 0) + contrast, moved(0, 0) - contrast
    strokes = np.zeros((2, rows, columns), bool)
    for reach in STROKE_REACHES_PX:
        for down, right in (0, reach), (reach, 0):
            before, after = moved(-down, -right), moved(down, right)
            strokes[0] |= np.minimum(before, after) > lighter
            strokes[1] |= np.maximum(before, after) < darker
    dark, light = (by_cell(np.add, each.astype(np.uint16), view.cell_px) for each in strokes)
    return np.asarray(np.minimum(dark, light) / view.cell_px**2)
