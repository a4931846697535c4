"""What moved between two frames, and what is new. All of it works on small grey pictures."""

import math
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import fft, ndimage

from regrasp.core.arrays import BoolArray, ByteArray, Float32Array
from regrasp.deidentify.pictures import PixelBox

SMALL_SIDE = 320
LARGEST_DETAIL_SIDE = 640
CELL = 5
"""Change is judged in squares of this many thumbnail pixels: 20 px at 640x480, a small face."""
CELL_REACH = 4
CHANGED_LEVELS = 8
NEW_LEVELS = 14
FULL_CONTRAST = 40
"""In a picture with a lower standard deviation, smaller differences count."""
LEAST_SENSITIVITY = 0.4
PATCH = 16
PATCH_REACH = 6
STILL_LEVELS = 2
MATCH_LEVELS = 14
LEVELS_PER_STEP = 0.15
"""What a match must gain for each step away from the expected place, so flat areas hold still."""


class TrackingFrame:
    """One frame, reduced to what tracking needs."""

    def __init__(self, picture: ByteArray) -> None:
        side = max(picture.shape[:2])
        self.frame = PixelBox.of_picture(picture.shape)
        self._scale = 1 if side <= SMALL_SIDE else max(2, math.ceil(side / LARGEST_DETAIL_SIDE))
        self._detail = _grey(picture).reduce(self._scale)
        thumbnail = np.asarray(self._detail.reduce(2), dtype=np.float32)
        padded = np.pad(thumbnail, [(0, -length % CELL) for length in thumbnail.shape], "edge")
        self.thumbnail: Float32Array = ndimage.gaussian_filter(padded, 0.6)
        self.cell_px = 2 * CELL * self._scale
        self._sensitivity = float(np.clip(thumbnail.std() / FULL_CONTRAST, LEAST_SENSITIVITY, 1))

    def changed_from(self, thumbnail: Float32Array) -> BoolArray:
        """The cells that differ from another thumbnail of the same size."""
        difference = _by_cell(np.maximum, np.abs(self.thumbnail - thumbnail))
        return np.asarray(difference > CHANGED_LEVELS * self._sensitivity)

    def pan_from(self, earlier: "TrackingFrame") -> tuple[float, float]:
        """How far the whole scene moved right and down, in pixels, by phase correlation."""
        cross = self._spectrum * earlier._spectrum.conj()
        shape = np.array(self.thumbnail.shape)
        peaks = fft.irfft2(cross / np.maximum(np.abs(cross), 1), self.thumbnail.shape)
        peak = np.unravel_index(peaks.argmax(), peaks.shape)
        # The correlation wraps round, so a peak past the middle is a move up or to the left.
        down, right = (peak + shape // 2) % shape - shape // 2
        moved = np.roll(earlier.thumbnail, (down, right), axis=(0, 1))
        candidates = (moved, earlier.thumbnail)
        error, still_error = (np.abs(self.thumbnail - old).mean() for old in candidates)
        step_px = 2 * self._scale if error < still_error else 0
        return float(right * step_px), float(down * step_px)

    def new_since(self, earlier: "TrackingFrame", pan: tuple[float, float]) -> BoolArray:
        """The cells that match nothing near their place in the earlier frame.

        What a pan brings in at the edge is not among them: it stays in view long enough.
        """
        right, down = (round(shift_px / (2 * self._scale)) for shift_px in pan)
        moved = _shifted(earlier.thumbnail, right, down)
        limit = NEW_LEVELS * self._sensitivity
        new: BoolArray = _by_cell(np.add, np.abs(self.thumbnail - moved)) > limit * CELL**2
        rows, columns = np.nonzero(new)
        if not len(rows):
            return new
        side = CELL + 2 * CELL_REACH
        surroundings = sliding_window_view(np.pad(moved, CELL_REACH, "edge"), (side, side))
        nearby = surroundings[rows * CELL, columns * CELL]
        # With the cells on the last axis, NumPy's inner loops are long.
        nearby = np.ascontiguousarray(nearby.transpose(1, 2, 0))
        cells = _cells(self.thumbnail)[rows, columns].transpose(1, 2, 0)
        shifts = side - CELL + 1
        errors = np.zeros((shifts, shifts, len(rows)), np.float32)
        for row, column in np.ndindex(CELL, CELL):
            errors += np.abs(
                nearby[row : row + shifts, column : column + shifts] - cells[row, column]
            )
        new[rows, columns] = ~(errors <= limit * CELL**2).any(axis=(0, 1))
        return new

    def patch(self, box: PixelBox, reach: int = 0) -> Float32Array:
        """Mean levels on a grid over a box, and `reach` steps beyond it. NaN outside the frame."""
        steps = np.arange(-reach, PATCH + reach + 1) - PATCH / 2
        axes = zip(box.centre, self._steps(box), self._detail.size, strict=True)
        columns, rows = (
            np.floor((centre + steps * step) / self._scale + 0.5).clip(0, limit).astype(int)
            for centre, step, limit in axes
        )
        sums = np.diff(np.diff(self._sums[np.ix_(rows, columns)], axis=0), axis=1)
        areas = np.outer(np.diff(rows), np.diff(columns))
        return np.asarray((sums / np.where(areas, areas, np.nan)).astype(np.float32))

    def find(self, patch: Float32Array, expected: PixelBox) -> tuple[PixelBox, bool]:
        """The box near the expected one that looks most like a patch, and whether it is alike."""
        nearby = sliding_window_view(self.patch(expected, PATCH_REACH), patch.shape)
        if np.abs(nearby[PATCH_REACH, PATCH_REACH] - patch).mean() < STILL_LEVELS:
            return expected, True
        differences = np.abs(nearby - patch)
        known = np.isfinite(differences)
        counts = known.sum(axis=(2, 3))
        errors = differences.sum(axis=(2, 3), where=known) / np.maximum(counts, 1)
        errors[counts < counts[PATCH_REACH, PATCH_REACH] / 2] = np.inf
        offsets = np.arange(-PATCH_REACH, PATCH_REACH + 1)
        errors += LEVELS_PER_STEP * np.hypot(offsets[:, None], offsets)
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        step_x, step_y = self._steps(expected)
        found = expected.moved(float(offsets[column] * step_x), float(offsets[row] * step_y))
        return found, bool(errors[row, column] < MATCH_LEVELS * self._sensitivity)

    def _steps(self, box: PixelBox) -> tuple[float, float]:
        return max(self._scale, box.width / PATCH), max(self._scale, box.height / PATCH)

    @cached_property
    def _sums(self) -> np.typing.NDArray[np.int32]:
        levels = np.pad(np.asarray(self._detail), ((1, 0), (1, 0)))
        return levels.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)

    @cached_property
    def _spectrum(self) -> np.typing.NDArray[np.complex64]:
        return np.asarray(fft.rfft2(self.thumbnail))


def _cells(thumbnail: Float32Array) -> Float32Array:
    height, width = thumbnail.shape
    return thumbnail.reshape(height // CELL, CELL, width // CELL, CELL).swapaxes(1, 2)


def _by_cell(combine: np.ufunc, levels: Float32Array) -> Float32Array:
    """Row by row and then column by column, which is several times faster than both at once."""
    rows = reduce(combine, (levels[start::CELL] for start in range(CELL)))
    return np.asarray(reduce(combine, (rows[:, start::CELL] for start in range(CELL))))


def _grey(picture: ByteArray) -> Image.Image:
    """The green plane, which is most of the brightness, and far cheaper than mixing all three."""
    return Image.fromarray(np.ascontiguousarray(picture[..., 1]))


def _shifted(thumbnail: Float32Array, right: int, down: int) -> Float32Array:
    """NaN where it moved away from the edge."""
    moved = np.roll(thumbnail, (down, right), axis=(0, 1))
    moved[slice(down) if down >= 0 else slice(down, None)] = np.nan
    moved[:, slice(right) if right >= 0 else slice(right, None)] = np.nan
    return moved
