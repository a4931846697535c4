"""The robot's program: pick, carry, place, and carry out a recovery when told its name."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from regrasp.sim.pick.cell import TICK_S, Command
from regrasp.sim.pick.conditions import Conditions

RECOVERIES = ("grip_harder", "slow_down", "regrasp", "pick_again")

OPEN_M = 0.042
GRASP_HEIGHT_M = 0.024
CLEAR_HEIGHT_M = 0.11
HARDER = 2.6
SLOWER = 0.4
RAMP_S = 0.35
ADJUST_S = 0.06
"""The time constant with which grip and pace follow a change."""
SMOOTH_S = 0.025
"""The time constant that rounds off the path where a recovery interrupts it."""


@dataclass(frozen=True)
class Pose:
    """Where the tool is, and how far each finger stands from the middle."""

    x: float
    y: float
    z: float
    yaw: float
    opening: float

    def joints(self) -> tuple[float, ...]:
        """As a position for each joint."""
        return self.x, self.y, self.z, self.yaw, self.opening, self.opening


@dataclass(frozen=True)
class Sighting:
    """Where the object's middle seems to be, and its centre of mass if it was weighed in hand."""

    x: float
    y: float
    yaw: float
    mass_offset_m: float | None = None


Plan = Iterator[tuple[str, Pose]]
"""The phase and the wanted pose, tick by tick."""


class Controller:
    """Gives a command each tick. Whoever watches the robot, script or model, calls `recover`."""

    def __init__(
        self, conditions: Conditions, look: Callable[[], Sighting], random: np.random.Generator
    ) -> None:
        self.phase = "idle"
        self._look = look
        self._target_m = conditions.target_m
        self._grip_n = self._wanted_grip_n = conditions.item.grip_n
        self._pace = self._wanted_pace = self._usual_pace = random.uniform(0.9, 1.1)
        x, y = random.uniform(-0.15, 0.0), random.uniform(-0.1, 0.1)
        self._pose = Pose(x, y, random.uniform(0.14, 0.2), 0.0, OPEN_M)
        self._grasp_offset_m = 0.0
        self.command = Command(self._pose.joints(), self._grip_n)
        self._plan = self._task(wait_s=random.uniform(0.3, 1.3))

    def tick(self) -> bool:
        """Update `command` and `phase`. False once the program has ended."""
        step = next(self._plan, None)
        if step is None:
            return False
        self.phase, self._pose = step
        self._grip_n += (self._wanted_grip_n - self._grip_n) * TICK_S / ADJUST_S
        self._pace += (self._wanted_pace - self._pace) * TICK_S / ADJUST_S
        pairs = zip(self.command.positions, self._pose.joints(), strict=True)
        positions = [now + (wanted - now) * TICK_S / SMOOTH_S for now, wanted in pairs]
        self.command = Command(tuple(positions), self._grip_n)
        return True

    def recover(self, recovery: str) -> None:
        """Start one of `RECOVERIES`. The task then goes on to its end."""
        match recovery:
            case "grip_harder":
                self._wanted_grip_n *= HARDER
            case "slow_down":
                self._wanted_pace *= SLOWER
            case "regrasp":
                self._plan = self._regrasp()
            case "pick_again":
                self._plan = self._pick_again()
            case _:
                raise ValueError(f"{recovery} is none of {RECOVERIES}")

    def _task(self, wait_s: float) -> Plan:
        yield from self._move("idle", wait_s)
        yield from self._pick()
        yield from self._deliver()

    def _regrasp(self) -> Plan:
        """Put the object down, and take it at the centre of mass that the wrist felt."""
        mass_offset_m = self._look().mass_offset_m
        yield from self._put_down()
        if mass_offset_m is not None:
            self._grasp_offset_m = mass_offset_m
            seen = self._look()
            x = seen.x + mass_offset_m * math.cos(seen.yaw)
            y = seen.y + mass_offset_m * math.sin(seen.yaw)
            yield from self._move("reach", 0.4, x=x, y=y, yaw=seen.yaw)
        yield from self._grasp()
        yield from self._deliver()

    def _pick_again(self) -> Plan:
        """Let go, back off, look again and start over."""
        yield from self._put_down()
        yield from self._move("retreat", 0.4, z=CLEAR_HEIGHT_M)
        yield from self._pick()
        yield from self._deliver()

    def _pick(self) -> Plan:
        seen = self._look()
        yield from self._move("approach", 0.7, x=seen.x, y=seen.y, z=CLEAR_HEIGHT_M, yaw=seen.yaw)
        yield from self._move("reach", 0.5, z=GRASP_HEIGHT_M)
        yield from self._grasp()

    def _grasp(self) -> Plan:
        yield from self._move("grasp", 0.45, opening=0.0)
        yield from self._move("grasp", 0.1)

    def _put_down(self) -> Plan:
        height_m = max(self._pose.z - GRASP_HEIGHT_M, 0.0)
        yield from self._move("abort", 0.15 + 1.5 * math.sqrt(height_m), z=GRASP_HEIGHT_M)
        yield from self._move("abort", 0.3, opening=OPEN_M)

    def _deliver(self) -> Plan:
        x, y = self._target_m
        yield from self._move("lift", 0.75, z=CLEAR_HEIGHT_M)
        yield from self._move("transport", 1.8, x=x + self._grasp_offset_m, y=y, yaw=0.0)
        self._wanted_pace = self._usual_pace
        yield from self._move("place", 0.7, z=GRASP_HEIGHT_M)
        yield from self._move("release", 0.35, opening=OPEN_M)
        yield from self._move("retreat", 0.45, z=CLEAR_HEIGHT_M)

    def _move(self, phase: str, seconds: float, **goal: float) -> Plan:
        """A straight move, which takes `seconds` at a pace of one."""
        start, end = self._pose.joints(), replace(self._pose, **goal).joints()
        t = 0.0
        while t < 1:
            t = min(t + self._pace * TICK_S / seconds, 1.0)
            share = _progress(t, min(RAMP_S / seconds, 0.5))
            joints = [a + (b - a) * share for a, b in zip(start, end, strict=True)]
            yield phase, Pose(*joints[:-1])


def _progress(t: float, ramp: float) -> float:
    """The share of the way at time `t` in 0..1, with a cosine ramp of speed at each end."""
    if t > 0.5:
        return 1 - _progress(1 - t, ramp)
    if t > ramp:
        return (t - ramp / 2) / (1 - ramp)
    return (t - ramp / math.pi * math.sin(math.pi * t / ramp)) / 2 / (1 - ramp)
