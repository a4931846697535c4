"""OGBench's UR5e and Robotiq 2F-85 pick up a cube and place it, led by OGBench's scripted policy.

That policy is written to read the cube's true pose. Here it gets what a real cell believes: a
tracker is read once before the approach, and once more before the cube is put down.
"""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from regrasp_sim.toolkit import (
    Controller,
    GymEnvironment,
    Limits,
    SafetyWatch,
    Simulation,
    Variation,
    faults,
    make_scenario,
    sensors,
)

Vector = NDArray[np.float64]

CUBE, TOOL, FINGERS = "object_0", "ur5e/robotiq/base", "ur5e/robotiq/fingers_actuator"
JOINTS = ("ur5e/shoulder_*", "ur5e/elbow_joint", "ur5e/wrist_*", "ur5e/robotiq/right_driver_joint")
TRACKER, TRACKED_YAW = "/cube/position", "/cube/yaw"
PHYSICS_STEP_S, CONTROL_STEP_S = 0.004, 0.04
CUBE_KG = 0.5
"""That of steel. OGBench's 80 g would stay in the fingers however oily or weak they were."""
TABLE_FRICTION = 0.45
ARM_ARMATURE, FINGER_ARMATURE = (3, 3, 3, 2, 2, 1), 0.04
"""The inertia of the geared motors. With OGBench's, the servos chatter and the cube creeps out."""
CUBE_X_M, SIDE_Y_M = (0.37, 0.48), (0.15, 0.22)
ARM_AXES, SIDES = 6, 4

FULL_STEP_M = 0.05
"""How far ahead of the hand an action of 1 puts the setpoint. The hand then moves at 0.5 m/s."""
FULL_PACE, DESCENT_PACE, LIFT_PACE, SLIDING_PACE = 1.0, 0.55, 0.8, 0.35
LOADED_TURN = 0.3
MOST_CHANGE = 0.2
"""Of the hand's action from one step to the next."""
LIGHT, FIRM, HARDEST = 0.0125, 0.03, 0.0625
"""Actions of the gripper that squeeze with about 10, 25 and 50 N."""
OPEN, CLOSED_ON_CUBE = -1.0, 0.545
CLOSING_S, OPENING_S, SETTLING_S, RETREAT_S = 0.48, 0.2, 0.4, 0.7
CLEAR_M, CARRYING_M, OVER_M = 0.1, 0.16, 0.04
SAG_M = np.array([0, 0, 0.005])
"""The arm has no gravity compensation, so it is sent this much higher."""
MOST_CORRECTION_M = 0.06
ASTRAY_M, TOLERANCE_M = 0.015, 0.025


def make_environment() -> Any:
    with warnings.catch_warnings():
        # dm_control looks for a display as it is imported, though nothing is rendered.
        warnings.filterwarnings("ignore", module="glfw")
        from gymnasium import Wrapper, spaces
        from ogbench.manipspace.envs.cube_env import CubeEnv

    env = CubeEnv(
        "single",
        mode="data_collection",
        terminate_at_goal=False,
        physics_timestep=PHYSICS_STEP_S,
        control_timestep=CONTROL_STEP_S,
    )
    env.reset(seed=0)
    cube = env.model.body(CUBE)
    cube.inertia *= CUBE_KG / cube.mass
    cube.mass = CUBE_KG
    for geom in ("floor", CUBE):
        env.model.geom(geom).friction[0] = TABLE_FRICTION
    env.model.dof_armature[:ARM_AXES] = ARM_ARMATURE
    for side in ("left", "right"):
        env.model.joint(f"ur5e/robotiq/{side}_driver_joint").armature = FINGER_ARMATURE
    # OGBench writes the arm's damping among the gains, where MuJoCo does not read it.
    env.model.actuator_biasprm[:ARM_AXES, 2] = env.model.actuator_gainprm[:ARM_AXES, 2]
    mujoco.mj_setConst(env.model, env.data)
    # OGBench builds this same space anew at each use, with a warning about its precision.
    wrapped = Wrapper(env)
    wrapped.action_space = spaces.Box(-1, 1, env.action_low.shape)
    return wrapped


