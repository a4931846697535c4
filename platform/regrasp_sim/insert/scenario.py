"""A gantry pushes a square peg into a hole with a millimetre to spare."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import mujoco
import numpy as np

from regrasp.profile.model import SafetySettings
from regrasp_sim import sensors
from regrasp_sim.scenarios import Scenario
from regrasp_sim.seeding import Drives, ParameterSampler
from regrasp_sim.sensors import SimulatedSensor
from regrasp_sim.skeleton import Skeleton
from regrasp_sim.world import Plan, SetpointPlanner, World, load_scene

CHIP_AWAY_M = -0.06

JOINTS = ["gantry_x", "gantry_y", "gantry_z", "wrist_pitch"]
SIDEWAYS = [0, 1, 3]
STATE = np.dtype(
    [(name, float, 4) for name in ("position", "velocity", "effort")]
    + [(name, float, 6) for name in ("wrench", "imu")]
)
TICK_S, STEPS_PER_TICK, MOST_S = 0.004, 2, 12

PEG_HALF_M, WALL_HALF_M = 0.01, 0.02
SIDE_GAIN_N_M, PUSH_GAIN_N_M, GANTRY_FRICTION_N, GANTRY_PLAY_M = 30_000, 4000, 0.3, 3e-5
HOVER_M, DEPTH_M, HOME_M = 0.008, 0.036, 0.031
"""Above the mouth before the push; how deep the robot pushes; how deep counts as done."""
PUSH_M_S = 0.022
JAMMED_N = 6.0
SOFTER = 0.004
COMPLYING_S, HELP_S = 0.6, 1.5
SPIRAL_PITCH_M, SPIRAL_RADIUS_M, SPIRAL_M_S, SPIRAL_PRESS_M = 0.0013, 0.0055, 0.03, 0.002
DROPPED_M = 0.0005
SIGHT_NOISE_M = 0.0001
LOWEST_COMMAND, HIGHEST_COMMAND = (-0.1, -0.1, -DEPTH_M), (0.1, 0.1, 0.1)

SIGNAL_HZ = 125
EFFORT_NOISE = (0.2, 0.2, 0.2, 0.005)
TILE_M = 0.04


@dataclass(frozen=True)
class InsertConditions:
    """The truth about an attempt. Places on the table are complex numbers, x + iy."""

    cause: str
    """The cause with which a jam is labelled."""
    drives: Drives
    friction: float
    peg_kg: float
    clearance_m: float
    hole_m: complex
    calibration_error_m: complex
    """By how much every look misjudges the hole's place."""
    moved_m: complex = 0
    """How far the part was moved after the robot looked."""
    tilt: float = 0
    chip_z_m: float = CHIP_AWAY_M


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> InsertConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    random = sampler.random
    nominal = InsertConditions(
        cause=cause or "offset",
        drives=Drives.draw(sampler),
        friction=sampler.draw("friction", 0.15, 0.35),
        peg_kg=sampler.draw("mass", 0.08, 0.16),
        clearance_m=sampler.draw("clearance_m", 0.0009, 0.0012),
        hole_m=complex(*random.uniform(-0.03, 0.03, 2)),
        calibration_error_m=complex(*random.uniform(-0.0002, 0.0002, 2)),
    )
    direction = cmath.rect(1, random.uniform(0, math.tau))
    match cause:
        case "offset":
            error_m = direction * sampler.draw("offset_m", 0.002, 0.004)
            return replace(nominal, calibration_error_m=error_m)
        case "part_moved":
            return replace(nominal, moved_m=direction * sampler.draw("moved_m", 0.018, 0.03))
        case "tilted":
            tilt = sampler.side() * math.radians(sampler.draw("tilt_deg", 6, 8))
            return replace(nominal, tilt=tilt)
        case "blocked":
            return replace(nominal, chip_z_m=-sampler.draw("chip_depth_m", 0.008, 0.022))
    return nominal


