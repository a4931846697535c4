"""One attempt: the controller drives the cell, and a supervisor may call for a recovery."""

from collections.abc import Callable
from dataclasses import dataclass
from math import cos, sin

import numpy as np
from numpy.typing import NDArray

from regrasp.arrays import ByteArray, Float64Array
from regrasp.sim.camera import RayCamera
from regrasp.sim.pick.cell import STATE, Cell
from regrasp.sim.pick.conditions import Conditions
from regrasp.sim.pick.controller import Controller, Sighting
from regrasp.sim.pick.referee import Failure, Referee

TICKS_PER_FRAME = 25
SIGHT_NOISE_M = 0.002
WEIGHING_NOISE_M = 0.006


@dataclass(frozen=True)
class Recovery:
    """A recovery lasts until the object should be over its target, and is judged there."""

    name: str
    start_tick: int
    end_tick: int
    worked: bool


@dataclass(frozen=True)
class Trace:
    """All that happened, with a row for each tick and a frame for every `TICKS_PER_FRAME`."""

    states: NDArray[np.void]
    commands: Float64Array
    phases: tuple[str, ...]
    frames: tuple[ByteArray, ...]
    failure: Failure | None
    recovery: Recovery | None
    crushed: bool
    succeeded: bool


Supervisor = Callable[["Attempt"], str | None]
"""Is asked after each tick, until it names a recovery."""


class Attempt:
    """An attempt under way. Without `light` the camera is off, which saves half of the time."""

    def __init__(
        self, conditions: Conditions, random: np.random.Generator, light: float | None = None
    ) -> None:
        self._random = random
        self._sight_error_m = conditions.sight_error_m
        self._controller = Controller(conditions, self._look, random)
        self.cell = Cell(conditions, self._controller.command)
        self.referee = Referee(self.cell)
        self._camera = None if light is None else RayCamera(self.cell.model, "camera", light)
        self.tick = -1
        self._states: list[Float64Array] = []
        self._commands: list[tuple[float, ...]] = []
        self._phases: list[str] = []
        self._frames: list[ByteArray] = []

    def run(self, supervisor: Supervisor) -> Trace:
        """Run to the end of the robot's program."""
        recovery = None
        name = None
        while name is None and self._controller.phase != "place" and self._step():
            name = supervisor(self)
        if name is not None:
            recovery = self._recover(name)
        arrived = recovery.worked if recovery else self.referee.carried_well()
        while self._step():
            pass
        return Trace(
            states=np.array(self._states).view(STATE)[:, 0],
            commands=np.array(self._commands),
            phases=tuple(self._phases),
            frames=tuple(self._frames),
            failure=self.referee.failure,
            recovery=recovery,
            crushed=self.cell.crushed,
            succeeded=arrived and self.referee.placed_well(),
        )

    def _recover(self, name: str) -> Recovery:
        start_tick = self.tick
        self._controller.recover(name)
        while self._step() and self._controller.phase != "place":
            pass
        return Recovery(name, start_tick, self.tick, self.referee.carried_well())

    def _step(self) -> bool:
        if not self._controller.tick():
            return False
        self.tick += 1
        self.cell.tick(self._controller.command)
        self.referee.watch(self.tick, self._controller.phase)
        self._states.append(self.cell.data.sensordata.copy())
        self._commands.append(self._controller.command.positions)
        self._phases.append(self._controller.phase)
        if self._camera and self.tick % TICKS_PER_FRAME == 0:
            self._frames.append(self._camera.capture(self.cell.data))
        return True

    def _look(self) -> Sighting:
        """Stands for the robot's perception: the truth with an error, a gross one only at first."""
        x, y, yaw = self.cell.object_pose()
        error_m, self._sight_error_m = self._sight_error_m, self._random.normal(0, SIGHT_NOISE_M)
        weighed_m = self._random.normal(self.cell.conditions.mass_offset_m, WEIGHING_NOISE_M)
        seen_x, seen_y = x + error_m * cos(yaw), y + error_m * sin(yaw)
        return Sighting(seen_x, seen_y, yaw, weighed_m if self.cell.holding else None)
