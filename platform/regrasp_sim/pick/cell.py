"""The work cell's randomised conditions and its physics: MuJoCo, and what its contacts lack.

A condition makes a failure likely, never certain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp_sim.seeding import Drives, ParameterSampler
from regrasp_sim.world import load_scene

GRAVITY = 9.81
PAD_FRICTION = 0.8
PAD_HALF_WIDTH_M, PAD_HALF_HEIGHT_M = 0.010, 0.015
GRIP_MARGIN = 2.3
"""How many times an item's catalogue weight the planned grip would hold."""

JOINTS = ["gantry_x", "gantry_y", "gantry_z", "wrist_yaw", "finger_left", "finger_right"]
GANTRY_Z, FINGERS = 2, slice(4, 6)
STEPS_PER_TICK = 2
TICK_S = 0.004

STATE = np.dtype(
    [
        *((name, float, 6) for name in ("position", "velocity", "effort", "wrench", "imu")),
        ("pad_force", float, 2),
        # The tool in the object's frame, which no sensor of the robot reports.
        *((name, float, 3) for name in ("grasp_point", "grasp_axis", "sliding", "twisting")),
        ("person_force", float),
    ]
)

PAD_RADIUS_M = math.hypot(PAD_HALF_WIDTH_M, PAD_HALF_HEIGHT_M)
TOUCH_N = 0.2
CHATTER_S = 0.04
"""A sliding contact opens for shorter moments than this."""
DOUBLE_FRICTION_M_S = 0.05
"""Rubber grips more the faster it slides, so an overloaded grasp creeps before it lets go."""
MOST_FRICTION_GAIN = 3.0
RACK_PITCH_M = 0.025
RACK_N_PER_M_S = 68.0
"""The rack's teeth shake the gantry up and down, the harder the faster it travels."""
CRUSHED_WIDTH = 0.8
GANTRY_GAIN_N_M, GANTRY_FRICTION_N, GANTRY_PLAY_M = 12_000, 0.5, 5e-5
BLACKOUT_S = 0.25
PERSON_REACH_M = 1.1

ROWS, COLUMNS = 4, 3
PITCH_M = 0.007
RELIEF = 0.35
"""How unevenly an object's surface presses. Its pattern moves over the taxels in a slip."""
RELIEF_WAVES = 4
RELIEF_WAVELENGTH_M = (0.008, 0.02)
PADS = 2


@dataclass(frozen=True)
class Item:
    """A kind of object, as the robot's catalogue knows it."""

    name: str
    size_m: tuple[float, float, float]
    mass_kg: float
    colour: tuple[float, float, float]

    @property
    def grip_n(self) -> float:
        """The force that the robot plans for each finger."""
        return GRIP_MARGIN * self.mass_kg * GRAVITY / (2 * PAD_FRICTION)


ITEMS = (
    Item("carton", (0.14, 0.045, 0.065), 0.35, (0.85, 0.3, 0.2)),
    Item("bar", (0.17, 0.032, 0.055), 0.45, (0.2, 0.4, 0.85)),
    Item("brick", (0.15, 0.052, 0.06), 0.6, (0.95, 0.7, 0.15)),
)


@dataclass(frozen=True)
class Person:
    """Someone who reaches across the robot's way once it has its load, and lingers when touched."""

    x: float
    stiffness_n_m: float
    stays_s: float


