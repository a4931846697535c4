"""Put a robot in its first pose, and on the ground."""

from collections.abc import Mapping

import mujoco
import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array
from regrasp_sim.toolkit.parts import ONE_AXIS, find, floating_base, robot_bodies

FLOOR = "floor"
EVERY_KIND = 2**31 - 1
FARTHEST_M = 100.0
CLEARANCE_M = 0.001
NEAR_M = 0.002


def posed(model: mujoco.MjModel, pose: Mapping[str, float]) -> mujoco.MjData:
    """At the first keyframe. Without one, a joint whose range lacks zero is in its middle."""
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    else:
        for joint in joints_out_of_range(model):
            data.joint(joint).qpos = model.jnt_range[joint].mean()
    for names, position in pose.items():
        for joint in find(model, "joint", names):
            data.joint(joint).qpos = position
    if pose or not model.nkey:
        _follow_leaders(model, data.qpos)
    mujoco.mj_kinematics(model, data)
    return data


def joints_out_of_range(model: mujoco.MjModel) -> list[int]:
    """In the pose in which the model is written."""
    low, high = model.jnt_range.T
    written = model.qpos0[model.jnt_qposadr]
    is_limited = np.isin(model.jnt_type, ONE_AXIS) & model.jnt_limited.astype(bool)
    return [
        int(joint) for joint in np.flatnonzero(is_limited & (written.clip(low, high) != written))
    ]


def free_the_base(spec: mujoco.MjSpec) -> None:
    """Give the robot's root a free joint, unless it has one."""
    model = spec.compile()
    if floating_base(model) is not None:
        return
    root = spec.bodies[int(model.body_rootid[robot_bodies(model)][0])]
    at = int(model.body_jntnum[: root.id].sum())
    address = model.jnt_qposadr[at]
    for key in spec.keys:
        placed = [*model.body_pos[root.id], *model.body_quat[root.id]]
        key.qpos, key.qvel = np.insert(model.key_qpos[key.id], address, placed), []
    root.add_freejoint()


def lacks_ground(model: mujoco.MjModel) -> bool:
    """Whether the robot would fall for ever."""
    is_off = model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY.value
    has_gravity = model.opt.gravity.any() and not is_off
    return bool(floating_base(model) and has_gravity and not _ground(model))


def add_floor(spec: mujoco.MjSpec) -> None:
    """It meets every geom that meets any."""
    floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    floor.name = "" if spec.geom(FLOOR) else FLOOR
    floor.contype = floor.conaffinity = EVERY_KIND


def heights_m(data: mujoco.MjData) -> dict[int, float]:
    """How far each of the robot's solid geoms is from the ground, if there is any."""
    model, ground = data.model, _ground(data.model)
    own = np.flatnonzero(_is_solid(model) & robot_bodies(model)[model.geom_bodyid]).tolist()
    return {
        geom: min(mujoco.mj_geomDistance(model, data, geom, at, FARTHEST_M, None) for at in ground)
        for geom in (own if ground else ())
    }


def set_down(data: mujoco.MjData) -> None:
    """Move a floating robot up or down until it just touches the ground."""
    if (base := floating_base(data.model)) and (heights := heights_m(data)):
        data.joint(data.model.body_jntadr[base]).qpos[2] += CLEARANCE_M - min(heights.values())


def excuse_neighbours(spec: mujoco.MjSpec, pose: Mapping[str, float]) -> None:
    """A URDF cannot say which links may overlap, so those may that are joined or touch at first."""
    model = spec.compile()
    model.geom_margin[:] = NEAR_M
    data = posed(model, pose)
    mujoco.mj_fwdPosition(model, data)
    touching = model.geom_bodyid[data.contact.geom].tolist()
    solid, welded = np.unique(model.geom_bodyid).tolist(), model.body_weldid
    # MuJoCo itself excuses a link and its parent, unless the parent is fixed to the world.
    mounts = [body for body in solid if not welded[body]]
    firsts = [
        body for body in solid if welded[body] and not welded[model.body_parentid[welded[body]]]
    ]
    pairs = [*touching, *((mount, first) for mount in mounts for first in firsts)]
    is_robot = robot_bodies(model)
    for first, second in sorted({(min(pair), max(pair)) for pair in pairs}):
        names = model.body(first).name, model.body(second).name
        if is_robot[first] and is_robot[second] and all(names):
            spec.add_exclude(bodyname1=names[0], bodyname2=names[1])


def _ground(model: mujoco.MjModel) -> list[int]:
    """The solid geoms that are fixed to the world."""
    is_fixed = model.body_weldid[model.geom_bodyid] == 0
    return [int(geom) for geom in np.flatnonzero(_is_solid(model) & is_fixed)]


def _is_solid(model: mujoco.MjModel) -> BoolArray:
    is_paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return np.asarray(is_paired | ((model.geom_contype | model.geom_conaffinity) > 0))


def _follow_leaders(model: mujoco.MjModel, positions: Float64Array) -> None:
    """Put each joint that mimics another where that one has it."""
    is_mimic = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & (model.eq_obj2id >= 0)
    for mimic in np.flatnonzero(is_mimic & model.eq_active0.astype(bool)):
        follower, leader = model.jnt_qposadr[[model.eq_obj1id[mimic], model.eq_obj2id[mimic]]]
        moved = np.polyval(model.eq_data[mimic, 4::-1], positions[leader] - model.qpos0[leader])
        positions[follower] = model.qpos0[follower] + moved
