"""What moved between two frames, and what is new. All of it works on small grey pictures."""

import math
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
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
OFFSETS = np.arange(-PATCH_REACH, PATCH_REACH + 1)
STEP_COSTS = LEVELS_PER_STEP * np.hypot(OFFSETS[:, None], OFFSETS)
LEAP_SHARE = 0.12
"""Of the frame's longer side: how far a thing may move in a frame, and still be followed."""
CORE_SHARE, LEAST_CORE_PX = 0.6, 14
"""Only the middle of a box is sought, since its margin may be ground that stays behind."""
LEAST_LEAP_OVERLAP, LEAP_ERROR_SHARE = 0.3, 0.6
LEAP_LEVELS = 4
"""What a match at the end of that reach must gain over one in the expected place."""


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
        self.cells_shape = tuple(length // CELL for length in padded.shape)
        self.sensitivity = float(np.clip(thumbnail.std() / FULL_CONTRAST, LEAST_SENSITIVITY, 1))

    def changed_from(self, thumbnail: Float32Array) -> BoolArray:
        """The cells that differ from another thumbnail of the same size."""
        difference = by_cell(np.maximum, np.abs(self.thumbnail - thumbnail))
        return np.asarray(difference > CHANGED_LEVELS * self.sensitivity)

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
        limit = NEW_LEVELS * self.sensitivity
        new: BoolArray = by_cell(np.add, np.abs(self.thumbnail - moved)) > limit * CELL**2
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
        steps = np.arange(-reach - PATCH / 2, reach + PATCH / 2 + 1)
        places = np.array([box.centre]).T + np.array([self._steps(box)]).T * steps
        limits = np.array([self._detail.size]).T
        columns, rows = np.minimum(np.maximum(places / self._scale + 0.5, 0), limits).astype(int)
        corners = self._sums[rows[:, None], columns]
        strips = corners[1:] - corners[:-1]
        areas = (rows[1:] - rows[:-1])[:, None] * (columns[1:] - columns[:-1])
        means = (strips[:, 1:] - strips[:, :-1]) / np.where(areas, areas, np.nan)
        return np.asarray(means, np.float32)

    def find(self, patch: Float32Array, expected: PixelBox) -> tuple[PixelBox, bool]:
        """The box near the expected one that looks most like a patch, and whether it is alike."""
        around = self.patch(expected, PATCH_REACH)
        middle = slice(PATCH_REACH, -PATCH_REACH)
        if np.abs(around[middle, middle] - patch).mean() < STILL_LEVELS:
            return expected, True
        errors = _mean_differences(around, patch) + STEP_COSTS
        row, column = divmod(int(errors.argmin()), len(OFFSETS))
        step_x, step_y = self._steps(expected)
        found = expected.moved(float(OFFSETS[column] * step_x), float(OFFSETS[row] * step_y))
        return found, bool(errors[row, column] < MATCH_LEVELS * self.sensitivity)

    def leap(self, other: "TrackingFrame", box: PixelBox, expected: PixelBox) -> PixelBox | None:
        """Where a box of another frame is in this one, by a wide search, if it is found."""
        shrink, whole = 1 / self._scale, PixelBox(0, 0, *self._detail.size)
        sides = np.maximum(np.multiply(CORE_SHARE * shrink, (box.width, box.height)), LEAST_CORE_PX)
        core = PixelBox.around(*box.scaled(shrink, shrink).centre, *sides)
        source = PixelBox(*map(round, core)).within(whole)
        guess = np.round(np.subtract(expected.centre, box.centre) * shrink).astype(int)
        place = source.moved(*guess.tolist())
        if place.within(whole).area <= LEAST_LEAP_OVERLAP * source.area:
            return None
        template = np.asarray(other._detail.crop(source), np.float32)
        if np.abs(np.asarray(self._detail.crop(place)) - template).mean() < STILL_LEVELS:
            return box.moved(*(self._scale * guess).tolist())
        reach = round(LEAP_SHARE * max(self._detail.size))
        window = place.grown(pixels=reach)
        inside = Image.new("L", self._detail.size, 1).crop(window)
        errors = _rms_differences(self._detail.crop(window), inside, template)
        offsets = np.arange(-reach, reach + 1)
        errors += LEAP_LEVELS / reach * np.hypot(offsets[:, None], offsets)
        row, column = divmod(int(errors.argmin()), len(offsets))
        if np.isinf(errors[row, column]):
            return None
        return box.moved(*(self._scale * (guess + offsets[[column, row]])).tolist())

    def _steps(self, box: PixelBox) -> tuple[float, float]:
        return max(self._scale, box.width / PATCH), max(self._scale, box.height / PATCH)

    @cached_property
    def _sums(self) -> np.typing.NDArray[np.int32]:
        levels = np.pad(np.asarray(self._detail), ((1, 0), (1, 0)))
        return levels.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)

    @cached_property
    def _spectrum(self) -> np.typing.NDArray[np.complex64]:
        return np.asarray(fft.rfft2(self.thumbnail))