@dataclass(frozen=True)
class PickConditions:
    """The truth about an attempt, before it starts. Poses are x, y and yaw."""

    slip_cause: str
    """The cause with which a slip is labelled."""
    item: Item
    drives: Drives
    half_size_m: tuple[float, float, float]
    mass_kg: float
    friction: float
    crush_n: float
    pose: tuple[float, float, float]
    target_m: tuple[float, float]
    mass_offset_m: float
    """Of the centre of mass, along the object."""
    sight_error_m: float
    """By how much the robot first misjudges the object's place, along the object."""
    grip_left: float = 1.0
    """The share of the commanded grip that is left once the gripper has leaked."""
    leak_s: float = 1.0
    smear_per_m: float = 0.0
    """How quickly sliding spreads a film over the pads, which then lose friction."""
    blackout_after_s: float = math.inf
    """How long after the grasp the gripper loses power for a moment."""
    person: Person | None = None


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> PickConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    random = sampler.random
    item = ITEMS[random.integers(len(ITEMS))]
    length, width, height = (side * random.uniform(0.92, 1.08) for side in item.size_m)
    nominal = PickConditions(
        slip_cause="weak_grip",
        item=item,
        drives=Drives.draw(sampler),
        half_size_m=(length / 2, width / 2, height / 2),
        mass_kg=item.mass_kg * sampler.draw("mass", 0.9, 1.1),
        friction=sampler.draw("friction", 0.75, 0.9),
        crush_n=item.grip_n * sampler.draw("crush_limit", 1.75, 2.7),
        pose=(random.uniform(-0.3, -0.2), random.uniform(-0.1, 0.1), random.uniform(-0.5, 0.5)),
        target_m=(random.uniform(0.3, 0.38), random.uniform(-0.1, 0.1)),
        mass_offset_m=random.normal(0, 0.002),
        sight_error_m=random.normal(0, 0.002),
    )
    half_length_m = nominal.half_size_m[0]
    margin = 2 * nominal.friction * nominal.item.grip_n / (nominal.mass_kg * GRAVITY)
    match cause:
        case "weak_grip":
            grip_left = sampler.draw("grip_left", 0.43, 0.55) / margin
            return replace(nominal, grip_left=grip_left, leak_s=sampler.draw("leak_s", 0.5, 1.2))
        case "wet_surface":
            friction = nominal.friction * sampler.draw("wet_margin", 1.35, 1.45) / margin
            smear_per_m = sampler.draw("smear_per_m", 42, 50)
            return replace(nominal, slip_cause=cause, friction=friction, smear_per_m=smear_per_m)
        case "off_centre_mass":
            offset_m = sampler.side() * half_length_m * sampler.draw("mass_offset", 0.55, 0.72)
            return replace(nominal, slip_cause=cause, mass_offset_m=offset_m)
        case "missed_grasp":
            beyond_m = PAD_HALF_WIDTH_M + sampler.draw("missed_by_m", 0.005, 0.025)
            return replace(nominal, sight_error_m=sampler.side() * (half_length_m + beyond_m))
        case "drop":
            return replace(nominal, blackout_after_s=sampler.draw("blackout_after_s", 0.6, 1.1))
        case "bumped":
            x = sampler.draw("person_x_m", -0.12, -0.06)
            stiffness_n_m = sampler.draw("person_stiffness_n_m", 560, 700)
            person = Person(x, stiffness_n_m, stays_s=sampler.draw("person_stays_s", 1.7, 2.1))
            return replace(nominal, person=person)
    return nominal


class PickCell:
    """A gantry, a gripper and one object on a table. `state` is always that of the last tick."""

    def __init__(self, conditions: PickConditions, start: Sequence[float]) -> None:
        self.conditions = conditions
        self.model = _scene(conditions)
        self.data = mujoco.MjData(self.model)
        self.data.qpos[: len(JOINTS)] = self.data.ctrl[: len(JOINTS)] = start
        mujoco.mj_forward(self.model, self.data)
        self.state = self.data.sensordata.view(STATE)[0]
        self.crushed = False
        self.holding = False
        self._pads = [self.model.geom(name).friction for name in ("left_pad", "right_pad")]
        self._object = self.data.body("object")
        self._untouched_s = math.inf
        self._held_s = 0.0
        self._slid_m = 0.0
        self._gantry = list(start[: GANTRY_Z + 1])
        self._grasped_s = self._touched_s = math.inf

    def tick(self, positions: Sequence[float], grip_n: float) -> None:
        """Advance by `TICK_S`, with a target for each joint and the most force for a finger."""
        play = self.conditions.drives.after_play
        pairs = zip(self._gantry, positions, strict=False)
        self._gantry = [play(now, wanted, GANTRY_PLAY_M) for now, wanted in pairs]
        self.data.ctrl[:] = *self._gantry, *positions[GANTRY_Z + 1 :], self._person_reach_m()
        self.model.actuator_forcerange[FINGERS, 0] = -grip_n * self._grip_share()
        self._pads[0][0] = self._pads[1][0] = self._friction()
        self.data.qfrc_applied[GANTRY_Z] = self._rack_force_n()
        mujoco.mj_step(self.model, self.data, STEPS_PER_TICK)
        squeeze_n = min(self.state["pad_force"].tolist())
        self._untouched_s = 0.0 if squeeze_n > TOUCH_N else self._untouched_s + TICK_S
        self.holding = self._untouched_s < CHATTER_S
        self._held_s = self._held_s + TICK_S if self.holding else 0.0
        if self.holding:
            self._grasped_s = min(self._grasped_s, self.data.time)
        self._crush_if_squeezed(squeeze_n)

    def object_pose(self) -> tuple[float, float, float]:
        """The x, y and yaw of the object's middle."""
        body = self._object
        return body.xpos[0], body.xpos[1], math.atan2(body.xmat[3], body.xmat[0])

    def object_tilt(self) -> float:
        """The angle between the object's upright axis and the vertical."""
        return math.acos(min(self._object.xmat[8], 1.0))

    def person_distance_m(self) -> float:
        """The gap between the hand and the person, if there is one."""
        if self.conditions.person is None:
            return math.inf
        palm, person = self.model.geom("palm").id, self.model.geom("person").id
        return float(mujoco.mj_geomDistance(self.model, self.data, palm, person, 2.0, None))

    @property
    def is_blacked_out(self) -> bool:
        since_s = self.data.time - self._grasped_s - self.conditions.blackout_after_s
        return bool(0 < since_s < BLACKOUT_S)

    def _person_reach_m(self) -> float:
        person = self.conditions.person
        if person is None or math.isinf(self._grasped_s):
            return 0.0
        if self.state["person_force"] > 0:
            self._touched_s = min(self._touched_s, self.data.time)
        return PERSON_REACH_M if self.data.time < self._touched_s + person.stays_s else 0.0

    def _grip_share(self) -> float:
        if self.is_blacked_out:
            return 0.0
        left = self.conditions.grip_left
        return left + (1 - left) * math.exp(-self._held_s / self.conditions.leak_s)

    def _friction(self) -> float:
        speed = 0.0
        if self.holding:
            twisting = PAD_RADIUS_M * self.state["twisting"][1]
            speed = math.hypot(*self.state["sliding"].tolist(), twisting)
        self._slid_m += speed * TICK_S
        film = 1 + self.conditions.smear_per_m * self._slid_m
        gain = min(1 + speed / DOUBLE_FRICTION_M_S, MOST_FRICTION_GAIN)
        return self.conditions.friction * gain / film

    def _rack_force_n(self) -> float:
        teeth = self.state["position"][0] / RACK_PITCH_M
        return RACK_N_PER_M_S * float(self.state["velocity"][0]) * math.sin(math.tau * teeth)

    def _crush_if_squeezed(self, squeeze_n: float) -> None:
        driven_n = -self.state["effort"][FINGERS.start]
        if not self.crushed and min(squeeze_n, driven_n) > self.conditions.crush_n:
            self.crushed = True
            self.model.geom("object").size[1] *= CRUSHED_WIDTH


