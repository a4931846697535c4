"""What the runner needs of a scenario's robot, and what all their controllers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import islice, repeat
from string import Template

import mujoco

from regrasp_sim.safety import SafetyMeter
from regrasp_sim.sensors import SimulatedSensor

Plan = Iterator[str]
"""Sets the robot's command for a tick, and yields the name of the phase."""

HALT_S = 0.6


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
        """Take a policy's command in place of the controller's own, if the scenario names any."""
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
