"""Which channels float32 is too coarse for, and what to subtract from them before it is used.

A float32 has 24 bits, so near 5,000,000 it counts in halves. Less its usual level, such a reading
keeps its small changes.
"""

from collections.abc import Iterable

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array, FloatArray

LARGE = 16
"""Float32 rounds a smaller value by less than a millionth."""
LOST_CHANGE = 16 * float(np.finfo(np.float32).eps)
"""As a share of the level: a change that float32 has fewer than 16 steps for."""
ROUNDING = 16 * float(np.finfo(np.float64).eps)
"""As a share of the level: a change that comes of arithmetic, and not of the robot."""
NARROW_RANGE = 1e-3
MOST_EPISODES, MOST_VALUES = 256, 256


class Levels:
    """Each channel's usual level, range and change in a step, over evenly spread episodes."""

    def __init__(self, channels: int) -> None:
        self._figures = [np.full((3, channels), np.nan)]
        self._seen, self._stride = 0, 1

    @classmethod
    def of(cls, channels: int, episodes: Iterable[FloatArray]) -> "Levels":
        levels = cls(channels)
        for values in episodes:
            levels.add(values)
        return levels

    def add(self, values: FloatArray) -> None:
        """Take an episode's steps x channels."""
        if len(values) and not self._seen % self._stride:
            level = _median(values[:: 1 + len(values) // MOST_VALUES])
            changes = np.abs(np.diff(values, axis=0, prepend=values[:1]))
            spread = np.fmax.reduce(values) - np.fmin.reduce(values)
            change = _median(np.where(changes > ROUNDING * np.abs(level), changes, np.nan))
            self._figures.append(np.array([level, spread, change]))
        self._seen += 1
        if len(self._figures) > MOST_EPISODES:
            self._figures, self._stride = self._figures[::2], 2 * self._stride

    @property
    def is_too_fine(self) -> BoolArray:
        """Whether float32 would lose the usual changes of a large reading."""
        level, _, change = np.abs(self._usual())
        return np.asarray((level >= LARGE) & (change < LOST_CHANGE * level))

    def offsets(self, *, for_arithmetic: bool) -> Float64Array:
        """The usual level of each channel that is too fine, and 0 for the others.

        Sums and squares use up more bits than storing does. For those, any channel that keeps close
        to its level has an offset.
        """
        level, spread, change = self._usual()
        is_narrow = (spread < NARROW_RANGE * np.abs(level)) & np.isfinite(change)
        return np.where(self.is_too_fine | (is_narrow & for_arithmetic), level, 0.0)

    def _usual(self) -> Float64Array:
        return _median(np.array(self._figures))


def _median(values: FloatArray) -> Float64Array:
    """Along the first axis and past NaN. It is one of the values, and NaN where there are none."""
    middle = np.sum(~np.isnan(values), axis=0, keepdims=True) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0], np.float64)
