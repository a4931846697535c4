"""What each step knows of a stream: the same NumPy code for a whole log and on the robot.

A step holds four figures of each channel: its last value, its lowest and highest value within the
step, and the last value's age in seconds. A sample that is not finite counts as not having arrived.
"""

from collections.abc import Iterable

import numpy as np

from regrasp.arrays import NS_PER_S, Float32Array, Int64Array

FIGURES = 4


def hold(
    arrival_ns: Int64Array, channels: Iterable[Float32Array], grid_ns: Int64Array, out: Float32Array
) -> None:
    """Fill `out`, which is figures x channels x steps, from samples in order of arrival.

    Arrival, not the sensor's stamp: a deployed model cannot see a sample still in transit.
    """
    shared = _Steps(arrival_ns, grid_ns)
    for index, values in enumerate(channels):
        is_finite = np.isfinite(values)
        if is_finite.all():
            shared.fill(values, out[:, index])
        else:
            _Steps(arrival_ns[is_finite], grid_ns).fill(values[is_finite], out[:, index])


class LiveHold:
    """Holds one stream message by message. Its steps equal those that `hold` gives of the log."""

    def __init__(self, channels: int) -> None:
        self._waiting: list[tuple[int, Float32Array]] = []
        self._last = np.full(channels, np.nan, dtype=np.float32)
        self._last_ns = np.zeros(channels, dtype=np.int64)

    def receive(self, arrival_ns: int, values: Float32Array) -> None:
        """Take a message, with NaN for the channels that it lacks. Arrivals must be in order."""
        self._waiting.append((arrival_ns, values))

    def step(self, time_ns: int) -> Float32Array:
        """End a step at this time, and return its figures x channels."""
        due = [message for message in self._waiting if message[0] <= time_ns]
        del self._waiting[: len(due)]
        held = np.full((FIGURES, len(self._last), 1), np.nan, dtype=np.float32)
        if due:
            arrival_ns = np.array([arrival for arrival, _ in due])
            samples = np.array([values for _, values in due], dtype=np.float32).T
            hold(arrival_ns, samples, np.array([time_ns]), held)
            newest_ns = np.where(np.isfinite(samples), arrival_ns, self._last_ns[:, None])
            self._last_ns = newest_ns.max(axis=1)
        figures = held[..., 0]
        is_silent = np.isnan(figures[0])
        figures[:-1, is_silent] = self._last[is_silent]
        self._last = figures[0].copy()
        figures[-1] = np.where(np.isnan(self._last), np.nan, (time_ns - self._last_ns) / NS_PER_S)
        return figures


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

    def fill(self, values: Float32Array, out: Float32Array) -> None:
        out[:, : self._first] = np.nan
        last, low, high, age_s = out[:, self._first :]
        last[:] = low[:] = high[:] = values.take(self._newest)
        age_s[:] = self._age_s
        if self._is_crowded:
            seen = values[: self._newest[-1] + 1]
            low[self._with_news] = np.minimum.reduceat(seen, self._oldest)
            high[self._with_news] = np.maximum.reduceat(seen, self._oldest)
