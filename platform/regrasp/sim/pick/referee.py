"""Judges an attempt from the simulator's truth: when it went wrong, why, and how it ended."""

import math
from dataclasses import dataclass

from regrasp.sim.pick.cell import FINGERS, PAD_RADIUS_M, Cell

SLIP_M = 0.001
"""A slip starts when the object has moved this far under the pads."""
MISSED_BY_M = 0.003
"""A grasp is missed when each finger has closed this far past where the object should be."""
MOST_TILT = math.radians(15)
TARGET_RADIUS_M = 0.025
SLIP_CAUSES = {"wet": "wet_surface", "unbalanced": "off_centre_mass"}


@dataclass(frozen=True)
class Failure:
    """The first thing that went wrong."""

    tick: int
    cause: str


class Referee:
    """Watches a cell, tick by tick."""

    def __init__(self, cell: Cell) -> None:
        self.failure: Failure | None = None
        self._cell = cell
        self._grasped_at: list[float] = []

    def watch(self, tick: int, phase: str) -> None:
        """Note the first failure."""
        if self.failure is None and (cause := self._cause(phase)):
            self.failure = Failure(tick, cause)

    def carried_well(self) -> bool:
        """Whether the object is in the hand, level and whole."""
        return self._cell.holding and self._level_and_whole()

    def placed_well(self) -> bool:
        """Whether the object is on its target, level and whole."""
        miss_m = math.dist(self._cell.object_pose()[:2], self._cell.conditions.target_m)
        return miss_m < TARGET_RADIUS_M and self._level_and_whole()

    def _level_and_whole(self) -> bool:
        return self._cell.object_tilt() < MOST_TILT and not self._cell.crushed

    def _cause(self, phase: str) -> str | None:
        cell = self._cell
        if phase == "grasp":
            self._grasped_at = self._grasp()
            opening_m = cell.state["position"][FINGERS.start]
            if opening_m < cell.conditions.half_size_m[1] - MISSED_BY_M:
                return "missed_grasp"
        elif phase in ("lift", "transport") and math.dist(self._grasp(), self._grasped_at) > SLIP_M:
            return SLIP_CAUSES.get(cell.conditions.name, "weak_grip")
        return None

    def _grasp(self) -> list[float]:
        """Where the pads lie on the object, with their turn as a distance at the rim."""
        along, _, up = self._cell.state["grasp_point"].tolist()
        return [along, up, PAD_RADIUS_M * self._cell.state["grasp_axis"][2]]
