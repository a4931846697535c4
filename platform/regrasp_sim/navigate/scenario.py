"""A differential-drive robot goes four metres down an aisle, against the clock.

A cart and a person are always about, and may cross its way.
"""

import math
from dataclasses import dataclass, replace
from itertools import chain

import mujoco
import numpy as np

from regrasp.profile.model import SafetySettings
from regrasp_sim import messages, sensors
from regrasp_sim.scenarios import Scenario
from regrasp_sim.seeding import Drives, ParameterSampler
from regrasp_sim.sensors import SimulatedSensor
from regrasp_sim.skeleton import Skeleton
from regrasp_sim.world import Plan, World, load_scene

FAR_M = 20.0

WHEELS = ["left_wheel", "right_wheel"]
STATE = np.dtype(
    [(name, float, 2) for name in ("position", "velocity", "effort")]
    + [("imu", float, 6), ("speed", float, 3)]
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

MOST_S = 11.5
GOAL_X, GOAL_RADIUS_M = 4.0, 0.45
CRUISE_M_S, SLOW_M_S, BACKING_M_S = 0.85, 0.3, -0.5
ACCELERATION_M_S2 = 1.6
LOOKAHEAD_M, MOST_TURN_RAD_S = 0.45, 1.6
DETOUR_LANE_M, DETOUR_LENGTH_M = 0.85, 2.0
SIDESTEP_LANE_M, SIDESTEP_LENGTH_M, BACKING_S = 0.5, 0.4, 2.3
SLOW_LENGTH_M = 1.0
SETTING_S, WAIT_S, RETRY_S = 1.2, 3.2, 0.8
WHEEL_PLAY_M_S = 0.002

SIGNAL_HZ = 100
EFFORT_NOISE = 0.02
TILE_M = 0.5


@dataclass(frozen=True)
class MovingObstacle:
    """Waits beside the aisle. If it is to cross, it sets off when the robot is `notice_m` away."""

    x: float
    y: float
    speed_m_s: float = 0
    notice_m: float = 0
    stays_s: float = 0
    """How long it stands in the robot's way."""


@dataclass(frozen=True)
class NavigateConditions:
    """The truth about an attempt. The robot drives along x."""

    drives: Drives
    mass_kg: float
    friction: float
    cart: MovingObstacle
    cart_half_m: float
    person: MovingObstacle
    low_obstacle_m: tuple[float, float] = (FAR_M, 0)
    low_stiffness: float = 100
    spill_x: float = FAR_M
    spill_half_m: float = 0.5
    spill_friction: float = 1


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> NavigateConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    random, side = sampler.random, sampler.side()
    nominal = NavigateConditions(
        drives=Drives.draw(sampler),
        mass_kg=sampler.draw("mass", 12, 16),
        friction=sampler.draw("friction", 0.8, 1.1),
        cart=MovingObstacle(random.uniform(2.4, 2.8), side * 1.6),
        cart_half_m=sampler.draw("cart_half_m", 0.28, 0.36),
        person=MovingObstacle(random.uniform(2.2, 2.8), -side * 1.7),
    )
    match cause:
        case "sudden_obstacle":
            speed, notice = sampler.draw("cart_m_s", 2.6, 3.2), sampler.draw("notice_m", 1.9, 2.1)
            cart = replace(nominal.cart, speed_m_s=speed, notice_m=notice, stays_s=FAR_M)
            return replace(nominal, cart=cart)
        case "person_crossing":
            speed, notice = sampler.draw("person_m_s", 1.1, 1.4), sampler.draw("notice_m", 1.9, 2.1)
            stays_s = sampler.draw("stays_s", 1, 1.5)
            walk = replace(nominal.person, speed_m_s=speed, notice_m=notice, stays_s=stays_s)
            return replace(nominal, person=walk)
        case "low_obstacle":
            place = random.uniform(1.3, 2.0), random.uniform(-0.04, 0.04)
            stiffness = sampler.draw("low_stiffness", 80, 130)
            return replace(nominal, low_obstacle_m=place, low_stiffness=stiffness)
        case "wheel_slip":
            x, half_m = random.uniform(1.6, 2.2), sampler.draw("spill_half_m", 0.45, 0.55)
            friction = sampler.draw("spill_friction", 0.28, 0.36)
            return replace(nominal, spill_x=x, spill_half_m=half_m, spill_friction=friction)
    return nominal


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
        legs_m = (seconds * obstacle.speed_m_s for seconds in (elapsed_s, going_on_s))
        gone_m = sum(min(leg_m, way_m) for leg_m in legs_m)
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


class NavigateRobot(World):
    """Knows where it is, and plans for an empty aisle."""

    def __init__(self, conditions: NavigateConditions, random: np.random.Generator) -> None:
        super().__init__(TICK_S, MOST_S)
        self._drives = conditions.drives
        self.aisle = Aisle(conditions, random.uniform(-0.1, 0.1))
        self.model, self.data = self.aisle.model, self.aisle.data
        self._cruise_m_s = CRUISE_M_S * random.uniform(0.95, 1.05)
        self._wanted_m_s = self._speed_m_s = self._turn_rad_s = 0.0
        self._rims_m_s = [0.0, 0.0]
        self._lane_y, self._lane_until_x, self._slow_until_x = 0.0, -math.inf, -math.inf
        self._task = chain(self._wait("idle", random.uniform(0.2, 0.5)), self._resume())

    @property
    def finished(self) -> bool:
        return math.dist(self.aisle.pose[:2], (GOAL_X, 0)) < GOAL_RADIUS_M

    def sensors(self, light: float) -> list[SimulatedSensor]:
        state, joints = self.aisle.state, self.data.sensordata[: 3 * len(WHEELS)]

        def base_pose() -> list[float]:
            x, y, heading = self.aisle.pose
            return [x, y, 0, 0, 0, math.sin(heading / 2), math.cos(heading / 2)]

        frames = ["imu", "laser", "camera"]
        return [
            sensors.joints(WHEELS, SIGNAL_HZ, lambda: joints, EFFORT_NOISE),
            SimulatedSensor(
                "/cmd_vel", 50, lambda: [self._speed_m_s, self._turn_rad_s], messages.drive
            ),
            sensors.imu("imu", SIGNAL_HZ, lambda: state["imu"]),
            sensors.laser(self.model, self.data),
            *sensors.rgbd(self.model, self.data, light, TILE_M),
            *Skeleton(self.model, frames).sensors(self.data, base_pose),
        ]

    def _advance(self) -> None:
        aisle = self.aisle
        wanted_m_s = self._wanted_m_s if self.phase in ("drive", "reverse") else 0.0
        most = ACCELERATION_M_S2 * TICK_S
        self._speed_m_s += min(max(wanted_m_s - self._speed_m_s, -most), most)
        self._turn_rad_s = self._steer() if self.phase == "drive" else 0.0
        rims = (self._speed_m_s + side * HALF_TRACK_M * self._turn_rad_s for side in (-1, 1))
        pairs = zip(self._rims_m_s, rims, strict=True)
        self._rims_m_s = [self._drives.after_play(*pair, WHEEL_PLAY_M_S) for pair in pairs]
        aisle.tick(self._rims_m_s)
        force_n, is_touching_low = aisle.impact()
        is_driving = self.phase == "drive"
        self.failure = aisle.failure(self._lane(), is_touching_low) if is_driving else None
        speed_m_s, person_m = abs(aisle.state["speed"][0]), aisle.person_distance_m
        self.meter.note(force_n, speed_m_s, aisle.tilt, colliding=force_n > 0, person_m=person_m)

    def _lane(self) -> float:
        return self._lane_y if self.aisle.pose[0] < self._lane_until_x else 0.0

    def _steer(self) -> float:
        """Pure pursuit of a point ahead in the lane."""
        _, y, heading = self.aisle.pose
        bearing = math.atan2(self._lane() - y, LOOKAHEAD_M) - heading
        turn = 2 * max(self._speed_m_s, 0) * math.sin(bearing) / LOOKAHEAD_M
        return min(max(turn, -MOST_TURN_RAD_S), MOST_TURN_RAD_S)

    def _begin(self, recovery: str) -> Plan:
        x = self.aisle.pose[0]
        if recovery == "detour":
            self._lane_y, self._lane_until_x = DETOUR_LANE_M, x + DETOUR_LENGTH_M
            return self._continue_task(SETTING_S)
        if recovery == "slow":
            self._slow_until_x = x + SLOW_LENGTH_M
            return self._continue_task(SETTING_S)
        if recovery == "wait":
            return self._wait("waiting", WAIT_S)
        self._wanted_m_s = BACKING_M_S
        if recovery != "reverse":
            return self._wait("reverse", RETRY_S)
        self._lane_y, self._lane_until_x = SIDESTEP_LANE_M, x + SIDESTEP_LENGTH_M
        return self._wait("reverse", BACKING_S)

    def _resume(self) -> Plan:
        while (x := self.aisle.pose[0]) < GOAL_X - self._speed_m_s**2 / (2 * ACCELERATION_M_S2):
            self._wanted_m_s = SLOW_M_S if x < self._slow_until_x else self._cruise_m_s
            yield "drive"
        yield from self._wait("arrive", 0.6)


SCENARIO = Scenario.with_remedies(
    "navigate",
    build=lambda cause, sampler: NavigateRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "sudden_obstacle": "detour",
        "low_obstacle": "reverse",
        "wheel_slip": "slow",
        "person_crossing": "wait",
    },
    reaction_s=0.3,
    limits=SafetySettings(
        max_force_n=280,
        max_speed_m_s=1.2,
        max_tilt_deg=15,
        max_collisions=1,
        min_person_distance_m=0.35,
    ),
)
