"""A biped with telescopic legs must keep its place for six seconds, and its tray level."""

import math
from functools import partial
from itertools import chain

import numpy as np

from regrasp.profile.model import SafetySettings
from regrasp_sim import messages, sensors
from regrasp_sim.balance.ground import (
    JOINTS,
    PITCH,
    SIDES,
    STANDING_M,
    TICK_S,
    BalanceConditions,
    Ground,
    X,
    Z,
    draw_conditions,
)
from regrasp_sim.scenarios import Scenario
from regrasp_sim.sensors import WRENCH_BIAS, WRENCH_NOISE, SimulatedSensor
from regrasp_sim.skeleton import Skeleton
from regrasp_sim.world import Plan, SetpointPlanner, World

MOST_S = 6.5
SWAY_S = 1.7
LEVEL, FALLEN = math.radians(6), math.radians(35)
AT_REST_M_S, SPOT_M = 0.12, 0.45
LEVELLING_PER_S, CENTRING_PER_S, PRESSURE_S = 2.8, 1.3, 0.15
MOST_SHIFT_M = 0.2
CROUCHED_M, CROUCHING_S = 0.36, 0.8
STRIDE_M, SHORTEST_STRIDE_M, CLEARANCE_M, HALF_STEP_S = 0.9, 0.14, 0.05, 0.11
"""A stride is this long for each m/s of speed, beyond the shortest."""
SETTING_S, RETRY_S = 1.5, 0.5
ANKLE_PLAY = 3e-4
STEADY_M_S, STEADY_LEAN = 0.1, LEVEL

SIGNAL_HZ = 125
EFFORT_NOISE = (0.2, 1.0, 0.1) * len(SIDES)
FOOT_NOISE = 5
"""Times that of a wrist's sensor."""
TILE_M = 0.5


