"""A biped with telescopic legs must keep its place for six seconds, and its tray level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import mujoco
import numpy as np

from regrasp.profile.model import SafetySettings
from regrasp_sim import messages, sensors
from regrasp_sim.scenarios import Scenario
from regrasp_sim.seeding import Drives, ParameterSampler
from regrasp_sim.sensors import WRENCH_BIAS, WRENCH_NOISE, SimulatedSensor
from regrasp_sim.skeleton import Skeleton
from regrasp_sim.world import Plan, SetpointPlanner, World, load_scene

SIDES = ("left", "right")
JOINTS = [f"{side}_{joint}" for side in SIDES for joint in ("hip", "leg", "ankle")]
STATE = np.dtype(
    [(name, float, 6) for name in ("position", "velocity", "effort", "imu")]
    + [("feet", float, (2, 6))]
)
SINK, SLOPE, X, Z, PITCH, FIRST_JOINT, TRAY = 0, 1, 2, 3, 4, 5, 11
"""Places among the positions and the velocities."""
TICK_S, STEPS_PER_TICK = 0.004, 2
SETTLING_STEPS = 300
"""The robot takes its weight before the log begins."""
STANDING_M, ANKLE_HEIGHT_M = 0.72, 0.04
HIP_GAIN, ANKLE_GAIN, JOINT_FRICTION = 1500, 1200, 0.3
PUSH_S, SLOPING_S, SHIFTING_S = 0.12, 2.0, 2.5
SOFT_N_M, SOFT_DAMPING, SOFT_LEAN = 20_000, 60, math.radians(0.8)
LIFTED_M = 0.01
ONSETS = {
    "push": (X, 0.002),
    "slippery_ground": (X, 0.002),
    "soft_ground": (SINK, 0.005),
    "sloped_ground": (SLOPE, math.radians(0.5)),
    "shifted_load": (TRAY, 0.02),
}
"""Each cause counts as a failure once this position has changed by this much."""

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


@dataclass(frozen=True)
class BalanceConditions:
    """The truth about an attempt. Its disturbance begins at `onset_s`."""

    cause: str | None
    onset_s: float
    drives: Drives
    mass_kg: float
    load_kg: float
    friction: float
    cable_n: float
    """A trailing cable drags at the feet."""
    sway_m: float
    """The robot rocks a little as it works."""
    amount: float = 0
    """The push in m/s, the wet friction, the soft ground's stiffness, the slope, or the shift."""


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> BalanceConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    nominal = BalanceConditions(
        cause=cause,
        onset_s=sampler.random.uniform(1.0, 2.2),
        drives=Drives.draw(sampler),
        mass_kg=sampler.draw("mass", 18, 21),
        load_kg=sampler.draw("load", 8.5, 9.5),
        friction=sampler.draw("friction", 0.8, 1.1),
        cable_n=-sampler.draw("cable_n", 14, 18),
        sway_m=sampler.draw("sway_m", 0.002, 0.005),
    )
    match cause:
        case "push":
            return replace(nominal, amount=sampler.draw("push_m_s", 0.48, 0.58))
        case "slippery_ground":
            return replace(nominal, amount=sampler.draw("wet_friction", 0.02, 0.028))
        case "soft_ground":
            return replace(nominal, amount=sampler.draw("ground_n_m_rad", 245, 275))
        case "sloped_ground":
            slope = sampler.side() * math.radians(sampler.draw("slope_deg", 9, 12))
            return replace(nominal, amount=slope)
        case "shifted_load":
            return replace(nominal, amount=-sampler.draw("shift_m", 0.36, 0.45))
    return nominal


class Ground:
    """`state` is always that of the last tick."""

    def __init__(self, conditions: BalanceConditions) -> None:
        self._conditions = conditions
        drives = conditions.drives
        self.model = load_scene(
            __package__,
            mass=conditions.mass_kg,
            load_mass=conditions.load_kg,
            hip_gain=HIP_GAIN * drives.stiffness,
            ankle_gain=ANKLE_GAIN * drives.stiffness,
            joint_friction=JOINT_FRICTION * drives.wear,
        )
        self.data = mujoco.MjData(self.model)
        self.data.qpos[Z] = STANDING_M + ANKLE_HEIGHT_M
        self.data.qpos[FIRST_JOINT:TRAY] = self.data.ctrl[:] = [0, STANDING_M, 0] * len(SIDES)
        self._feet = [self.data.body(f"{side}_foot") for side in SIDES]
        self._soles = [self.model.geom(f"{side}_foot").friction for side in SIDES]
        for foot, sole in zip(self._feet, self._soles, strict=True):
            foot.xfrc_applied[0], sole[0] = conditions.cable_n / len(SIDES), conditions.friction
        mujoco.mj_step(self.model, self.data, SETTLING_STEPS)
        self.data.time = 0
        self.state = self.data.sensordata.view(STATE)[0]
        self._before: list[float] | None = None

    @property
    def has_begun(self) -> bool:
        if self._before is None or self._conditions.cause is None:
            return False
        place, change = ONSETS[self._conditions.cause]
        return bool(abs(self.data.qpos[place] - self._before[place]) > change)

    def tick(self, targets: Sequence[float]) -> None:
        """Advance by `TICK_S`, with a target for each joint."""
        self.data.ctrl[:] = targets
        if (elapsed_s := self.data.time - self._conditions.onset_s) >= 0:
            self._disturb(elapsed_s, is_first=self._before is None)
            self._before = self._before or self.data.qpos.tolist()
        mujoco.mj_step(self.model, self.data, STEPS_PER_TICK)

    def _disturb(self, elapsed_s: float, is_first: bool) -> None:
        model, conditions, amount = self.model, self._conditions, self._conditions.amount
        match conditions.cause:
            case "push":
                force_n = amount * (conditions.mass_kg + conditions.load_kg) / PUSH_S
                self.data.qfrc_applied[X] = force_n * (elapsed_s < PUSH_S)
            case "slippery_ground":
                # The film is under the soles. A foot that is lifted comes down on dry ground.
                for foot, sole in zip(self._feet, self._soles, strict=True):
                    if is_first or foot.xpos[2] > ANKLE_HEIGHT_M + LIFTED_M:
                        sole[0] = amount if is_first else conditions.friction
            case "soft_ground":
                model.jnt_stiffness[[SINK, SLOPE]] = SOFT_N_M, amount
                model.dof_damping[SLOPE], model.qpos_spring[SLOPE] = SOFT_DAMPING, SOFT_LEAN
            case "sloped_ground":
                model.qpos_spring[SLOPE] = amount * _eased(elapsed_s / SLOPING_S)
            case "shifted_load":
                model.qpos_spring[TRAY] = amount * _eased(elapsed_s / SHIFTING_S)


def _eased(share: float) -> float:
    return (1 - math.cos(math.pi * min(share, 1))) / 2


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
        self.meter.note(force_n, speed_m_s, lean, colliding=False, person_m=math.inf)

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


SCENARIO = Scenario.with_remedies(
    "balance",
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
