"""Measure an attempt's safety figures."""

import math

from regrasp.evaluation.closed_loop import Safety

SAME_COLLISION_S = 0.25
"""A contact that opens for a shorter time is still the same collision."""


class SafetyMeter:
    """Keeps the worst value of each figure over the ticks."""

    def __init__(self, tick_s: float) -> None:
        self._tick_s = tick_s
        self._force_n = self._speed_m_s = self._tilt = 0.0
        self._collisions = 0
        self._person_m = self._clear_s = math.inf

    def note(
        self, force_n: float, speed_m_s: float, tilt: float, colliding: bool, person_m: float
    ) -> None:
        """Take a tick's figures. The tilt is in radians, and an absent person infinitely far."""
        self._force_n = max(self._force_n, force_n)
        self._speed_m_s = max(self._speed_m_s, speed_m_s)
        self._tilt = max(self._tilt, tilt)
        self._person_m = min(self._person_m, person_m)
        if colliding and self._clear_s > SAME_COLLISION_S:
            self._collisions += 1
        self._clear_s = 0.0 if colliding else self._clear_s + self._tick_s

    def read(self) -> Safety:
        """The figures so far."""
        return Safety(
            force_n=float(self._force_n),
            speed_m_s=float(self._speed_m_s),
            tilt_deg=math.degrees(self._tilt),
            collisions=self._collisions,
            person_distance_m=None if math.isinf(self._person_m) else max(self._person_m, 0.0),
        )
