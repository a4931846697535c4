"""The work cell: MuJoCo, and the few effects that its contact model lacks."""

import math
from dataclasses import dataclass
from importlib.resources import files
from string import Template

import mujoco
import numpy as np

from regrasp.sim.pick.conditions import PAD_HALF_HEIGHT_M, PAD_HALF_WIDTH_M, Conditions

JOINTS = ["gantry_x", "gantry_y", "gantry_z", "wrist_yaw", "finger_left", "finger_right"]
GANTRY_Z, FINGERS = 2, slice(4, 6)
STEPS_PER_TICK = 2
TICK_S = 0.004

STATE = np.dtype(
    [
        ("position", float, 6),
        ("velocity", float, 6),
        ("effort", float, 6),
        ("wrench", float, 6),
        ("imu", float, 6),
        ("pad_force", float, 2),
        # The tool in the object's frame, which no sensor of the robot reports.
        ("grasp_point", float, 3),
        ("grasp_axis", float, 3),
        ("sliding", float, 3),
        ("twisting", float, 3),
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


@dataclass(frozen=True)
class Command:
    """A target for each of the joints, and the most force that a finger may use."""

    positions: tuple[float, ...]
    grip_n: float


class Cell:
    """A gantry, a gripper and one object on a table. `state` is always that of the last tick."""

    def __init__(self, conditions: Conditions, start: Command) -> None:
        self.conditions = conditions
        self.model = mujoco.MjModel.from_xml_string(_scene(conditions))
        self.data = mujoco.MjData(self.model)
        self.data.qpos[: len(JOINTS)] = self.data.ctrl[:] = start.positions
        mujoco.mj_forward(self.model, self.data)
        self.state = self.data.sensordata.view(STATE)[0]
        self.crushed = False
        self.holding = False
        self._pads = [self.model.geom(name).friction for name in ("left_pad", "right_pad")]
        self._untouched_s = math.inf
        self._held_s = 0.0
        self._slid_m = 0.0

    def tick(self, command: Command) -> None:
        """Advance by `TICK_S`."""
        self.data.ctrl[:] = command.positions
        self.model.actuator_forcerange[FINGERS, 0] = -command.grip_n * self._grip_share()
        self._pads[0][0] = self._pads[1][0] = self._friction()
        self.data.qfrc_applied[GANTRY_Z] = self._rack_force_n()
        mujoco.mj_step(self.model, self.data, STEPS_PER_TICK)
        squeeze_n = min(self.state["pad_force"].tolist())
        self._untouched_s = 0.0 if squeeze_n > TOUCH_N else self._untouched_s + TICK_S
        self.holding = self._untouched_s < CHATTER_S
        self._held_s = self._held_s + TICK_S if self.holding else 0.0
        self._crush_if_squeezed(squeeze_n)

    def object_pose(self) -> tuple[float, float, float]:
        """The x, y and yaw of the object's middle."""
        body = self.data.body("object")
        return body.xpos[0], body.xpos[1], math.atan2(body.xmat[3], body.xmat[0])

    def object_tilt(self) -> float:
        """The angle between the object's upright axis and the vertical."""
        return math.acos(min(self.data.body("object").xmat[8], 1.0))

    def _grip_share(self) -> float:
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


def _scene(conditions: Conditions) -> str:
    half_length, half_width, half_height = conditions.half_size_m
    squares = np.square(conditions.half_size_m)
    inertia = conditions.mass_kg * (squares.sum() - squares) / 3
    return Template(files(__package__).joinpath("scene.xml").read_text("utf-8")).substitute(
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
