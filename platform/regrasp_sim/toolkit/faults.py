"""Faults that fit any MuJoCo model. Each draws its severity from a range, and keeps it as a tag."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UsageError
from regrasp_sim.toolkit.parts import Names, driven_joints, find, geoms_of
from regrasp_sim.toolkit.simulation import Simulation
from regrasp_sim.toolkit.variation import Range, scale_actuators

Direction = Sequence[float] | None
"""In the world's axes. Left out, any level one."""
Course = Iterator[None]
"""A fault from its start: it yields once for each step of the physics that it waits for."""
LOCKING_FRICTION = 1e6
SOLID, YIELDING = 0.9999, 0.5
"""Impedances, in MuJoCo's sense: the share of a constraint that holds at once."""


@dataclass(frozen=True)
class Fault(ABC):
    """A cause of failure. Subclass it for one of your own."""

    _: KW_ONLY
    after_s: Range = (0.5, 1.5)
    """When it starts: so long after the attempt does, or after `when` first holds."""
    when: Callable[[Any], bool] | None = None
    """A condition on the controller, such as `lambda robot: robot.phase == "lift"`."""
    odds: int = 1
    """How many times as often as a fault of odds 1 it is dealt."""

    @abstractmethod
    def run(self, sim: Simulation) -> Course | None:
        """Change the simulation. A fault that has a course in time yields once for each step."""


@dataclass(frozen=True)
class Push(Fault):
    """A force on a body's centre of mass, for a time."""

    body: Names
    force_n: Range
    duration_s: Range = (0.1, 0.1)
    direction: Direction = None

    def run(self, sim: Simulation) -> Course:
        body = _one_of(sim, "body", self.body)
        force_n = sim.draw("push_n", *self.force_n) * _unit(sim, self.direction)
        sim.data.xfrc_applied[body, :3] += force_n
        yield from wait(sim, sim.draw("push_s", *self.duration_s))
        sim.data.xfrc_applied[body, :3] -= force_n


@dataclass(frozen=True)
class LostFriction(Fault):
    """Some geoms or bodies become slippery, against whatever they touch."""

    parts: Names
    friction: Range

    def run(self, sim: Simulation) -> None:
        model, friction = sim.model, sim.draw("lost_friction", *self.friction)
        geoms = _prevailing(model, self.parts)
        model.geom_friction[geoms] *= friction / model.geom_friction[geoms, :1].clip(friction)
        model.pair_friction[_pairs_with(model, geoms), :2] = friction


@dataclass(frozen=True)
class SoftGround(Fault):
    """Some geoms or bodies give way. A load sinks in by about g * `yielding_s` ** 2."""

    parts: Names
    yielding_s: Range
    """The time constant of their contacts, which MuJoCo sets to 0.02 s."""

    def run(self, sim: Simulation) -> None:
        model, yielding_s = sim.model, sim.draw("yielding_s", *self.yielding_s)
        geoms = _prevailing(model, self.parts)
        for reference, impedance, places in (
            (model.geom_solref, model.geom_solimp, geoms),
            (model.pair_solref, model.pair_solimp, _pairs_with(model, geoms)),
        ):
            reference[places], impedance[places, :2] = (yielding_s, 1), YIELDING


@dataclass(frozen=True)
class AddedMass(Fault):
    """A body becomes heavier, at its centre of mass."""

    body: Names
    mass_kg: Range

    def run(self, sim: Simulation) -> None:
        model, body = sim.model, _one_of(sim, "body", self.body)
        added_kg = sim.draw("added_kg", *self.mass_kg)
        model.body_inertia[body] *= 1 + added_kg / max(model.body_mass[body], mujoco.mjMINVAL)
        model.body_mass[body] += added_kg
        # Contacts are as stiff as the masses that MuJoCo last worked out call for.
        mujoco.mj_setConst(model, mujoco.MjData(model))


@dataclass(frozen=True)
class WeakActuator(Fault):
    """One of some actuators keeps only a share of its force."""

    actuators: Names
    strength: Range

    def run(self, sim: Simulation) -> None:
        actuator = _one_of(sim, "actuator", self.actuators)
        scale_actuators(sim.model, [actuator], sim.draw("strength", *self.strength))


@dataclass(frozen=True)
class StuckActuator(Fault):
    """The joints of one of some actuators seize."""

    actuators: Names
    friction: Range = (LOCKING_FRICTION, LOCKING_FRICTION)
    """The force or torque that it takes to move them. Left out, nothing does."""
    duration_s: Range | None = None
    """Left out, for good."""

    def run(self, sim: Simulation) -> Course:
        model, actuator = sim.model, _one_of(sim, "actuator", self.actuators)
        if not (joints := driven_joints(model, actuator)):
            raise UsageError(f"The actuator {model.actuator(actuator).name} has no joint to seize.")
        axes, friction = model.jnt_dofadr[joints], sim.draw("seizing", *self.friction)
        model.dof_frictionloss[axes] += friction
        # By default MuJoCo lets dry friction creep.
        model.dof_solimp[axes, :2], model.dof_solref[axes, 0] = SOLID, 2 * model.opt.timestep
        if self.duration_s:
            yield from wait(sim, sim.draw("stuck_s", *self.duration_s))
            model.dof_frictionloss[axes] -= friction


