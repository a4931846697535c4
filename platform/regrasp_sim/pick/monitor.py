"""Detects a failure, and whether the task was done, from the simulator's ground truth."""

import math

from regrasp_sim.pick.cell import FINGERS, PAD_RADIUS_M, PickCell
from regrasp_sim.pick.conditions import PAD_HALF_HEIGHT_M

SLIP_M = 0.001
"""A slip starts when the object has moved this far under the pads."""
SLIPPING_ON_M = 0.004
"""And it goes on after a recovery if the object moves this far again."""
MISSED_BY_M = 0.003
"""A grasp is missed when each finger has closed this far past where the object should be."""
MOST_TILT = math.radians(15)
TARGET_RADIUS_M = 0.025
CARRYING = ("lift", "transport")


class FailureMonitor:
    """Watches a cell, tick by tick."""

    def __init__(self, cell: PickCell) -> None:
        self._cell = cell
        self._grasped_at = self._grasp()
        self._slip_m = SLIP_M
        self._has_held = self._was_set_down_badly = False
        self._phase = ""

    def watch(self, phase: str, recovering: bool) -> str | None:
        """The cause of what is going wrong now, if anything is."""
        cell = self._cell
        if phase == "place" and self._phase != phase:
            self._was_set_down_badly = not (self._is_well_held() and self._is_level_and_whole())
        self._phase = phase
        if recovering or phase == "grasp":
            self._grasped_at = self._grasp()
            self._slip_m = SLIPPING_ON_M if recovering else self._slip_m
        if phase == "grasp":
            self._has_held = cell.holding
        if cell.state["person_force"] > 0:
            return "bumped"
        return self._failure_in_hand(phase) if phase in ("grasp", *CARRYING) else None

    @property
    def placed_well(self) -> bool:
        """Whether the object was carried to its target, and lies there level and whole."""
        miss_m = math.dist(self._cell.object_pose()[:2], self._cell.conditions.target_m)
        is_there = miss_m < TARGET_RADIUS_M and not self._cell.holding
        return is_there and self._is_level_and_whole() and not self._was_set_down_badly

    def _failure_in_hand(self, phase: str) -> str | None:
        cell = self._cell
        opening_m = cell.state["position"][FINGERS.start]
        if opening_m < cell.conditions.half_size_m[1] - MISSED_BY_M and not cell.crushed:
            return "drop" if self._has_held else "missed_grasp"
        if phase in CARRYING and math.dist(self._grasp(), self._grasped_at) > self._slip_m:
            is_let_go = cell.is_blacked_out or not cell.holding
            return "drop" if is_let_go else cell.conditions.slip_cause
        return None

    def _is_well_held(self) -> bool:
        """Whether the object has not slid so far that the pads stand out above it."""
        top_m = self._cell.state["grasp_point"][2] + PAD_HALF_HEIGHT_M
        return self._cell.holding and top_m < self._cell.conditions.half_size_m[2]

    def _is_level_and_whole(self) -> bool:
        return self._cell.object_tilt() < MOST_TILT and not self._cell.crushed

    def _grasp(self) -> list[float]:
        """Where the pads lie on the object, with their turn as a distance at the rim."""
        along, _, up = self._cell.state["grasp_point"].tolist()
        return [along, up, PAD_RADIUS_M * self._cell.state["grasp_axis"][2]]