class BalanceRobot(World):
    """Stands on stiff joints. It knows its own lean and speed, and where its feet are pressed."""

    def __init__(self, conditions: BalanceConditions, random: np.random.Generator) -> None:
        super().__init__(TICK_S, MOST_S)
        self._conditions = conditions
        self.ground = Ground(conditions)
        self.model, self.data = self.ground.model, self.ground.data
        # Where each ankle is to be, ahead of the hips and below them.
        pose = {"left": 0.0, "right": 0.0, "height": STANDING_M, "lift": 0.0}
        self._pose = SetpointPlanner(pose, TICK_S, pace=1)
        self._sway_phase = random.uniform(0, math.tau)
        self._strategies: set[str] = set()
        self._ankle = self._driven_ankle = self._shift_m = self._pressure_m = 0.0
        self._has_answered = False
        self._task = chain(self._wait("idle", 0.4), self._resume())

    @property
    def finished(self) -> bool:
        position, speed_m_s = self.data.qpos, abs(self.data.qvel[X])
        is_there = abs(position[X]) < SPOT_M and speed_m_s < AT_REST_M_S
        return bool(is_there and abs(position[PITCH]) < LEVEL)

    def sensors(self, light: float) -> list[SimulatedSensor]:
        state, joints = self.ground.state, self.data.sensordata[: 3 * len(JOINTS)]
        errors = FOOT_NOISE * WRENCH_NOISE, FOOT_NOISE * WRENCH_BIAS

        def foot(side: str) -> SimulatedSensor:
            message = partial(messages.wrench, frame=f"{side}_foot")
            stream, wrench = f"/{side}_foot/wrench", state["feet"][SIDES.index(side)]
            return SimulatedSensor(stream, SIGNAL_HZ, lambda: -wrench, message, *errors)

        def base_pose() -> list[float]:
            x, z, pitch = self.data.qpos[[X, Z, PITCH]].tolist()
            return [x, 0, z, 0, math.sin(pitch / 2), 0, math.cos(pitch / 2)]

        return [
            sensors.joints(JOINTS, SIGNAL_HZ, lambda: joints, EFFORT_NOISE),
            sensors.joint_commands(JOINTS, lambda: self.data.ctrl),
            sensors.imu("imu", SIGNAL_HZ, lambda: state["imu"]),
            *map(foot, SIDES),
            *sensors.rgbd(self.model, self.data, light, TILE_M),
            *Skeleton(self.model, ["imu", "camera"]).sensors(self.data, base_pose),
        ]

    def _advance(self) -> None:
        self._balance()
        self.ground.tick([target for side in SIDES for target in self._leg(side)])
        lean, speed_m_s = abs(self.data.qpos[PITCH]), abs(self.data.qvel[X])
        is_steady = lean < STEADY_LEAN and speed_m_s < STEADY_M_S
        is_over = self._has_answered and is_steady
        self.failure = self._conditions.cause if self.ground.has_begun and not is_over else None
        force_n = float(np.abs(self.ground.state["feet"][:, 2]).max())
        self.meter.note(force_n, speed_m_s, lean)

    def _balance(self) -> None:
        """The ankles level the body. The hips move until the feet are pressed in the middle."""
        if "ankle" in self._strategies:
            self._ankle += LEVELLING_PER_S * TICK_S * self.data.qpos[PITCH]
        _, _, weight_n, _, torque_n_m, _ = self.ground.state["feet"].sum(axis=0).tolist()
        pressure_m = torque_n_m / max(-weight_n, 1)
        self._pressure_m += (pressure_m - self._pressure_m) * TICK_S / PRESSURE_S
        if "hip" in self._strategies:
            shift_m = self._shift_m + CENTRING_PER_S * TICK_S * self._pressure_m
            self._shift_m = min(max(shift_m, -MOST_SHIFT_M), MOST_SHIFT_M)
        play = self._conditions.drives.after_play
        self._driven_ankle = play(self._driven_ankle, self._ankle, ANKLE_PLAY)

    def _leg(self, side: str) -> tuple[float, float, float]:
        """The hip's angle, the leg's length and the ankle's angle that keep the foot flat."""
        swing = math.sin(math.tau * self.time_s / SWAY_S + self._sway_phase) * min(self.time_s, 1)
        sway_m = 0 if self._strategies else self._conditions.sway_m * swing
        ahead_m = self._pose[side] + self._shift_m + sway_m
        below_m = self._pose["height"] - (self._pose["lift"] if side == "left" else 0)
        hip = -math.atan2(ahead_m, below_m)
        return hip, math.hypot(ahead_m, below_m), self._driven_ankle - hip

    def _begin(self, recovery: str) -> Plan:
        self._strategies.add(recovery)
        self._has_answered = True
        if recovery == "step":
            return chain(self._step(), self._wait("stand", SETTING_S - 2 * HALF_STEP_S))
        if recovery == "crouch":
            crouch = self._pose.move("crouch", CROUCHING_S, height=CROUCHED_M)
            return chain(crouch, self._wait("stand", SETTING_S - CROUCHING_S))
        return self._wait("stand", SETTING_S if recovery in ("ankle", "hip") else RETRY_S)

    def _step(self) -> Plan:
        """Put the left foot ahead, the further the faster the body moves. Then settle between."""
        stride_m = SHORTEST_STRIDE_M + STRIDE_M * max(self.data.qvel[X], 0)
        move = partial(self._pose.move, "step", HALF_STEP_S)
        yield from move(lift=CLEARANCE_M, left=stride_m / 3)
        yield from move(lift=0, left=stride_m * 3 / 4, right=-stride_m / 4)
        yield from self._pose.move("step", 0.4, left=stride_m / 2, right=-stride_m / 2)

    def _resume(self) -> Plan:
        while abs(self.data.qpos[PITCH]) < FALLEN:
            yield "stand"


SCENARIO = Scenario(
    build=lambda cause, sampler: BalanceRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "push": "step",
        "slippery_ground": "step",
        "soft_ground": "crouch",
        "sloped_ground": "ankle",
        "shifted_load": "hip",
    },
    reaction_s=0.2,
    limits=SafetySettings(max_force_n=2000, max_speed_m_s=1.2, max_tilt_deg=20),
)
