"""Zero-order hold of a stream onto the grid, for a whole log and message by message.

A step holds four figures of each channel: its last value, its lowest and highest value within the
step, and the last value's age in seconds. A sample that is not finite, or is
beyond the range of float32, counts as not having arrived.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from regrasp_runtime.arrays import BoolArray, Float32Array, FloatArray, Int64Array

NS_PER_S = 1_000_000_000
FIGURES = 3
"""Last, lowest and highest value."""
LARGEST = float(np.finfo(np.float32).max)


def hold(
    arrival_ns: Int64Array,
    channels: Iterable[FloatArray],
    grid_ns: Int64Array,
    out: FloatArray,
    age_s: Float32Array,
) -> None:
    """Fill `out`, which is figures x channels x steps, and `age_s`, from samples in order.

    Arrival, not the sensor's stamp: a deployed model cannot see a sample still in transit.
    """
    shared = _Steps(arrival_ns, grid_ns)
    for index, values in enumerate(channels):
        is_finite = np.abs(values) <= LARGEST
        if is_finite.all():
            shared.fill(values, out[:, index], age_s[index])
        else:
            own = _Steps(arrival_ns[is_finite], grid_ns)
            own.fill(values[is_finite], out[:, index], age_s[index])


class LiveHold:
    """Holds channels message by message. Its steps equal those that `hold` gives of the log."""

    def __init__(self, channels: int) -> None:
        self._held = np.full((FIGURES, channels), np.nan)
        self.last, self._low, self._high = self._held

    def receive(self, places: NDArray[np.intp], values: FloatArray) -> NDArray[np.intp]:
        """Take a message's values and their places among the channels. Gives those that count."""
        if not (is_finite := np.abs(values) <= LARGEST).all():
            places, values = places[is_finite], values[is_finite]
        self.last[places] = values
        self._low[places] = np.fmin(self._low[places], values)
        self._high[places] = np.fmax(self._high[places], values)
        return places

    def step(self) -> tuple[FloatArray, BoolArray]:
        """End a step. Gives each channel's last, lowest and highest value, and which had news."""
        is_unknown = np.isnan(self._held)
        held = np.where(is_unknown, self.last, self._held)
        self._held[1:] = np.nan
        return held, ~is_unknown[1]


class _Steps:
    """Which of a stream's samples each step of a grid has seen."""

    def __init__(self, arrival_ns: Int64Array, grid_ns: Int64Array) -> None:
        arrived = np.searchsorted(arrival_ns, grid_ns, side="right")
        self._first = int(np.searchsorted(arrived, 1))
        self._newest = arrived[self._first :] - 1
        self._age_s = (grid_ns[self._first :] - arrival_ns[self._newest]) / NS_PER_S
        counts = np.diff(self._newest, prepend=-1)
        # Only a step with several samples has extremes other than its last value.
        self._is_crowded = bool((counts > 1).any())
        with_news = np.flatnonzero(counts)
        self._with_news = slice(None) if len(with_news) == len(counts) else with_news
        self._oldest = (self._newest - counts + 1)[with_news]

    def fill(self, values: FloatArray, out: FloatArray, age_s: Float32Array) -> None:
        out[:, : self._first] = age_s[: self._first] = np.nan
        last, low, high = out[:, self._first :]
        last[:] = low[:] = high[:] = values.take(self._newest)
        age_s[self._first :] = self._age_s
        if self._is_crowded:
            seen = values[: self._newest[-1] + 1]
            low[self._with_news] = np.minimum.reduceat(seen, self._oldest)
            high[self._with_news] = np.maximum.reduceat(seen, self._oldest)
