"""Find the recovery with which the robot answered a failure."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.series import Span, spans_of, to_ns
from regrasp.label.rules.evidence import Evidence

RESPONSE_S, PAUSE_S, SHORTEST_STEP_S = 1.5, 0.5, 0.075
STILL = 0.05
"""Of the top speed."""
HARDER = 1.4
"""Times the load at the onset."""
HOLDING = 0.1
"""Of the range of a pad's load."""
ONSET_SAMPLES = 5

Recovery = tuple[str, Span]


@dataclass(frozen=True)
class RecoveryFinder:
    """Searches the log for each kind of recovery once, for all its failures."""

    evidence: Evidence

    def first(self, onset_ns: int, end_ns: int) -> Recovery | None:
        """The first recovery that begins soon after an onset."""
        # A rest with which the episode ends is no recovery.
        stops = (("stop", rest) for rest in self._rests if rest[1] < end_ns - to_ns(PAUSE_S))
        seen = [*self._regrasps, *self._harder(onset_ns), *self._reversals, *stops, *self._steps]
        latest_ns = onset_ns + to_ns(RESPONSE_S)
        soon = ((name, span) for name, span in seen if onset_ns < span[0] <= latest_ns)
        return min(soon, key=lambda recovery: recovery[1], default=None)

    def _harder(self, onset_ns: int) -> Iterator[Recovery]:
        for time_ns, load, holding in self._loads:
            at = int(time_ns.searchsorted(onset_ns))
            around = slice(max(at - ONSET_SAMPLES, 0), at + ONSET_SAMPLES)
            nearest = np.abs(time_ns[around] - onset_ns).argsort(kind="stable")[:ONSET_SAMPLES]
            if (held := np.median(load[around][nearest])) > holding:
                for span in spans_of(time_ns, load > HARDER * held, PAUSE_S):
                    yield "grip_harder", span

    @cached_property
    def _loads(self) -> list[tuple[Int64Array, Float64Array, float]]:
        """Each tactile sensor's times, its whole load, and the load from which it holds a thing."""
        loads = ((sensor.time_ns, sensor.values.sum(axis=1)) for sensor in self.evidence.tactile)
        return [(time_ns, load, load.min() + HOLDING * np.ptp(load)) for time_ns, load in loads]

    @cached_property
    def _regrasps(self) -> list[Recovery]:
        cycles = pairwise(self.evidence.gripper_cycles)
        return [("regrasp", (opened_ns, closed_ns)) for (_, opened_ns), (closed_ns, _) in cycles]

    @cached_property
    def _reversals(self) -> list[Recovery]:
        drive = self.evidence.drive
        spans = spans_of(drive.time_ns, drive.values[:, 0] < 0) if drive else []
        return [("reverse", span) for span in spans]

    @cached_property
    def _rests(self) -> list[Span]:
        speed = self.evidence.speed
        return spans_of(speed.time_ns, speed.values[:, 0] < STILL, PAUSE_S) if speed else []

    @cached_property
    def _steps(self) -> list[Recovery]:
        """Only of a robot that began by standing: one that walks lifts its feet anyway."""
        feet = self.evidence.feet if self.evidence.stands_until_ns else []
        lifts = (spans_of(foot.time_ns, ~foot.is_down, SHORTEST_STEP_S) for foot in feet)
        return [("step", span) for spans in lifts for span in spans]