def _scene(conditions: PickConditions) -> mujoco.MjModel:
    half_length, half_width, half_height = conditions.half_size_m
    squares = np.square(conditions.half_size_m)
    inertia = conditions.mass_kg * (squares.sum() - squares) / 3
    person = conditions.person
    return load_scene(
        __package__,
        gantry_gain=GANTRY_GAIN_N_M * conditions.drives.stiffness,
        gantry_friction=GANTRY_FRICTION_N * conditions.drives.wear,
        person_x=person.x if person else 0,
        person_stiffness=person.stiffness_n_m if person else 0,
        pad_half_width=PAD_HALF_WIDTH_M,
        pad_half_height=PAD_HALF_HEIGHT_M,
        target_x=conditions.target_m[0],
        target_y=conditions.target_m[1],
        object_x=conditions.pose[0],
        object_y=conditions.pose[1],
        object_yaw=conditions.pose[2],
        half_length=half_length,
        half_width=half_width,
        half_height=half_height,
        mass=conditions.mass_kg,
        mass_offset=conditions.mass_offset_m,
        inertia=" ".join(map(str, inertia)),
        colour=" ".join(map(str, conditions.item.colour)),
    )


class Pads:
    """Both tactile pads: each finger's force, shared out over the taxels that touch the object.

    Points on the object's side are complex numbers, so turning is a product.
    """

    def __init__(self, cell: PickCell, random: np.random.Generator) -> None:
        self._cell = cell
        across, up = np.meshgrid(_centred(COLUMNS), -_centred(ROWS))
        self._taxels = (across + 1j * up).ravel()
        # Each side of the object is a random surface of unit variance, as a sum of plane waves.
        shape = (RELIEF_WAVES, PADS, 1)
        direction, self._phases = random.uniform(0, 2 * np.pi, (2, *shape))
        wavelengths_m = random.uniform(*RELIEF_WAVELENGTH_M, shape)
        self._waves = 2 * np.pi * np.exp(1j * direction) / wavelengths_m

    def read(self) -> Float64Array:
        """Newtons on each taxel: the left pad row by row, then the right."""
        state = self._cell.state
        if not state["pad_force"].any():
            return np.zeros(PADS * len(self._taxels))
        centre, turn = (complex(*state[name][::2]) for name in ("grasp_point", "grasp_axis"))
        points = centre + turn * self._taxels
        half_length, _, half_height = self._cell.conditions.half_size_m
        inside_m = np.minimum(half_length - np.abs(points.real), half_height - np.abs(points.imag))
        covered = np.minimum(np.maximum(inside_m / PITCH_M + 0.5, 1e-6), 1)
        heights = np.sin((points * self._waves).real + self._phases).sum(axis=0)
        shares = covered * np.exp(RELIEF / (RELIEF_WAVES / 2) ** 0.5 * heights)
        forces: Float64Array = shares * (state["pad_force"] / shares.sum(axis=1))[:, None]
        return forces.ravel()


def _centred(count: int) -> Float64Array:
    return (np.arange(count, dtype=np.float64) - (count - 1) / 2) * PITCH_M
