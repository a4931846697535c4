"""Sensors that fit any MuJoCo model. Each becomes a ROS 2 topic, with noise, bias and delay."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from regrasp.core.arrays import Float64Array
from regrasp_sim import messages
from regrasp_sim import sensors as streams
from regrasp_sim.sensors import SimulatedSensor
from regrasp_sim.skeleton import Skeleton
from regrasp_sim.toolkit.parts import (
    ONE_AXIS,
    Names,
    driven_joints,
    find,
    floating_base,
    listed,
    main_body,
    names_of,
)
from regrasp_sim.toolkit.servos import GRAVITY
from regrasp_sim.toolkit.simulation import Simulation

EVERY_STEP_HZ = 1e9
EFFORT_NOISE_SHARE, LEAST_EFFORT_NOISE = 2e-3, 1e-3
"""The share is of the weight of all that the joint moves, at a metre if it turns."""
POSITION_NOISE_M = 5e-4
TILE_M = 0.25


@dataclass(frozen=True)
class Sensor(ABC):
    """What is left out is that of a usual sensor of the kind."""

    _: KW_ONLY
    stream: str | None = None
    rate_hz: float | None = None
    """It cannot exceed that of the actions, which is the default for all but cameras and tf."""
    noise: ArrayLike | None = None
    """The standard deviation in SI units, of all its numbers or of each."""
    bias: ArrayLike | None = None
    """That of its offsets, which are drawn for each day."""
    delay_s: float | None = None
    """Beyond the 1 to 4 ms that every message takes."""

    def attach(self, sim: Simulation, light: float) -> list[SimulatedSensor]:
        """Its streams. Those that are sent once keep their own settings."""
        usual = list(self._usual(sim, light))
        given = {name: getattr(self, name) for name in ("rate_hz", "noise", "bias", "delay_s")}
        given["stream"] = self.stream if len(usual) == 1 else None
        changes = {name: value for name, value in given.items() if value is not None}
        return [replace(sensor, **changes) if sensor.rate_hz else sensor for sensor in usual]

    @abstractmethod
    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]: ...


@dataclass(frozen=True)
class Joints(Sensor):
    """`/joint_states`: all positions, then all velocities, then all efforts."""

    joints: Names | None = None
    """Left out, those that actuators drive."""

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        model, data = sim.model, sim.data
        driven = sorted({own for number in range(model.nu) for own in driven_joints(model, number)})
        of_robot = np.flatnonzero(sim.is_robot[model.jnt_bodyid]).tolist()
        chosen = find(model, "joint", self.joints) if self.joints else driven or of_robot
        if not (joints := [joint for joint in chosen if model.jnt_type[joint] in ONE_AXIS]):
            return
        places, axes = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        weights_n = model.body_subtreemass[model.jnt_bodyid[joints]] * GRAVITY
        noise = np.maximum(EFFORT_NOISE_SHARE * weights_n, LEAST_EFFORT_NOISE)

        def read() -> Float64Array:
            return np.concatenate([data.qpos[places], data.qvel[axes], data.qfrc_actuator[axes]])

        names = names_of(model, "joint")
        yield streams.joints([names[joint] for joint in joints], EVERY_STEP_HZ, read, noise)


@dataclass(frozen=True)
class Actions(Sensor):
    """`/action`: what the controller last asked for."""

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        yield SimulatedSensor("/action", EVERY_STEP_HZ, lambda: sim.action, messages.numbers)


@dataclass(frozen=True)
class Imu(Sensor):
    """`/imu`: angular velocity and then acceleration, in a body's axes."""

    body: str | None = None
    """Left out, the floating base, or else the robot's last body."""

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        body, kind = _body(sim, self.body), mujoco.mjtObj.mjOBJ_XBODY

        def read() -> Float64Array:
            acceleration = np.zeros(6)
            mujoco.mj_objectAcceleration(sim.model, sim.data, kind, body, acceleration, True)
            return np.append(sim.velocity(body, local=True)[:3], acceleration[3:])

        yield streams.imu(_name(sim, body), EVERY_STEP_HZ, read)


