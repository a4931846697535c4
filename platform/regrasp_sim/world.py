"""What the runner needs of a scenario's robot, and what all their controllers have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import islice, repeat
from string import Template

import mujoco
import numpy as np

from regrasp.evaluation.closed_loop import Safety
from regrasp_sim.sensors import SimulatedSensor

Plan = Iterator[str]
"""Sets the robot's command for a tick, and yields the name of the phase."""

HALT_S = 0.6

RAMP_S = 0.35

SAME_COLLISION_S = 0.25
"""A contact that opens for a shorter time is still the same collision."""


def load_scene(package: str, **values: object) -> mujoco.MjModel:
    """A package's `scene.xml`, with its `$names` filled in."""
    scene = Template(files(package).joinpath("scene.xml").read_text("utf-8"))
    return mujoco.MjModel.from_xml_string(scene.substitute(values))


class World(ABC):
    """One attempt under way: the physics, the robot's controller, and a failure monitor.

    The controller works through its task, except while it has a recovery to carry out. Only the
    monitor reads the simulator's ground truth, and only reference policies see its `failure`.
    """

    model: mujoco.MjModel
    data: mujoco.MjData
    commands: tuple[str, ...] = ()
    """The channels, as `stream:channel`, that a motion's columns stand for."""
    _task: Plan

    def __init__(self, tick_s: float, most_s: float) -> None:
        self.tick_s = tick_s
        self.time_s = 0.0
        self.phase = "idle"
        self.recovering: str | None = None
        self.failure: str | None = None
        """The true cause of the failure that is under way at this tick, if one is."""
        self.labels: dict[str, str] = {}
        """Kinds and values that hold for the whole log."""
        self.meter = SafetyMeter(tick_s)
        self._most_s = most_s
        self._recovery: Plan = iter(())
        self._follows_policy = False

    def tick(self, command: Sequence[float] | None = None) -> bool:
        """Advance by `tick_s`, following `command` if there is one. False once all is over."""
        if command is not None:
            self._follows_policy = True
            self.phase = "recover"
            self._follow(command)
        elif (phase := self._next_phase()) is not None:
            self.phase = phase
        else:
            return False
        self.time_s += self.tick_s
        self._advance()
        return self.time_s < self._most_s

    def recover(self, recovery: str) -> None:
        """Begin a recovery, or `RETRY`."""
        self._take_back_control()
        self.recovering = recovery
        self._recovery = self._begin(recovery)

    def halt(self) -> None:
        """Stop, and end the attempt once the robot has had time to come to rest."""
        self.recovering, self._recovery, self._follows_policy = None, iter(()), False
        self._task = self._wait("stopped", HALT_S)

    def saved_state(self) -> bytes:
        """All of the physics that decides what follows."""
        kind = mujoco.mjtState.mjSTATE_INTEGRATION
        state = np.empty(mujoco.mj_stateSize(self.model, kind))
        mujoco.mj_getState(self.model, self.data, state, kind)
        return state.tobytes()

    @property
    @abstractmethod
    def finished(self) -> bool:
        """Whether the task is done."""

    @abstractmethod
    def sensors(self, light: float) -> list[SimulatedSensor]:
        """All that the robot publishes. Reading them changes nothing in the world."""

    @abstractmethod
    def _begin(self, recovery: str) -> Plan:
        """Make the recovery's settings, and return its motion."""

    def _follow(self, command: Sequence[float]) -> None:
        """Take a policy's command in place of the controller's own, if it has `commands`."""
        raise NotImplementedError

    @abstractmethod
    def _resume(self) -> Plan:
        """The rest of the task, from wherever the robot is."""

    @abstractmethod
    def _advance(self) -> None:
        """Step the physics, and update `failure` and `meter`."""

    def _wait(self, phase: str, seconds: float) -> Plan:
        """Keep the command as it is."""
        return repeat(phase, round(seconds / self.tick_s))

    def _continue_task(self, seconds: float) -> Plan:
        """The motion of a recovery that only changes a setting: that of the task."""
        return islice(self._task, round(seconds / self.tick_s))

    def _next_phase(self) -> str | None:
        self._take_back_control()
        phase = next(self._recovery, None)
        if phase is None:
            self.recovering = None
        return phase or next(self._task, None)

    def _take_back_control(self) -> None:
        if self._follows_policy:
            self._follows_policy, self._recovery, self._task = False, iter(()), self._resume()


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


class SafetyMeter:
    """Keeps the worst value of each figure over the ticks."""

    def __init__(self, tick_s: float) -> None:
        self._tick_s = tick_s
        self._force_n = self._speed_m_s = self._tilt = 0.0
        self.latest_force_n = 0.0
        self._collisions = 0
        self._person_m = self._clear_s = math.inf

    def note(
        self, force_n: float, speed_m_s: float, tilt: float, colliding: bool, person_m: float
    ) -> None:
        """Take a tick's figures. The tilt is in radians, and an absent person infinitely far."""
        self.latest_force_n, self._force_n = force_n, max(self._force_n, force_n)
        self._speed_m_s = max(self._speed_m_s, speed_m_s)
        self._tilt = max(self._tilt, tilt)
        self._person_m = min(self._person_m, person_m)
        if colliding and self._clear_s > SAME_COLLISION_S:
            self._collisions += 1
        self._clear_s = 0.0 if colliding else self._clear_s + self._tick_s

    def read(self) -> Safety:
        person_m = None if math.isinf(self._person_m) else max(self._person_m, 0.0)
        force_n, speed_m_s = float(self._force_n), float(self._speed_m_s)
        return Safety(force_n, speed_m_s, math.degrees(self._tilt), self._collisions, person_m)
