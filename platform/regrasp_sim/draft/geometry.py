"""What a draft reads from the model at rest: a stance, room to move, and the body to disturb."""

import mujoco
import numpy as np
from scipy.optimize import least_squares

from regrasp.core.arrays import Float64Array
from regrasp_sim.draft.text import Servo
from regrasp_sim.toolkit.parts import (
    ONE_AXIS,
    driven_joints,
    floating_base,
    is_position_servo,
    joints_above,
    names_of,
    robot_bodies,
)
from regrasp_sim.toolkit.placing import heights_m, joints_out_of_range

FOOT_HEIGHT_M = 0.01
STAYING_M_PER_RAD = 0.01
"""Keeps a joint that does nothing for the stance where it is."""
SWING_RAD, SWING_M, SWING_SHARE = 0.4, 0.1, 0.25
"""To each side, and at most this share of the range."""
OFF_THE_STOPS = 0.05
LEAST_MASS_SHARE = 0.03
POSES_CHECKED = 200


def feet(model: mujoco.MjModel) -> list[int]:
    """The lowest geoms of a floating robot, in the pose in which the model is written."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    heights = heights_m(data)
    lowest_m = min(heights.values(), default=0)
    return [geom for geom, height_m in heights.items() if height_m < lowest_m + FOOT_HEIGHT_M]


def has_legs(model: mujoco.MjModel) -> bool:
    """Whether it would stand on several limbs or wheels, and not on its base."""
    limb_of = np.zeros(model.nbody, int)
    for body in np.flatnonzero(model.body_weldid != floating_base(model))[1:]:
        limb_of[body] = limb_of[model.body_parentid[body]] or body
    limbs = set(limb_of[model.geom_bodyid[feet(model)]].tolist())
    return len(limbs) > 1 and all(limbs)


def stance(model: mujoco.MjModel, start: Float64Array) -> dict[str, float]:
    """Where knees cannot be straight, the other joints bring the feet back under the robot."""
    bent, soles = joints_out_of_range(model), feet(model)
    free = [joint for joint in _servo_joints(model) if joint not in bent]
    if model.nkey or not (bent and free and soles):
        return {}
    data, places = mujoco.MjData(model), model.jnt_qposadr[free]
    mujoco.mj_kinematics(model, data)
    written_m = data.geom_xpos[soles, :2]
    data.qpos[:] = start

    def misfit(positions: Float64Array) -> Float64Array:
        data.qpos[places] = positions
        mujoco.mj_kinematics(model, data)
        moved = STAYING_M_PER_RAD * (positions - start[places])
        return np.append(data.geom_xpos[soles, :2] - written_m, moved)

    bounds = np.where(model.jnt_limited[free], model.jnt_range[free].T, [[-np.inf], [np.inf]])
    found = least_squares(misfit, start[places], bounds=bounds).x.round(2).tolist()
    names = names_of(model, "joint")
    pairs = zip(free, found, start[places].round(2), strict=True)
    return {names[joint]: position for joint, position, before in pairs if position != before}


def servo_ranges(data: mujoco.MjData, scale: float) -> dict[str, Servo]:
    """A range about each servo's present length, and a tolerance that nothing exceeds."""
    model, found = data.model, {}
    for number in _servos(model):
        turns = model.jnt_type[driven_joints(model, number)[0]] == mujoco.mjtJoint.mjJNT_HINGE.value
        swing = (SWING_RAD if turns else SWING_M) * abs(model.actuator_gear[number, 0])
        middle = data.actuator_length[number]
        low, high = _travel(model, number)
        swing = scale * min(swing, SWING_SHARE * (high - low))
        margin = swing * (1 + OFF_THE_STOPS / SWING_SHARE)
        middle = min(max(middle, low + margin), high - margin)
        ends = float(middle - swing), float(middle + swing)
        found[model.actuator(number).name] = Servo(*ends, tolerance=float(np.finfo("f").max))
    return found


def has_room(start: mujoco.MjData, servos: dict[str, Servo]) -> bool:
    """Whether poses in these ranges bring no two bodies together that are apart at the start."""
    model, random = start.model, np.random.default_rng(0)
    data, at_start = mujoco.MjData(model), _touching(start)
    data.qpos[:] = start.qpos
    for _ in range(POSES_CHECKED):
        for name, (lowest, highest, _) in servos.items():
            actuator = model.actuator(name)
            if actuator.trntype[0] == mujoco.mjtTrn.mjTRN_JOINT.value:
                position = random.uniform(lowest, highest) / actuator.gear[0]
                data.joint(actuator.trnid[0]).qpos = position
        mujoco.mj_fwdPosition(model, data)
        if not _touching(data) <= at_start:
            return False
    return True


def body_to_disturb(model: mujoco.MjModel) -> int:
    """A floating trunk, or else the farthest link that carries more than a finger's mass."""
    if base := floating_base(model):
        return int(np.argmax(model.body_mass * (model.body_weldid == base)))
    depths = joints_above(model)
    moving = np.flatnonzero(robot_bodies(model) & (depths > 0))
    masses_kg = model.body_subtreemass[moving]
    is_heavy = masses_kg >= LEAST_MASS_SHARE * masses_kg.max()
    return int(max(moving[is_heavy], key=lambda body: (depths[body], model.body_mass[body])))


def _servos(model: mujoco.MjModel) -> list[int]:
    servos = np.flatnonzero(is_position_servo(model)).tolist()
    joints = {number: driven_joints(model, number) for number in servos}
    return [number for number in servos if np.isin(model.jnt_type[joints[number]], ONE_AXIS).any()]


def _servo_joints(model: mujoco.MjModel) -> list[int]:
    return sorted({joint for number in _servos(model) for joint in driven_joints(model, number)})


def _travel(model: mujoco.MjModel, actuator: int) -> tuple[float, float]:
    ranges = [np.array([-np.inf, np.inf])]
    if model.actuator_ctrllimited[actuator]:
        ranges.append(model.actuator_ctrlrange[actuator])
    joint = model.actuator_trnid[actuator, 0]
    is_direct = model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT.value
    if is_direct and model.jnt_limited[joint]:
        ranges.append(np.sort(model.jnt_range[joint] * model.actuator_gear[actuator, 0]))
    lows, highs = np.transpose(ranges)
    return lows.max(), highs.min()


def _touching(data: mujoco.MjData) -> set[tuple[int, ...]]:
    return {tuple(pair) for pair in data.model.geom_bodyid[data.contact.geom].tolist()}
