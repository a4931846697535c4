"""The quadruped of dm_control trots up a narrow ramp, and must pass a door at its top in time."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from regrasp_sim.legged.gait import LEGS, TOE_RADIUS_M, Gait, Legs, joint_angles
from regrasp_sim.toolkit import (
    Controller,
    Limits,
    ModelFile,
    SafetyWatch,
    Simulation,
    faults,
    make_scenario,
    sensors,
)

SLOPE = math.radians(8)
RAMP_TURN = (math.cos(SLOPE / 2), 0, -math.sin(SLOPE / 2), 0)
RAMP_AXES = np.array(
    [[math.cos(SLOPE), 0, math.sin(SLOPE)], [0, 1, 0], [-math.sin(SLOPE), 0, math.cos(SLOPE)]]
)
"""Its rows point up the ramp, across it, and out of it."""
BOTTOM_M, TOP_M, LANE_M, DOOR_M = -0.3, 2.4, 0.4, 0.12
"""Where the middle of the torso may be: along the ramp, and to each side on it and at its top."""
TIME_LIMIT_S = 6.1
PHYSICS_STEP_S, CONTACT_S, FRICTION = 0.01, 0.02, 1.5
AFTER_S = (0.8, 3.0)
"""When a fault may start."""

TROT = Gait()
STANDING = replace(TROT, speed_m_s=0, stepping=0)
STEERING_PER_S, MOST_TURN_RAD_S, STEERING_LAG_S = 1.5, 0.3, 0.12
BRACING_S = 1.15

STARTING_S, UNDER_WAY = 0.7, 0.997
"""A gait is judged from this time on. After a stop, it must have blended so far into stepping."""
AVERAGING_S, LINGERING_S = 0.28, 0.3
"""The pace is that of the last half cycle, and trouble lasts a little beyond its last sign."""
SLOW_M_S, SLIDING_M_S, SAG_M, DRIFT_M, TILT_DEG, GIVING_WAY_RAD = 0.45, 0.17, 0.03, 0.06, 5, 0.15
"""Beyond these the usual trot is upset."""
LEANING_DEG, RETURNING_M_S = 14, 0.03
"""Any gait is if it leans further, or if it is beside the door's line and returns no faster."""


def build_ramp(spec: mujoco.MjSpec) -> None:
    """Keep the robot as it is, tilt the floor, and clear away the props of dm_control's tasks."""
    props = [geom for geom in spec.worldbody.geoms if geom.name != "floor"]
    for part in (spec.body("ball"), *props, *spec.hfields, *spec.sensors):
        spec.delete(part)
    floor = spec.geom("floor")
    floor.quat, floor.priority = RAMP_TURN, 1
    floor.solref[0], floor.friction[0] = CONTACT_S, FRICTION
    # The toes are light and their joints heavily damped, so under Euler's method they chatter.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    spec.option.timestep, spec.option.cone = PHYSICS_STEP_S, mujoco.mjtCone.mjCONE_ELLIPTIC


class Walker(Controller):
    """It knows where its servos are, and by odometry its heading and its place in the lane."""

    phase = "walk"

    def __init__(self, sim: Simulation) -> None:
        super().__init__(sim)
        self.gait = TROT
        model, data = sim.model, sim.data
        # The drives are calibrated before the walk. The robot's mass is not.
        self._legs = Legs(STANDING, sim.step_s, model.actuator_gainprm[0, 0], model.dof_damping[-1])
        start_m = 0, sim.draw("start_aside_m", -0.02, 0.02), TROT.body_height_m + TOE_RADIUS_M
        data.qpos[:] = [*start_m @ RAMP_AXES, *RAMP_TURN, *joint_angles(self._legs.wanted)]
        data.act[:] = self._legs.activation
        self._torso, self._toes = data.body("torso"), [model.body(f"toe_{leg}").id for leg in LEGS]
        self._toes_m = data.xpos[self._toes]
        self._track_m = deque([(0.0, 0.0)], maxlen=len(self.steps(AVERAGING_S)) + 1)
        self._sideways_m_s, self._upset_s = 0.0, -math.inf

    def act(self) -> ArrayLike:
        wanted_m_s = _steering(self._place_m[1], self.gait.sidestep_m_s)
        self._sideways_m_s += (wanted_m_s - self._sideways_m_s) * self.sim.step_s / STEERING_LAG_S
        ahead, aside, _ = self._axes[:, 0]
        turn_rad_s = _steering(math.atan2(aside, ahead), MOST_TURN_RAD_S)
        servos = self.sim.data.actuator_length
        return self._legs.controls(self.gait, self._sideways_m_s, turn_rad_s, servos)

    def stop(self) -> ArrayLike:
        self.gait = STANDING
        return self.act()

    def is_done(self) -> bool:
        along_m, aside_m, _ = self._place_m
        return along_m > TOP_M and abs(aside_m) < DOOR_M

    def is_lost(self) -> bool:
        along_m, aside_m, _ = self._place_m
        return along_m < BOTTOM_M or abs(aside_m) > (LANE_M if along_m < TOP_M else DOOR_M)

    def in_trouble(self) -> bool:
        """The usual trot must go as usual. Any other gait need only get there in time."""
        along_m, aside_m, _ = self._place_m
        self._track_m.append((along_m, abs(aside_m)))
        speed_m_s, outward_m_s = np.subtract(self._track_m[-1], self._track_m[0]) / AVERAGING_S
        tilt_deg = math.degrees(math.acos(min(self._axes[2, 2], 1)))
        is_upset = tilt_deg > LEANING_DEG
        is_under_way = self.gait is TROT or self._legs.gait.stepping > UNDER_WAY
        if is_under_way and self.sim.time_s > STARTING_S:
            is_upset |= speed_m_s * (TIME_LIMIT_S - self.sim.time_s) < TOP_M - along_m
            is_upset |= abs(aside_m) > DOOR_M and outward_m_s > -RETURNING_M_S
            is_upset |= self.gait is TROT and self._trots_badly(speed_m_s, tilt_deg)
        if is_upset:
            self._upset_s = self.sim.time_s
        self._toes_m = self.sim.data.xpos[self._toes]
        return self.sim.time_s - self._upset_s < LINGERING_S

    def _trots_badly(self, speed_m_s: float, tilt_deg: float) -> bool:
        data, (_, aside_m, height_m) = self.sim.data, self._place_m
        stillest_toe_m = np.hypot(*(data.xpos[self._toes] - self._toes_m).T[:2]).min()
        _, lift_errors, _ = (self._legs.wanted - data.actuator_length).reshape(len(LEGS), -1).T
        return bool(
            speed_m_s < SLOW_M_S
            or stillest_toe_m / self.sim.step_s > SLIDING_M_S
            or TROT.body_height_m + TOE_RADIUS_M - height_m > SAG_M
            or abs(aside_m) > DRIFT_M
            or tilt_deg > TILT_DEG
            or np.abs(lift_errors).max() > GIVING_WAY_RAD
        )

    @property
    def _place_m(self) -> list[float]:
        return list((RAMP_AXES @ self._torso.xpos).tolist())

    @property
    def _axes(self) -> NDArray[np.float64]:
        """Its columns are the torso's axes, in those of the ramp."""
        return np.asarray(RAMP_AXES @ self._torso.xmat.reshape(3, 3))