@dataclass(frozen=True)
class Backlash(Fault):
    """One of some actuators follows its control only once that has taken up some play."""

    actuators: Names
    play: Range
    """To each side, in the unit of the control."""

    def run(self, sim: Simulation) -> Course:
        model, actuator = sim.model, _one_of(sim, "actuator", self.actuators)
        play, driven, offset = sim.draw("play", *self.play), sim.data.ctrl[actuator], 0.0
        if model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_NONE.value:
            model.actuator_biastype[actuator] = mujoco.mjtBias.mjBIAS_AFFINE.value
            model.actuator_biasprm[actuator] = 0
        # An environment sets the control itself, so the lag goes into the actuator's bias.
        while True:
            wanted = sim.data.ctrl[actuator]
            driven = min(max(driven, wanted - play), wanted + play)
            before, offset = offset, model.actuator_gainprm[actuator, 0] * (driven - wanted)
            model.actuator_biasprm[actuator, 0] += offset - before
            yield


@dataclass(frozen=True)
class MovedObject(Fault):
    """A body that is free, or fixed to the world, is put somewhere else."""

    body: Names
    distance_m: Range
    direction: Direction = None

    def run(self, sim: Simulation) -> None:
        model, body = sim.model, sim.model.body(_one_of(sim, "body", self.body))
        shift_m = sim.draw("moved_m", *self.distance_m) * _unit(sim, self.direction)
        joint = body.jntadr[0]
        if body.mocapid[0] >= 0:
            sim.data.mocap_pos[body.mocapid[0]] += shift_m
        elif joint >= 0 and model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE.value:
            sim.data.joint(joint).qpos[:3] += shift_m
        else:
            body.pos += sim.data.xmat[body.parentid[0]].reshape(3, 3).T @ shift_m


@dataclass(frozen=True)
class BlindedSensor(Fault):
    """A camera goes black. Any other sensor repeats its last reading."""

    stream: str
    duration_s: Range | None = None
    """Left out, for good."""

    def run(self, sim: Simulation) -> Course:
        last = sim.sense(self.stream)
        held = np.zeros_like(last) if last.ndim > 1 else last
        sim.distort(self.stream, lambda _: held.copy())
        if self.duration_s:
            yield from wait(sim, sim.draw("blinded_s", *self.duration_s))
            sim.distort(self.stream, None)


@dataclass(frozen=True)
class BiasedSensor(Fault):
    """A sensor's numbers are off by a fixed amount, in any direction among some of them."""

    stream: str
    bias: Range
    channels: Sequence[int] | None = None
    """Their places in a reading. Left out, all."""

    def run(self, sim: Simulation) -> None:
        reading = sim.sense(self.stream)
        if reading.ndim != 1 or max(self.channels or [0]) >= len(reading):
            raise UsageError(
                f"{self.stream} has no such numbers to bias: it reads {reading.shape}."
            )
        places, bias = list(self.channels or range(len(reading))), np.zeros(len(reading))
        bias[places] = sim.random.standard_normal(len(places))
        bias *= sim.draw("bias", *self.bias) / np.linalg.norm(bias)
        sim.distort(self.stream, lambda values: values + bias)


def wait(sim: Simulation, seconds: float) -> Course:
    """For a fault to `yield from`. It is at least one step."""
    for _ in range(max(round(seconds / sim.step_s), 1)):
        yield


def _one_of(sim: Simulation, kind: str, names: Names) -> int:
    parts = find(sim.model, kind, names)
    return parts[sim.random.integers(len(parts))]


def _unit(sim: Simulation, direction: Direction) -> Float64Array:
    if direction is None:
        angle = sim.random.uniform(0, math.tau)
        direction = math.cos(angle), math.sin(angle), 0
    return np.asarray(np.array(direction) / np.linalg.norm(direction))


def _prevailing(model: mujoco.MjModel, parts: Names) -> list[int]:
    """Of two geoms of one priority, MuJoCo takes the higher friction, so these get a higher one."""
    geoms = geoms_of(model, parts)
    model.geom_priority[geoms] = model.geom_priority.max() + 1
    return geoms


def _pairs_with(model: mujoco.MjModel, geoms: list[int]) -> list[int]:
    is_with = np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms)
    return [int(pair) for pair in np.flatnonzero(is_with)]
