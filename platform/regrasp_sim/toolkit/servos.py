"""Position servos for a model that has none, with gains that follow from its masses.

A servo is as stiff as it takes to carry its worst load within a small sag, and to move its inertia
at `SERVO_RAD_S`. Its damping, kv = 2 kp / `SERVO_RAD_S`, is then critical or more.
"""

import math

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp_sim.toolkit.parts import (
    ONE_AXIS,
    driven_joints,
    is_position_servo,
    is_unmounted,
    names_of,
)

SERVO_RAD_S = 40.0
SAG_RAD, SAG_M = 0.05, 0.005
LONGEST_TIMESTEP_S = 0.004
GRAVITY = 9.81
LEGS_THAT_BEAR = 2


def add_motors(spec: mujoco.MjSpec) -> None:
    """One for each hinge and slide that mimics no other, under the joint's name."""
    model = spec.compile()
    is_coupling = model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value
    for joint, name in zip(spec.joints, names_of(model, "joint"), strict=True):
        if model.jnt_type[joint.id] in ONE_AXIS and joint.id not in model.eq_obj1id[is_coupling]:
            joint.name = name
            spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)


def make_servos(spec: mujoco.MjSpec) -> None:
    """Each actuator of a joint or a fixed tendon then takes its length, and keeps its strength."""
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    _name_actuators(spec, model)
    is_muscle = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_MUSCLE.value
    for number in np.flatnonzero(~is_position_servo(model) & ~is_muscle).tolist():
        joints = driven_joints(model, number)
        if joints and np.isin(model.jnt_type[joints], ONE_AXIS).all():
            spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
            spec.option.timestep = min(spec.option.timestep, LONGEST_TIMESTEP_S)
            _convert(spec, data, number, joints)
    for key in spec.keys:
        key.ctrl, key.act = [], []


def _name_actuators(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    for actuator, by_number in zip(spec.actuators, names_of(model, "actuator"), strict=True):
        if not actuator.name:
            actuator.name = by_number if spec.actuator(actuator.target) else actuator.target


def _convert(spec: mujoco.MjSpec, data: mujoco.MjData, number: int, joints: list[int]) -> None:
    model, actuator = data.model, spec.actuators[number]
    gear, ratios = model.actuator_gear[number, 0], _ratios(model, number, joints)
    strength = _strength(model, number) * abs(gear)
    if model.jnt_actfrclimited[joints].all():
        strength = min(strength, model.jnt_actfrcrange[joints, 1].sum() / np.abs(ratios).sum())
    travel = _travel(model, joints, ratios)
    if model.actuator_biasprm[number, 1] < 0:
        kp, kv = -model.actuator_biasprm[number, 1:3] * gear**2
    else:
        kp = sum(_stiffness(data, joint, strength) for joint in joints) / np.abs(ratios).sum() ** 2
        kv = 2 * kp / SERVO_RAD_S
    actuator.dyntype, actuator.actdim = mujoco.mjtDyn.mjDYN_NONE, 0
    actuator.actlimited, actuator.actrange = mujoco.mjtLimited.mjLIMITED_AUTO, (0, 0)
    actuator.gaintype, actuator.biastype = mujoco.mjtGain.mjGAIN_FIXED, mujoco.mjtBias.mjBIAS_AFFINE
    actuator.gear[0], actuator.gainprm[:3], actuator.biasprm[:3] = 1, (kp, 0, 0), (0, -kp, -kv)
    actuator.ctrllimited = actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_AUTO
    actuator.ctrlrange, actuator.inheritrange = travel, 0
    actuator.forcerange = (-strength, strength) if math.isfinite(strength) else (0, 0)
    # At its limit a servo's damping is integrated explicitly, which takes this much rotor inertia.
    for joint, ratio in zip(joints, ratios, strict=True):
        needed = kv * ratio**2 * spec.option.timestep
        spec.joints[joint].armature = max(model.dof_armature[model.jnt_dofadr[joint]], needed)


def _ratios(model: mujoco.MjModel, actuator: int, joints: list[int]) -> Float64Array:
    """How much each joint adds to the length."""
    if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_TENDON.value:
        return np.ones(1)
    first = model.tendon_adr[model.actuator_trnid[actuator, 0]]
    return np.array(model.wrap_prm[first : first + len(joints)])


def _strength(model: mujoco.MjModel, actuator: int) -> float:
    """The greatest force before the gear, or infinity."""
    bounds = [math.inf]
    if model.actuator_forcelimited[actuator]:
        bounds.append(np.abs(model.actuator_forcerange[actuator]).max())
    if model.actuator_ctrllimited[actuator] and not model.actuator_biasprm[actuator].any():
        most = np.abs(model.actuator_ctrlrange[actuator]).max()
        bounds.append(most * abs(model.actuator_gainprm[actuator, 0]))
    return float(min(bounds))


def _travel(model: mujoco.MjModel, joints: list[int], ratios: Float64Array) -> tuple[float, float]:
    """The range of the length, or two zeros if it has none."""
    if not model.jnt_limited[joints].all():
        return 0, 0
    low, high = np.sort(model.jnt_range[joints] * ratios[:, None]).sum(axis=0)
    return low, high


def _stiffness(data: mujoco.MjData, joint: int, strength: float) -> float:
    model, body = data.model, data.model.jnt_bodyid[joint]
    slides = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE.value
    is_carried = np.arange(model.nbody) == body
    for child in range(body + 1, model.nbody):
        is_carried[child] = is_carried[model.body_parentid[child]]
    levers_m = 1 if slides else np.linalg.norm(data.xipos[is_carried] - data.xanchor[joint], axis=1)
    load = GRAVITY * np.sum(model.body_mass[is_carried] * levers_m)
    if is_unmounted(model, body):
        shapes = is_carried[model.geom_bodyid]
        apart_m = np.linalg.norm(data.geom_xpos[shapes] - data.xanchor[joint], axis=1)
        reach_m = 1 if slides else (apart_m + model.geom_rbound[shapes]).max(initial=0)
        weight_n = GRAVITY * model.body_subtreemass[model.body_rootid[body]]
        load = max(load, weight_n / LEGS_THAT_BEAR * reach_m)
    to_move = model.dof_M0[model.jnt_dofadr[joint]] * SERVO_RAD_S**2
    return float(max(to_move, min(load, strength) / (SAG_M if slides else SAG_RAD)))