def _steering(error: float, most: float) -> float:
    return min(max(-STEERING_PER_S * error, -most), most)


def brace(robot: Walker) -> Iterator[ArrayLike]:
    """Crouch on four feet, and then make for the middle. It loses time, and mends nothing."""
    before = robot.gait
    robot.gait = replace(STANDING, body_height_m=0.38)
    yield from robot.carry_on(BRACING_S)
    robot.gait = replace(before, sidestep_m_s=0.15)


def sidestep(robot: Walker) -> None:
    """Crab back to the middle of the lane, at the cost of headway."""
    robot.gait = Gait(speed_m_s=0.52, sidestep_m_s=0.3, cycles_hz=2.2, body_height_m=0.42)


def short_steps(robot: Walker) -> None:
    """Quick, flat steps with the weight forward ask little of friction, and clear little."""
    flat = Gait(cycles_hz=2.9, duty=0.52, step_height_m=0.06)
    robot.gait = replace(flat, body_height_m=0.42, reach_m=0.46, lean_m=0.1)


def high_steps(robot: Walker) -> None:
    """They lift a foot that would drag, and rock the body."""
    robot.gait = Gait(
        speed_m_s=0.63, duty=0.52, step_height_m=0.25, body_height_m=0.49, lean_m=0.07
    )


def stiffen(robot: Walker) -> None:
    """Drive harder whichever leg gives way, at a slower pace."""
    robot.gait = Gait(speed_m_s=0.45, cycles_hz=2.1, adapting=100)


def hurry(robot: Walker) -> None:
    """Long strides make up for lost time, so long as the feet hold and the body stays level."""
    robot.gait = Gait(speed_m_s=0.85, step_height_m=0.09)


@dataclass(frozen=True)
class SidePush(faults.Push):
    """From the left or from the right."""

    def run(self, sim: Simulation) -> faults.Course:
        return faults.Push.run(replace(self, direction=(0, sim.random.choice([-1, 1]), 0)), sim)


def _foot_sensor(leg: str) -> sensors.Sensor:
    stream = f"/foot/{leg.replace('back', 'rear')}"
    return sensors.ContactForce(f"toe_{leg}", stream=stream, noise=np.repeat([3, 0.2], 3))


def _velocity(sim: Simulation) -> ArrayLike:
    return sim.velocity("torso", local=True)[3:]


SCENARIO = make_scenario(
    "legged",
    plant=ModelFile(lambda: files("dm_control") / "suite/quadruped.xml", edit=build_ramp),
    controller=Walker,
    faults={
        "push": SidePush("torso", (440, 610), (1.25, 1.5), after_s=AFTER_S, odds=3),
        "slippery_ground": faults.LostFriction("floor", (0.163, 0.195), after_s=AFTER_S, odds=3),
        "soft_ground": faults.SoftGround("floor", (0.05, 0.076), after_s=AFTER_S, odds=2),
        "weak_joint": faults.WeakActuator("lift_*", (0.09, 0.18), after_s=AFTER_S, odds=2),
        "heavy_load": faults.AddedMass("torso", (105, 190), after_s=AFTER_S, odds=2),
    },
    recoveries=[brace, sidestep, short_steps, high_steps, stiffen, hurry],
    sensors=[
        sensors.Joints(["yaw_*", "pitch_*"]),
        sensors.Imu(),
        *map(_foot_sensor, LEGS),
        sensors.Position("torso", noise=0.002),
        sensors.Signal("/torso/velocity", _velocity, noise=0.02),
        sensors.Transforms(rate_hz=50),
    ],
    watch=SafetyWatch(may_touch=["toe_*", "foot_*"]),
    limits=Limits(max_force_n=5000, max_speed_m_s=1.8, max_tilt_deg=20, max_collisions=0),
    time_limit_s=TIME_LIMIT_S,
    reaction_s=0.25,
)