def make_oracle(sim: Simulation) -> Any:
    """Its reset draws a place to end at from NumPy's global generator. No attempt goes there."""
    from ogbench.manipspace.oracles.markov.cube_markov import CubeMarkovOracle

    oracle, state = CubeMarkovOracle(env=sim.env), np.random.get_state()
    oracle.reset(sim.observation, sim.info)
    np.random.set_state(state)
    return oracle


def tracked_yaw(sim: Simulation) -> tuple[float, float]:
    """The cosine and sine of four times the cube's yaw, which are alike for all its faces."""
    x, y, _ = min(sim.data.body(CUBE).xmat.reshape(3, 3).T, key=lambda axis: abs(axis[2]))
    angle = SIDES * math.atan2(y, x)
    return math.cos(angle), math.sin(angle)


class PickAndPlace(Controller):
    """Keeps the belief that the oracle acts on, and sets the pace and the force of the grip."""

    phase = "approach"

    def __init__(self, sim: Simulation) -> None:
        super().__init__(sim)
        self._oracle = make_oracle(sim)
        self._hand, self._cube = sim.data.site("ur5e/robotiq/pinch").xpos, sim.data.body(CUBE).xpos
        self._target = sim.data.mocap_pos[0]
        self._lay_out()
        self.squeeze, self.slides = LIGHT, False
        self.start_over()

    def start_over(self) -> None:
        """Look for the cube, and go to pick it up."""
        self._seen = self.sim.sense(TRACKER)
        cosine, sine = self.sim.sense(TRACKED_YAW)
        self._seen_yaw = math.atan2(sine, cosine) / SIDES
        self._correction: Vector | None = None
        self._trusts_tracker = True
        self._enter("approach")

    def distrust_tracker(self) -> None:
        """Take the cube to be in the middle of the fingers."""
        self._trusts_tracker, self._correction = False, np.zeros(3)

    def let_go(self) -> Iterator[Vector]:
        """Open the fingers, rise clear of the cube, and give it time to come to rest."""
        self._enter("back_off")
        above = np.array([*self._hand[:2], max(self._hand[2], CLEAR_M)])
        for _ in self.steps(SETTLING_S):
            yield self._towards(above, LIFT_PACE, OPEN)

    def act(self) -> Vector:
        if self.phase == "back_off":
            self.start_over()
        planned = self._oracle.select_action(None, self._belief())
        self._advance_phase(wants_closed=planned[4] > 0)
        match self.phase:
            case "grasp":
                return self._towards(self._seen, DESCENT_PACE, self._grip())
            case "slide":
                return self._towards(self._goal(), SLIDING_PACE, self._grip())
            case "release":
                return self._towards(self._goal(), SLIDING_PACE, OPEN)
            case "retreat":
                return self._towards(np.add(self._goal(), (0, 0, CARRYING_M)), LIFT_PACE, OPEN)
        move = self._ramped(planned[:3] * self._pace() / np.linalg.norm(planned[:3]))
        if self.phase == "approach":
            return np.append(move, (planned[3], OPEN))
        turn = 0 if self.phase == "lift" else np.clip(planned[3], -LOADED_TURN, LOADED_TURN)
        return np.append(move, (turn, self._grip()))

    def is_done(self) -> bool:
        is_clear = self.phase == "retreat" and self._hand[2] > CLEAR_M
        return is_clear and math.dist(self._cube, self._target) < TOLERANCE_M

    def is_lost(self) -> bool:
        return self.phase == "retreat" and self._phase_s() > RETREAT_S

    def in_trouble(self) -> bool:
        """The cube is not where the robot believes, or the tracker that it relies on is wrong."""
        if self.phase in ("release", "retreat"):
            return math.dist(self._cube[:2], self._target[:2]) > TOLERANCE_M
        is_misled = math.dist(self.sim.sense(TRACKER), self._cube) > ASTRAY_M
        is_astray = math.dist(self._believed_cube(), self._cube) > ASTRAY_M
        return is_astray or (is_misled and self._trusts_tracker)

    def stop(self) -> Vector:
        return np.array([0, 0, 0, 0, self._grip() if self._is_holding() else OPEN])

    def _lay_out(self) -> None:
        """The cube lies across the table from the hand and from the target."""
        sim, side = self.sim, math.copysign(1, self._hand[1])
        place = sim.draw("cube_x_m", *CUBE_X_M), -side * sim.draw("cube_y_m", *SIDE_Y_M)
        sim.data.joint("object_joint_0").qpos[:2] = place
        self._target[:2] = (
            sim.draw("target_x_m", *CUBE_X_M),
            side * sim.draw("target_y_m", *SIDE_Y_M),
        )
        sim.forward()

    def _advance_phase(self, wants_closed: bool) -> None:
        match self.phase:
            case "approach" if wants_closed:
                self._enter("grasp")
            case "grasp" if self._phase_s() >= CLOSING_S:
                self._enter("slide" if self.slides else "lift")
            case "lift" if self._hand[2] > CARRYING_M:
                self._enter("transport")
            case "lift" | "transport" if math.dist(self._hand[:2], self._goal()[:2]) < OVER_M:
                self._look_before_placing()
                self._enter("place")
            case "place" | "slide" if not wants_closed:
                self._enter("release")
            case "release" if self._phase_s() >= OPENING_S:
                self._enter("retreat")

    def _look_before_placing(self) -> None:
        """Allow for where the cube sits in the fingers."""
        if self._trusts_tracker:
            offset = (self.sim.sense(TRACKER) - self._hand) * (1, 1, 0)
            self._correction = -_at_most(offset, MOST_CORRECTION_M)

    def _belief(self) -> dict[str, Any]:
        """In the terms of OGBench's `info`."""
        info, is_holding = self.sim.info, self._is_holding()
        yaw = info["proprio/effector_yaw"]
        return {
            "proprio/effector_pos": self._hand,
            "proprio/effector_yaw": yaw,
            "proprio/gripper_opening": info["proprio/gripper_opening"],
            "proprio/gripper_contact": float(is_holding),
            "privileged/target_block": 0,
            "privileged/block_0_pos": self._believed_cube(),
            "privileged/block_0_yaw": yaw if is_holding else [self._seen_yaw],
            "privileged/target_block_pos": self._goal(),
            "privileged/target_block_yaw": info["privileged/target_block_yaw"],
        }

    def _is_holding(self) -> bool:
        return self.phase in ("lift", "transport", "place", "slide")

    def _believed_cube(self) -> Vector:
        return np.asarray(self._hand if self._is_holding() else self._seen)

    def _goal(self) -> Vector:
        return np.asarray(self._target + (0 if self._correction is None else self._correction))

    def _pace(self) -> float:
        is_descending = self.phase == "place" or math.dist(self._hand[:2], self._seen[:2]) < OVER_M
        return LIFT_PACE if self.phase == "lift" else DESCENT_PACE if is_descending else FULL_PACE

    def _grip(self) -> float:
        """The fingers' setpoint leads them, by the way left to the cube and by the squeeze."""
        closed = float(self.sim.info["proprio/gripper_opening"][0])
        return max(CLOSED_ON_CUBE - closed, 0) + self.squeeze

    def _towards(self, place: Vector, pace: float, gripper: float) -> Vector:
        way = (place + SAG_M - self._hand) / FULL_STEP_M
        move = np.append(_at_most(way[:2], pace), _at_most(way[2:], pace))
        return np.append(self._ramped(move), (0, gripper))

    def _ramped(self, move: Vector) -> Vector:
        last = self.sim.action[:3]
        return last + _at_most(move - last, MOST_CHANGE)

    def _enter(self, phase: str) -> None:
        self.phase, self._entered_s = phase, self.sim.time_s

    def _phase_s(self) -> float:
        return round(self.sim.time_s - self._entered_s, 6)


