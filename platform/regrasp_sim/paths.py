"""Smooth straight moves for robots that are commanded by position."""

import math
from collections.abc import Mapping, Sequence

from regrasp_sim.world import Plan

RAMP_S = 0.35


class SetpointPlanner:
    """Holds a target for each named axis, and moves it at a `pace` that may change under way."""

    def __init__(self, start: Mapping[str, float], tick_s: float, pace: float) -> None:
        self.target = list(start.values())
        self.pace = pace
        self._axes = list(start)
        self._tick_s = tick_s

    def __getitem__(self, axis: str) -> float:
        return self.target[self._axes.index(axis)]

    def move(self, phase: str, seconds: float, **goal: float) -> Plan:
        """A straight move, which takes `seconds` at a pace of one."""
        start = self.target
        end = [goal.get(axis, now) for axis, now in zip(self._axes, start, strict=True)]
        t = 0.0
        while t < 1:
            t = min(t + self.pace * self._tick_s / seconds, 1.0)
            self.target = between(start, end, _progress(t, min(RAMP_S / seconds, 0.5)))
            yield phase


def between(start: Sequence[float], end: Sequence[float], share: float) -> list[float]:
    """The point that lies this share of the way."""
    return [a + (b - a) * share for a, b in zip(start, end, strict=True)]


def _progress(t: float, ramp: float) -> float:
    """The share of the way at time `t` in 0..1, with a cosine ramp of speed at each end."""
    if t > 0.5:
        return 1 - _progress(1 - t, ramp)
    if t > ramp:
        return (t - ramp / 2) / (1 - ramp)
    return (t - ramp / math.pi * math.sin(math.pi * t / ramp)) / 2 / (1 - ramp)
