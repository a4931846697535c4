"""The work cell: MuJoCo, and the few effects that its contact model lacks."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np

from regrasp_sim.pick.conditions import PAD_HALF_HEIGHT_M, PAD_HALF_WIDTH_M, PickConditions
from regrasp_sim.world import load_scene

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
        """Whether the gripper is without power."""
        return bool(
            0 < self.data.time - self._grasped_s - self.conditions.blackout_after_s < BLACKOUT_S
        )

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