def _at_most(vector: Vector, length: float) -> Vector:
    return vector * length / max(math.hypot(*vector), length)


def _pick_again(robot: PickAndPlace, squeeze: float, slides: bool = False) -> Iterator[Vector]:
    yield from robot.let_go()
    robot.squeeze, robot.slides = squeeze, slides
    robot.start_over()


def regrasp(robot: PickAndPlace) -> Iterator[Vector]:
    """Let go, look again, and pick the cube up as before."""
    return _pick_again(robot, LIGHT)


def regrasp_firmly(robot: PickAndPlace) -> Iterator[Vector]:
    return _pick_again(robot, FIRM)


def regrasp_hardest(robot: PickAndPlace) -> Iterator[Vector]:
    """With all the gripper's force, which crushes the cube if all of it arrives."""
    return _pick_again(robot, HARDEST)


def slide(robot: PickAndPlace) -> Iterator[Vector]:
    """Grasp again, and move the cube slowly along the table, which bears its weight."""
    return _pick_again(robot, LIGHT, slides=True)


def ignore_tracker(robot: PickAndPlace) -> None:
    """Place the cube by the arm's own kinematics."""
    robot.distrust_tracker()


def _is_grasping(robot: PickAndPlace) -> bool:
    return robot.phase == "grasp"


