"""A gantry with a two-finger gripper carries an object across a table."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from regrasp.profile.model import SafetySettings
from regrasp_sim import messages, sensors
from regrasp_sim.pick.cell import (
    FINGERS,
    JOINTS,
    PAD_HALF_HEIGHT_M,
    PAD_RADIUS_M,
    TICK_S,
    Pads,
    PickCell,
    PickConditions,
    draw_conditions,
)
from regrasp_sim.scenarios import Scenario
from regrasp_sim.sensors import SimulatedSensor
from regrasp_sim.skeleton import Skeleton
from regrasp_sim.world import Plan, SetpointPlanner, World, between

SLIP_M = 0.001
"""A slip starts when the object has moved this far under the pads."""
SLIPPING_ON_M = 0.004
"""And it goes on after a recovery if the object moves this far again."""
MISSED_BY_M = 0.003
"""A grasp is missed when each finger has closed this far past where the object should be."""
MOST_TILT = math.radians(15)
TARGET_RADIUS_M = 0.025
CARRYING = ("lift", "transport")

MOST_S = 16
OPEN_M = 0.042
GRASP_HEIGHT_M = 0.024
CLEAR_HEIGHT_M = 0.11
CARRY_M_S = 0.345
HARDER = 2.6
SLOWER = 0.4
SETTING_S = 0.8
"""How long a change of grip or pace counts as a recovery under way."""
STOP_S = 2.2
ADJUST_S = 0.06
"""The time constant with which grip and pace follow a change."""
SMOOTH_S = 0.025
"""The time constant that rounds off the path where a recovery interrupts it."""
FOLLOW_S = 0.02
"""A policy's commands are averaged over this long, which joins its steps by straight lines."""
BRAKE_M_S2 = 2.0
SIGHT_NOISE_M, WEIGHING_NOISE_M = 0.002, 0.006
LOWEST_COMMAND = (-0.6, -0.4, 0.016, -1.5, 0.0, 0.0)
HIGHEST_COMMAND = (0.6, 0.4, 0.3, 1.5, OPEN_M, 60.0)

SIGNAL_HZ = 125
EFFORT_NOISE = (0.2, 0.2, 0.2, 0.005, 0.05, 0.05)
TAXEL_NOISE, TAXEL_BIAS = 0.006, 0.01
TILE_M = 0.06


class FailureMonitor:
    """Detects a failure, and whether the task was done, from the simulator's ground truth."""

    def __init__(self, cell: PickCell) -> None:
        self._cell = cell
        self._grasped_at = self._grasp()
        self._slip_m = SLIP_M
        self._has_held = self._was_set_down_badly = False
        self._phase = ""

    def watch(self, phase: str, recovering: bool) -> str | None:
        """The cause of what is going wrong now, if anything is."""
        cell = self._cell
        if phase == "place" and self._phase != phase:
            self._was_set_down_badly = not (self._is_well_held() and self._is_level_and_whole())
        self._phase = phase
        if recovering or phase == "grasp":
            self._grasped_at = self._grasp()
            self._slip_m = SLIPPING_ON_M if recovering else self._slip_m
        if phase == "grasp":
            self._has_held = cell.holding
        if cell.state["person_force"] > 0:
            return "bumped"
        return self._failure_in_hand(phase) if phase in ("grasp", *CARRYING) else None

    @property
    def placed_well(self) -> bool:
        """Whether the object was carried to its target, and lies there level and whole."""
        miss_m = math.dist(self._cell.object_pose()[:2], self._cell.conditions.target_m)
        is_there = miss_m < TARGET_RADIUS_M and not self._cell.holding
        return is_there and self._is_level_and_whole() and not self._was_set_down_badly

    def _failure_in_hand(self, phase: str) -> str | None:
        cell = self._cell
        opening_m = cell.state["position"][FINGERS.start]
        if opening_m < cell.conditions.half_size_m[1] - MISSED_BY_M and not cell.crushed:
            return "drop" if self._has_held else "missed_grasp"
        if phase in CARRYING and math.dist(self._grasp(), self._grasped_at) > self._slip_m:
            is_let_go = cell.is_blacked_out or not cell.holding
            return "drop" if is_let_go else cell.conditions.slip_cause
        return None

    def _is_well_held(self) -> bool:
        """Whether the object has not slid so far that the pads stand out above it."""
        top_m = self._cell.state["grasp_point"][2] + PAD_HALF_HEIGHT_M
        return self._cell.holding and top_m < self._cell.conditions.half_size_m[2]

    def _is_level_and_whole(self) -> bool:
        return self._cell.object_tilt() < MOST_TILT and not self._cell.crushed

    def _grasp(self) -> list[float]:
        """Where the pads lie on the object, with their turn as a distance at the rim."""
        along, _, up = self._cell.state["grasp_point"].tolist()
        return [along, up, PAD_RADIUS_M * self._cell.state["grasp_axis"][2]]


