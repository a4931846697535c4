"""Find the parts of a MuJoCo model by name, and tell the robot's from the scene's."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import mujoco
import numpy as np

from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.core.errors import UsageError, list_choices

Names = str | Sequence[str]
"""One name or several. In each, `*` is a wildcard."""
COUNTS = {
    "actuator": "nu",
    "body": "nbody",
    "geom": "ngeom",
    "joint": "njnt",
    "sensor": "nsensor",
    "site": "nsite",
}
ONE_AXIS = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)
AXES_IN_A_PLANE = 3


def names_of(model: mujoco.MjModel, kind: str) -> list[str]:
    """Of all parts of a kind. One without a name is called by its kind and number."""
    part = getattr(model, kind)
    count = getattr(model, COUNTS[kind])
    return [part(number).name or f"{kind}_{number}" for number in range(count)]


def find(model: mujoco.MjModel, kind: str, wanted: Names) -> list[int]:
    """The ids of the parts with these names."""
    names = names_of(model, kind)
    return [place for pattern in listed(wanted) for place in _matching(names, pattern, kind)]


def geoms_of(model: mujoco.MjModel, wanted: Names) -> list[int]:
    """The geoms with these names, and those of the bodies with these names."""
    names = [*names_of(model, "geom"), *names_of(model, "body")]
    found = [at for pattern in listed(wanted) for at in _matching(names, pattern, "geom or body")]
    is_named = np.isin(np.arange(model.ngeom), found)
    return np.flatnonzero(is_named | np.isin(model.geom_bodyid + model.ngeom, found)).tolist()


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def driven_joints(model: mujoco.MjModel, actuator: int) -> list[int]:
    """The joints that an actuator drives, directly or through a fixed tendon."""
    kind, target = model.actuator_trntype[actuator], int(model.actuator_trnid[actuator, 0])
    if kind in (mujoco.mjtTrn.mjTRN_JOINT.value, mujoco.mjtTrn.mjTRN_JOINTINPARENT.value):
        return [target]
    if kind != mujoco.mjtTrn.mjTRN_TENDON.value:
        return []
    wraps = model.tendon_adr[target] + np.arange(model.tendon_num[target])
    is_joint = model.wrap_type[wraps] == mujoco.mjtWrap.mjWRAP_JOINT.value
    return [int(joint) for joint in model.wrap_objid[wraps[is_joint]]]


def robot_bodies(model: mujoco.MjModel) -> BoolArray:
    """For each body, whether it belongs to a kinematic tree that an actuator acts on."""
    driven = [body for actuator in range(model.nu) for body in _driven_bodies(model, actuator)]
    is_robot = np.isin(model.body_rootid, model.body_rootid[driven])
    is_robot[0] = False
    if not is_robot.any():
        raise UsageError("The model has no actuator that moves a body, so it holds no robot.")
    return is_robot


def floating_base(model: mujoco.MjModel) -> int | None:
    """The robot's body that has a free joint, if any."""
    free = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value]
    return next((int(body) for body in free[robot_bodies(model)[free]]), None)


def is_unmounted(model: mujoco.MjModel, body: int) -> bool:
    """Whether its tree must carry its own weight: its root is free, in space or in a plane."""
    return bool(model.body_dofnum[model.body_rootid[body]] >= AXES_IN_A_PLANE)


def joints_above(model: mujoco.MjModel) -> Int64Array:
    """For each body, how many joints lie between it and the world."""
    counts = model.body_jntnum.astype(np.int64)
    for body in range(1, model.nbody):
        counts[body] += counts[model.body_parentid[body]]
    return np.asarray(counts)


def main_body(model: mujoco.MjModel) -> int:
    """The floating base, or else the last body of the robot's longest chain, such as a tool."""
    depths = np.where(robot_bodies(model), joints_above(model), -1)
    return floating_base(model) or int(np.flatnonzero(depths == depths.max())[-1])


def is_position_servo(model: mujoco.MjModel) -> BoolArray:
    is_affine = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE.value
    pulls_back = np.isclose(model.actuator_biasprm[:, 1], -model.actuator_gainprm[:, 0])
    takes_speed = model.actuator_dyntype == mujoco.mjtDyn.mjDYN_INTEGRATOR.value
    return np.asarray(is_affine & pulls_back & ~takes_speed)


def _driven_bodies(model: mujoco.MjModel, actuator: int) -> list[int]:
    kind, target = model.actuator_trntype[actuator], int(model.actuator_trnid[actuator, 0])
    if kind == mujoco.mjtTrn.mjTRN_BODY.value:
        return [target]
    if kind in (mujoco.mjtTrn.mjTRN_SITE.value, mujoco.mjtTrn.mjTRN_SLIDERCRANK.value):
        return [int(model.site_bodyid[target])]
    if joints := driven_joints(model, actuator):
        return [int(body) for body in model.jnt_bodyid[joints]]
    wraps = model.tendon_adr[target] + np.arange(model.tendon_num[target])
    sites = model.wrap_objid[wraps[model.wrap_type[wraps] == mujoco.mjtWrap.mjWRAP_SITE.value]]
    return [int(body) for body in model.site_bodyid[sites]]


def _matching(names: Sequence[str], pattern: str, kind: str) -> list[int]:
    exact = [place for place, name in enumerate(names) if name == pattern]
    found = exact or [place for place, name in enumerate(names) if fnmatchcase(name, pattern)]
    if not found:
        choices = list_choices(pattern, names)
        raise UsageError(f'The model has no {kind} "{pattern}". It has: {choices}.')
    return found