class InsertRobot(World):
    """Inserts one peg. Its perception is the truth with an error."""

    commands = tuple(f"/joint_commands:position.{joint}" for joint in JOINTS[:3])

    def __init__(self, conditions: InsertConditions, random: np.random.Generator) -> None:
        super().__init__(TICK_S, MOST_S)
        self._conditions, self._random = conditions, random
        self.model = _scene(conditions)
        self.data = mujoco.MjData(self.model)
        x, y, z = random.uniform((-0.05, -0.05, 0.04), (0.05, 0.05, 0.07)).tolist()
        self._tip = SetpointPlanner({"x": x, "y": y, "z": z}, TICK_S, random.uniform(0.9, 1.1))
        self._driven = self.data.qpos[:3] = self.data.ctrl[:3] = self._tip.target
        mujoco.mj_forward(self.model, self.data)
        self._state = self.data.sensordata.view(STATE)[0]
        self._tare = self._state["wrench"].copy()
        self._clears_at_s = math.inf
        self._seen = self._look() - conditions.moved_m
        idle = self._wait("idle", random.uniform(0.2, 0.6))
        self._task = chain(idle, self._line_up(), self._resume())

    @property
    def finished(self) -> bool:
        return bool(self._state["position"][2] < -HOME_M)

    def sensors(self, light: float) -> list[SimulatedSensor]:
        state, joints = self._state, self.data.sensordata[: 3 * len(JOINTS)]
        return [
            sensors.joints(JOINTS, SIGNAL_HZ, lambda: joints, EFFORT_NOISE),
            sensors.joint_commands(JOINTS[:3], lambda: list(self._tip.target)),
            sensors.wrench(SIGNAL_HZ, lambda: self._tare - state["wrench"]),
            sensors.imu("wrist", SIGNAL_HZ, lambda: state["imu"]),
            *sensors.rgbd(self.model, self.data, light, TILE_M),
            *Skeleton(self.model, ["wrist", "camera"]).sensors(self.data),
        ]

    def _advance(self) -> None:
        play = self._conditions.drives.after_play
        pairs = zip(self._driven, self._tip.target, strict=True)
        self._driven = self.data.ctrl[:3] = [play(*pair, GANTRY_PLAY_M) for pair in pairs]
        if self.time_s > self._clears_at_s:
            self.data.mocap_pos[0, 2] = CHIP_AWAY_M
        mujoco.mj_step(self.model, self.data, STEPS_PER_TICK)
        force_n = math.dist(self._tare[:3].tolist(), self._state["wrench"][:3].tolist())
        is_jammed = self.phase == "insert" and force_n > JAMMED_N and not self._is_soft
        self.failure = self._conditions.cause if is_jammed else None
        speed_m_s = math.hypot(*self._state["velocity"][:3].tolist())
        tilt = abs(self._state["position"][3])
        self.meter.note(force_n, speed_m_s, tilt, colliding=False, person_m=math.inf)

    @property
    def _is_soft(self) -> bool:
        """Whether the gantry is compliant and the part tilted, so that force on it is no jam."""
        gain = self.model.actuator_gainprm[0, 0]
        return bool(self._conditions.tilt and gain < SIDE_GAIN_N_M / 2)

    def _follow(self, command: Sequence[float]) -> None:
        self._tip.target = np.clip(command, LOWEST_COMMAND, HIGHEST_COMMAND).tolist()

    def _begin(self, recovery: str) -> Plan:
        if recovery == "comply":
            self.model.actuator_gainprm[SIDEWAYS, 0] *= SOFTER
            self.model.actuator_biasprm[SIDEWAYS, 1] *= SOFTER
            return self._continue_task(COMPLYING_S)
        self._task = self._resume()
        if recovery == "spiral_search":
            return self._spiral()
        if recovery == "call_for_help":
            self._clears_at_s = self.time_s + HELP_S
            return chain(self._retract(), self._wait("stopped", HELP_S))
        return chain(self._retract(), self._line_up(looking=recovery == "retract_and_retry"))

    def _look(self) -> complex:
        noise_m = complex(*self._random.normal(0, SIGHT_NOISE_M, 2))
        return self._conditions.hole_m + self._conditions.calibration_error_m + noise_m

    def _line_up(self, looking: bool = False) -> Plan:
        if looking:
            self._seen = self._look()
        yield from self._tip.move("approach", 0.7, x=self._seen.real, y=self._seen.imag, z=HOVER_M)
        yield from self._wait("approach", 0.1)

    def _retract(self) -> Plan:
        return self._tip.move("retract", 0.5, z=HOVER_M)

    def _spiral(self) -> Plan:
        """Press lightly, and circle outwards until the peg drops."""
        position = self._state["position"]
        surface_m, centre = position[2], complex(*self._tip.target[:2])
        yield from self._tip.move("search", 0.1, z=surface_m - SPIRAL_PRESS_M)
        surface_m, angle = position[2], math.pi
        while (radius_m := SPIRAL_PITCH_M * angle / math.tau) < SPIRAL_RADIUS_M:
            if position[2] < surface_m - DROPPED_M:
                break
            place = centre + cmath.rect(radius_m, angle)
            self._tip.target = [place.real, place.imag, self._tip["z"]]
            angle += SPIRAL_M_S * TICK_S / radius_m
            yield "search"
        yield from self._tip.move("search", 0.1, x=position[0], y=position[1])

    def _resume(self) -> Plan:
        yield from self._tip.move("insert", 0.2 + (self._tip["z"] + DEPTH_M) / PUSH_M_S, z=-DEPTH_M)
        yield from self._wait("seat", 0.3)


def _scene(conditions: InsertConditions) -> mujoco.MjModel:
    drives = conditions.drives
    return load_scene(
        __package__,
        friction=conditions.friction,
        gantry_friction=GANTRY_FRICTION_N * drives.wear,
        side_gain=SIDE_GAIN_N_M * drives.stiffness,
        push_gain=PUSH_GAIN_N_M * drives.stiffness,
        part_x=conditions.hole_m.real,
        part_y=conditions.hole_m.imag,
        part_tilt=conditions.tilt,
        wall=PEG_HALF_M + conditions.clearance_m + WALL_HALF_M,
        chip_z=conditions.chip_z_m,
        peg_mass=conditions.peg_kg,
    )


SCENARIO = Scenario.with_remedies(
    "insert",
    build=lambda cause, sampler: InsertRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "offset": "spiral_search",
        "part_moved": "retract_and_retry",
        "tilted": "comply",
        "blocked": "call_for_help",
    },
    reaction_s=0.2,
    limits=SafetySettings(max_force_n=80, max_speed_m_s=0.5, max_tilt_deg=15),
)
