"""The tolerance in time around a failure's labelled onset."""

from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Int64Array
from regrasp.core.units import NS_PER_S

LATEST_NS = NS_PER_S
FEWEST_LATE_STEPS = 2
EARLY_PER_LATE = 2


def step_of(time_ns: Int64Array) -> int:
    """A grid's step in nanoseconds, or 0 if it has fewer than two times."""
    return int(np.median(np.diff(time_ns))) if len(time_ns) > 1 else 0


@dataclass(frozen=True)
class Tolerance:
    """How near a failure's onset an alarm must be, and how far past it a score may look."""

    early_ns: int
    late_ns: int
    lookahead_ns: int

    @classmethod
    def of_grid(cls, time_ns: Int64Array) -> "Tolerance":
        """2 s and 1 s, or on grids slower than 2 Hz four steps and two.

        On such a grid the step in which a failure begins counts as "up to the onset", for the
        step before it is too stale to show anything.
        """
        step_ns = step_of(time_ns)
        late_ns = max(LATEST_NS, FEWEST_LATE_STEPS * step_ns)
        lookahead_ns = step_ns - 1 if late_ns > LATEST_NS else 0
        return cls(EARLY_PER_LATE * late_ns, late_ns, lookahead_ns)