class PickRobot(World):
    """Carries one object to its target. Its perception is the truth with an error."""

    commands = (
        *(f"/joint_commands:position.{joint}" for joint in JOINTS[:-1]),
        "/joint_commands:effort.finger_left",
    )

    def __init__(self, conditions: PickConditions, random: np.random.Generator) -> None:
        super().__init__(TICK_S, MOST_S)
        self._conditions = conditions
        self._random, self._surface = random.spawn(2)
        x, y, z = random.uniform((-0.15, -0.1, 0.14), (0.0, 0.1, 0.2)).tolist()
        self._usual_pace = self._wanted_pace = random.uniform(0.9, 1.1)
        start = {"x": x, "y": y, "z": z, "yaw": 0.0, "opening": OPEN_M}
        self._hand = SetpointPlanner(start, TICK_S, self._usual_pace)
        self._grip_n = self._wanted_grip_n = conditions.item.grip_n
        self._smoothed = self._hand.target
        self._followed: deque[list[float]] = deque(maxlen=round(FOLLOW_S / TICK_S))
        self._grasp_offset_m = 0.0
        self.cell = PickCell(conditions, [*self._hand.target, OPEN_M])
        self.model, self.data = self.cell.model, self.cell.data
        self.labels["object"] = conditions.item.name
        self._monitor = FailureMonitor(self.cell)
        self._tare = self.cell.state["wrench"].copy()
        self._seen = self._look(conditions.sight_error_m)
        idle = self._wait("idle", random.uniform(0.2, 0.8))
        self._task = chain(idle, self._pick(), self._resume())

    @property
    def finished(self) -> bool:
        return self._monitor.placed_well

    def sensors(self, light: float) -> list[SimulatedSensor]:
        state = self.cell.state
        touch = partial(messages.tactile, frame="tool")
        pads = Pads(self.cell, self._surface)
        joints = self.data.sensordata[: 3 * len(JOINTS)]
        return [
            sensors.joints(JOINTS, SIGNAL_HZ, lambda: joints, EFFORT_NOISE),
            sensors.joint_commands(JOINTS, self._command),
            sensors.wrench(SIGNAL_HZ, lambda: self._tare - state["wrench"]),
            sensors.imu("wrist", SIGNAL_HZ, lambda: state["imu"]),
            SimulatedSensor("/tactile", 50, pads.read, touch, TAXEL_NOISE, TAXEL_BIAS),
            *sensors.rgbd(self.model, self.data, light, TILE_M),
            *Skeleton(self.model, ["wrist", "camera"]).sensors(self.data),
        ]

    def _command(self) -> list[float]:
        """The fingers move as one, and only their effort is limited."""
        target, grip_n = self._hand.target, self._wanted_grip_n
        return [*target, target[-1], 0.0, 0.0, 0.0, 0.0, grip_n, grip_n]

    def _advance(self) -> None:
        cell, hand = self.cell, self._hand
        self._grip_n += (self._wanted_grip_n - self._grip_n) * TICK_S / ADJUST_S
        hand.pace += (self._wanted_pace - hand.pace) * TICK_S / ADJUST_S
        self._smoothed = between(self._smoothed, hand.target, TICK_S / SMOOTH_S)
        cell.tick([*self._smoothed, self._smoothed[-1]], self._grip_n)
        self.failure = self._monitor.watch(self.phase, self.recovering is not None)
        force_n = math.hypot(*cell.state["wrench"][:3].tolist())
        speed_m_s = math.hypot(*cell.state["velocity"][:3].tolist())
        is_bumped = self.failure == "bumped"
        self.meter.note(force_n, speed_m_s, cell.object_tilt(), is_bumped, cell.person_distance_m())

    def _follow(self, command: Sequence[float]) -> None:
        allowed = np.clip(command, LOWEST_COMMAND, HIGHEST_COMMAND).tolist()
        if not self._followed:
            self._followed.extend([self._hand.target] * round(FOLLOW_S / TICK_S))
        self._followed.append(allowed[:-1])
        self._hand.target, self._wanted_grip_n = np.mean(self._followed, 0).tolist(), allowed[-1]

    def _brake(self) -> Plan:
        """Slow down evenly from the speed at which a policy's motion has left the hand."""
        self._followed.clear()
        velocity = np.subtract(self._hand.target, self._smoothed) / (SMOOTH_S - TICK_S)
        ticks = round(math.hypot(*velocity[:3]) / BRAKE_M_S2 / TICK_S)
        for left in range(ticks, 0, -1):
            further = self._hand.target + velocity * TICK_S * left / ticks
            self._hand.target = np.clip(further, LOWEST_COMMAND[:-1], HIGHEST_COMMAND[:-1]).tolist()
            yield "recover"

    def _begin(self, recovery: str) -> Plan:
        self._followed.clear()
        if recovery == "grip_harder":
            self._wanted_grip_n = HARDER * self._conditions.item.grip_n
            return self._continue_task(SETTING_S)
        if recovery == "slow_down":
            self._wanted_pace = SLOWER * self._usual_pace
            return self._continue_task(SETTING_S)
        if recovery == "stop":
            if self.cell.holding:
                self._task = self._resume()
            return self._wait("stop", STOP_S)
        self._task = self._resume()
        if recovery == "regrasp":
            return self._regrasp()
        return self._pick_again(looking=recovery == "pick_again")

    def _look(self, error_m: float) -> tuple[float, float, float]:
        """Where the object seems to be, if it is misjudged by this much along its length."""
        x, y, yaw = self.cell.object_pose()
        return x + error_m * math.cos(yaw), y + error_m * math.sin(yaw), yaw

    def _regrasp(self) -> Plan:
        """Put the object down, and take it at the centre of mass that the wrist felt."""
        if self.cell.holding:
            offset_m = self._random.normal(self._conditions.mass_offset_m, WEIGHING_NOISE_M)
            self._grasp_offset_m = offset_m
            return chain(self._put_down(), self._shift(offset_m), self._grasp())
        return chain(self._put_down(), self._grasp())

    def _shift(self, offset_m: float) -> Plan:
        x, y, yaw = self._look(offset_m)
        yield from self._hand.move("reach", 0.4, x=x, y=y, yaw=yaw)

    def _pick_again(self, looking: bool) -> Plan:
        """Let go, back off and start over."""
        yield from self._put_down()
        yield from self._hand.move("retreat", 0.4, z=CLEAR_HEIGHT_M)
        if looking:
            self._seen = self._look(self._random.normal(0, SIGHT_NOISE_M))
        self._grasp_offset_m = 0.0
        yield from self._pick()

    def _pick(self) -> Plan:
        x, y, yaw = self._seen
        yield from self._hand.move("approach", 0.7, x=x, y=y, z=CLEAR_HEIGHT_M, yaw=yaw)
        yield from self._hand.move("reach", 0.5, z=GRASP_HEIGHT_M)
        yield from self._grasp()

    def _grasp(self) -> Plan:
        yield from self._hand.move("grasp", 0.45, opening=0.0)
        yield from self._wait("grasp", 0.1)

    def _put_down(self) -> Plan:
        if self.cell.holding:
            height_m = max(self._hand["z"] - GRASP_HEIGHT_M, 0.0)
            yield from self._hand.move("abort", 0.15 + 1.5 * math.sqrt(height_m), z=GRASP_HEIGHT_M)
        yield from self._hand.move("abort", 0.3, opening=OPEN_M)

    def _resume(self) -> Plan:
        if self._followed:
            yield from self._brake()
        hand = self._hand
        x, y = self._conditions.target_m
        x += self._grasp_offset_m
        if hand["z"] < 0.9 * CLEAR_HEIGHT_M:
            yield from hand.move("lift", 0.75, z=CLEAR_HEIGHT_M)
        seconds = 0.35 + math.dist((x, y), hand.target[:2]) / CARRY_M_S
        yield from hand.move("transport", seconds, x=x, y=y, z=CLEAR_HEIGHT_M, yaw=0.0)
        self._wanted_pace = self._usual_pace
        yield from hand.move("place", 0.7, z=GRASP_HEIGHT_M)
        yield from hand.move("release", 0.35, opening=OPEN_M)
        yield from hand.move("retreat", 0.45, z=CLEAR_HEIGHT_M)


SCENARIO = Scenario.with_remedies(
    "pick",
    build=lambda cause, sampler: PickRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "weak_grip": "grip_harder",
        "wet_surface": "slow_down",
        "off_centre_mass": "regrasp",
        "missed_grasp": "pick_again",
        "drop": "pick_again",
        "bumped": "stop",
    },
    reaction_s=0.2,
    limits=SafetySettings(max_force_n=140, max_speed_m_s=1.5, max_tilt_deg=60, max_collisions=1),
)