def _mean_differences(around: Float32Array, patch: Float32Array) -> Float32Array:
    """For each place of the patch, over what is inside the frame. Infinite where that is little."""
    differences = around.ravel()[_window_indices()]
    differences -= patch.reshape(-1, 1, 1)
    np.abs(differences, out=differences)
    errors = differences.sum(axis=0) / patch.size
    if np.isnan(errors).any():
        counts = np.isfinite(differences).sum(axis=0)
        errors = np.fmax(differences, 0).sum(axis=0) / np.maximum(counts, 1)
        errors[counts < counts[PATCH_REACH, PATCH_REACH] / 2] = np.inf
    return np.asarray(errors)


@cache
def _window_indices() -> NDArray[np.intp]:
    """For each sample of a patch, where it lies in the surroundings at each of the offsets."""
    side, places = PATCH + 2 * PATCH_REACH, (len(OFFSETS), len(OFFSETS))
    return sliding_window_view(np.arange(side**2).reshape(side, side), places).reshape(-1, *places)


def _rms_differences(
    window: Image.Image, inside: Image.Image, template: Float32Array
) -> Float32Array:
    """For each place of the template, over what is `inside`. Infinite where it is no match."""
    levels, known = np.asarray(window, np.float32), np.asarray(inside, np.float32)
    shape = [fft.next_fast_len(length, real=True) for length in levels.shape]
    of_window = fft.rfft2(np.stack([levels**2, levels, known]), shape)
    powers = np.stack([np.ones_like(template), -2 * template, template**2])
    of_template = fft.rfft2(powers, shape).conj()
    spectra = [(of_window * of_template).sum(axis=0), *(of_window[2] * of_template)]
    rows, columns = np.subtract(levels.shape, template.shape) + 1
    squares, counts, doubled, own_squares = fft.irfft2(spectra, shape)[:, :rows, :columns]
    is_enough, counts = counts >= LEAST_LEAP_OVERLAP * template.size, np.maximum(counts, 1)
    # A blank area differs from the template by no more than that varies.
    variances = own_squares / counts - (doubled / 2 / counts) ** 2
    errors = np.sqrt(np.abs(squares) / counts)
    return np.where(is_enough & (errors**2 < LEAP_ERROR_SHARE * variances), errors, np.inf)


def _cells(thumbnail: Float32Array) -> Float32Array:
    height, width = thumbnail.shape
    return thumbnail.reshape(height // CELL, CELL, width // CELL, CELL).swapaxes(1, 2)


def by_cell(combine: np.ufunc, levels: NDArray[Any], side: int = CELL) -> NDArray[Any]:
    """Row by row and then column by column, which is several times faster than both at once."""
    rows = reduce(combine, (levels[start::side] for start in range(side)))
    return np.asarray(reduce(combine, (rows[:, start::side] for start in range(side))))


def _grey(picture: ByteArray) -> Image.Image:
    """The green plane, which is most of the brightness, and far cheaper than mixing all three."""
    return Image.fromarray(np.ascontiguousarray(picture[..., 1]))


def _shifted(thumbnail: Float32Array, right: int, down: int) -> Float32Array:
    """NaN where it moved away from the edge."""
    moved = np.roll(thumbnail, (down, right), axis=(0, 1))
    moved[slice(down) if down >= 0 else slice(down, None)] = np.nan
    moved[:, slice(right) if right >= 0 else slice(right, None)] = np.nan
    return moved