@dataclass(frozen=True)
class Wrench(Sensor):
    """`/wrench`: the force and then the torque that a body puts on its parent, in its own axes."""

    body: str | None = None
    """Left out, the robot's last body."""

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        body, data = _body(sim, self.body), sim.data

        def read() -> Float64Array:
            torque, force = -data.cfrc_int[body].reshape(2, 3)
            arm_m = data.subtree_com[sim.model.body_rootid[body]] - data.xpos[body]
            in_world = np.array([force, torque + np.cross(arm_m, force)])
            return np.ravel(in_world @ data.xmat[body].reshape(3, 3))

        message = partial(messages.wrench, frame=_name(sim, body))
        yield replace(streams.wrench(EVERY_STEP_HZ, read), message=message)


@dataclass(frozen=True)
class ContactForce(Sensor):
    """`/PART/wrench`: the force and then the torque of a body's contacts, in its own axes.

    It is the sensor of a foot, a fingertip or a bumper. For gait and ground labels, a foot's
    stream needs the word `foot` in its name.
    """

    body: str

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        body, data = _body(sim, self.body), sim.data

        def read() -> Float64Array:
            is_felt = sim.model.geom_bodyid[sim.contacts.geoms] == body
            forces_n = sim.contacts.forces_n[is_felt]
            torques = np.cross(sim.contacts.points_m[is_felt] - data.xpos[body], forces_n)
            in_world = np.array([forces_n.sum(axis=0), torques.sum(axis=0)])
            return np.ravel(in_world @ data.xmat[body].reshape(3, 3))

        name = _name(sim, body)
        message, stream = partial(messages.wrench, frame=name), f"/{name}/wrench"
        yield replace(streams.wrench(EVERY_STEP_HZ, read), stream=stream, message=message)


@dataclass(frozen=True)
class Position(Sensor):
    """`/BODY/position`: where a tracker sees a body, in the world's axes."""

    body: str

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        position, message = (
            sim.data.xpos[_body(sim, self.body)],
            partial(messages.point, frame="odom"),
        )
        stream = f"/{self.body}/position"
        yield SimulatedSensor(stream, EVERY_STEP_HZ, position.copy, message, POSITION_NOISE_M)


@dataclass(frozen=True)
class Signal(Sensor):
    """Any numbers that a function of the simulation gives."""

    name: str
    """Of the stream."""
    read: Callable[[Simulation], ArrayLike]

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        def read() -> Float64Array:
            return np.ravel(self.read(sim)).astype(np.float64)

        yield SimulatedSensor(self.name, EVERY_STEP_HZ, read, messages.numbers)


@dataclass(frozen=True)
class Declared(Sensor):
    """`/sensors/NAME`: sensors that the MJCF declares. They have only the noise given here."""

    sensors: Names = "*"

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        names = names_of(sim.model, "sensor")
        for number in find(sim.model, "sensor", self.sensors):
            stream, read = f"/sensors/{names[number]}", sim.data.sensor(number).data.copy
            yield SimulatedSensor(stream, EVERY_STEP_HZ, read, messages.numbers)


@dataclass(frozen=True)
class Camera(Sensor):
    """`/camera/...`: colour and depth at 64 x 48, and their calibration. It needs no display."""

    name: str
    """A camera of the model, or a site whose z points ahead and whose y down."""

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        stream = self.stream or "/camera"
        yield from streams.rgbd(sim.model, sim.data, light, TILE_M, self.name, stream)


@dataclass(frozen=True)
class Transforms(Sensor):
    """`/tf`, `/tf_static` and the URDF, for labels in space. No model reads them.

    Each of the robot's bodies is a frame. One that roams has perfect odometry, in `odom`.
    """

    frames: Names = ()
    """Sites and cameras that get a frame too. A `Camera` needs one to be placed."""

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        roots = np.unique(sim.model.body_rootid[sim.is_robot]).tolist()
        yield from Skeleton(sim.model, listed(self.frames), roots).sensors(sim.data)


@dataclass(frozen=True)
class Usual(Sensor):
    """Joints, actions, and an IMU on a floating base or else a wrench at the robot's last body."""

    def _usual(self, sim: Simulation, light: float) -> Iterator[SimulatedSensor]:
        for sensor in (Joints(), Actions(), Imu() if floating_base(sim.model) else Wrench()):
            yield from sensor.attach(sim, light)


def _body(sim: Simulation, name: str | None) -> int:
    return find(sim.model, "body", name)[0] if name else main_body(sim.model)


def _name(sim: Simulation, body: int) -> str:
    return names_of(sim.model, "body")[body]
