"""Which of the streams that a model needs have stopped, or never came."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

NEVER = np.iinfo(np.int64).min


class Watchdog:
    """A stream is blind while any needed channel of it is overdue, so wrong fields count too."""

    def __init__(self, channels: Sequence[str], longest_gaps_ns: Mapping[str, int | None]) -> None:
        """`longest_gaps_ns` has the needed channels. One without a limit need come only once."""
        self._channels = channels
        self._is_needed = np.array([name in longest_gaps_ns for name in channels])
        self._limits_ns = np.array([longest_gaps_ns.get(name) or 0 for name in channels], np.int64)
        self._arrived_ns = np.full(len(channels), NEVER)

    def receive(self, places: NDArray[np.intp], time_ns: int) -> None:
        self._arrived_ns[places] = time_ns

    def overdue(self, time_ns: int) -> list[str]:
        """The needed channels that have had no valid value lately."""
        is_late = (self._limits_ns > 0) & (self._arrived_ns < time_ns - self._limits_ns)
        is_overdue = self._is_needed & (is_late | (self._arrived_ns == NEVER))
        return [self._channels[place] for place in np.flatnonzero(is_overdue).tolist()]


def streams_of(channels: Iterable[str]) -> list[str]:
    """Each once, of names `stream:channel`."""
    return list(dict.fromkeys(name.rpartition(":")[0] for name in channels))