def _is_lifting(robot: PickAndPlace) -> bool:
    return robot.phase == "lift"


AT_THE_GRASP: dict[str, Any] = {"when": _is_grasping, "after_s": (0, 0)}
IN_THE_AIR: dict[str, Any] = {"when": _is_lifting, "after_s": (0.15, 0.9)}

SCENARIO = make_scenario(
    "ur5e",
    plant=GymEnvironment(make_environment),
    controller=PickAndPlace,
    faults={
        "moved_cube": faults.MovedObject(CUBE, (0.05, 0.09), after_s=(0.3, 0.55)),
        "knocked_cube": faults.Push(CUBE, (22, 30), (0.08, 0.08), (0, 0, -1), **IN_THE_AIR),
        "oily_cube": faults.LostFriction(CUBE, (0.05, 0.2), **AT_THE_GRASP),
        "heavy_cube": faults.AddedMass(CUBE, (1.2, 2.0), **AT_THE_GRASP),
        "weak_gripper": faults.WeakActuator(FINGERS, (0.1, 0.18), **IN_THE_AIR),
        "jammed_gripper": faults.StuckActuator(FINGERS, (0.35, 1.45), **AT_THE_GRASP),
        "biased_tracker": faults.BiasedSensor(TRACKER, (0.04, 0.08), (0, 1), **IN_THE_AIR),
        "frozen_tracker": faults.BlindedSensor(TRACKER, **IN_THE_AIR),
    },
    recoveries=[regrasp, regrasp_firmly, regrasp_hardest, slide, ignore_tracker],
    sensors=[
        sensors.Joints(JOINTS),
        sensors.Actions(),
        sensors.Wrench(TOOL),
        sensors.Position(CUBE, stream=TRACKER),
        sensors.Signal(TRACKED_YAW, tracked_yaw, noise=0.02),
        sensors.Signal("/tool/position", lambda sim: sim.info["proprio/effector_pos"], noise=1e-4),
    ],
    watch=SafetyWatch(body=TOOL, may_touch=CUBE, force_lasts_s=0.12),
    limits=Limits(max_force_n=36, max_speed_m_s=1.0, max_collisions=0),
    variation=Variation(stiffness=(0.95, 1.05)),
    time_limit_s=9,
    reaction_s=0.24,
)
