"""One attempt's physics, as a controller, a fault or a sensor gets it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.errors import UsageError, list_choices
from regrasp_sim.seeding import ParameterSampler
from regrasp_sim.sensors import SimulatedSensor
from regrasp_sim.toolkit.parts import Names, geoms_of, listed, robot_bodies
from regrasp_sim.toolkit.plant import Plant

if TYPE_CHECKING:
    from regrasp_sim.toolkit.sensors import Sensor

Distortion = Callable[[NDArray[Any]], NDArray[Any]]
MOST_SEEDS = 2**31
BAD_NUMBERS = (
    mujoco.mjtWarning.mjWARN_BADQPOS,
    mujoco.mjtWarning.mjWARN_BADQVEL,
    mujoco.mjtWarning.mjWARN_BADQACC,
)


class Contacts(NamedTuple):
    """Each contact twice, once as each of its two geoms feels it."""

    geoms: Int64Array
    others: Int64Array
    forces_n: Float64Array
    """On the geom, in the world's axes."""
    points_m: Float64Array


class Simulation:
    """`model` and `data` are MuJoCo's. Changes to the model last for this attempt alone."""

    def __init__(
        self, plant: Plant, sampler: ParameterSampler, sensors: Sequence["Sensor"]
    ) -> None:
        plant.reset(int(sampler.random.integers(MOST_SEEDS)))
        self._plant, self._attempt, self._sampler = plant, plant.attempt, sampler
        self.model, self.data, self.env = plant.model, plant.data, plant.env
        self.step_s = plant.step_s
        """The time from one action to the next."""
        self.time_s = 0.0
        self.random = sampler.random
        """The only source of chance that a scenario may use."""
        self.action = np.zeros(plant.action_size)
        """The last one."""
        self.labels: dict[str, str] = {}
        """Kinds and values that hold for the whole log."""
        self.is_robot: BoolArray = robot_bodies(self.model)
        """For each body, whether it is part of the robot."""
        self._sensors = sensors
        self._distortions: dict[str, Distortion] = {}
        self._geoms: dict[tuple[str, ...], BoolArray] = {}

    @property
    def observation(self) -> Any:
        """What a Gymnasium environment last returned."""
        return self._plant.observation

    @property
    def info(self) -> Any:
        return self._plant.info

    def draw(self, tag: str, low: float, high: float) -> float:
        """A value from the range, which is kept as a tag of the attempt. Evaluation widens it."""
        return self._sampler.draw(tag, low, high)

    def resting_action(self) -> Float64Array:
        """For a model file, position servos keep their last target. All else is zero."""
        return self._plant.resting_action()

    def sense(self, stream: str) -> NDArray[Any]:
        """A sensor's reading now, with any fault of that sensor, and without noise or delay."""
        if stream not in self._by_stream:
            choices = list_choices(stream, self._by_stream)
            raise UsageError(f'The robot has no stream "{stream}". It has: {choices}.')
        return np.array(self._by_stream[stream].read())

    def distort(self, stream: str, distortion: Distortion | None) -> None:
        """From now on the controller and the logs get this function of a sensor's readings."""
        self.sense(stream)
        self._distortions[stream] = distortion or np.asarray

    def contact_force(self, parts: Names, against: Names | None = None) -> Float64Array:
        """The sum of the contact forces on some geoms or bodies, in the world's axes."""
        return np.asarray(self.contacts.forces_n[self.touching(parts, against)].sum(axis=0))

    def touching(self, parts: Names, against: Names | None = None) -> BoolArray:
        """Which of `contacts` those parts feel."""
        is_felt = self._is_among(parts)[self.contacts.geoms]
        return is_felt & self._is_among(against)[self.contacts.others] if against else is_felt

    def velocity(self, body: str | int, *, local: bool = False) -> Float64Array:
        """The angular and then the linear velocity of a body's origin."""
        found, kind = np.zeros(6), mujoco.mjtObj.mjOBJ_XBODY
        mujoco.mj_objectVelocity(
            self.model, self.data, kind, self.model.body(body).id, found, local
        )
        return found

    @cached_property
    def contacts(self) -> Contacts:
        """Those at the end of the last step."""
        found = self.data.contact
        active = np.flatnonzero((found.efc_address >= 0) & (found.geom >= 0).all(axis=1))
        local = np.zeros((len(active), 6))
        for row, number in zip(local, active.tolist(), strict=True):
            mujoco.mj_contactForce(self.model, self.data, number, row)
        on_second = np.einsum("ci,cij->cj", local[:, :3], found.frame[active].reshape(-1, 3, 3))
        first, second = found.geom[active].T
        forces_n, points_m = np.vstack([on_second, -on_second]), np.tile(found.pos[active], (2, 1))
        return Contacts(np.append(second, first), np.append(first, second), forces_n, points_m)

    def step(self, action: ArrayLike) -> bool:
        """Advance by `step_s`. False if the environment has ended the attempt."""
        if self._attempt != self._plant.attempt:
            raise RuntimeError("Another attempt has taken this one's model. Run one at a time.")
        self.action = np.array(action, np.float64)
        if self.action.shape != (self._plant.action_size,) or not np.isfinite(self.action).all():
            raise UsageError(
                f"At {self.time_s:.2f} s the action is {action!s}, and not "
                f"{self._plant.action_size} finite numbers. `act` must return that many, and a "
                "recovery must yield them."
            )
        is_going = self._plant.step(self.action)
        self.time_s += self.step_s
        if any(self.data.warning[kind].number for kind in BAD_NUMBERS):
            raise UsageError(
                f"The physics became unstable at {self.time_s:.2f} s, with these draws: "
                f"{self._sampler.tags}. Shorten the timestep, or soften the gains or faults."
            )
        self._refresh()
        return is_going

    def forward(self) -> None:
        """Compute all that follows from the state, after a change to it."""
        mujoco.mj_forward(self.model, self.data)
        self._refresh()

    def published(self, light: float = 1) -> list[SimulatedSensor]:
        """All the robot's streams."""
        attached = [own for sensor in self._sensors for own in sensor.attach(self, light)]
        streams = [sensor.stream for sensor in attached]
        if twice := next((stream for stream in streams if streams.count(stream) > 1), None):
            raise UsageError(f'Two sensors publish "{twice}". Give one another `stream`.')
        return [replace(sensor, read=partial(self._distorted, sensor)) for sensor in attached]

    def _refresh(self) -> None:
        mujoco.mj_rnePostConstraint(self.model, self.data)
        vars(self).pop("contacts", None)

    @cached_property
    def _by_stream(self) -> dict[str, SimulatedSensor]:
        return {sensor.stream: sensor for sensor in self.published()}

    def _distorted(self, sensor: SimulatedSensor) -> NDArray[Any]:
        return self._distortions.get(sensor.stream, np.asarray)(np.array(sensor.read()))

    def _is_among(self, parts: Names) -> BoolArray:
        if (key := tuple(listed(parts))) not in self._geoms:
            self._geoms[key] = np.isin(np.arange(self.model.ngeom), geoms_of(self.model, key))
        return self._geoms[key]
