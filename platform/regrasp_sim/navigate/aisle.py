"""The physics of the aisle: a cart and a person who cross it, and a spill that wheels slip on."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from regrasp_sim.navigate.conditions import MovingObstacle, NavigateConditions
from regrasp_sim.world import load_scene

WHEELS = ["left_wheel", "right_wheel"]
STATE = np.dtype(
    [
        *((name, float, 2) for name in ("position", "velocity", "effort")),
        ("imu", float, 6),
        ("speed", float, 3),
    ]
)
TICK_S, STEPS_PER_TICK = 0.01, 2
WHEEL_RADIUS_M, HALF_TRACK_M, ROBOT_RADIUS_M, PERSON_RADIUS_M = 0.08, 0.17, 0.22, 0.16
WHEEL_GAIN, WHEEL_FRICTION_N_M = 2.0, 0.03
FLOATING_M_S = 0.4
"""The rim speed at which a wheel keeps half its grip on the spill."""
SPILL_DRAG_M_S2, CREEP_M_S = 0.95, 0.05
SLIPPING_M_S = 0.08
IN_THE_WAY_M = 1.3
"""A moving obstacle counts as a failure once it is this near the aisle's middle."""


@dataclass
class _Crossing:
    obstacle: MovingObstacle
    began_s: float = math.inf

    def y(self, time_s: float, robot_x: float) -> float:
        obstacle = self.obstacle
        if not obstacle.speed_m_s:
            return obstacle.y
        if robot_x > obstacle.x - obstacle.notice_m:
            self.began_s = min(self.began_s, time_s)
        elapsed_s, way_m = max(time_s - self.began_s, 0), abs(obstacle.y)
        going_on_s = max(elapsed_s - way_m / obstacle.speed_m_s - obstacle.stays_s, 0)
        gone_m = sum(
            min(seconds * obstacle.speed_m_s, way_m) for seconds in (elapsed_s, going_on_s)
        )
        return obstacle.y - math.copysign(gone_m, obstacle.y)


class Aisle:
    """A robot and its surroundings. `state` is always that of the last tick."""

    def __init__(self, conditions: NavigateConditions, start_y: float) -> None:
        self._conditions = conditions
        self.model = _scene(conditions, start_y)
        self.data = mujoco.MjData(self.model)
        mujoco.mj_forward(self.model, self.data)
        self.state = self.data.sensordata.view(STATE)[0]
        self._base = self.data.body("base_link")
        self._shell, self._low = (self.model.geom(name).id for name in ("shell", "low"))
        self._tyres = [self.model.geom(name).friction for name in WHEELS]
        self._crossings = _Crossing(conditions.cart), _Crossing(conditions.person)

    @property
    def pose(self) -> tuple[float, float, float]:
        """The robot's x, y and heading."""
        x, y, _ = self._base.xpos.tolist()
        return x, y, math.atan2(self._base.xmat[3], self._base.xmat[0])

    @property
    def tilt(self) -> float:
        return math.acos(min(self._base.xmat[8], 1.0))

    @property
    def person_distance_m(self) -> float:
        apart_m = math.dist(self.pose[:2], self.data.mocap_pos[1, :2].tolist())
        return apart_m - ROBOT_RADIUS_M - PERSON_RADIUS_M

    def tick(self, rim_speeds_m_s: list[float]) -> None:
        """Advance by `TICK_S`, with a speed for each wheel."""
        conditions, x = self._conditions, self._base.xpos[0]
        self.data.ctrl[:] = [speed / WHEEL_RADIUS_M for speed in rim_speeds_m_s]
        self.data.mocap_pos[:, 1] = [crossing.y(self.data.time, x) for crossing in self._crossings]
        is_wet = self._is_on_spill()
        for tyre, turning in zip(self._tyres, self.state["velocity"].tolist(), strict=True):
            floating = 1 + (turning * WHEEL_RADIUS_M / FLOATING_M_S) ** 4
            tyre[0] = conditions.spill_friction / floating if is_wet else conditions.friction
        drag_n = is_wet * SPILL_DRAG_M_S2 * conditions.mass_kg
        self.data.qfrc_applied[:2] = -drag_n * np.tanh(self.data.qvel[:2] / CREEP_M_S)
        mujoco.mj_step(self.model, self.data, STEPS_PER_TICK)

    def impact(self) -> tuple[float, bool]:
        """The force on the robot's shell, and whether it touches the low obstacle."""
        force, total_n, is_low = np.zeros(6), 0.0, False
        for number, pair in enumerate(self.data.contact.geom.tolist()):
            if self._shell in pair:
                mujoco.mj_contactForce(self.model, self.data, number, force)
                total_n, is_low = total_n + force[0], is_low or self._low in pair
        return total_n, is_low

    def failure(self, lane_y: float, is_touching_low: bool) -> str | None:
        """What keeps the robot from going on in its lane, if anything does."""
        if is_touching_low:
            return "low_obstacle"
        rim_m_s = self.state["velocity"].mean() * WHEEL_RADIUS_M
        if self._is_on_spill() and rim_m_s - self.state["speed"][0] > SLIPPING_M_S:
            return "wheel_slip"
        (cart_x, cart_y, _), (person_x, person_y, _) = self.data.mocap_pos.tolist()
        x, conditions = self._base.xpos[0], self._conditions
        is_cleared = abs(lane_y) > conditions.cart_half_m + ROBOT_RADIUS_M
        if x < cart_x and abs(cart_y) < IN_THE_WAY_M and not is_cleared:
            return "sudden_obstacle"
        is_leaving = person_y * conditions.person.y < 0
        if x < person_x and abs(person_y) < IN_THE_WAY_M and not is_leaving:
            return "person_crossing"
        return None

    def _is_on_spill(self) -> bool:
        conditions = self._conditions
        return bool(abs(self._base.xpos[0] - conditions.spill_x) < conditions.spill_half_m)


def _scene(conditions: NavigateConditions, start_y: float) -> mujoco.MjModel:
    return load_scene(
        __package__,
        mass=conditions.mass_kg,
        start_y=start_y,
        wheel_gain=WHEEL_GAIN * conditions.drives.stiffness,
        wheel_friction=WHEEL_FRICTION_N_M * conditions.drives.wear,
        spill_x=conditions.spill_x,
        spill_half=conditions.spill_half_m,
        low_x=conditions.low_obstacle_m[0],
        low_y=conditions.low_obstacle_m[1],
        low_stiffness=conditions.low_stiffness,
        cart_x=conditions.cart.x,
        cart_y=conditions.cart.y,
        cart_half=conditions.cart_half_m,
        person_x=conditions.person.x,
        person_y=conditions.person.y,
    )
