"""A differential-drive robot goes four metres down an aisle, against the clock."""

import math
from itertools import chain

import numpy as np

from regrasp.profile.model import SafetySettings
from regrasp_sim import messages, sensors
from regrasp_sim.navigate.aisle import (
    HALF_TRACK_M,
    TICK_S,
    WHEELS,
    Aisle,
    NavigateConditions,
    draw_conditions,
)
from regrasp_sim.scenarios import Scenario
from regrasp_sim.sensors import SimulatedSensor
from regrasp_sim.skeleton import Skeleton
from regrasp_sim.world import Plan, World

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


SCENARIO = Scenario(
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
